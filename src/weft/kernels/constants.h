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

/// bitsandbytes' 8-bit optimizer state. A value is a level times its block's absmax. The levels are
/// 0, 1, and between them seven decades, each with twice as many evenly spaced levels as the one
/// below. A variance's byte is its level's number. A mean has half as many levels and a sign, and
/// its byte is `zero_mean` plus or minus that number; -1 has no byte.
namespace adam8 {

inline constexpr int64_t block_values = 256;
inline constexpr int zero_mean = 127;
/// Keeps a block of zeros from being divided by zero.
inline constexpr float least_absmax = 1e-37F;

struct Levels {
  /// Level j of a decade is unit × (0.1 + 0.9 × (j + 0.5) / count).
  struct Decade {
    float start;  ///< values above this are nearer to its levels than to those below
    float unit;
    float inverse_unit;
    float count;
  };

  static constexpr int size = 8;  ///< the last holds only the level 1
  Decade decades[size];           // Device code cannot index a std::array.
};

constexpr Levels levels_with(double count_in_lowest) {
  Levels levels{};
  double below = 0;
  double unit = 1e-6;
  double count = count_in_lowest;
  for (Levels::Decade& decade : levels.decades) {
    const double lowest = unit * (0.1 + 0.45 / count);
    decade = {static_cast<float>((below + (lowest < 1 ? lowest : 1)) / 2), static_cast<float>(unit),
              static_cast<float>(1 / unit), static_cast<float>(count)};
    below = unit * (1 - 0.45 / count);
    unit *= 10;
    count *= 2;
  }
  return levels;
}

inline constexpr Levels mean_levels = levels_with(1);
inline constexpr Levels variance_levels = levels_with(2);

}  // namespace adam8

}  // namespace weft
