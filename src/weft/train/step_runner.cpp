#include "weft/train/step_runner.h"

#include <ATen/ops/tensor.h>

#include "weft/base/log.h"
#include "weft/job/optimizer_choice.h"
#include "weft/kernels/tracing.h"
#include "weft/weights/stored_weights.h"

namespace weft {
namespace {

/// A rank's peak memory so far and its device's peak FLOP/s, to share with the other ranks.
Tensor device_figures(const Decoder& decoder, const Backend& backend, double peak_flops) {
  const Tensor own =
      at::tensor({static_cast<double>(backend.peak_bytes()), peak_flops}, at::kDouble);
  return decoder.mesh().shape().ranks() > 1 ? upload(own, decoder.device()) : own;
}

/// The learning-rate multiplier for trainable token rows. Rows that the base never learned are
/// close to those of its other unseen tokens, and a short run at LoRA's rate would not separate
/// them. An Adam step moves a logit by about rate × hidden size, so they get the rate at which that
/// is 2. Rows loaded from an adapter train as in PEFT.
double token_rows_rate(const Decoder& decoder, const Job& job, double peak_rate) {
  constexpr double logit_step = 2;
  constexpr double highest_multiple = 20;
  const std::optional<size_t> place = decoder.table().head_token_rows;
  if (!place || peak_rate == 0) return 1;
  if (const auto& folder = job.model.adapter_weights) {
    const StoredTensor& rows = decoder.table().specs[*place].front();
    const StoredWeights own = StoredWeights::of_adapter(*folder, decoder.architecture());
    if (own.has(rows.name) && own.find(rows.name).shape == rows.shape) return 1;
  }
  return std::clamp(logit_step / decoder.architecture().hidden / peak_rate, 1.0, highest_multiple);
}

OptimizerOptions options_for_run(const Decoder& decoder, const Job& job, double peak_rate) {
  OptimizerOptions options = optimizer_options(job.settings);
  options.offloads = job.budget.execution.offload != Offload::none;
  options.token_rows_rate = token_rows_rate(decoder, job, peak_rate);
  const std::optional<double> own = job.settings.embedding_learning_rate;
  if (!own) return options;
  options.embedding_rate = options.token_rows_rate = *own / peak_rate;
  const auto takes_own_rate = [](const Parameter& each) {
    return each.gradient.defined() &&
           (each.stored.is_embedding_or_head || each.stored.role == Role::token_rows);
  };
  if (std::ranges::none_of(decoder.parameters(), takes_own_rate))
    log::warn("embedding_learning_rate has no effect: the embedding and the head are frozen.");
  return options;
}

}  // namespace

StepRunner::StepRunner(Decoder& decoder, const Job& job, const RunState& state, Method& method,
                       const Backend& backend)
    : decoder_(decoder),
      job_(job),
      method_(method),
      backend_(backend),
      schedule_(state.schedule),
      order_(row_order(job, state)),
      optimizer_(make_optimizer(decoder.parameters(), decoder.mesh(), decoder.kernels(),
                                options_for_run(decoder, job, schedule_.peak))),
      utilization_(decoder, backend),
      profile_([device = decoder.device()] { wait_for_device(device); }) {}

std::optional<StepRunner::Ahead> StepRunner::look_ahead(const Progress& progress) {
  Ahead ahead{.after = progress.position};
  ahead.rows = order_.take(ahead.after);
  std::optional<StepExamples> taken =
      method_.examples_for(decoder_, job_.train, ahead.rows, &progress);
  if (!taken) return std::nullopt;
  ahead.taken = *std::move(taken);
  ahead.loader = std::make_unique<BatchLoader>(job_, *ahead.taken.examples, decoder_,
                                               method_.batch_options(decoder_));
  ahead.share = ahead.loader->distribute_rows(ahead.taken.rows);
  // Even a step without rows needs a pass, to give every weight its gradient of 0.
  if (ahead.share.micro_batches.empty()) ahead.share.micro_batches.emplace_back();
  ahead.first = fetch(ahead, 0, progress.step);
  return ahead;
}

Batch StepRunner::fetch(const Ahead& ahead, size_t index, int64_t step) const {
  if (!method_.has_random_noise()) return ahead.loader->batch(ahead.share, index);
  return ahead.loader->batch(ahead.share, index,
                             RandomKey(job_.settings.seed).fold("dropout").fold(step));
}

// Nothing here waits for the GPU, so each micro-batch is built while the previous one is computed.
std::unique_ptr<Objective> StepRunner::differentiate(Ahead& ahead, int64_t step) {
  const std::vector<Rows>& all = ahead.share.micro_batches;
  const Examples& examples = *ahead.taken.examples;
  std::unique_ptr<Objective> objective = method_.objective(decoder_, examples, ahead.share);
  for (size_t index = 0; index < all.size(); ++index) {
    const Batch batch = index == 0 ? std::move(ahead.first) : fetch(ahead, index, step);
    objective->differentiate(batch, examples.in_rows(all[index]), index + 1 == all.size());
    run_traced(decoder_.device());
  }
  return objective;
}

std::optional<StepResult> StepRunner::next(Progress& progress,
                                           const std::function<void()>& before_change) {
  if (!stopwatch_) stopwatch_.emplace();
  const Profile::Recording recording(job_.settings.profile ? &profile_ : nullptr);
  if (!ahead_) ahead_ = look_ahead(progress);
  if (!ahead_) return std::nullopt;
  Ahead now = *std::exchange(ahead_, std::nullopt);
  progress.position = now.after;
  std::unique_ptr<Objective> objective = differentiate(now, progress.step);
  const Tensors of_all_ranks =
      decoder_.mesh().stack_each({objective->sums(), optimizer_->sum_of_squares(),
                                  device_figures(decoder_, backend_, utilization_.own_peak())});
  const Score score = std::exchange(objective, nullptr)->total(of_all_ranks[0]);
  const Tensor grad_norm = of_all_ranks[1].sum().sqrt();
  const double rate = schedule_.rate(++progress.step);
  before_change();
  optimizer_->update({progress.step, progress.optimizer_steps + 1, rate}, grad_norm, score.loss);
  run_traced(decoder_.device());
  decoder_.note_change_of_trainable();
  // Samples must come from the weights as the next step finds them.
  if (progress.step < schedule_.total_steps && !job_.settings.trains_on_samples())
    ahead_ = look_ahead(progress);

  wait_for_device(decoder_.device());
  const Tensor figures = of_all_ranks[2].cpu();
  // This rank's peak may have risen in the optimizer step.
  const int64_t memory =
      std::max(figures.select(1, 0).max().item<int64_t>(), backend_.peak_bytes());
  const double peak_of_others = figures.select(1, 1).sum().item<double>() - utilization_.own_peak();
  const double seconds = stopwatch_->lap();
  const auto done = static_cast<double>(order_.steps_before(progress.position));
  const Examples& examples = *now.taken.examples;
  now.taken.metrics.update(extra_metrics(score));
  const StepMetrics metrics{
      .step = progress.step,
      .epoch = done / order_.steps_per_epoch(),
      .loss = number_in(score.loss),
      .perplexity = perplexity_in(score),
      .accuracy = accuracy_in(score),
      .grad_norm = number_in(grad_norm),
      .learning_rate = rate,
      .tokens = &examples == &job_.train ? now.share.tokens : examples.tokens(),
      .step_time = seconds,
      .mfu =
          utilization_.of_step(examples, now.share, now.loader->sharing(), seconds, peak_of_others),
      .peak_memory_bytes = memory,
      .extra = std::move(now.taken.metrics)};
  if (!metrics.was_skipped()) ++progress.optimizer_steps;
  return StepResult{metrics, std::move(now.rows), std::move(now.taken.samples)};
}

}  // namespace weft
