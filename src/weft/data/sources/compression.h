#pragma once

#include "weft/data/sources/input.h"

namespace weft::sources {

/// Whether the input starts with gzip's or zstd's magic number. The file name is ignored.
bool is_compressed(Input& input);

/// Also reads streams that were concatenated with `cat`. Damage or truncation is an InputError.
Input decompressed(Input input);

}  // namespace weft::sources
