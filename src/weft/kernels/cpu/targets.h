#pragma once

// Include this before any Highway header. Each target compiles every kernel once more, and the
// disabled targets would gain nothing: beyond float32 arithmetic, the kernels use only the bfloat16
// instructions of the Zen 4 target. Scalable vectors are disabled because the register tiles are
// arrays of vectors, which need a fixed size.
#define HWY_DISABLED_TARGETS                                                                       \
  (HWY_SSSE3 | HWY_SSE4 | HWY_AVX3_DL | HWY_AVX3_SPR | HWY_AVX10_2 | HWY_ALL_SVE | HWY_NEON_BF16 | \
   HWY_RVV)
