#include "weft/plan/plan.h"

#include <numeric>
#include <ranges>

#include "weft/backend/backend.h"
#include "weft/base/error.h"
#include "weft/base/log.h"
#include "weft/job/model_input.h"
#include "weft/model/layers/moe.h"
#include "weft/model/layers/self_attention.h"
#include "weft/optim/optimizer.h"
#include "weft/plan/generation_costs.h"
#include "weft/plan/step_time.h"

namespace weft {
namespace {

constexpr int64_t least_tokens = 128;
constexpr int64_t least_chunk = 32;

/// The memory at one point of a pass, excluding weights, gradients and optimizer state.
struct Moment {
  double activations;
  double buffers;

  bool operator<(const Moment& other) const {
    return activations + buffers < other.activations + other.buffers;
  }
};

/// Estimates the memory, communication and time of one workload under any execution plan.
class Planner {
 public:
  Planner(const Workload& work, const WeightKinds& kinds)
      : work_(work),
        weights_(work, kinds),
        activations_(work, kinds.table),
        generation_(work, activations_) {
    const auto& blocks = weights_.blocks;
    if (!weights_.embedding.trains)
      frozen_ = std::ranges::find_if(blocks, &GroupCosts::trains) - blocks.begin();
    for (const GroupCosts& block : blocks) {
      for (const auto field : group_byte_fields) {
        largest_.*field = std::max(largest_.*field, block.*field);
      }
    }
    for (const FrozenModel& model : work.frozen) add_helper(model);
    if (!work.trains() || !work.settings.keeps_reference() || !work.settings.ref_model.empty())
      return;
    // An adapter's reference is a copy of its starting values.
    if (work.model.adapter.exists()) helper_weights_ += weights_.gradients;
    if (!work.model.adapter.exists()) add_helper({FrozenModel::Use::ref_model, work.model});
  }

  bool converts_weights() const { return weights_.bfloat16_copies > 0; }
  int64_t layers() const { return work_.model.layers(); }
  int64_t trained_blocks() const { return work_.trains() ? layers() - frozen_ : 0; }

  /// One rank's sequence shard of that many tokens.
  int64_t shard(double tokens) const { return std::ceil(tokens / work_.mesh.size(Axis::sp)); }

  int64_t most_rows() const { return work_.most_rows_at_once(); }

  /// The smallest token limit that needs no more micro-batches per step than `tokens` does, for
  /// rows of equal length.
  int64_t balanced_token_limit(int64_t tokens) const {
    const int64_t one = shard(work_.rows.longest);
    const int64_t passes = divide_up(most_rows(), std::max<int64_t>(1, tokens / one));
    return one * divide_up(most_rows(), passes);
  }

  Plan plan(const ExecutionPlan& execution, double limit) const {
    Plan plan = plan_memory(execution);
    plan.fits = plan.memory.peak() <= limit;
    add_step_time(plan, work_, weights_, activations_, trained_blocks());
    return plan;
  }

  /// Plans assume the smallest engine until this gives it the memory that is left.
  EngineLimits engine_within(const Plan& plan, double limit) const {
    if (work_.generated.count == 0) return {};
    return generation_.within(limit - plan.memory.state() - plan.memory.program -
                              beside_engine(plan.execution));
  }

  /// The fewest blocks to recompute so that the plan fits or, failing that, uses the least memory.
  int64_t blocks_to_recompute(ExecutionPlan execution, Range choices, double limit) const {
    const auto peak = [&](int64_t blocks) {
      execution.recomputed_blocks = blocks;
      return plan_memory(execution).memory.peak();
    };
    if (choices.size() == 1 || peak(choices.begin) <= limit) return choices.begin;
    // Recomputing a block saves memory, except perhaps the last block, whose activations are live
    // while it is recomputed.
    const int64_t last = choices.end - 1;
    const double aim = std::max(limit, std::min(peak(last - 1), peak(last)));
    const auto counts = std::views::iota(choices.begin, last);
    return choices.begin + (std::ranges::partition_point(
                                counts, [&](int64_t blocks) { return peak(blocks) > aim; }) -
                            counts.begin());
  }

