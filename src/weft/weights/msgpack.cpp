#include "weft/weights/msgpack.h"

#include <bit>

#include "weft/base/format.h"

namespace weft::msgpack {
namespace {

[[noreturn]] void unexpected(const FileCursor& cursor, int64_t position) {
  damaged(cursor.path(), "byte {} starts a value that does not belong there",
          format_count(position));
}

Header extension(FileCursor& cursor, int64_t bytes) {
  return {.kind = Kind::extension, .number = bytes, .extension_type = cursor.byte()};
}

}  // namespace

Header read_header(FileCursor& cursor) {
  const int tag = cursor.byte();
  // Tags come in consecutive groups. Within a group, each tag doubles the width of the number that
  // follows it.
  const auto number = [&](int first_tag, int first_width) {
    return static_cast<int64_t>(cursor.big_endian(first_width << (tag - first_tag)));
  };
  if (tag <= 0x7f) return {Kind::integer, tag};
  if (tag <= 0x8f) return {Kind::map, tag - 0x80};
  if (tag <= 0x9f) return {Kind::array, tag - 0x90};
  if (tag <= 0xbf) return {Kind::text, tag - 0xa0};
  if (tag == 0xc0) return {Kind::nil};
  if (tag == 0xc1) unexpected(cursor, cursor.position() - 1);
  if (tag <= 0xc3) return {Kind::boolean, tag - 0xc2};
  if (tag <= 0xc6) return {Kind::binary, number(0xc4, 1)};
  if (tag <= 0xc9) return extension(cursor, number(0xc7, 1));
  if (tag == 0xca) return {Kind::real, 0, std::bit_cast<float>(static_cast<int>(number(tag, 4)))};
  if (tag == 0xcb) return {Kind::real, 0, std::bit_cast<double>(number(tag, 8))};
  if (tag <= 0xcf) return {Kind::integer, number(0xcc, 1)};
  if (tag <= 0xd3) {
    const int unused = 64 - (8 << (tag - 0xd0));
    return {Kind::integer, number(0xd0, 1) << unused >> unused};
  }
  if (tag <= 0xd8) return extension(cursor, 1 << (tag - 0xd4));
  if (tag <= 0xdb) return {Kind::text, number(0xd9, 1)};
  if (tag <= 0xdd) return {Kind::array, number(0xdc, 2)};
  if (tag <= 0xdf) return {Kind::map, number(0xde, 2)};
  return {Kind::integer, tag - 0x100};
}

int64_t expect(FileCursor& cursor, Kind kind) {
  const int64_t start = cursor.position();
  const Header header = read_header(cursor);
  if (header.kind != kind) unexpected(cursor, start);
  return header.number;
}

std::string read_text(FileCursor& cursor) { return cursor.text(expect(cursor, Kind::text)); }

}  // namespace weft::msgpack
