#pragma once

#include <deque>
#include <functional>

#include "weft/model/batch.h"
#include "weft/model/cache.h"
#include "weft/model/linear.h"
#include "weft/model/shared_tensors.h"
#include "weft/model/weight_table.h"

namespace weft {

class LoadBalancingLoss;

/// A linear's input, which its backward pass needs too. `again` returns the saved tensor or, where
/// that is cheap, computes it a second time.
struct LinearInput {
  /// `value` must be contiguous, and in the compute dtype.
  static LinearInput saved(const Tensor& value);

  Tensor value;
  std::function<Tensor()> again;
};

struct NormResult {
  Tensor stream;
  LinearInput output;
};

/// [rows, tokens, frequencies] each.
struct RopeCosSin {
  Tensor cos;
  Tensor sin;
};

/// What all blocks share in one pass.
struct PassContext {
  std::vector<TokenPositions> shards;                   ///< the token positions of each sp rank
  std::shared_ptr<const ExampleGroups> example_groups;  ///< as in `Batch`
  std::vector<RopeCosSin> rope;                         ///< for each of the model's rotaries
  Tensor alibi_slopes;                                  ///< [heads, 1], or undefined
  Tensor dropout_keys;                                  ///< as in `Batch`
  Tensor tokens;                                        ///< as in `Batch`
  std::shared_ptr<SharedTensors> shared = std::make_shared<SharedTensors>();
  /// Routers add to it unless it is null. It must outlive the backward pass.
  LoadBalancingLoss* load_balancing = nullptr;
  /// Whether a backward pass follows, though the block's input may need no gradient.
  bool differentiates = false;
  const CacheSlots* slots = nullptr;  ///< only in generation
};

/// The input to give autograd for an operation. If x needs no gradient but the operation `trains`
/// a weight, it gets an alias that does, or its backward pass would never run.
Tensor autograd_input(const Tensor& x, bool trains, const PassContext& context);

/// These change speed, memory and rounding, never the result.
struct Computation {
  DType type = at::kFloat;
  bool keeps_matmul_inputs = false;  ///< instead of recomputing norms and activations
  bool vanilla_attention = false;    ///< the reference kernel, which holds all scores at once
  DType reduce_type = at::kFloat;    ///< in which gradients travel between ranks
};

/// The operations that sublayers are made of, each a kernel paired with its backward pass. Autograd
/// carries the gradients of activations; those of weights go straight into their float32 buffers.
/// All tp ranks hold the same residual stream, and each has its own heads and MLP columns.
class Ops {
 public:
  /// `weights` are in the order of the model's `WeightTable`.
  Ops(const Architecture& model, const std::deque<Weight>& weights, const Mesh& mesh,
      const Kernels& kernels, const Computation& computation)
      : model_(model),
        weights_(weights),
        mesh_(mesh),
        kernels_(kernels),
        computation_(computation) {}

  const Architecture& model() const { return model_; }
  const Mesh& mesh() const { return mesh_; }
  const Kernels& kernels() const { return kernels_; }
  const Computation& computation() const { return computation_; }

  Linear linear(const Module& module, const PassContext& context) const;
  const Weight& weight_of(const Module& module) const { return weights_[module.weight]; }

  /// From the residual stream to this rank's heads or columns.
  Tensor column_parallel(const LinearInput& input, Linear linear, const PassContext& context) const;

  /// From this rank's heads or columns back to the residual stream, summed along tp.
  Tensor row_parallel(const LinearInput& input, Linear linear, const PassContext& context) const;

  /// A linear that every tp rank computes whole, on the same input.
  Tensor replicated(const LinearInput& input, Linear linear, const PassContext& context) const;

  /// The rows of a table for the pass's tokens, in the compute dtype.
  Tensor embedding(const Module& module, const PassContext& context) const;

  /// Adds the branch, if there is one, to the residual stream and normalizes the sum.
  NormResult add_norm(const Residual& input, const Module& module) const;

  /// Normalizes the last dimension of x.
  Tensor norm(const Tensor& x, const Module& module) const;
  /// The same without a weight.
  Tensor norm(const Tensor& x) const;

  LinearInput activate(const Tensor& x, Activation activation, bool gated) const;

  /// The module's weight as an input to autograd. Its gradient is added to the weight's buffer.
  Tensor leaf(const Module& module, const PassContext& context) const;

  /// All-reduce along tp, of a value that each rank then applies to its own heads or columns.
  Tensor sum_along_tp(const Tensor& x) const;

  /// For a value that all tp ranks have and each uses a part of. Its gradient is all-reduced.
  Tensor copy_to_tp(const Tensor& x) const;

  /// `again` computes the value a second time, unless memory allows keeping it.
  LinearInput linear_input(const Tensor& value, std::function<Tensor()> again) const;

 private:
  Norm norm_of(const Module& module) const;
  Tensor bias_gradient(const Module& module) const;
  Tensor norm_forward(const Tensor& x, const Norm& norm) const;

  const Architecture& model_;
  const std::deque<Weight>& weights_;
  const Mesh& mesh_;
  const Kernels& kernels_;
  Computation computation_;
};

}  // namespace weft
