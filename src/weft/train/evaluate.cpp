#include "weft/train/evaluate.h"

#include <numeric>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/data/batching.h"
#include "weft/train/objectives.h"

namespace weft {

Evaluation evaluate(Decoder& decoder, const Job& job, const Reference& reference) {
  return *evaluate_unless([] { return false; }, decoder, job, reference);
}

Evaluation load_and_evaluate(const Job& job, const Mesh& mesh, int threads) {
  Reference reference(job);
  if (reference.plan(nullptr))
    reference.compute(*load_reference_model(job, mesh, threads), [] { return false; });
  return evaluate(*load_decoder(job, mesh, threads), job, reference);
}

std::optional<Evaluation> evaluate_unless(const std::function<bool()>& is_stopped, Decoder& decoder,
                                          const Job& job, const Reference& reference) {
  Rows rows(job.eval.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const Place& place = decoder.mesh().place();
  const RankShare share = share_out(job.eval, std::move(rows), place, job.micro_batch());

  log::Activity activity("evaluating");
  const Stopwatch stopwatch;
  const auto objective = make_objective(decoder, job, job.eval, reference.for_evaluation(), share);
  for (size_t index = 0; index < share.micro_batches.size(); ++index) {
    if (index > 0 && is_stopped()) return std::nullopt;
    const Rows& micro_batch = share.micro_batches[index];
    objective->evaluate(make_batch(job.eval, micro_batch, place).to(decoder.device()),
                        job.eval.in_rows(micro_batch));
    const double done = static_cast<double>(index + 1) / share.micro_batches.size();
    activity.update(fmt::format("evaluating {}{:.0f}%  {} left",
                                log::is_terminal() ? log::bar(done, 20) + ' ' : "", 100 * done,
                                format_duration(stopwatch.seconds() * (1 - done) / done)));
  }
  const Score score = objective->total();
  return Evaluation{.loss = score.loss.item<double>(),
                    .perplexity = std::exp(score.cross_entropy.item<double>()),
                    .accuracy = score.accuracy.item<double>(),
                    .tokens = share.targets,
                    .further = further_metrics(score)};
}

}  // namespace weft
