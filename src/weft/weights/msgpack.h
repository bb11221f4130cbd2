#pragma once

#include "weft/weights/weight_file.h"

/// msgpack-cxx returns a binary string only once all of it is in memory, and does not report its
/// offset. Here such a string may be gigabytes of weights, so this reader parses only its header.
namespace weft::msgpack {

enum class Kind { nil, boolean, integer, real, text, binary, extension, array, map };

/// The start of a value. Its bytes or its members follow.
struct Header {
  Kind kind;
  /// The value of an integer or boolean. Otherwise, how many bytes, members or pairs follow.
  int64_t number = 0;
  double real = 0;
  int extension_type = 0;
};

Header read_header(FileCursor& cursor);

/// Reads the next header and returns its `number`. Throws an InputError if it is of another kind.
int64_t expect(FileCursor& cursor, Kind kind);

std::string read_text(FileCursor& cursor);

}  // namespace weft::msgpack
