#pragma once

#include <functional>

#include "weft/data/examples.h"
#include "weft/kernels/tensor.h"

namespace weft::gguf {

/// A float32 tensor that is computed only when it is written, and in parts where that is possible.
struct LazyTensor {
  using Part = std::function<Tensor()>;

  static LazyTensor of(const std::vector<float>& values);
  /// Along a new first dimension.
  static LazyTensor stack(const std::vector<LazyTensor>& tensors);
  /// Along the first dimension.
  static LazyTensor concatenate(const std::vector<LazyTensor>& tensors);

  /// `change` must treat each value on its own.
  LazyTensor mapped(const std::function<Tensor(const Tensor&)>& change) const;
  LazyTensor scaled(double factor) const;
  LazyTensor reshaped(Shape new_shape) const { return {std::move(new_shape), parts}; }

  // These two need the whole tensor in memory.
  LazyTensor selected(int64_t dim, const Indices& indices) const;
  /// Swaps the last two dimensions.
  LazyTensor transposed() const;

  Shape shape;
  std::vector<Part> parts;  ///< each has the next whole rows, in any shape
};

/// The indices of one section of a fused dimension, in which each of `groups` has the `sizes`.
Indices section_indices(int64_t groups, const Indices& sizes, size_t section);

}  // namespace weft::gguf
