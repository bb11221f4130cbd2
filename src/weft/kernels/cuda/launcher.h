#pragma once

#include "weft/kernels/cuda/fused/launch.h"
#include "weft/kernels/cuda/gpu.h"

namespace weft {

/// Collects and checks the operands of one fused kernel, and launches it. The launch is vectorized
/// if all arrays and sizes are aligned, so all of them must pass through this class.
class Launcher {
 public:
  /// `type` is the kernel's T.
  Launcher(Gpu& gpu, DType type);

  /// For a contiguous array with `values` elements of T. An undefined tensor gives null.
  const void* reads(const Tensor& x, int64_t values) { return array(x, values, type_, Use::reads); }
  void* writes(const Tensor& x, int64_t values) { return array(x, values, type_, Use::writes); }

  /// The same in float32.
  const float* reads_float(const Tensor& x, int64_t values) {
    return static_cast<const float*>(array(x, values, at::kFloat, Use::reads));
  }
  float* writes_float(const Tensor& x, int64_t values) {
    return static_cast<float*>(array(x, values, at::kFloat, Use::writes));
  }

  /// For an array that is accessed one value at a time, and so needs no alignment.
  template <typename Value>
  Value* unaligned(const Tensor& x, int64_t values) {
    using Plain = std::remove_const_t<Value>;
    const Use use = std::is_const_v<Value> ? Use::reads : Use::writes;
    return static_cast<Value*>(checked(x, values, c10::CppTypeToScalarType<Plain>::value, use));
  }

  /// For a view of T whose last dimension is contiguous, and whose other strides are passed to
  /// `size`.
  void* writes_view(const Tensor& x);

  /// For a width, stride or offset that must be a multiple of the vector width.
  int64_t size(int64_t size);

  void over_values(const fused::FusedKernel& op, int64_t values);
  void over_rows(const fused::FusedKernel& op, int64_t rows, int64_t width);

 private:
  void* checked(const Tensor& x, int64_t values, DType type, Use use);
  void* array(const Tensor& x, int64_t values, DType type, Use use);
  void* noting_alignment(void* address);
  int64_t lanes() const { return is_aligned_ ? fused::most_lanes : 1; }

  Gpu& gpu_;
  DType type_;
  bool is_aligned_ = true;
};

}  // namespace weft
