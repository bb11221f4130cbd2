#pragma once

#include <cstdint>
#include <optional>
#include <string_view>

/// Numbers from text, as Python's int() and float() read them; nothing where those refuse.
namespace weft::jinja {

/// With a base of 0, a prefix such as 0x gives it.
std::optional<int64_t> read_integer(std::string_view text, int64_t base = 10);
std::optional<double> read_real(std::string_view text);

}  // namespace weft::jinja
