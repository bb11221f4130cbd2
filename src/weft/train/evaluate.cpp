#include "weft/train/evaluate.h"

#include <numeric>

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/data/batching.h"
#include "weft/step/next_token.h"
#include "weft/train/computing.h"

namespace weft {

Evaluation evaluate(Decoder& decoder, const Job& job) {
  return *evaluate_unless([] { return false; }, decoder, job);
}

std::optional<Evaluation> evaluate_unless(const std::function<bool()>& is_stopped, Decoder& decoder,
                                          const Job& job) {
  Rows rows(job.eval.rows());
  std::iota(rows.begin(), rows.end(), 0);
  const Place& place = decoder.mesh().place();
  const RankShare share =
      share_out(job.eval, std::move(rows), place, job.settings.micro_batch_size);

  log::Activity activity("evaluating");
  const Stopwatch stopwatch;
  NextTokenLoss loss(decoder, pass_options(job.settings, decoder.architecture()), share.targets);
  for (size_t index = 0; index < share.micro_batches.size(); ++index) {
    if (index > 0 && is_stopped()) return std::nullopt;
    loss.evaluate(make_batch(job.eval, share.micro_batches[index], place));
    const double done = static_cast<double>(index + 1) / share.micro_batches.size();
    activity.update(fmt::format("evaluating {}{:.0f}%  {} left",
                                log::is_terminal() ? log::bar(done, 20) + ' ' : "", 100 * done,
                                format_duration(stopwatch.seconds() * (1 - done) / done)));
  }
  const Score score = loss.total();
  return Evaluation{.loss = score.loss.item<double>(),
                    .perplexity = std::exp(score.cross_entropy.item<double>()),
                    .accuracy = score.accuracy.item<double>(),
                    .tokens = share.targets};
}

}  // namespace weft
