#include "weft/base/wide_text.h"

#include <cstdint>
#include <iconv.h>

#include "weft/base/error.h"

namespace weft {
namespace {

constexpr char32_t last_character = 0x10FFFF;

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
  const std::string name = fmt::format("UTF-{}{}", 8 * unit_bytes, is_big_endian ? "BE" : "LE");
  iconv_t converter = iconv_open("UTF-8", name.c_str());
  if (reinterpret_cast<intptr_t>(converter) == -1) fail("iconv cannot read {}.", name);
  char* input = const_cast<char*>(wide.data());
  size_t input_left = wide.size();
  size_t output_left = wide.size() / 2 * 3;  // Two bytes become three at most.
  utf8.resize(utf8.size() + output_left);
  char* output = utf8.data() + utf8.size() - output_left;
  iconv(converter, &input, &input_left, &output, &output_left);
  iconv_close(converter);
  utf8.resize(utf8.size() - output_left);
  return wide.size() - input_left;
}

void WideEncoding::damaged(std::string_view file, int64_t line) const {
  reject(
      "{}, line {}: the file is UTF-{}, and a character here is damaged or cut short.\n"
      "Save the file again, as UTF-8.",
      file, line, 8 * unit_bytes);
}

}  // namespace weft
