#pragma once

#include "weft/kernels/cuda/fused/launch.h"
#include "weft/kernels/cuda/gpu.h"

namespace weft {

/// Gathers the operands of one program, checks them, and starts it. It runs with wide lanes only if
/// all its arrays and sizes have passed through here, and allow that.
class Launcher {
 public:
  /// `type` is the program's T.
  Launcher(Gpu& gpu, DType type);

  /// Contiguous arrays of so many values of T. An absent one gives null.
  const void* reads(const Tensor& x, int64_t values) { return array(x, values, type_, Use::reads); }
  void* writes(const Tensor& x, int64_t values) { return array(x, values, type_, Use::writes); }

  /// The same in float32.
  const float* reads_float(const Tensor& x, int64_t values) {
    return static_cast<const float*>(array(x, values, at::kFloat, Use::reads));
  }
  float* writes_float(const Tensor& x, int64_t values) {
    return static_cast<float*>(array(x, values, at::kFloat, Use::writes));
  }

  /// For an array that is used one value at a time, wherever it starts.
  template <typename Value>
  Value* singly(const Tensor& x, int64_t values) {
    using Plain = std::remove_const_t<Value>;
    const Use use = std::is_const_v<Value> ? Use::reads : Use::writes;
    return static_cast<Value*>(checked(x, values, c10::CppTypeToScalarType<Plain>::value, use));
  }

  /// For a view of T whose last dimension is contiguous, and whose strides go through `size`.
  void* writes_view(const Tensor& x);

  /// For a width, stride or offset that the lanes must divide.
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
