#pragma once

#include "weft/chat/jinja/value.h"

/// Values as text, written as Python writes them.
namespace weft::jinja {

/// Appends str(value).
void print(Text& out, const Value& value);
Text to_text(const Value& value);

/// Like `to_text`, but a safe string stays safe.
Value as_string(const Value& value);

Text repr(const Value& value);
Text ascii_repr(const Value& value);

Text join(const Items& items, const Text& separator);

/// transformers' tojson filter, which is json.dumps.
Value to_json(const Value& value, const Arguments& arguments);

/// Replaces the characters that mean something in HTML, unless the value is marked safe.
Text escape_html(const Value& value);

}  // namespace weft::jinja
