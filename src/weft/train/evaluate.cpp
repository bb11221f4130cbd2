#include "weft/train/evaluate.h"

#include "weft/base/format.h"
#include "weft/base/log.h"
#include "weft/base/stopwatch.h"
#include "weft/job/batch_loader.h"
#include "weft/kernels/tracing.h"

namespace weft {
namespace {

std::optional<Evaluation> evaluate_loss(Decoder& decoder, const Job& job, Method& method,
                                        const std::function<bool()>& is_stopped) {
  const std::optional<StepExamples> taken =
      method.examples_for(decoder, job.eval, all_rows(job.eval), nullptr);
  if (!taken) return std::nullopt;
  const Examples& examples = *taken->examples;
  const BatchLoader loader(job, examples, decoder, method.batch_options(decoder));
  const RankShare share = loader.distribute_rows(taken->rows);

  log::Activity activity("evaluating");
  const Stopwatch stopwatch;
  const auto objective = method.objective(decoder, examples, share);
  for (size_t index = 0; index < share.micro_batches.size(); ++index) {
    if (index > 0 && is_stopped()) return std::nullopt;
    objective->evaluate(loader.batch(share, index), examples.in_rows(share.micro_batches[index]));
    run_traced(decoder.device());
    const double done = static_cast<double>(index + 1) / share.micro_batches.size();
    activity.update(fmt::format("evaluating {}{:.0f}%  {} left",
                                log::is_terminal() ? log::bar(done, 20) + ' ' : "", 100 * done,
                                format_duration(stopwatch.seconds() * (1 - done) / done)));
  }
  const Score score = objective->total(decoder.mesh().stack(objective->sums()));
  run_traced(decoder.device());
  return Evaluation{.loss = number_in(score.loss),
                    .perplexity = perplexity_in(score),
                    .accuracy = accuracy_in(score),
                    .tokens = share.targets,
                    .examples = share.examples,
                    .extra = extra_metrics(score)};
}

}  // namespace

std::optional<Evaluation> evaluate(Decoder& decoder, const Job& job, Method& method,
                                   const TaskEnvironment* task,
                                   const std::function<bool()>& is_stopped) {
  std::optional<Evaluation> result =
      job.eval.size() > 0 ? evaluate_loss(decoder, job, method, is_stopped) : Evaluation();
  // Broken weights cannot generate, and the caller reports them by their loss.
  if (!result || !job.evaluates_rewards() || (result->has_loss() && !std::isfinite(result->loss)))
    return result;
  std::optional<TaskScores> scores = TaskEnvironment::evaluate(task, decoder);
  if (!scores) return std::nullopt;
  result->rewards = std::move(scores->metrics);
  result->samples = std::move(scores->samples);
  return result;
}

Evaluation load_and_evaluate(const Job& job, Method& method, const TaskEnvironment* task,
                             const Mesh& mesh, const Backend& backend) {
  if (job.eval.size() > 0) method.prepare({.mesh = mesh, .backend = backend, .task = task});
  return *evaluate(*load_decoder(job, mesh, backend), job, method, task);
}

}  // namespace weft
