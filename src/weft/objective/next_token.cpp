#include "weft/objective/next_token.h"

#include <ATen/ops/stack.h>

#include "weft/kernels/tracing.h"

namespace weft {

NextTokenLoss::NextTokenLoss(Decoder& decoder, const PassOptions& options, int64_t targets)
    : decoder_(decoder),
      options_(options),
      targets_(targets),
      sums_(zero_accumulators(decoder.device(), 3)) {}

void NextTokenLoss::add(const TokenScores& scores) {
  const DType type = sums_.scalar_type();
  sums_.add_(at::stack(
      {scores.losses.sum(type), scores.log_probs.sum(type).neg(), scores.correct.sum(type)}));
}

void NextTokenLoss::evaluate(const Batch& batch, std::span<const int64_t> /*examples*/) {
  add(forward_pass(decoder_, batch, options_));
}

void NextTokenLoss::differentiate(const Batch& batch, std::span<const int64_t> /*examples*/,
                                  bool is_last) {
  const Tensor weights =
      number_on(decoder_.device(), 1 / targets_, at::kFloat).expand_as(batch.targets).contiguous();
  add(forward_backward_pass(decoder_, batch, weights, options_, is_last));
}

Score NextTokenLoss::total(const Tensor& of_all_ranks) const {
  // The ranks along tp have all scored the same targets.
  const Tensor all = decoder_.mesh().along(of_all_ranks, token_axes);
  const Tensor means = all.sum(0).div(number_on(decoder_.device(), targets_, all.scalar_type()));
  return {.loss = means[0], .cross_entropy = means[1], .accuracy = means[2]};
}

}  // namespace weft
