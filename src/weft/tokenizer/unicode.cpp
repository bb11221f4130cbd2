#include "weft/tokenizer/unicode.h"

#include <array>
#include <cstring>

#include <utf8proc.h>

#include "weft/base/error.h"
#include "weft/tokenizer/unicode_ages.h"

namespace weft::tokenizer {
namespace {

struct Sequence {
  size_t size;
  bool whole;
};

/// The longest prefix that is a character, or the start of one.
Sequence first_sequence(std::string_view bytes) {
  const auto lead = static_cast<uint8_t>(bytes[0]);
  if (lead < 0xC2 || lead > 0xF4) return {1, lead < 0x80};
  const size_t size = lead < 0xE0 ? 2 : lead < 0xF0 ? 3 : 4;
  // The second byte rules out overlong forms, surrogates and codes past U+10FFFF.
  const int lowest = lead == 0xE0 ? 0xA0 : lead == 0xF0 ? 0x90 : 0x80;
  const int highest = lead == 0xED ? 0x9F : lead == 0xF4 ? 0x8F : 0xBF;
  for (size_t at = 1; at < size; ++at) {
    if (at == bytes.size() || !is_continuation(bytes[at])) return {at, false};
    const auto byte = static_cast<uint8_t>(bytes[at]);
    if (at == 1 && (byte < lowest || byte > highest)) return {1, false};
  }
  return {size, true};
}

bool is_between(utf8proc_category_t category, utf8proc_category_t first, utf8proc_category_t last) {
  return category >= first && category <= last;
}

}  // namespace

std::string to_utf8(char32_t code) {
  std::array<uint8_t, 4> bytes{};
  const auto size = utf8proc_encode_char(static_cast<int32_t>(code), bytes.data());
  return {bytes.begin(), bytes.begin() + size};
}

bool is_ascii(std::string_view bytes) {
  uint64_t bits = 0;
  for (uint64_t eight = 0; bytes.size() >= sizeof eight; bytes.remove_prefix(sizeof eight)) {
    std::memcpy(&eight, bytes.data(), sizeof eight);
    bits |= eight;
  }
  for (const uint8_t byte : bytes) bits |= byte;
  return (bits & 0x8080'8080'8080'8080) == 0;
}

size_t valid_utf8_size(std::string_view bytes) {
  constexpr size_t block = 16;
  size_t at = 0;
  while (at < bytes.size()) {
    if (at + block <= bytes.size() && is_ascii({&bytes[at], block})) {
      at += block;
      continue;
    }
    const Sequence sequence = first_sequence(bytes.substr(at));
    if (!sequence.whole) break;
    at += sequence.size;
  }
  return at;
}

void check_utf8(std::string_view text, int64_t start) {
  if (const size_t valid = valid_utf8_size(text); valid < text.size()) {
    reject("the text is not UTF-8: byte {} is 0x{:02X}. Save it as UTF-8.", start + valid + 1,
           static_cast<uint8_t>(text[valid]));
  }
}

std::string repair_utf8(std::string_view bytes) {
  std::string text;
  while (!bytes.empty()) {
    const auto [size, whole] = first_sequence(bytes);
    text += whole ? bytes.substr(0, size) : replacement_character;
    bytes.remove_prefix(size);
  }
  return text;
}

bool is_space(char32_t code) {
  const utf8proc_category_t category = utf8proc_category(static_cast<int32_t>(code));
  return (code >= '\t' && code <= '\r') || code == 0x85 ||
         is_between(category, UTF8PROC_CATEGORY_ZS, UTF8PROC_CATEGORY_ZP);
}

bool is_number(char32_t code) {
  return is_between(category_in(16, code), UTF8PROC_CATEGORY_ND, UTF8PROC_CATEGORY_NO);
}

bool is_punctuation(char32_t code) {
  return is_between(category_in(8, code), UTF8PROC_CATEGORY_PC,
                    code < 0x80 ? UTF8PROC_CATEGORY_SO : UTF8PROC_CATEGORY_PO);
}

size_t skip_spaces(std::string_view text, size_t at) {
  while (at < text.size()) {
    const Character next = character_at(text, at);
    if (!is_space(next.code)) break;
    at += next.size;
  }
  return at;
}

size_t size_without_spaces(std::string_view text) {
  size_t end = text.size();
  while (end > 0) {
    const Character last = character_before(text, end);
    if (!is_space(last.code)) break;
    end -= last.size;
  }
  return end;
}

}  // namespace weft::tokenizer
