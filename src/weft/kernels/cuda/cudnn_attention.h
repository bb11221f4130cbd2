#pragma once

#include "weft/kernels/cuda/gpu.h"
#include "weft/kernels/cuda/sequences.h"

namespace weft {

/// cuDNN has given wrong gradients at other lengths, and compiles a kernel for each shape.
inline constexpr int64_t cudnn_length_multiple = 128;

/// One call of cuDNN's attention through libtorch. docs/gpus.md lists what this relies on.
class CudnnAttention {
 public:
  /// Returns nullopt unless all sequences have one length, a multiple of `cudnn_length_multiple`,
  /// no window hides a key, and libtorch would itself pick cuDNN for these heads.
  static std::optional<CudnnAttention> plan(const Gpu& gpu, const Heads& heads,
                                            const Sequences& sequences, double scale);

  /// The shapes are those of `Kernels::attention`.
  AttentionResult forward() const;
  Heads backward(const Tensor& gradient, const AttentionResult& attended) const;

 private:
  CudnnAttention(const Heads& heads, int64_t length, double scale);

  Tensor as_batch(const Tensor& x) const;
  Tensor as_rows(const Tensor& x) const;

  int64_t rows_;
  int64_t length_;
  double scale_;
  Heads batch_;  ///< [sequences, heads, length, head_dim]
};

/// Whether sequences of a suitable length would take cuDNN's kernel.
bool has_cudnn_attention(const Gpu& gpu, DType compute, const HeadSizes& sizes);

}  // namespace weft
