#include "weft/base/wide_text.h"

#include <array>
#include <cstdint>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr char32_t last_character = 0x10FFFF;

bool is_high_surrogate(char32_t unit) { return unit >= 0xD800 && unit < 0xDC00; }
bool is_low_surrogate(char32_t unit) { return unit >= 0xDC00 && unit < 0xE000; }

char32_t unit_at(const WideEncoding& encoding, std::string_view bytes, size_t at) {
  char32_t unit = 0;
  for (size_t index = 0; index < encoding.unit_bytes; ++index) {
    const size_t place = encoding.is_big_endian ? index : encoding.unit_bytes - 1 - index;
    unit = unit << 8 | static_cast<uint8_t>(bytes[at + place]);
  }
  return unit;
}

/// Control characters indicate a binary file of small numbers, such as token ids.
bool reads_as(const WideEncoding& encoding, std::string_view start) {
  const size_t units = start.size() / encoding.unit_bytes;
  if (units > 0 && unit_at(encoding, start, 0) == 0xFEFF) return true;
  size_t ascii = 0;
  for (size_t index = 0; index < units; ++index) {
    const char32_t unit = unit_at(encoding, start, index * encoding.unit_bytes);
    if (unit > last_character || (unit < ' ' && (unit < '\t' || unit > '\r'))) return false;
    ascii += unit < 0x80 ? 1 : 0;
  }
  return 2 * ascii > units;
}

void append_utf8(char32_t code, std::string& utf8) {
  constexpr std::array<char32_t, 4> lead_marks{0, 0xC0, 0xE0, 0xF0};
  int rest = code < 0x80 ? 0 : code < 0x800 ? 1 : code < 0x10000 ? 2 : 3;
  utf8 += static_cast<char>(lead_marks[rest] | code >> 6 * rest);
  while (rest-- > 0) utf8 += static_cast<char>(0x80 | (code >> 6 * rest & 0x3F));
}

}  // namespace

std::optional<WideEncoding> WideEncoding::detect(std::string_view start) {
  // UTF-32 comes first, because its little-endian mark begins as UTF-16's does.
  for (const size_t bytes : {4, 2}) {
    for (const bool big_endian : {false, true}) {
      const WideEncoding encoding{bytes, big_endian};
      if (reads_as(encoding, start.substr(0, 1024))) return encoding;
    }
  }
  return std::nullopt;
}

size_t WideEncoding::convert(std::string_view wide, std::string& utf8) const {
  size_t at = 0;
  for (; at + unit_bytes <= wide.size(); at += unit_bytes) {
    char32_t code = unit_at(*this, wide, at);
    if (is_high_surrogate(code) && unit_bytes == 2 && at + 4 <= wide.size()) {
      const char32_t low = unit_at(*this, wide, at + 2);
      if (!is_low_surrogate(low)) break;
      code = 0x10000 + ((code & 0x3FF) << 10 | (low & 0x3FF));
      at += 2;
    }
    if (code > last_character || is_high_surrogate(code) || is_low_surrogate(code)) break;
    append_utf8(code, utf8);
  }
  return at;
}

void WideEncoding::damaged(std::string_view file, int64_t line) const {
  reject(
      "{}, line {}: the file is UTF-{}, and a character here is damaged or cut short.\n"
      "Save the file again, as UTF-8.",
      file, line, 8 * unit_bytes);
}

}  // namespace weft
