#pragma once

#include "weft/mesh/mesh.h"
#include "weft/model/architecture.h"
#include "weft/model/batch.h"

namespace weft {

/// The MoE load-balancing loss of each example in a batch: experts × Σ f × p, where f is how often
/// an expert was chosen and p its probability, both as means over the example's tokens in all
/// layers. So no layer's gradient is known before the forward pass has ended.
class LoadBalancingLoss {
 public:
  /// `shard` is this rank's index along sp.
  LoadBalancingLoss(const Architecture& model, const Batch& batch, double weight, int shard);

  /// Both are [tokens, experts]. Does nothing after `losses`, so recomputed layers don't count
  /// twice.
  void add(const Tensor& probabilities, const Tensor& chosen);

  /// For each target, its example's loss times the weight. Collective along sp.
  Tensor losses(const Mesh& mesh);

  /// Prepares to differentiate Σ token_weights × losses. Collective along sp.
  void weigh(const Mesh& mesh, const Tensor& token_weights);

  /// The gradient of the router probabilities, which is the same in every layer.
  Tensor gradient() const;

 private:
  Batch batch_;
  double factor_;
  std::span<const ExampleGroup> groups_;  ///< empty if no prefix is shared
  Tensor routings_;                       ///< [examples, 1]: tokens × layers
  Tensor sums_;    ///< [2, examples, experts]: of the probabilities, and of the choices
  Tensor slopes_;  ///< [examples, experts]
};

}  // namespace weft
