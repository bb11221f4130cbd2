#pragma once

#include <string>

#include "weft/mesh/mesh.h"

namespace weft {

/// A tensor as Hugging Face stores it.
struct StoredTensor {
  std::string name;
  Shape shape;
  double initial_mean = 0;
  double initial_deviation = 0;

  int64_t elements() const;
  Layout layout() const { return {{shape.front()}, Shape(shape.begin() + 1, shape.end())}; }
  /// The others are norm weights and biases: they stay in float32, and do not decay.
  bool is_matrix() const { return shape.size() == 2; }
};

/// The stored tensors that are stacked into one to compute with, such as q, k and v.
struct WeightSpec {
  std::vector<StoredTensor> parts;
  bool transposed = false;  ///< stored as [in, out]
};

/// This rank's rows of a stored tensor, in float32. Files and optimizers work on these.
struct Parameter {
  StoredTensor stored;
  Range rows;
  Tensor value;
  Tensor gradient;  ///< absent unless the model trains

  /// Where these rows start in the whole tensor, which is what random numbers are keyed by.
  int64_t first_element() const { return rows.begin * (stored.elements() / stored.shape.front()); }
};

/// The handle to a tensor that the model computes with. It is whole only while its block runs, so
/// an operation keeps the handle for its backward pass, never the tensor.
class Weight {
 public:
  Weight(WeightSpec spec, const Mesh& mesh, bool trainable);

  /// The whole tensor; a matrix is [out, in].
  Tensor value() const;
  /// The float32 tensor to add the whole gradient into.
  Tensor gradient() const;

  const std::vector<Parameter>& parameters() const { return parameters_; }

  Gather to_gather(DType compute) const;
  void hold(Tensor whole) { whole_ = std::move(whole); }
  void release() { whole_.reset(); }

  /// Does nothing if the gradient is open already, as a tied weight's is at its second use.
  void open_gradient(Mesh& mesh);
  Reduce close_gradient();

 private:
  Tensor as_computed(const Tensor& whole) const;

  bool transposed_;
  Layout layout_;
  std::vector<Parameter> parameters_;  ///< views of the next two
  Tensor local_;
  Tensor local_gradient_;
  Tensor whole_;
  Tensor whole_gradient_;
};

/// Draws the initial values, which depend on the seed and the name but not on the mesh.
void initialize(const Parameter& parameter, uint64_t seed);

}  // namespace weft
