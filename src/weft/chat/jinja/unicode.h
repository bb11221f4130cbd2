#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

/// Python's view of a UTF-8 string, as a sequence of code points.
namespace weft::jinja {

/// Reads the code point at `at`, and moves past it.
int32_t next_code(std::string_view text, size_t& at);
void append_code(std::string& text, int32_t code);

int64_t count_codes(std::string_view text);

/// The offset of each code point, followed by the size of the text.
std::vector<size_t> code_offsets(std::string_view text);

bool is_space(int32_t code);
bool is_printable(int32_t code);
bool is_alpha(int32_t code);
bool is_decimal(int32_t code);
bool is_digit(int32_t code);
bool is_numeric(int32_t code);
inline bool is_alphanumeric(int32_t code) { return is_alpha(code) || is_numeric(code); }

/// What \w matches.
inline bool is_word_character(int32_t code) { return code == '_' || is_alphanumeric(code); }

/// `ranges` holds pairs of first and last code points, in increasing order.
bool is_in_ranges(int32_t code, std::u32string_view ranges);

/// The first offset from `at` whose character is not in `set`, which defaults to white space.
size_t skip_forward(std::string_view text, size_t at, std::optional<std::string_view> set = {});

/// The size of the text without its trailing characters from `set`.
size_t skip_backward(std::string_view text, std::optional<std::string_view> set = {});

inline bool is_blank(std::string_view text) { return skip_forward(text, 0) == text.size(); }

/// std::string::find in linear time, charged to the work budget.
size_t find_text(std::string_view text, std::string_view part, size_t from = 0);

}  // namespace weft::jinja
