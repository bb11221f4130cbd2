#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "weft/text/jinja/text.h"

/// Python's view of a UTF-8 string, as a sequence of code points.
namespace weft::jinja {

/// Reads the code point at `at`, and moves past it.
int32_t next_code(std::string_view text, size_t& at);
void append_code(std::string& text, int32_t code);

int64_t count_codes(std::string_view text);

/// Where each code point starts, and then the size.
std::vector<size_t> code_offsets(std::string_view text);

bool is_space(int32_t code);
bool is_printable(int32_t code);

/// The first offset from `at` that does not hold one of `set`, by default white space.
size_t skip_forward(std::string_view text, size_t at, std::optional<std::string_view> set = {});

/// The size of the text without those of `set` at its end.
size_t skip_backward(std::string_view text, std::optional<std::string_view> set = {});

inline bool is_blank(std::string_view text) { return skip_forward(text, 0) == text.size(); }

enum class Casing {
  lower,
  upper,
  capitalized,
  title,  ///< str.title: a word is a run of cased letters
  words,  ///< Jinja's title filter: a word starts after a space, a hyphen or an opening bracket
};

Text recase(const Text& text, Casing casing);

}  // namespace weft::jinja
