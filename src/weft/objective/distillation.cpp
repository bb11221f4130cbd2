// The student's whole pass runs inside the teacher's head, so that both heads are gathered at once.

#include "weft/objective/distillation.h"

#include <ATen/ops/stack.h>

#include "weft/base/profile.h"
#include "weft/kernels/options.h"
#include "weft/kernels/tracing.h"
#include "weft/objective/divergence.h"

namespace weft {
namespace {

/// One model's output head, on the vocab rows that both models have.
class CommonHead {
 public:
  CommonHead(const Decoder& decoder, int64_t common_rows, double temperature)
      : kernels_(decoder.kernels()),
        weight_(rows_of(decoder.head_for_matmuls(),
                        {0, std::clamp<int64_t>(common_rows - decoder.vocab_rows().begin, 0,
                                                decoder.vocab_rows().size())})),
        cap_(decoder.architecture().logit_soft_cap),
        temperature_(temperature) {}

  bool is_empty() const { return weight_.size(0) == 0; }

  Tensor raw_logits(const Tensor& hidden) const {
    return is_empty() ? hidden.new_empty({hidden.size(0), 0}, at::kFloat)
                      : kernels_.token_logits(hidden, weight_);
  }

  /// Applies the soft cap and the temperature in place. Returns the cap's derivative, if there is a
  /// cap.
  Tensor finish(const Tensor& logits) const {
    Tensor slopes;
    if (cap_) slopes = logits.div_(*cap_).tanh_().square().neg_().add_(1);
    if (cap_ || temperature_ != 1) logits.mul_(cap_.value_or(1) / temperature_);
    return slopes;
  }

  Tensor hidden_gradient(const Tensor& gradient) const {
    return kernels_.linear_backward_input(gradient, weight_);
  }

 private:
  const Kernels& kernels_;
  Tensor weight_;
  std::optional<double> cap_;
  double temperature_;
};

}  // namespace

DistillationLoss::DistillationLoss(Decoder& student, Decoder& teacher, const PassOptions& pass,
                                   const DistillationOptions& options)
    : student_(student),
      teacher_(teacher),
      pass_(pass),
      options_(options),
      sums_(zero_accumulators(student.device(), 4)) {}

Tensor DistillationLoss::compare(const Batch& batch, const Tensor& hidden,
                                 const Tensor& teacher_hidden, bool differentiates) {
  const Mesh& mesh = student_.mesh();
  const CommonHead own(student_, options_.common_rows, pass_.temperature);
  const CommonHead other(teacher_, options_.common_rows, pass_.temperature);
  const Tensor counts = of_each_head_row(batch, hidden.new_ones(batch.targets.sizes(), at::kFloat));
  const Tensor weights = counts.div(options_.targets * pass_.temperature).unsqueeze(1);
  const Tensor targets = batch.head_targets.sub(student_.vocab_rows().begin);
  const int64_t block = divergence_block(hidden.is_cpu(), mesh.size(Axis::tp));
  const Tensor hidden_gradient = hidden.new_zeros(hidden.sizes());
  for (const Range chunk : chunks_of(student_.head_input(hidden, targets, pass_.loss_chunk))) {
    const Tensor logits = own.raw_logits(rows_of(hidden, chunk));
    Tensor teacher_logits = other.raw_logits(rows_of(teacher_hidden, chunk));
    for (int64_t first = 0; first < chunk.size(); first += block) {
      const Profile::Section section("divergence");
      const Range some{first, std::min(first + block, chunk.size())};
      const Range rows = some.shifted(chunk.begin);
      const Tensor part = rows_of(logits, some);
      const Tensor cap_slopes = own.finish(part);
      other.finish(rows_of(teacher_logits, some));
      const auto [losses, entropies, log_probs, correct] = jensen_shannon(
          part, rows_of(teacher_logits, some), rows_of(targets, rows), options_.beta, mesh);
      sums_.add_(at::stack({losses, log_probs.neg(), correct, entropies})
                     .mul(rows_of(counts, rows))
                     .sum(1, /*keepdim=*/false, sums_.scalar_type()));
      if (differentiates) part.mul_(rows_of(weights, rows));
      if (differentiates && cap_slopes.defined()) part.mul_(cap_slopes);
    }
    if (!differentiates || own.is_empty()) continue;
    teacher_logits.reset();
    const Tensor gradient = logits.to(hidden.scalar_type());
    rows_of(hidden_gradient, chunk).copy_(own.hidden_gradient(gradient));
    student_.add_head_gradient(gradient, rows_of(hidden, chunk));
  }
  return differentiates ? mesh.sum(hidden_gradient, Axis::tp)() : Tensor();
}

void DistillationLoss::add_load_balancing(const Tensor& losses) {
  if (losses.defined()) sums_[0].add_(losses.sum(sums_.scalar_type()));
}

void DistillationLoss::evaluate(const Batch& batch, std::span<const int64_t> /*examples*/) {
  forward_with_head(teacher_, batch, {}, [&](const Tensor& teacher_hidden) {
    add_load_balancing(forward_with_head(student_, batch, pass_, [&](const Tensor& hidden) {
      compare(batch, hidden, teacher_hidden, /*differentiates=*/false);
    }));
  });
}

void DistillationLoss::differentiate(const Batch& batch, std::span<const int64_t> /*examples*/,
                                     bool is_last) {
  forward_with_head(teacher_, batch, {}, [&](const Tensor& teacher_hidden) {
    const auto head = [&](const Tensor& hidden) {
      return HeadBackward{
          compare(batch, hidden, teacher_hidden, /*differentiates=*/true),
          hidden.new_full(batch.targets.sizes(), 1.0 / options_.targets, at::kFloat)};
    };
    add_load_balancing(forward_backward_with_head(student_, batch, pass_, is_last, head));
  });
}

Score DistillationLoss::total(const Tensor& of_all_ranks) const {
  // The ranks along tp have all scored the same targets.
  const Tensor means = student_.mesh().along(of_all_ranks, token_axes).sum(0).div(options_.targets);
  return {means[0], means[1], means[2], {{"entropy", means[3]}}};
}

}  // namespace weft
