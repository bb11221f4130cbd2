#include "weft/train/evaluate.h"

#include <numeric>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/job/batch_loader.h"
#include "weft/kernels/tracing.h"
#include "weft/train/objectives.h"

namespace weft {

Evaluation evaluate(Decoder& decoder, const Job& job, const Reference& reference) {
  return *evaluate_unless([] { return false; }, decoder, job, reference);
}

Evaluation load_and_evaluate(const Job& job, const Mesh& mesh, int threads) {
  Reference reference(job);
  if (job.reference && reference.plan(nullptr))
    reference.compute(*load_reference_model(job, mesh, threads), [] { return false; });
  return evaluate(*load_decoder(job, mesh, threads), job, reference);
}

std::optional<Evaluation> evaluate_unless(const std::function<bool()>& is_stopped, Decoder& decoder,
                                          const Job& job, const Reference& reference) {
  Rows rows(job.eval.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const BatchLoader loader(job, job.eval, decoder);
  const RankShare share = loader.distribute_rows(std::move(rows));

  log::Activity activity("evaluating");
  const Stopwatch stopwatch;
  const auto objective = make_objective(decoder, job, job.eval, reference.for_evaluation(), share);
  for (size_t index = 0; index < share.micro_batches.size(); ++index) {
    if (index > 0 && is_stopped()) return std::nullopt;
    objective->evaluate(loader.batch(share, index), job.eval.in_rows(share.micro_batches[index]));
    run_traced(decoder.device());
    const double done = static_cast<double>(index + 1) / share.micro_batches.size();
    activity.update(fmt::format("evaluating {}{:.0f}%  {} left",
                                log::is_terminal() ? log::bar(done, 20) + ' ' : "", 100 * done,
                                format_duration(stopwatch.seconds() * (1 - done) / done)));
  }
  const Score score = objective->total();
  run_traced(decoder.device());
  return Evaluation{.loss = number_in(score.loss),
                    .perplexity = std::exp(number_in(score.cross_entropy)),
                    .accuracy = number_in(score.accuracy),
                    .tokens = share.targets,
                    .further = further_metrics(score)};
}

}  // namespace weft
