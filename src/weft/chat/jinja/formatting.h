#pragma once

#include "weft/chat/jinja/value.h"

namespace weft::jinja {

/// `format % values`
Text format_percent(const Text& format, const Value& values);

/// str.format
Text format_braces(const Text& format, const Arguments& arguments);

}  // namespace weft::jinja
