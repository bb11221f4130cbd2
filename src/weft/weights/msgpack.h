#pragma once

#include "weft/weights/weight_file.h"

/// msgpack-cxx hands over a binary string only once all of it is in memory, and does not tell where
/// it lay. Here such a string is up to gigabytes of weights, so this reader stops at its header.
namespace weft::msgpack {

enum class Kind { nil, boolean, integer, real, text, binary, extension, array, map };

/// The start of a value. Its bytes or its members follow.
struct Header {
  Kind kind;
  /// The integer or boolean, or how many bytes, members or pairs follow.
  int64_t number = 0;
  double real = 0;
  int extension_type = 0;
};

Header read_header(FileCursor& cursor);

/// The `number` of the next header. Another kind is an InputError.
int64_t expect(FileCursor& cursor, Kind kind);

std::string read_text(FileCursor& cursor);

}  // namespace weft::msgpack
