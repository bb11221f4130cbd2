#include "weft/model/load_balancing.h"

#include <algorithm>

#include <ATen/ops/tensor.h>

#include "weft/kernels/streams.h"
#include "weft/model/layers/moe.h"

namespace weft {

LoadBalancingLoss::LoadBalancingLoss(const Architecture& model, const Batch& batch, double weight)
    : batch_(batch),
      segments_(batch.places.segments.flatten()),
      target_segments_(batch.target_segments()) {
  const std::vector<const Moe*> layers = model.sublayers<Moe>();
  const int64_t experts = layers.front()->config().experts;
  factor_ = weight * experts;
  routings_ = upload(at::tensor(batch.lengths, at::kFloat), segments_.device())
                  .mul(std::ssize(layers))
                  .unsqueeze(1);
  sums_ = routings_.new_zeros({2, routings_.size(0), experts});
}

void LoadBalancingLoss::add(const Tensor& probabilities, const Tensor& chosen) {
  if (slopes_.defined()) return;
  // Sum this layer first: a float32 total of many layers would round away one token's term.
  const Tensor layer = sums_.new_zeros(sums_.sizes());
  layer[0].index_add_(0, segments_, probabilities);
  layer[1].index_add_(0, segments_, chosen.to(at::kFloat));
  sums_.add_(layer);
}

Tensor LoadBalancingLoss::losses(const Mesh& mesh) {
  const Tensor sums = mesh.sum(sums_, Axis::sp)();
  slopes_ = sums[1].mul(factor_).div(routings_.square());
  return batch_.where_targets(slopes_.mul(sums[0]).sum(1).index_select(0, target_segments_));
}

void LoadBalancingLoss::weigh(const Mesh& mesh, const Tensor& token_weights) {
  const Tensor weights =
      routings_.new_zeros(routings_.sizes())
          .index_add_(0, target_segments_, batch_.where_targets(token_weights).unsqueeze(1));
  slopes_.mul_(mesh.sum(weights, Axis::sp)());
}

}  // namespace weft
