#pragma once

#include "weft/kernels/cuda/fused/lanes.h"

namespace weft::fused {

/// Over [tokens, heads, pairs].
struct Rotate {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t pair = first % pairs;
    const int64_t head = first / pairs % heads;
    const int64_t token = first / pairs / heads;
    const int64_t place = token * token_stride + head * head_stride + pair;
    const Lanes<n> c = load<float, n>(cos, token * pairs + pair);
    const Lanes<n> s = load<float, n>(sin, token * pairs + pair);
    const Lanes<n> a = load<T, n>(x, place);
    const Lanes<n> b = load<T, n>(x, place + pairs);
    store<T, n>(x, place, [&](int lane) { return a[lane] * c[lane] - sign * b[lane] * s[lane]; });
    store<T, n>(x, place + pairs,
                [&](int lane) { return b[lane] * c[lane] + sign * a[lane] * s[lane]; });
  }

  int64_t heads;
  int64_t pairs;
  int64_t token_stride;
  int64_t head_stride;
  float sign;
  const float* cos;
  const float* sin;
  void* x;
};

}  // namespace weft::fused
