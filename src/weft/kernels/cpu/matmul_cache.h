#pragma once

#include <cstdint>

// oneDNN compiles a bfloat16 matmul for each shape, and the cached primitives use memory outside
// any tensor. The memory plan counts the minimum number of them. More are cached only while there
// is room under the memory limit.

namespace weft {

inline constexpr int64_t cached_matmul_bytes = 1'000'000;  ///< with AMX; others take less
inline constexpr int64_t least_cached_matmuls = 16;
inline constexpr int64_t most_cached_matmuls = 256;

}  // namespace weft
