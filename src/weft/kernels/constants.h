#pragma once

#include <array>
#include <cstdint>

// Constants shared by all kernels. This header avoids libtorch so that nvcc compiles it quickly.

namespace weft {

/// `relu2` is ReLU squared. `clamped_swiglu` is gpt-oss's, and is always gated. Its input has gate
/// and up in alternate columns, which it clamps. The result is gate × sigmoid(alpha × gate) × (up +
/// 1).
enum class Activation { silu, gelu, gelu_tanh, relu, relu2, clamped_swiglu };
inline constexpr float swiglu_limit = 7;  ///< of gate from above, and of up on both sides
inline constexpr float swiglu_alpha = 1.702F;

inline constexpr std::array<float, 16> mxfp4_levels{
    0.F, 0.5F, 1.F, 1.5F, 2.F, 3.F, 4.F, 6.F, -0.F, -0.5F, -1.F, -1.5F, -2.F, -3.F, -4.F, -6.F};

inline constexpr int64_t no_target = -100;

/// The tokens in one page of a key-value cache.
inline constexpr int64_t page_tokens = 16;

/// How one token is drawn. A temperature of 0 takes the first of the likeliest tokens.
struct SamplingCuts {
  float temperature = 0;
  float top_k = 0;  ///< 0 keeps all
  float top_p = 1;
  float min_p = 0;
};
/// Keeps a uniform random number below 1 in float32.
inline constexpr float most_uniform = 1 - 0x1p-24F;

/// The hash mix(x) is x ^= x >> 16, x *= first_mix_factor, x ^= x >> 15, x *= second_mix_factor, x
/// ^= x >> 15. The multipliers are from Wellons's hash-prospector. They are below 2³¹, so the
/// result cannot overflow an int64.
inline constexpr uint32_t first_mix_factor = 0x21f0aaad;
inline constexpr uint32_t second_mix_factor = 0x735a2d97;

/// QLoRA's 4-bit NormalFloat, as in bitsandbytes. A matrix is cut into blocks in row-major order. A
/// block stores two 4-bit indices into `levels` per byte, the first in the high nibble, followed by
/// its absmax as float32. An element's value is its level times the absmax.
namespace nf4 {

inline constexpr int64_t block_values = 64;
inline constexpr int64_t level_bytes = block_values / 2;
inline constexpr int64_t block_bytes = level_bytes + 4;

inline constexpr std::array<float, 16> levels{-1.F,
                                              -0.6961928009986877F,
                                              -0.5250730514526367F,
                                              -0.39491748809814453F,
                                              -0.28444138169288635F,
                                              -0.18477343022823334F,
                                              -0.09105003625154495F,
                                              0.F,
                                              0.07958029955625534F,
                                              0.16093020141124725F,
                                              0.24611230194568634F,
                                              0.33791524171829224F,
                                              0.44070982933044434F,
                                              0.5626170039176941F,
                                              0.7229568362236023F,
                                              1.F};

/// Keeps a block of zeros from being divided by zero.
inline constexpr float least_magnitude = 1e-38F;

/// Elements to dequantize at a time on a CPU, so that they are still in the cache for the matmul.
inline constexpr int64_t values_in_cache = 4 << 20;
/// A GPU gains nothing from small panels, so it dequantizes all but the largest weights whole.
inline constexpr int64_t values_on_gpu = 128 << 20;

}  // namespace nf4

}  // namespace weft
