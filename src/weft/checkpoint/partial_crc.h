#pragma once

#include <cstdint>
#include <functional>
#include <span>

#include "weft/base/files.h"
#include "weft/base/range.h"

namespace weft {

/// What these bytes add to the CRC-32 of their file, in which `bytes_after` follow them. The CRC is
/// the XOR of such terms for any parts that cover the file once.
uint32_t crc_term(std::span<const char> bytes, int64_t bytes_after);

/// The same for a part of a file on disk. `on_block` gets the size of each block that is read.
uint32_t crc_term(const InputFile& file, Range part,
                  const std::function<void(int64_t)>& on_block = nullptr);

}  // namespace weft
