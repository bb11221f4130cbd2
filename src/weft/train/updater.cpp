#include "weft/train/updater.h"

#include <ATen/ops/full.h>

#include "weft/base/host.h"
#include "weft/train/objectives.h"
#include "weft/train/optimizer_choice.h"

namespace weft {
namespace {

/// Frozen weights need not travel to the ranks that store them again.
void note_update(Decoder& decoder) {
  for (size_t place = 0; place < decoder.table().specs.size(); ++place) {
    if (!decoder.weight(place).is_frozen()) decoder.weight(place).note_change();
  }
}

int64_t largest_peak_memory(const Mesh& mesh) {
  return mesh.stack(at::full({}, peak_memory_bytes(), at::kLong)).max().item<int64_t>();
}

}  // namespace

Updater::Updater(Decoder& decoder, const Job& job, const RunState& state,
                 const Reference& reference)
    : decoder_(decoder),
      job_(job),
      reference_(reference),
      schedule_(state.schedule),
      order_(row_order(job, state)),
      optimizer_(make_optimizer(decoder.parameters(), decoder.mesh(), decoder.kernels(),
                                optimizer_options(job.settings))),
      utilization_(decoder) {}

Update Updater::next(Progress& progress, const std::function<void()>& before_change) {
  if (!stopwatch_) stopwatch_.emplace();
  const Profile::Recording recording(job_.settings.profile ? &profile_ : nullptr);
  const Mesh& mesh = decoder_.mesh();
  const Rows rows = order_.take(progress.position);
  const RankShare share = share_out(job_.train, rows, mesh.place(), job_.micro_batch());
  const auto objective =
      make_objective(decoder_, job_, job_.train, reference_.for_training(), share);
  const bool drops = decoder_.architecture().adapter.dropout > 0 && objective->allows_dropout();
  for (const Rows& micro_batch : share.micro_batches) {
    const Indices examples = job_.train.in_rows(micro_batch);
    Batch batch = make_batch(job_.train, micro_batch, mesh.place());
    if (drops) {
      batch.dropout_keys = dropout_keys(
          batch, examples, RandomKey(job_.settings.seed).fold("dropout").fold(progress.step));
    }
    objective->differentiate(batch, examples, &micro_batch == &share.micro_batches.back());
  }
  const Score score = objective->total();
  const double rate = schedule_.rate(++progress.step);
  before_change();
  const Tensor grad_norm =
      optimizer_->update({progress.step, progress.optimizer_steps + 1, rate}, score.loss);
  note_update(decoder_);

  const int64_t memory = largest_peak_memory(mesh);
  const double seconds = stopwatch_->lap();
  const auto done = static_cast<double>(order_.updates_before(progress.position));
  const UpdateMetrics metrics{.step = progress.step,
                              .epoch = done / order_.updates_per_epoch(),
                              .loss = score.loss.item<double>(),
                              .perplexity = std::exp(score.cross_entropy.item<double>()),
                              .accuracy = score.accuracy.item<double>(),
                              .grad_norm = grad_norm.item<double>(),
                              .learning_rate = rate,
                              .tokens = share.tokens,
                              .step_time = seconds,
                              .mfu = utilization_.of_update(job_.train, rows, seconds),
                              .peak_memory_bytes = memory,
                              .further = further_metrics(score)};
  if (!metrics.was_skipped()) ++progress.optimizer_steps;
  return {metrics, rows};
}

}  // namespace weft
