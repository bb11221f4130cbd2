#include "weft/step/next_token.h"

#include <ATen/ops/stack.h>
#include <ATen/ops/zeros.h>

namespace weft {

NextTokenLoss::NextTokenLoss(Decoder& decoder, const PassOptions& options, int64_t targets)
    : decoder_(decoder),
      options_(options),
      targets_(targets),
      sums_(at::zeros({3}, at::device(decoder.device()).dtype(at::kDouble))) {}

void NextTokenLoss::add(const TokenScores& scores) {
  sums_.add_(at::stack({scores.losses.sum(at::kDouble), scores.log_probs.sum(at::kDouble).neg(),
                        scores.correct.sum(at::kDouble)}));
}

void NextTokenLoss::evaluate(const Batch& batch, std::span<const int64_t> /*examples*/) {
  add(forward_pass(decoder_, batch, options_));
}

void NextTokenLoss::differentiate(const Batch& batch, std::span<const int64_t> /*examples*/,
                                  bool is_last) {
  const Tensor weights = batch.targets.new_full(batch.targets.sizes(), 1 / targets_, at::kFloat);
  add(forward_backward_pass(decoder_, batch, weights, options_, is_last));
}

Score NextTokenLoss::total() const {
  // The ranks along tp have all scored the same targets.
  const Tensor all = decoder_.mesh().stack(sums_, {Axis::dp, Axis::fsdp, Axis::sp});
  const Tensor means = all.sum(0).div(targets_);
  return {.loss = means[0], .cross_entropy = means[1], .accuracy = means[2]};
}

}  // namespace weft
