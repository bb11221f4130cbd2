// Times are counted in the FLOPs that a device could do meanwhile.

#include "weft/plan/step_time.h"

#include "weft/backend/backend.h"

namespace weft {
namespace {

/// Two things that run at once. A tenth of the shorter is assumed not to be hidden.
double overlapped(double first, double second) {
  return std::max(first, second) + 0.1 * std::min(first, second);
}

double micro_batches(const Workload& work, int64_t held) {
  const double rows = work.rows_per_rank();
  const RowSizes& sizes = work.rows;
  const double room =
      std::max(1.0, static_cast<double>(held) * work.mesh.size(Axis::sp) - sizes.common);
  const double by_tokens = std::ceil(rows * std::max(0.0, sizes.mean - sizes.shared) / room);
  return std::clamp(by_tokens, std::ceil(rows / work.most_rows_at_once()), rows);
}

/// What a device sends in a step, by what it can overlap with.
struct StepTraffic {
  Traffic with_all_passes{};
  Traffic with_one_pass{};  ///< between replicas: in the first forward and the last backward pass
  Traffic with_nothing{};
  double around_ring = 0;  ///< overlaps only with attention
  double to_experts = 0;   ///< overlaps with nothing either
};

class StepTime {
 public:
  StepTime(const Plan& plan, const Workload& work, const WeightCosts& weights,
           const Activations& activations, int64_t trained_blocks)
      : execution_(plan.execution),
        work_(work),
        weights_(weights),
        activations_(activations),
        first_trained_(work.model.layers() - trained_blocks),
        passes_(plan.micro_batches),
        tokens_(passes_ * work.rows.computed(work.rows_per_rank() / passes_, work.rows.mean) /
                work.mesh.size(Axis::sp)),
        forward_(work.model.layers() + execution_.recomputed_blocks),
        backward_(trained_blocks),
        chunk_(std::min(execution_.loss_chunk, plan.held_tokens)) {}

  double attending() const {
    return (forward_ + 2 * backward_) * activations_.mean_block().sequence_flops * tokens_;
  }

  double in_blocks() const {
    const Device& device = work_.device;
    return (forward_ + matmuls_back() * backward_) * activations_.mean_block().linear_flops *
               (tokens_ + passes_ * device.pass_tokens) +
           attending() + device.flops_per_memory_byte * repeated_bytes();
  }

  double in_head() const {
    return 2 * (1 + matmuls_back()) * work_.model.hidden * work_.model.vocabulary /
           work_.mesh.size(Axis::tp) * tokens_ * (1 + work_.device.pass_tokens / chunk_);
  }

  StepTraffic traffic() const {
    StepTraffic traffic;
    add_weights(traffic);
    const double tp = work_.mesh.size(Axis::tp);
    const double sp = work_.mesh.size(Axis::sp);
    const double ep = work_.mesh.size(Axis::ep);
    const double size = c10::elementSize(compute_type(work_.settings));
    const Activations::MeanBlock& block = activations_.mean_block();
    traffic.with_nothing.along(Axis::tp) += 2 * (tp - 1) / tp * size * work_.model.hidden *
                                            tokens_ * (block.branches * (forward_ + backward_) + 2);
    if (sp > 1) {
      traffic.around_ring = block.ring_values * tokens_ *
                            ((sp - 1) * size * (forward_ + backward_) + 4 * sp * backward_);
    }
    traffic.to_experts =
        2 * (ep - 1) / ep * size * block.dispatched_values * tokens_ * (forward_ + backward_);
    return traffic;
  }

  /// A ring enters a host through the network links of all its ranks there, so they share the
  /// bytes.
  double per_byte(Axis axis) const {
    const Device& device = work_.device;
    if (is_within_host(axis)) return device.flops_per_near_byte;
    const int sharing = axis == Axis::sp ? 1 : ranks_on_host(axis);
    return std::max(std::min(device.flops_per_near_byte, device.flops_per_far_byte),
                    device.flops_per_far_byte / sharing);
  }

  /// In an all-to-all, each byte crosses the network unless its peer is on the same host.
  double per_byte_to_experts() const {
    const Device& device = work_.device;
    if (is_within_host(Axis::ep)) return device.flops_per_near_byte;
    const double near = (ranks_on_host(Axis::ep) - 1.0) / (work_.mesh.size(Axis::ep) - 1);
    return std::max(near * device.flops_per_near_byte, (1 - near) * device.flops_per_far_byte);
  }

  double sending(const Traffic& bytes) const {
    double time = 0;
    for (const Axis axis : all_axes) time += bytes.along(axis) * per_byte(axis);
    return time;
  }

 private:
  /// In the backward pass, a frozen weight needs one matmul instead of two.
  double matmuls_back() const { return work_.model.adapter.exists() ? 1 : 2; }

