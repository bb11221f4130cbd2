#pragma once

#include <cmath>
#include <random>
#include <vector>

#include <ATen/CPUGeneratorImpl.h>
#include <ATen/ops/from_blob.h>
#include <gmock/gmock.h>

#include "weft/kernels/kernels.h"

namespace weft {

inline const Kernels& reference = reference_kernels();

template <typename T>
Tensor tensor_of(std::vector<T> values) {
  return at::from_blob(values.data(), {std::ssize(values)}, c10::CppTypeToScalarType<T>::value)
      .clone();
}

inline Tensor float_scalar(float value) { return tensor_of<float>({value}).squeeze(); }

/// One row of examples of these lengths. Their ids are in no order.
inline TokenPositions places_of(const std::vector<int64_t>& lengths) {
  std::vector<int64_t> segments;
  std::vector<int64_t> positions;
  for (int64_t example = 0; example < std::ssize(lengths); ++example) {
    for (int64_t position = 0; position < lengths[example]; ++position) {
      segments.push_back((example * 37 + 59) % 101);
      positions.push_back(position);
    }
  }
  return {tensor_of(segments).unsqueeze(0), tensor_of(positions).unsqueeze(0)};
}

/// Random inputs that depend on nothing but the seed.
class Draw {
 public:
  explicit Draw(unsigned seed) : engine_(seed) {}

  int64_t between(int64_t low, int64_t high) {
    return std::uniform_int_distribution<int64_t>(low, high)(engine_);
  }

  bool coin() { return between(0, 1) == 1; }

  int64_t one_of(const std::vector<int64_t>& choices) {
    return choices[between(0, std::ssize(choices) - 1)];
  }

  Tensor normal(at::IntArrayRef shape, DType type = at::kFloat, double deviation = 1) {
    return tensor_of<float>({}).new_empty(shape).normal_(0, deviation, generator()).to(type);
  }

  /// A quarter of them are `no_target`.
  Tensor targets(int64_t tokens, int64_t vocabulary) {
    std::vector<int64_t> values(tokens);
    for (int64_t& value : values)
      value = between(0, 3) == 0 ? no_target : between(0, vocabulary - 1);
    return tensor_of(values);
  }

 private:
  at::Generator generator() { return at::detail::createCPUGenerator(engine_()); }

  std::mt19937 engine_;
};

/// How far two results may differ, as a share of the largest magnitude. Float32 sums in another
/// order differ by a few of its 2⁻²⁴ roundings per term; bfloat16 by one step of its 8 bits.
inline double tolerance_for(DType type) { return type == at::kBFloat16 ? 0x1p-7 : 2e-5; }

/// Same shape and type, the same infinities and NaNs, and finite values within the tolerance of
/// the largest expected magnitude, or of `least_scale` where terms of that size cancel.
inline testing::AssertionResult agrees(const Tensor& actual, const Tensor& expected,
                                       double tolerance = 0, double least_scale = 0) {
  if (actual.sizes() != expected.sizes() || actual.scalar_type() != expected.scalar_type()) {
    return testing::AssertionFailure() << actual.toString() << actual.sizes() << "; expected "
                                       << expected.toString() << expected.sizes();
  }
  if (expected.numel() == 0) return testing::AssertionSuccess();
  if (tolerance == 0) tolerance = tolerance_for(expected.scalar_type());
  const Tensor a = actual.detach().to(at::kDouble);
  const Tensor b = expected.detach().to(at::kDouble);
  const double scale = std::max(least_scale, b.nan_to_num(0, 0, 0).abs().max().item<double>());
  if (a.allclose(b, 0, tolerance * scale, /*equal_nan=*/true)) return testing::AssertionSuccess();
  return testing::AssertionFailure() << "off by " << a.sub(b).abs().max().item<double>()
                                     << " at a scale of " << scale << ", in shape " << b.sizes();
}

}  // namespace weft
