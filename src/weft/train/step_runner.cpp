#include "weft/train/step_runner.h"

#include <ATen/ops/full.h>

#include "weft/job/optimizer_choice.h"
#include "weft/kernels/tracing.h"
#include "weft/weights/stored_weights.h"

namespace weft {
namespace {

/// Marks only trainable weights as changed, so that frozen ones are not sent to replicas again.
void note_weights_changed(Decoder& decoder) {
  for (size_t place = 0; place < decoder.table().specs.size(); ++place) {
    if (!decoder.weight(place).is_frozen()) decoder.weight(place).note_change();
  }
}

int64_t largest_peak_memory(const Mesh& mesh, const Backend& backend) {
  return mesh.stack(at::full({}, backend.peak_bytes(), at::kLong)).max().item<int64_t>();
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
  return options;
}

}  // namespace

StepRunner::StepRunner(Decoder& decoder, const Job& job, const RunState& state,
                       const Method& method, const Backend& backend)
    : decoder_(decoder),
      job_(job),
      method_(method),
      backend_(backend),
      schedule_(state.schedule),
      order_(row_order(job, state)),
      loader_(job, job.train, decoder),
      optimizer_(make_optimizer(decoder.parameters(), decoder.mesh(), decoder.kernels(),
                                options_for_run(decoder, job, schedule_.peak))),
      utilization_(decoder, backend),
      profile_([device = decoder.device()] { wait_for_device(device); }) {}

StepRunner::Ahead StepRunner::look_ahead(const Progress& progress) {
  Ahead ahead{.after = progress.position};
  ahead.rows = order_.take(ahead.after);
  ahead.share = loader_.distribute_rows(ahead.rows);
  ahead.first = fetch(ahead.share, 0, progress.step);
  return ahead;
}

Batch StepRunner::fetch(const RankShare& share, size_t index, int64_t step) const {
  if (decoder_.architecture().adapter.dropout == 0 || !method_.uses_lora_dropout()) {
    return loader_.batch(share, index);
  }
  return loader_.batch(share, index, RandomKey(job_.settings.seed).fold("dropout").fold(step));
}

// Nothing here waits for the GPU, so each micro-batch is built while the previous one is computed.
Score StepRunner::differentiate(Ahead& ahead, int64_t step) {
  const std::vector<Rows>& all = ahead.share.micro_batches;
  const auto objective = method_.objective(decoder_, job_.train, ahead.share);
  for (size_t index = 0; index < all.size(); ++index) {
    const Batch batch = index == 0 ? std::move(ahead.first) : fetch(ahead.share, index, step);
    objective->differentiate(batch, job_.train.in_rows(all[index]), index + 1 == all.size());
    run_traced(decoder_.device());
  }
  return objective->total();
}

StepResult StepRunner::next(Progress& progress, const std::function<void()>& before_change) {
  if (!stopwatch_) stopwatch_.emplace();
  const Profile::Recording recording(job_.settings.profile ? &profile_ : nullptr);
  Ahead now = ahead_ ? *std::exchange(ahead_, std::nullopt) : look_ahead(progress);
  progress.position = now.after;
  const Score score = differentiate(now, progress.step);
  const double rate = schedule_.rate(++progress.step);
  before_change();
  const Tensor grad_norm =
      optimizer_->update({progress.step, progress.optimizer_steps + 1, rate}, score.loss);
  run_traced(decoder_.device());
  note_weights_changed(decoder_);
  if (progress.step < schedule_.total_steps) ahead_ = look_ahead(progress);

  wait_for_device(decoder_.device());
  const int64_t memory = largest_peak_memory(decoder_.mesh(), backend_);
  const double seconds = stopwatch_->lap();
  const auto done = static_cast<double>(order_.steps_before(progress.position));
  const StepMetrics metrics{
      .step = progress.step,
      .epoch = done / order_.steps_per_epoch(),
      .loss = number_in(score.loss),
      .perplexity = std::exp(number_in(score.cross_entropy)),
      .accuracy = number_in(score.accuracy),
      .grad_norm = number_in(grad_norm),
      .learning_rate = rate,
      .tokens = now.share.tokens,
      .step_time = seconds,
      .mfu = utilization_.of_step(job_.train, now.share, loader_.sharing(), seconds),
      .peak_memory_bytes = memory,
      .extra = extra_metrics(score)};
  if (!metrics.was_skipped()) ++progress.optimizer_steps;
  return {metrics, std::move(now.rows)};
}

}  // namespace weft
