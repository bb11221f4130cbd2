#pragma once

#include "weft/kernels/cuda/fused/hash.h"

namespace weft::fused {

/// Over [tokens, width]: writes or adds the values that `Dropout` keeps, unscaled. The mask is
/// drawn again each time and never stored.
struct ApplyDropout {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t token = first / width;
    const auto column = static_cast<uint32_t>(first_column + first - token * width);
    const uint32_t row_key = mix(static_cast<uint32_t>(token_keys[token]) ^ key);
    const Lanes<n> x = load<T, n>(values, first);
    const Lanes<n> before = load_if_present<T, n>(adds ? result : nullptr, first);
    store<T, n>(result, first, [&](int lane) {
      return before[lane] + (mix(row_key ^ (column + lane)) >> 8 >= threshold ? x[lane] : 0);
    });
  }

  int64_t width;
  const int64_t* token_keys;
  uint32_t key;
  int64_t first_column;
  uint32_t threshold;
  bool adds;
  const void* values;
  void* result;
};

}  // namespace weft::fused
