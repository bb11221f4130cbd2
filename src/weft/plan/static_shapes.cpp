#include "weft/plan/static_shapes.h"

#include "weft/base/format.h"
#include "weft/report/progress.h"

namespace weft {
namespace {

constexpr int64_t sampled_updates = 32;
constexpr int64_t most_sampled_rows = 1 << 14;
constexpr double filler_worth_advice = 0.3;

std::vector<Rows> sample_updates(const Workload& work, const Examples& examples) {
  const Settings& settings = work.settings;
  const int64_t rows = work.trains()
                           ? settings.total_batch_size * settings.gradient_accumulation_steps
                           : most_sampled_rows;
  RowOrder order(examples.rows(), rows, settings.seed);
  std::vector<Rows> updates(
      std::min({order.updates_per_epoch(), sampled_updates, divide_up(most_sampled_rows, rows)}));
  Position position;
  for (Rows& update : updates) update = order.take(position);
  return updates;
}

struct FrameTrial {
  int64_t tokens;
  double passes = 0;
  double real_tokens = 0;
};

void summarize_frame(const Workload& work, const FrameTrial& frame) {
  const int rows = work.mesh.size({Axis::dp, Axis::fsdp, Axis::sp});
  const double filler = 1 - frame.real_tokens / (frame.passes * frame.tokens * rows);
  const bool may_pack = work.trains() && !work.settings.packing;
  summarize("shapes", fmt::format("fixed at {} on each device; about {:.0f}% is filler{}",
                                  counted(frame.tokens, "token"), 100 * filler,
                                  filler < filler_worth_advice || !work.trains() ? ""
                                  : may_pack ? ", less with --packing or more rows an update"
                                             : ", less with more rows an update"));
  if (const Mixture& mixture = work.model.mixture; mixture.experts > mixture.active) {
    summarize("",
              fmt::format("each of the {} experts works on every token, so none is dropped; "
                          "that is {:.3g} times the experts' FLOPs",
                          mixture.experts, static_cast<double>(mixture.experts) / mixture.active));
  }
}

}  // namespace

void fit_frame(const Workload& work, const Examples& examples, Pace& pace) {
  const std::vector<Rows> updates = sample_updates(work, examples);
  const auto cost = [&](const FrameTrial& trial) {
    return trial.passes * (trial.tokens + work.device.pass_tokens);
  };
  const int64_t most = frame_for(examples, work.mesh, pace.micro_batch_tokens).tokens;
  std::optional<FrameTrial> best;
  for (int64_t tokens = frame_for(examples, work.mesh, 1).tokens; tokens <= most;
       tokens = round_up(tokens + 1 + tokens / 16, frame_granule)) {
    FrameTrial trial{tokens};
    for (const Rows& rows : updates) {
      const RankShare share =
          share_out(examples, rows, {work.mesh}, {tokens, work.settings.micro_batch_size});
      trial.passes += std::ssize(share.micro_batches);
      trial.real_tokens += share.tokens;
    }
    if (!best || cost(trial) < cost(*best)) best = trial;
    // No larger frame can take fewer passes.
    if (trial.passes == std::ssize(updates)) break;
  }
  if (!best) return;
  pace.micro_batch_tokens = best->tokens;
  summarize_frame(work, *best);
}

}  // namespace weft
