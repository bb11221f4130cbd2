#pragma once

#include <functional>

#include "weft/model/attention.h"
#include "weft/model/projection.h"

namespace weft {

/// A product's input, which its backward pass needs again. One that is cheap to compute a second
/// time is not kept.
struct LinearInput {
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
  std::vector<TokenPositions> shards;  ///< of each rank along sp
  std::vector<RopeCosSin> rope;        ///< for each of the model's rotaries
  Tensor dropout_keys;                 ///< the batch's
  /// Whether a backward pass follows, though the block's input may need no gradient.
  bool differentiates = false;
};

/// What autograd takes for the input of an operation. Where x needs no gradient, one that `trains`
/// gets a stand-in that does, or its backward pass would never run.
Tensor autograd_input(const Tensor& x, bool trains, const PassContext& context);

/// One layer's keys and values so far: [1, capacity, kv_heads, head_dim] each.
struct KeyValueCache {
  Tensor keys;
  Tensor values;
  int64_t length = 0;
};

/// These change speed, memory and rounding, never the maths.
struct Computation {
  DType type = at::kFloat;
  bool keeps_matmul_inputs = false;  ///< and does not compute norms and activations again
  bool vanilla_attention = false;    ///< by the reference, which holds all scores at once
};

/// The decoder's operations, each a kernel joined to its backward pass. Autograd carries the
/// gradients of activations; those of weights go straight into the handles.
/// All ranks along tp hold the same residual stream, and each its own heads and MLP columns.
class Layers {
 public:
  Layers(const Architecture& model, const Mesh& mesh, const Kernels& kernels,
         const Computation& computation)
      : model_(model),
        mesh_(mesh),
        kernels_(kernels),
        computation_(computation),
        attention_(model, mesh, computation.vanilla_attention ? reference_kernels() : kernels,
                   kernels.device()) {}

  /// The product from the stream to this rank's heads or columns.
  Tensor column_parallel(const LinearInput& input, Linear linear, const PassContext& context) const;

  /// The product from those back to the stream, summed along tp.
  Tensor row_parallel(const LinearInput& input, Linear linear, const PassContext& context) const;

  /// Adds the branch, if present, to the residual stream and normalizes the sum.
  NormResult add_norm(const Residual& input, WeightAndBias module) const;

  /// Normalizes a branch by itself.
  Tensor norm(const Tensor& branch, WeightAndBias module) const;

  /// Normalizes each head of q and of k in the fused product.
  Tensor norm_heads(const Tensor& qkv, WeightAndBias query_norm, WeightAndBias key_norm) const;

  LinearInput activate(const Tensor& x) const;

  /// qkv: [rows, tokens, (heads + 2 × kv_heads) × head_dim], which is rotated in place.
  /// A cache is for generating, and has no backward pass.
  LinearInput attend(const Tensor& qkv, const PassContext& context, int64_t layer,
                     KeyValueCache* cache) const;

 private:
  Norm norm_of(WeightAndBias module) const;
  Tensor normalized(const Tensor& x, WeightAndBias module) const;
  Tensor normalized_backward(const Tensor& gradient, const Tensor& x, WeightAndBias module) const;
  LinearInput linear_input(const Tensor& value, std::function<Tensor()> again) const;
  void rotate(const Tensor& fused, const RopeCosSin& rope, bool inverse) const;

  const Architecture& model_;
  const Mesh& mesh_;
  const Kernels& kernels_;
  Computation computation_;
  Attention attention_;
};

}  // namespace weft
