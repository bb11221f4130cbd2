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

/// A `Routing`'s choices as one row each, sorted by expert.
struct SortedChoices {
  SortedChoices() = default;
  explicit SortedChoices(const Routing& routing);

  /// From a value for each row to the shape of `routing.weights`.
  Tensor by_token_and_expert(const Tensor& values, const Routing& routing) const;

  Tensor order;   ///< [rows]: each row's flat index in `choices`
  Tensor tokens;  ///< [rows]: each row's token
  Tensor scales;  ///< [rows]: each row's routing weight
  Tensor rows;    ///< [tokens, active]: each choice's row
};

/// The experts `own` of a layer, numbered from 0 in the routing. It is one grouped matmul for each
/// linear if the weights are stacked, and otherwise a loop. See `WeightTable::CanStack`.
std::unique_ptr<Experts> make_experts(const std::vector<Mlp>& experts, Range own,
                                      const ForwardContext& context);

}  // namespace weft
