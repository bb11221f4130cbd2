#pragma once

#include <cstdint>

// oneDNN compiles a bfloat16 matmul for each shape. Those that are kept take memory that is no
// tensor's, so a plan counts the least number, and more are kept only while the limit has room.

namespace weft {

inline constexpr int64_t cached_matmul_bytes = 1'000'000;  ///< with AMX; others take less
inline constexpr int64_t least_cached_matmuls = 16;
inline constexpr int64_t most_cached_matmuls = 256;

}  // namespace weft
