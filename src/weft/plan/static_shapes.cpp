#include "weft/plan/static_shapes.h"

#include "weft/base/format.h"
#include "weft/model/layers/moe.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

constexpr int64_t sampled_steps = 32;
constexpr int64_t most_sampled_rows = 1 << 14;
constexpr double padding_worth_advice = 0.3;

std::vector<Rows> sample_steps(const Workload& work, const Examples& examples) {
  const Settings& settings = work.settings;
  const int64_t rows = work.trains()
                           ? settings.total_batch_size * settings.gradient_accumulation_steps
                           : most_sampled_rows;
  RowOrder order(examples.rows(), rows, settings.seed);
  std::vector<Rows> steps(
      std::min({order.steps_per_epoch(), sampled_steps, divide_up(most_sampled_rows, rows)}));
  Position position;
  for (Rows& step : steps) step = order.take(position);
  return steps;
}

struct ShapeTrial {
  int64_t tokens;
  double passes = 0;
  double real_tokens = 0;
};

void summarize_static_shape(const Workload& work, const ShapeTrial& shape_trial) {
  const int rows = work.mesh.size({Axis::dp, Axis::fsdp, Axis::sp});
  const double padding =
      1 - shape_trial.real_tokens / (shape_trial.passes * shape_trial.tokens * rows);
  const bool may_pack = work.trains() && !work.settings.packing;
  summarize("shapes", fmt::format("fixed at {} on each device; about {:.0f}% is padding{}",
                                  counted(shape_trial.tokens, "token"), 100 * padding,
                                  padding < padding_worth_advice || !work.trains() ? ""
                                  : may_pack ? ", less with --packing or a larger batch size"
                                             : ", less with a larger batch size"));
  const std::vector<const Moe*> layers = work.model.sublayers<Moe>();
  if (!layers.empty() && layers.front()->active_share() < 1) {
    const RouterConfig& moe = layers.front()->router();
    summarize("", fmt::format("each of the {} experts works on every token, so none is dropped; "
                              "that is {:.3g} times the experts' FLOPs",
                              moe.experts, static_cast<double>(moe.experts) / moe.active));
  }
}

}  // namespace

void choose_static_shape(const Workload& work, const Examples& examples, ExecutionPlan& execution) {
  const std::vector<Rows> steps = sample_steps(work, examples);
  const auto cost = [&](const ShapeTrial& trial) {
    return trial.passes * (trial.tokens + work.device.pass_tokens);
  };
  const int64_t most = static_shape_for(examples, work.mesh, execution.micro_batch_tokens).tokens;
  std::optional<ShapeTrial> best;
  for (int64_t tokens = static_shape_for(examples, work.mesh, 1).tokens; tokens <= most;
       tokens = round_up(tokens + 1 + tokens / 16, static_shape_multiple)) {
    ShapeTrial trial{tokens};
    for (const Rows& rows : steps) {
      const RankShare share =
          distribute_rows(examples, rows, {work.mesh}, {tokens, work.settings.micro_batch_size});
      trial.passes += std::ssize(share.micro_batches);
      trial.real_tokens += share.tokens;
    }
    if (!best || cost(trial) < cost(*best)) best = trial;
    // With one micro-batch per step, a larger shape cannot help.
    if (trial.passes == std::ssize(steps)) break;
  }
  if (!best) return;
  execution.micro_batch_tokens = best->tokens;
  summarize_static_shape(work, *best);
}

}  // namespace weft
