#include "weft/train/evaluate.h"

#include <numeric>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/job/batch_loader.h"
#include "weft/kernels/tracing.h"

namespace weft {

Evaluation evaluate(Decoder& decoder, const Job& job, const Method& method) {
  return *evaluate_unless([] { return false; }, decoder, job, method);
}

Evaluation load_and_evaluate(const Job& job, Method& method, const Mesh& mesh,
                             const Backend& backend) {
  method.prepare({mesh, backend});
  return evaluate(*load_decoder(job, mesh, backend), job, method);
}

std::optional<Evaluation> evaluate_unless(const std::function<bool()>& is_stopped, Decoder& decoder,
                                          const Job& job, const Method& method) {
  Rows rows(job.eval.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const BatchLoader loader(job, job.eval, decoder);
  const RankShare share = loader.distribute_rows(rows);

  log::Activity activity("evaluating");
  const Stopwatch stopwatch;
  const auto objective = method.objective(decoder, job.eval, share);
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
                    .extra = extra_metrics(score)};
}

}  // namespace weft
