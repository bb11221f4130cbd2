#pragma once

#include <set>
#include <span>

#include "weft/mesh/redistribute.h"
#include "weft/model/stored_tensor.h"

namespace weft {

/// The part of a stored tensor that this rank owns. Files and optimizers work on these.
struct Parameter {
  StoredTensor stored;
  const Layout* layout;
  Box box;
  Tensor value;     ///< float32 or bfloat16
  Tensor gradient;  ///< float32; absent unless the tensor trains

  /// Calls `visit`, on several threads, with each row of the values and with where that starts in
  /// the whole tensor, which is what random numbers are keyed by. What it writes to a row of
  /// bfloat16 is rounded to the nearest.
  void for_each_row(const std::function<void(std::span<float>, int64_t start)>& visit) const;
};

/// How a rank keeps the weights.
struct Keeping {
  bool trains = false;
  DType matrices = at::kFloat;   ///< vectors are always float32
  std::set<std::string> frozen;  ///< names of stored tensors

  DType type_of(const StoredTensor& tensor) const;
  bool updates(const StoredTensor& tensor) const;
  /// A joined weight has a gradient for all its parts, or for none.
  bool updates_any(const WeightSpec& spec) const;
};

/// The handle to a tensor that the model computes with. Its values are at hand only while its block
/// runs, so an operation keeps the handle for its backward pass, never the tensor.
class Weight {
 public:
  /// `layouts` has one for each part of the spec.
  Weight(const WeightSpec& spec, std::vector<Layout> layouts, const Place& place,
         const Keeping& keeping);
  Weight(const Weight&) = delete;
  Weight& operator=(const Weight&) = delete;

  /// This rank's share along tp; a matrix is [out, in].
  Tensor value() const;
  /// The float32 tensor to add the gradient of that into; absent if the weight is frozen.
  Tensor gradient() const;
  /// In all its parts.
  bool is_frozen() const { return !stored_gradient_.defined(); }

  const std::vector<Parameter>& parameters() const { return parameters_; }

  Stored stored(DType compute) const;
  Stored stored_gradient() const { return {&bundle_, stored_gradient_}; }

  /// Whether the parameters have changed since the ranks that store them too were last told.
  bool take_change() { return std::exchange(changed_, false); }
  void note_change() { changed_ = true; }

  void hold(Tensor used) { used_ = std::move(used); }
  void release() { used_.reset(); }

  /// Does nothing if the gradient is open already, as a tied weight's is at its second use, or if
  /// the weight is frozen.
  void open_gradient(const Mesh& mesh);
  Tensor close_gradient() { return std::exchange(accumulator_, Tensor()); }

 private:
  Tensor as_computed(const Tensor& used) const;

  Bundle bundle_;
  std::vector<Parameter> parameters_;  ///< views of the next two
  Tensor stored_;
  Tensor stored_gradient_;
  Tensor used_;
  Tensor accumulator_;
  bool changed_ = true;
};

/// Draws the initial values, which depend on the seed and the name but not on the mesh.
void initialize(const Parameter& parameter, uint64_t seed);

}  // namespace weft