 private:
  /// A frozen model, planned as an evaluation of its own.
  struct Helper {
    FrozenModel::Use use;
    std::unique_ptr<const Workload> work;
    std::unique_ptr<const Planner> planner;
  };

  void add_helper(const FrozenModel& frozen) {
    Workload own{Command::eval, work_.settings, frozen.model, work_.mesh, work_.device, work_.rows};
    own.settings.objective = "sft";
    own.settings.load_in_4bit = frozen.load_in_4bit;
    if (frozen.use == FrozenModel::Use::reward) own.mesh = MeshShape();
    auto work = std::make_unique<const Workload>(std::move(own));
    auto planner = std::make_unique<const Planner>(*work, WeightKinds(*work));
    helper_weights_ += planner->weights_.weights;
    helpers_.push_back({frozen.use, std::move(work), std::move(planner)});
  }

  /// `most` is the peak of the model's own passes. A teacher's head stays gathered during them.
  Moment with_helpers(Moment most, const ExecutionPlan& execution, double tokens) const {
    for (const auto& [use, work, planner] : helpers_) {
      if (use == FrozenModel::Use::teacher)
        most.buffers += planner->weights_.head.gathered + planner->activations_.residual(tokens);
      most = std::max(most, planner->scoring_peak(execution, tokens));
    }
    return most;
  }

  /// A reward model scores while the engine exists.
  double beside_engine(const ExecutionPlan& execution) const {
    Moment most{};
    for (const auto& [use, work, planner] : helpers_) {
      const double tokens = std::max(execution.micro_batch_tokens, work_.generated.longest);
      if (use == FrozenModel::Use::reward)
        most = std::max(most, planner->scoring_peak(execution, tokens));
    }
    return all_gathered(execution) + most.activations + most.buffers;
  }

  Plan plan_memory(const ExecutionPlan& execution) const {
    Plan plan{work_.mesh, execution, held_tokens(execution, work_.rows, most_rows())};
    // A compiled step has a static shape, so it allocates for all its tokens, including padding.
    if (work_.device.is_tpu) plan.execution.micro_batch_tokens = plan.held_tokens;
    Moment most = work_.trains() ? training_peak(execution, plan.held_tokens)
                                 : scoring_peak(execution, plan.held_tokens);
    most = with_helpers(most, execution, plan.held_tokens);
    if (const RowSizes& eval = work_.eval_rows; eval.count > 0) {
      const int64_t rows =
          std::min(work_.settings.micro_batch_size.value_or(INT64_MAX), eval.count);
      const int64_t tokens = held_tokens(execution, eval, rows);
      most = std::max(most, with_helpers(scoring_peak(execution, tokens), execution, tokens));
    }
    if (work_.generated.count > 0) {
      const EngineLimits engine =
          execution.engine.pages > 0 ? execution.engine : generation_.smallest();
      most = std::max(most, {generation_.cache_bytes(engine),
                             generation_.buffer_bytes(engine) + beside_engine(execution)});
    }
    plan.memory = {weights_.weights + helper_weights_,
                   weights_.gradients,
                   weights_.optimizer,
                   most.activations,
                   most.buffers,
                   work_.program_bytes()};
    if (execution.keeps_bfloat16_weights) plan.memory.buffers += weights_.bfloat16_copies;
    offload(execution.offload, plan.memory);
    return plan;
  }

  int64_t held_tokens(const ExecutionPlan& execution, const RowSizes& sizes, int64_t rows) const {
    const int64_t one = shard(sizes.longest_computed());
    // If all rows have the same length, round down to whole rows.
    const int64_t most = sizes.are_alike() && !work_.shares_prefixes()
                             ? execution.micro_batch_tokens / one * one
                             : execution.micro_batch_tokens;
    const int64_t held = std::clamp(
        most, one, std::max(one, shard(static_cast<double>(rows) * sizes.longest_computed())));
    return work_.device.is_tpu ? round_up(held, static_shape_multiple) : held;
  }

