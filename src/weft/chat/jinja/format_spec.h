#pragma once

#include <string>
#include <string_view>

#include "weft/chat/jinja/value.h"

namespace weft::jinja {

/// How one value is written, as in Python's format().
struct FormatSpec {
  std::string fill = " ";
  char align = 0;  ///< <, >, ^, or = to pad between the sign and the digits
  char sign = '-';
  bool alternate = false;
  int64_t width = 0;
  char grouping = 0;
  int64_t precision = -1;
  char type = 0;
  int64_t least_digits = 0;  ///< minimum digits of an integer; set only by `%` formatting
};

/// What follows the colon in a field of str.format.
FormatSpec parse_format_spec(std::string_view text, bool for_number);

/// Takes a string or a number.
Text format_value(const Value& value, const FormatSpec& spec);

/// Removes the digits that `text` starts with, and returns their value.
int64_t take_count(std::string_view& text);

/// Removes the first character if it is among `choices`, and returns it; else 0.
char take_one_of(std::string_view& text, std::string_view choices);

/// Adds `left` and `right` copies of `fill` around the text.
Text padded(const Text& text, int64_t left, int64_t right, std::string_view fill);

}  // namespace weft::jinja
