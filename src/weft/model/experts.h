#pragma once

#include "weft/model/layers.h"
#include "weft/model/load_balancing.h"

namespace weft {

struct ExpertLinears {
  struct Mlp {
    Linear input;
    Linear output;
  };

  bool is_frozen() const;

  Linear router;
  std::vector<Mlp> mlps;
};

/// A mixture of experts, joined to its backward pass. No token is dropped. Each rank along tp has
/// some columns of every expert, so the work is even however the tokens choose.
class Experts {
 public:
  Experts(const Architecture& model, const Mesh& mesh, const Kernels& kernels)
      : model_(model), mesh_(mesh), kernels_(kernels) {}

  /// `balance` may be null, and must outlive the backward pass.
  Tensor mix(const LinearInput& input, ExpertLinears linears, const PassContext& context,
             LoadBalancingLoss* balance) const;

 private:
  /// The tensors are [tokens, experts].
  struct Routing {
    Tensor probabilities;
    Tensor chosen;
    Tensor shares;   ///< of each expert in a token's output
    Tensors tokens;  ///< each expert's
  };

  Routing route(const Tensor& x, Linear& router) const;
  Tensor logits_gradient(const Routing& routing, const Tensor& shares_gradient,
                         const LoadBalancingLoss* balance) const;
  Tensor backward(const Tensor& gradient, const Tensor& x, const ExpertLinears& linears,
                  const Routing& routing, const Tensors& gate_up,
                  const LoadBalancingLoss* balance) const;

  const Architecture& model_;
  const Mesh& mesh_;
  const Kernels& kernels_;
};

}  // namespace weft
