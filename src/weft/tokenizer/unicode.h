#pragma once

#include <cstdint>
#include <string>
#include <string_view>

namespace weft::tokenizer {

constexpr std::string_view replacement_character = "\uFFFD";

inline bool is_continuation(char byte) { return (static_cast<uint8_t>(byte) & 0xC0) == 0x80; }

struct Character {
  char32_t code;
  int size;  ///< in bytes
};

/// The character that starts at byte `at` of valid UTF-8.
inline Character character_at(std::string_view text, size_t at) {
  const auto lead = static_cast<uint8_t>(text[at]);
  if (lead < 0x80) return {lead, 1};
  const int size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  char32_t code = lead & (0x7F >> size);
  for (int index = 1; index < size; ++index) code = (code << 6) | (text[at + index] & 0x3F);
  return {code, size};
}

/// The character that ends just before byte `end` of valid UTF-8.
inline Character character_before(std::string_view text, size_t end) {
  size_t at = end - 1;
  while (is_continuation(text[at])) --at;
  return character_at(text, at);
}

std::string to_utf8(char32_t code);

bool is_ascii(std::string_view bytes);

/// How many bytes at the start of `bytes` are valid UTF-8.
size_t valid_utf8_size(std::string_view bytes);

/// Throws an InputError unless the text, which starts at byte `start` of a document, is UTF-8.
void check_utf8(std::string_view text, int64_t start = 0);

/// Replaces each stray byte and each truncated character with U+FFFD.
std::string repair_utf8(std::string_view bytes);

bool is_space(char32_t code);
bool is_number(char32_t code);
/// Counts ASCII's symbols, such as $ and +, as punctuation too.
bool is_punctuation(char32_t code);

/// Where the white space that starts at `at` ends.
size_t skip_spaces(std::string_view text, size_t at);
/// The size of the text without its trailing white space.
size_t size_without_spaces(std::string_view text);

}  // namespace weft::tokenizer