  /// Moves state to the host. The device then holds three weight groups, or three slices of the
  /// optimizer update, at once: one arriving, one in use, and one being gathered or sent back.
  void offload(Offload level, MemoryUse& memory) const {
    if (level == Offload::none) return;
    memory.optimizer -= weights_.moments;
    memory.offloaded = weights_.moments;
    if (level == Offload::all) {
      memory.offloaded += std::exchange(memory.weights, 0);
      memory.buffers += 2 * largest_.stored + std::max({largest_.stored, weights_.embedding.stored,
                                                        weights_.head.stored});
    }
    if (!work_.trains()) return;
    const double slice = std::min<double>(OptimizerOptions().slice_values, weights_.most_updated);
    const double slices = std::min(memory.offloaded, 3 * slice * (level == Offload::all ? 12 : 8));
    memory.buffers = std::max(memory.buffers, slices - memory.activations);
  }

  Moment scoring_peak(const ExecutionPlan& execution, double tokens) const {
    const GroupCosts& embedding = weights_.embedding;
    const GroupCosts& head = weights_.head;
    return std::max({Moment{0, gathered(embedding, execution) +
                                   std::max(converted(embedding), largest_.arriving)},
                     {activations_.kept(0, tokens, execution),
                      activations_.scratch(tokens) + gathered(largest_, execution) +
                          std::max(largest_.arriving, head.arriving)},
                     {0, gathered(head, execution) + converted(head) +
                             activations_.head(tokens, execution.loss_chunk, false)}});
  }

  static double gathered(const GroupCosts& group, const ExecutionPlan& execution) {
    return execution.keeps_bfloat16_weights ? group.gathered_beside_copies : group.gathered;
  }

  /// Generation holds all weights at once.
  double all_gathered(const ExecutionPlan& execution) const {
    double bytes = gathered(weights_.head, execution) +
                   std::max(converted(weights_.head), converted(largest_));
    if (!work_.model.tied_head) bytes += gathered(weights_.embedding, execution);
    for (const GroupCosts& block : weights_.blocks) bytes += gathered(block, execution);
    return execution.offload == Offload::all ? bytes + weights_.weights : bytes;
  }

  /// Weights that arrive in a flat buffer, or in a smaller dtype, stay until they have been copied.
  static double converted(const GroupCosts& group) {
    return group.flat_buffer + (group.arriving < group.gathered ? group.arriving : 0);
  }

  Moment training_peak(const ExecutionPlan& execution, double tokens) const {
    const int64_t first_kept = frozen_ + execution.recomputed_blocks;
    double kept = static_cast<double>(execution.recomputed_blocks) * activations_.residual(tokens);
    for (int64_t layer = first_kept; layer < layers(); ++layer)
      kept += activations_.kept(layer, tokens, execution);
    const double rerun =
        first_kept == layers() ? activations_.kept(layers() - 1, tokens, execution) : 0;
    const GroupCosts& head = weights_.head;
    const GroupCosts& embedding = weights_.embedding;
    const double of_block = largest_.accumulators + largest_.reducing;
    // A tied head's gradient accumulates until the end of the backward pass. An untied head's
    // gradient is being reduced during the last block.
    const double under_way = work_.model.tied_head
                                 ? head.accumulators + of_block + largest_.settling
                                 : std::max(head.accumulators + head.reducing,
                                            of_block + std::max(head.settling, largest_.settling));
    return std::max({scoring_peak(execution, tokens),
                     {0, weights_.optimizer_scratch},
                     {kept, gathered(head, execution) + largest_.arriving + head.accumulators +
                                activations_.head(tokens, execution.loss_chunk, true)},
                     {kept + rerun, activations_.scratch(tokens) + gathered(largest_, execution) +
                                        largest_.arriving + largest_.accumulators + under_way},
                     {2 * activations_.residual(tokens),
                      embedding.accumulators + std::max(embedding.reducing, embedding.settling)}});
  }

