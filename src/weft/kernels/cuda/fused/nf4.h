#pragma once

#include "weft/kernels/constants.h"
#include "weft/kernels/cuda/fused/lanes.h"

namespace weft::fused {

/// Over the NF4 blocks. It runs only during model loading.
struct PackNf4 {
  /// The nearest level, or on a tie the lower one.
  WEFT_DEVICE int nearest(float x) const {
    int level = 0;
    while (level < 15 && (levels[level] + levels[level + 1]) / 2 < x) ++level;
    return level;
  }

  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    for (int64_t index = first; index < first + n; ++index) {
      const float* x = values + index * nf4::block_values;
      uint8_t* bytes = blocks + index * nf4::block_bytes;
      float largest = 0;
      for (int place = 0; place < nf4::block_values; ++place) {
        if (fabsf(x[place]) > largest || isnan(x[place])) largest = fabsf(x[place]);
      }
      const float factor = 1 / fmaxf(largest, nf4::least_magnitude);
      for (int pair = 0; pair < nf4::level_bytes; ++pair) {
        bytes[pair] = nearest(x[2 * pair] * factor) << 4 | nearest(x[2 * pair + 1] * factor);
      }
      memcpy(bytes + nf4::level_bytes, &largest, sizeof(largest));
    }
  }

  const float* levels;
  const float* values;
  uint8_t* blocks;
};

/// Over a box's [rows, columns].
struct UnpackNf4 {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t place = corner + first / columns * width + first % columns;
    const uint8_t* bytes = blocks + place / nf4::block_values * nf4::block_bytes;
    const float largest = *reinterpret_cast<const float*>(bytes + nf4::level_bytes);
    const int start = static_cast<int>(place % nf4::block_values);
    store<T, n>(values, first, [&](int lane) {
      const int pair = bytes[(start + lane) / 2];
      return levels[(start + lane) % 2 == 0 ? pair >> 4 : pair & 15] * largest;
    });
  }

  const float* levels;
  const uint8_t* blocks;
  int64_t width;   ///< the whole matrix's
  int64_t corner;  ///< the flat index of the box's first value in the matrix
  int64_t columns;
  void* values;
};

}  // namespace weft::fused
