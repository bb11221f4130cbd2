#include "weft/checkpoint/partial_crc.h"

#include <zlib.h>

namespace weft {

uint32_t crc_term(std::span<const char> bytes, int64_t bytes_after) {
  const uLong own = crc32_z(0, reinterpret_cast<const Bytef*>(bytes.data()), bytes.size());
  return static_cast<uint32_t>(crc32_combine(own, 0, bytes_after));
}

uint32_t crc_term(const InputFile& file, Range part, const std::function<void(int64_t)>& on_block) {
  constexpr int64_t block_bytes = 1 << 20;
  const int64_t size = file.size();
  uint32_t crc = 0;
  std::string block;
  for (int64_t offset = part.begin; offset < part.end; offset += block_bytes) {
    block.resize(std::min(block_bytes, part.end - offset));
    file.read(offset, block);
    crc ^= crc_term(block, size - offset - std::ssize(block));
    if (on_block) on_block(std::ssize(block));
  }
  return crc;
}

}  // namespace weft
