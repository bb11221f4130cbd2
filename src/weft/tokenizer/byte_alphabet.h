#pragma once

#include <array>
#include <cstdint>

/// The byte-level alphabet maps each byte to a printable character: its Latin-1 character if that
/// is visible, and otherwise the next free one from U+0100 on. So a space is "Ġ".
namespace weft::tokenizer {

constexpr std::array<char32_t, 256> letter_of_byte = [] {
  std::array<char32_t, 256> letters{};
  char32_t next_free = 0x100;
  for (char32_t byte = 0; byte < letters.size(); ++byte) {
    const bool visible = (byte > 0x20 && byte < 0x7F) || (byte > 0xA0 && byte != 0xAD);
    letters[byte] = visible ? byte : next_free++;
  }
  return letters;
}();

/// The inverse map; -1 for a character that stands for no byte.
constexpr std::array<int16_t, 0x144> byte_of_letter = [] {
  std::array<int16_t, 0x144> bytes{};
  bytes.fill(-1);
  for (int16_t byte = 0; byte < 256; ++byte) bytes[letter_of_byte[byte]] = byte;
  return bytes;
}();

}  // namespace weft::tokenizer
