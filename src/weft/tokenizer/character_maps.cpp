#include "weft/tokenizer/character_maps.h"

#include <algorithm>
#include <array>

#include <utf8proc.h>

#include "weft/tokenizer/byte_alphabet.h"
#include "weft/tokenizer/unicode.h"
#include "weft/tokenizer/unicode_ages.h"

namespace weft::tokenizer {
namespace {

bool is_in(char32_t code, std::initializer_list<std::array<char32_t, 2>> blocks) {
  return std::ranges::any_of(blocks, [&](auto ends) { return code >= ends[0] && code <= ends[1]; });
}

}  // namespace

std::string in_lower_case(char32_t code) {
  // The only capital letter whose lower case is two characters.
  if (code == U'İ') return "i\u0307";
  if (is_newer_than(16, code)) return to_utf8(code);
  return to_utf8(utf8proc_tolower(static_cast<int32_t>(code)));
}

std::string in_byte_alphabet(char32_t code) {
  std::string letters;
  for (const uint8_t byte : to_utf8(code)) letters += to_utf8(letter_of_byte[byte]);
  return letters;
}

std::string unless_mark(char32_t code) {
  const utf8proc_category_t category = category_in(9, code);
  return category >= UTF8PROC_CATEGORY_MN && category <= UTF8PROC_CATEGORY_ME ? "" : to_utf8(code);
}

std::string unless_nonspacing_mark(char32_t code) {
  return category_in(8, code) == UTF8PROC_CATEGORY_MN ? "" : to_utf8(code);
}

std::string spaced_if_han(char32_t code) {
  const bool is_han = is_in(code, {{0x3400, 0x4DBF}, {0x4E00, 0x9FFF}, {0xF900, 0xFAFF}}) ||
                      is_in(code, {{0x20000, 0x2A6DF}, {0x2A700, 0x2B81F}}) ||
                      is_in(code, {{0x2B920, 0x2CEAF}, {0x2F800, 0x2FA1F}});
  return is_han ? ' ' + to_utf8(code) + ' ' : to_utf8(code);
}

std::string cleaned_for_bert(char32_t code) {
  if (code == '\t' || code == '\n' || code == '\r') return " ";
  const bool is_control = category_in(8, code) >= UTF8PROC_CATEGORY_CC;
  if (is_control || code == 0xFFFD) return "";
  return is_space(code) ? " " : to_utf8(code);
}

std::string cleaned_for_translation(char32_t code) {
  constexpr std::u32string_view dropped = U"\v\x7F\x8F\x9F";
  constexpr std::u32string_view spaces = U"\t\n\f\r\u1680\u2028\u2029\u2581\uFEFF\uFFFD";
  if (is_in(code, {{0x01, 0x08}, {0x0E, 0x1F}}) || std::ranges::count(dropped, code) > 0) return "";
  if (is_in(code, {{0x200B, 0x200F}}) || std::ranges::count(spaces, code) > 0) return " ";
  return to_utf8(code);
}

}  // namespace weft::tokenizer
