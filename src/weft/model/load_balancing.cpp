#include "weft/model/load_balancing.h"

#include <algorithm>

#include <ATen/ops/tensor.h>

#include "weft/kernels/streams.h"
#include "weft/model/layers/moe.h"

namespace weft {

LoadBalancingLoss::LoadBalancingLoss(const Architecture& model, const Batch& batch, double weight,
                                     int shard)
    : batch_(batch) {
  if (batch.example_groups) groups_ = (*batch.example_groups)[shard];
  const std::vector<const Moe*> layers = model.sublayers<Moe>();
  const int64_t experts = layers.front()->router().experts;
  factor_ = weight * experts;
  routings_ = upload(at::tensor(batch.lengths, at::kFloat), batch.tokens.device())
                  .mul(std::ssize(layers))
                  .unsqueeze(1);
  sums_ = routings_.new_zeros({2, routings_.size(0), experts});
}

void LoadBalancingLoss::add(const Tensor& probabilities, const Tensor& chosen) {
  if (slopes_.defined()) return;
  // Sum this layer first: a float32 total of many layers would round away one token's term.
  const Tensor layer = sums_.new_zeros(sums_.sizes());
  const auto add_tokens = [&](const Tensor& tokens, const TokenPositions& places) {
    layer[0].index_add_(0, places.segments.flatten(), rows_at(probabilities, tokens));
    layer[1].index_add_(0, places.segments.flatten(), rows_at(chosen, tokens).to(at::kFloat));
  };
  if (groups_.empty()) add_tokens({}, batch_.places);
  for (const ExampleGroup& group : groups_) add_tokens(group.tokens, group.places);
  sums_.add_(layer);
}

Tensor LoadBalancingLoss::gradient() const {
  const auto slopes_at = [&](const TokenPositions& places) {
    return slopes_.index_select(0, places.segments.flatten());
  };
  if (groups_.empty()) return slopes_at(batch_.places);
  Tensor sum = slopes_.new_zeros({batch_.tokens.numel(), slopes_.size(1)});
  for (const ExampleGroup& group : groups_)
    sum.index_add_(0, group.tokens, slopes_at(group.places));
  return sum;
}

Tensor LoadBalancingLoss::losses(const Mesh& mesh) {
  const Tensor sums = mesh.sum(sums_, Axis::sp)();
  slopes_ = sums[1].mul(factor_).div(routings_.square());
  return batch_.where_targets(
      slopes_.mul(sums[0]).sum(1).index_select(0, batch_.target_segments.flatten()));
}

void LoadBalancingLoss::weigh(const Mesh& mesh, const Tensor& token_weights) {
  const Tensor weights = routings_.new_zeros(routings_.sizes())
                             .index_add_(0, batch_.target_segments.flatten(),
                                         batch_.where_targets(token_weights).unsqueeze(1));
  slopes_.mul_(mesh.sum(weights, Axis::sp)());
}

}  // namespace weft