  bool is_within_host(Axis axis) const {
    const MeshShape& mesh = work_.mesh;
    const int per_host = work_.device.per_host;
    return mesh.size(axis) == 1 || mesh.ranks() <= per_host ||
           per_host % (mesh.stride(axis) * mesh.size(axis)) == 0;
  }

  int ranks_on_host(Axis axis) const {
    return std::clamp(work_.device.per_host / work_.mesh.stride(axis), 1, work_.mesh.size(axis));
  }

  /// Nothing runs before the embedding is gathered, or after its gradient is computed.
  void add_weights(StepTraffic& traffic) const {
    const GroupCosts& embedding = weights_.embedding;
    // A TPU fully reduces the gradients to their owners after every micro-batch.
    const double between_replicas = work_.device.is_tpu ? (passes_ + 1) / 2 : 1;
    Traffic& of_replicas = work_.device.is_tpu ? traffic.with_all_passes : traffic.with_one_pass;
    of_replicas.add(weights_.per_step, between_replicas);
    of_replicas.add(embedding.replicas, -1);
    traffic.with_nothing.add(embedding.replicas);
    traffic.with_nothing.add(embedding.gather, passes_);
    traffic.with_nothing.add(embedding.reduce, passes_);
    traffic.with_nothing.add(weights_.in_optimizer);
    Traffic& hidden = traffic.with_all_passes;
    hidden.add(weights_.head.gather, passes_);
    if (!work_.model.tied_head) hidden.add(weights_.head.reduce, passes_);
    for (int64_t layer = 0; const GroupCosts& block : weights_.blocks) {
      hidden.add(block.gather, passes_ * (layer++ >= first_trained_ ? 2 : 1));
      hidden.add(block.reduce, passes_);
    }
  }

  /// The bytes that a step reads and writes to convert weights and to recompute matmul inputs.
  double repeated_bytes() const {
    // A conversion reads twice what it writes, and a block's weights are used in both directions.
    double bytes =
        3 * weights_.bfloat16_copies * (execution_.keeps_bfloat16_weights ? 1 : 2 * passes_);
    if (execution_.keeps_matmul_inputs) return bytes;
    for (int64_t layer = first_trained_; layer < work_.model.layers(); ++layer)
      bytes += activations_.recomputing_inputs(layer, tokens_);
    return bytes;
  }

  const ExecutionPlan& execution_;
  const Workload& work_;
  const WeightCosts& weights_;
  const Activations& activations_;
  int64_t first_trained_;
  double passes_;
  double tokens_;
  double forward_;  ///< in blocks, with those that are recomputed
  double backward_;
  double chunk_;
};

}  // namespace

void add_step_time(Plan& plan, const Workload& work, const WeightCosts& weights,
                   const Activations& activations, int64_t trained_blocks) {
  const double passes = plan.micro_batches = micro_batches(work, plan.held_tokens);
  const StepTime step(plan, work, weights, activations, trained_blocks);
  const StepTraffic traffic = step.traffic();
  plan.traffic = traffic.with_all_passes;
  plan.traffic.add(traffic.with_one_pass);
  plan.traffic.add(traffic.with_nothing);
  for (const Axis axis : all_axes)
    plan.sending.along(axis) = plan.traffic.along(axis) * step.per_byte(axis);
  const double around_ring = traffic.around_ring * step.per_byte(Axis::sp);
  plan.traffic.along(Axis::sp) += traffic.around_ring;
  plan.sending.along(Axis::sp) += around_ring;
  const double to_experts = traffic.to_experts * step.per_byte_to_experts();
  plan.traffic.along(Axis::ep) += traffic.to_experts;
  plan.sending.along(Axis::ep) += to_experts;

  // Fetching offloaded weights overlaps with each pass. The optimizer update waits for its
  // transfers, which run in both directions at once.
  const double per_offloaded_byte = work.device.flops_per_offloaded_byte;
  const double fetching =
      plan.execution.offload == Offload::all ? 2 * weights.weights * per_offloaded_byte : 0;
  const double for_ring = overlapped(step.attending(), around_ring) - step.attending();
  // Only one block is gathered ahead, so the head hides next to nothing.
  const double alone = step.in_head() + weights.optimizer_flops;
  const double computing = step.in_blocks() / passes;
  const double beside = step.sending(traffic.with_all_passes) / passes + fetching;
  plan.computing = passes * computing + alone;
  plan.cost = (passes - 1) * overlapped(computing, beside) +
              overlapped(computing, beside + step.sending(traffic.with_one_pass)) +
              step.sending(traffic.with_nothing) + for_ring + to_experts + alone +
              plan.memory.offloaded * per_offloaded_byte;
}

}  // namespace weft
