#pragma once

#include "weft/model/layers/mlp.h"

namespace weft {

/// The router's decision for each token.
struct Routing {
  Tensor choices;  ///< [tokens, active]: the chosen experts
  Tensor chosen;   ///< [tokens, experts], bool
  Tensor weights;  ///< [tokens, experts], float32; 0 for experts that are not chosen
};

/// One forward pass through a layer's experts, and what its backward pass needs. x is [tokens,
/// hidden]. Results are this tp rank's share.
class Experts {
 public:
  virtual ~Experts() = default;

  virtual bool is_frozen() const = 0;

  /// The weighted sum of each token's experts. `bias` is that of their first linears, as [experts,
  /// width], or undefined.
  virtual Tensor forward(const Tensor& x, const Routing& routing, const Tensor& bias) = 0;

  struct Gradients {
    Tensor x;
    Tensor routing_weights;
    Tensor bias;
  };

  /// Also adds to the gradients of the experts' weights.
  virtual Gradients backward(const Tensor& gradient, const Tensor& x,
                             const Routing& routing) const = 0;
};

/// One grouped matmul for each linear if the weights are stacked, and otherwise a loop over the
/// experts. See `WeightTable::CanStack`.
std::unique_ptr<Experts> make_experts(const std::vector<Mlp>& experts,
                                      const ForwardContext& context);

}  // namespace weft
