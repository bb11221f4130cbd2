#pragma once

#include <functional>

#include "weft/model/architecture.h"
#include "weft/model/weight.h"

namespace weft {

/// The handles of a product or a norm; `bias` may be null.
struct Handles {
  const Weight* weight;
  const Weight* bias;
};

/// A product's input, which its backward pass needs again. One that is cheap to compute a second
/// time is not kept.
struct ProductInput {
  Tensor value;
  std::function<Tensor()> again;
};

struct NormResult {
  Tensor stream;
  ProductInput output;
};

/// What every layer's attention shares in one pass.
struct AttentionContext {
  TokenPlaces places;
  Tensor cos;  ///< absent where positions are learned
  Tensor sin;
};

/// One layer's keys and values so far: [1, capacity, kv_heads, head_dim] each.
struct KeyValueCache {
  Tensor keys;
  Tensor values;
  int64_t length = 0;
};

/// The decoder's operations, each a kernel joined to its backward pass. Autograd carries the
/// gradients of activations; those of weights go straight into the handles.
class Layers {
 public:
  Layers(const Architecture& model, const Kernels& kernels, DType compute)
      : model_(model), kernels_(kernels), compute_(compute) {}

  Tensor product(const ProductInput& input, Handles module) const;

  /// Adds `branch`, if present, to the residual stream and normalizes the sum.
  NormResult add_norm(const Tensor& stream, const Tensor& branch, Handles module) const;

  ProductInput activate(const Tensor& x) const;

  /// qkv: [rows, tokens, (heads + 2 × kv_heads) × head_dim], which is rotated in place.
  /// A cache is for generating, and has no backward pass.
  ProductInput attend(const Tensor& qkv, const AttentionContext& context, int64_t layer,
                      KeyValueCache* cache) const;

 private:
  Norm norm_of(Handles module) const;
  Heads split_heads(const Tensor& qkv) const;
  void rotate(const Tensor& qkv, const AttentionContext& context, bool inverse) const;

  const Architecture& model_;
  const Kernels& kernels_;
  DType compute_;
};

}  // namespace weft
