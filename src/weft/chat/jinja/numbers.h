#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

/// Parse numbers as Python's int() and float() do, and return nothing where Python would raise.
/// With a base of 0, a prefix such as 0x selects the base.
namespace weft::jinja {

/// With a base of 0, a prefix such as 0x gives it.
std::optional<int64_t> read_integer(std::string_view text, int64_t base = 10);
std::optional<double> read_real(std::string_view text);

}  // namespace weft::jinja
