#pragma once

#include <string_view>

#include "weft/chat/jinja/syntax.h"

namespace weft::jinja {

/// Renders a parsed template. Every failure is an InputError that gives `name` and the line.
Text interpret(const Body& body, Entries variables, std::string_view name);

}  // namespace weft::jinja