  const Workload& work_;
  WeightCosts weights_;
  Activations activations_;
  GenerationCosts generation_;
  std::vector<Helper> helpers_;
  double helper_weights_ = 0;
  GroupCosts largest_;  ///< the maximum of each field over the blocks
  int64_t frozen_ = 0;  ///< the first blocks, which need no backward pass
};

/// `most`, halved repeatedly down to `least`.
std::vector<int64_t> halvings(int64_t most, int64_t least) {
  std::vector<int64_t> values{most};
  while (values.back() > least) values.push_back(std::max(least, divide_up(values.back(), 2)));
  return values;
}

/// A given `micro_batch_size` is honored for rows of the mean length. Longer rows may be split into
/// smaller micro-batches.
std::vector<int64_t> token_choices(const Workload& work, const Planner& planner) {
  const RowSizes& sizes = work.rows;
  if (!work.settings.micro_batch_size) {
    // Each micro-batch computes the common prefix again, so that should be a small part of it.
    constexpr double tokens_per_common_token = 8;
    const int64_t for_prefix =
        planner.shard(std::min(tokens_per_common_token * sizes.common,
                               sizes.computed(planner.most_rows(), sizes.longest)));
    std::vector<int64_t> choices = halvings(work.device.most_tokens, least_tokens);
    if (for_prefix > choices[0]) {
      const std::vector<int64_t> larger = halvings(for_prefix, choices[0]);
      choices.insert(choices.begin(), larger.begin(), larger.end() - 1);
    }
    if (work.trains() && work.rows.are_alike())
      choices[0] = std::clamp(planner.balanced_token_limit(choices[0]), choices[1], choices[0]);
    return choices;
  }
  const double rows = *work.settings.micro_batch_size;
  return halvings(planner.shard(std::max(sizes.computed(rows, sizes.longest),
                                         work.eval_rows.computed(rows, work.eval_rows.longest))),
                  planner.shard(sizes.computed(planner.most_rows(), sizes.mean)));
}

Range recomputation_choices(const Workload& work, int64_t blocks) {
  const Settings& settings = work.settings;
  // Quantizing suggests that memory is tight. A job may fill a GPU, but it shares host memory.
  const bool is_frugal =
      settings.load_in_4bit == true && !settings.memory_limit && !work.device.is_gpu;
  if (!settings.gradient_checkpointing) return {is_frugal ? blocks : 0, blocks + 1};
  return settings.gradient_checkpointing == Recompute::blocks ? Range{blocks, blocks + 1}
                                                              : Range{0, 1};
}

bool is_better(const Plan& plan, const Plan& other) {
  if (plan.fits != other.fits) return plan.fits;
  return plan.fits ? plan.cost < other.cost : plan.memory.peak() < other.memory.peak();
}

std::optional<Axis> unsupported_axis(const Workload& work) {
  for (const Axis axis : all_axes) {
    if (work.mesh.size(axis) > 1 && !work.model.supports(axis)) return axis;
  }
  return std::nullopt;
}

/// The fewest in any layer; 1 for a dense model.
int fewest_experts(const Architecture& model) {
  const std::vector<const Moe*> layers = model.sublayers<Moe>();
  int64_t fewest = layers.empty() ? 1 : INT32_MAX;
  for (const Moe* layer : layers) fewest = std::min<int64_t>(fewest, layer->router().experts);
  return static_cast<int>(fewest);
}

std::vector<int> divisors_of(int number) {
  std::vector<int> divisors;
  for (int divisor = 1; divisor <= number; ++divisor) {
    if (number % divisor == 0) divisors.push_back(divisor);
  }
  return divisors;
}

/// The variants of `execution` that keep matmul inputs or bfloat16 weights to avoid recomputing
/// them.
std::vector<ExecutionPlan> with_more_kept(const Workload& work, const Planner& planner,
                                          const ExecutionPlan& execution) {
  if (!work.trains() || work.device.flops_per_memory_byte == 0) return {};
  std::vector<ExecutionPlan> executions{execution};
  const auto add_with = [&](bool ExecutionPlan::* choice) {
    for (size_t index = 0, count = executions.size(); index < count; ++index) {
      ExecutionPlan more = executions[index];
      more.*choice = true;
      executions.push_back(more);
    }
  };
  if (!execution.keeps_matmul_inputs) add_with(&ExecutionPlan::keeps_matmul_inputs);
  if (planner.converts_weights() && execution.offload != Offload::all)
    add_with(&ExecutionPlan::keeps_bfloat16_weights);
  executions.erase(executions.begin());
  return executions;
}

Plan best_execution(const Workload& work, const Planner& planner, Offload offload, double limit) {
  const std::optional<int64_t> chunk = work.settings.loss_chunk;
  const Range recomputed = recomputation_choices(work, planner.trained_blocks());
  // XLA would deduplicate the recomputation and keep the inputs anyway.
  const bool keeps_inputs =
      work.settings.gradient_checkpointing == Recompute::nothing || work.device.is_tpu;
  const double room = (1 - work.device.margin) * limit;
  std::optional<Plan> best;
  const auto consider = [&](const ExecutionPlan& execution) {
    const Plan plan = planner.plan(execution, room);
    if (!best || is_better(plan, *best)) best = plan;
    return plan.fits;
  };
  for (const int64_t tokens : token_choices(work, planner)) {
    for (const int64_t loss_chunk :
         halvings(chunk.value_or(work.device.most_loss_chunk), chunk.value_or(least_chunk))) {
      ExecutionPlan execution{tokens, recomputed.begin, loss_chunk, offload, keeps_inputs};
      execution.shares_prefixes = work.shares_prefixes();
      execution.recomputed_blocks = planner.blocks_to_recompute(execution, recomputed, room);
      if (!consider(execution)) continue;
      for (const ExecutionPlan& more : with_more_kept(work, planner, execution)) consider(more);
    }
  }
  best->execution.engine = planner.engine_within(*best, room);
  return planner.plan(best->execution, limit);
}

Plan best_offload(const Workload& work, const WeightKinds& kinds, double limit) {
  const Planner planner(work, kinds);
  const auto asked = work.settings.offload;
  if (work.device.is_gpu && (asked == "optimizer" || asked == "all"))
    return best_execution(work, planner, asked == "all" ? Offload::all : Offload::optimizer, limit);
  const Plan plain = best_execution(work, planner, Offload::none, limit);
  if (plain.fits || asked == "none" || work.device.host_room == 0) return plain;
  for (const Offload offload : {Offload::optimizer, Offload::all}) {
    const Plan plan = best_execution(work, planner, offload, limit);
    if (plan.fits && plan.memory.offloaded <= work.device.host_room) return plan;
  }
  return plain;
}

}  // namespace

Plan make_plan(const Workload& work, double limit) {
  if (const auto axis = unsupported_axis(work)) {
    reject("{0} models cannot be split along {1}.\nPass a --mesh whose {1} is 1.",
           work.model.family, name_of(*axis));
  }
  const auto teaches_with_experts = [](const FrozenModel& other) {
    return other.use == FrozenModel::Use::teacher && fewest_experts(other.model) > 1;
  };
  if (work.mesh.size(Axis::ep) > 1 && work.model.sublayers<Moe>().empty() &&
      std::ranges::none_of(work.frozen, teaches_with_experts))
    reject("{} has no experts for ep to share out.\nGive those ranks to fsdp.",
           work.settings.model);
  return make_plan(work, WeightKinds(work), limit);
}

Plan make_plan(const Workload& work, const WeightKinds& kinds, double limit) {
  const Plan plan = best_offload(work, kinds, limit);
  if (plan.fits || !work.shares_prefixes()) return plan;
  // Sharing takes memory too: for the keys that attention repeats.
  Workload unshared = work;
  for (RowSizes* rows : {&unshared.rows, &unshared.eval_rows})
    *rows = {rows->longest, rows->mean, rows->count, rows->sides};
  return std::min(plan, best_offload(unshared, kinds, limit), is_better);
}

std::vector<Plan> rank_meshes(Workload work, double limit) {
  const log::Activity activity("ranking the meshes");
  const int devices = work.mesh.ranks();
  const WeightKinds kinds(work);
  const int experts = work.device.is_tpu ? 1 : fewest_experts(work.model);
  std::vector<Plan> plans;
  for (const int tp : divisors_of(devices)) {
    if (tp > most_attention_heads(work.model).value_or(devices)) break;
    for (const int sp : divisors_of(devices / tp)) {
      for (const int ep : divisors_of(std::gcd(devices / tp / sp, experts))) {
        const int rest = devices / tp / sp / ep;
        for (const int dp : divisors_of(rest)) {
          work.mesh = MeshShape({dp, rest / dp, tp, sp}).with(Axis::ep, ep);
          if (!unsupported_axis(work)) plans.push_back(make_plan(work, kinds, limit));
        }
      }
    }
  }
  std::ranges::stable_sort(plans, is_better);
  return plans;
}

}  // namespace weft
