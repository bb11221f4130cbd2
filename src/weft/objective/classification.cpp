#include "weft/objective/classification.h"

#include <ATen/ops/stack.h>

#include "weft/kernels/autograd.h"
#include "weft/kernels/tracing.h"
#include "weft/objective/per_token.h"

namespace weft {
namespace {

/// A segment's pooled token is on one of the sp ranks. Every tp rank has the whole head.
Tensor pooled_outputs(const Decoder& decoder, const Batch& batch, const Tensor& hidden) {
  const Tensor own = rows_at(hidden.to(at::kFloat), batch.head_rows).mm(decoder.head_weight().t());
  const Tensor all = own.new_zeros({std::ssize(batch.lengths), own.size(1)})
                         .index_add_(0, batch.target_segments, own);
  return decoder.mesh().sum(all, Axis::sp)();
}

}  // namespace

Tensor classify(Decoder& decoder, const Batch& batch) {
  Tensor outputs;
  forward_with_head(decoder, batch, {}, [&](const Tensor& hidden) {
    outputs = pooled_outputs(decoder, batch, hidden);
  });
  return outputs;
}

ClassifierLoss::ClassifierLoss(Decoder& decoder, const PassOptions& pass, Loss loss,
                               std::vector<const char*> metrics, int64_t examples)
    : decoder_(decoder),
      pass_{.recomputed_blocks = pass.recomputed_blocks},
      loss_(std::move(loss)),
      metrics_(std::move(metrics)),
      examples_(examples),
      sums_(zero_accumulators(decoder.device(), 1 + std::ssize(metrics_))) {}

void ClassifierLoss::add(const Tensor& outputs, std::span<const int64_t> examples) {
  sums_.add_(at::stack(loss_(outputs, examples)).sum(1, /*keepdim=*/false, sums_.scalar_type()));
}

void ClassifierLoss::evaluate(const Batch& batch, std::span<const int64_t> examples) {
  add(classify(decoder_, batch), examples);
}

void ClassifierLoss::differentiate(const Batch& batch, std::span<const int64_t> examples,
                                   bool is_last) {
  forward_backward_with_head(decoder_, batch, pass_, is_last, [&](const Tensor& hidden) {
    const Tensor outputs = pooled_outputs(decoder_, batch, hidden);
    add(outputs, examples);
    const auto losses = [&](const Tensors& inputs) {
      return Tensors{loss_(inputs.front(), examples).front()};
    };
    const Tensor slopes =
        gradients_of(losses, {outputs}, {outputs.new_full({std::ssize(examples)}, 1 / examples_)})
            .front();
    const Tensor gradient = of_each_head_row(batch, at_targets(batch, slopes));
    if (const Tensor of_weight = decoder_.head_gradient(); of_weight.defined())
      of_weight.addmm_(gradient.t(), hidden.to(at::kFloat));
    return HeadBackward{gradient.mm(decoder_.head_weight()).to(hidden.scalar_type())};
  });
}

Score ClassifierLoss::total(const Tensor& of_all_ranks) const {
  // The ranks along tp and sp have all scored the same examples.
  const Tensor means = decoder_.mesh().along(of_all_ranks, data_axes).sum(0).div(examples_);
  Score score{.loss = means[0]};
  for (int64_t index = 1; const char* name : metrics_) {
    const Tensor mean = means[index++];
    if (name == std::string_view("accuracy")) {
      score.accuracy = mean;
    } else {
      score.extra.emplace_back(name, mean);
    }
  }
  return score;
}

}  // namespace weft
