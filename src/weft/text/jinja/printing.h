#pragma once

#include "weft/text/jinja/value.h"

/// Values as text, written as Python writes them.
namespace weft::jinja {

/// Appends str(value).
void print(Text& out, const Value& value);
Text to_text(const Value& value);

/// transformers' tojson filter, which is json.dumps.
Value to_json(const Value& value, const Arguments& arguments);

/// Replaces the characters that mean something in HTML, unless the value is marked safe.
Text escape_html(const Value& value);

/// `format % values`, for %s, %d and %r.
Text format_percent(const Text& format, const Value& values);

/// str.format, for fields that are empty, a number or a name.
Text format_braces(const Text& format, const Arguments& arguments);

}  // namespace weft::jinja
