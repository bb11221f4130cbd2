// bench/plan.py compares these formulas, and the sublayers' own, with runs on a CPU.

#include "weft/plan/activations.h"

#include "weft/backend/backend.h"
#include "weft/job/model_input.h"
#include "weft/objective/distillation.h"

namespace weft {
namespace {

CostContext cost_context(const Workload& work) {
  const Device& device = work.device;
  return {.model = work.model,
          .tp = work.mesh.size(Axis::tp),
          .sp = work.mesh.size(Axis::sp),
          .ep = work.mesh.size(Axis::ep),
          .device = device.is_gpu   ? at::kCUDA
                    : device.is_tpu ? at::kXLA
                                    : at::kCPU,
          .threads = device.threads,
          .value_bytes = static_cast<double>(c10::elementSize(compute_type(work.settings))),
          .has_quantized_weights = work.has_quantized_weights(),
          .vanilla_attention = work.settings.attn_mechanism == "vanilla",
          .shares_prefixes = work.shares_prefixes(),
          .longest_row = work.rows.longest};
}

}  // namespace

Activations::Activations(const Workload& work, const WeightTable& table)
    : work_(work), context_(cost_context(work)), hidden_(work.model.hidden) {
  for (int64_t layer = 0; layer < work.model.layers(); ++layer) {
    blocks_.emplace_back();
    const Block& block = work.model.blocks[layer];
    for (size_t index = 0; index < block.size(); ++index)
      add_branch(block[index], table.blocks[layer][index]);
  }
}

void Activations::add_branch(const Branch& branch, const BranchWeights& weights) {
  const Sublayer& sublayer = *branch.sublayer;
  sublayers_.insert(&sublayer);
  const SublayerCost cost = sublayer.cost(context_);
  // With XLA's static shapes, every expert computes every token.
  const double active = context_.is_tpu() ? 1 : sublayer.active_share();
  const double hidden_bytes = context_.value_bytes * hidden_;
  const bool has_input_norm = !branch.input_norm.empty();

  shared_bytes_ += cost.shared_bytes;
  SublayerCost& block = blocks_.back();
  block.kept_bytes += cost.kept_bytes;
  if (!branch.is_parallel) block.kept_bytes += has_input_norm ? residual(1) : hidden_bytes;
  if (!branch.output_norm.empty()) block.kept_bytes += hidden_bytes;
  block.kept_bytes += (context_.is_gpu() ? context_.value_bytes : 4) *
                      (weights.dense.lora_ranks + active * weights.experts.lora_ranks);
  const auto dora_outputs = [&](const LinearTotals& totals) {
    return totals.dora_split_outputs / context_.tp + totals.dora_whole_outputs;
  };
  const double dora_bytes =
      context_.value_bytes * (dora_outputs(weights.dense) + active * dora_outputs(weights.experts));
  block.kept_bytes += dora_bytes;
  dora_bytes_ = std::max(dora_bytes_, dora_bytes);
  block.recomputable_bytes += cost.recomputable_bytes + (has_input_norm ? hidden_bytes : 0);

  const double layers = work_.model.layers();
  const double length = std::max(1.0, work_.rows.mean);
  mean_block_.linear_flops +=
      2 * (weights.dense.elements + active * weights.experts.elements) / context_.tp / layers;
  mean_block_.sequence_flops += sublayer.sequence_flops(length, context_.tp) / length / layers;
  mean_block_.branches += 1 / layers;
  mean_block_.dispatched_values += cost.dispatched_values / layers;
  mean_block_.ring_values += cost.ring_values / layers;
}

double Activations::kept(int64_t layer, double tokens, const ExecutionPlan& execution) const {
  const SublayerCost& block = blocks_[layer];
  return (block.kept_bytes + (execution.keeps_matmul_inputs ? block.recomputable_bytes : 0)) *
         tokens;
}

// Norms and gated activations read about twice what they write.
double Activations::recomputing_inputs(int64_t layer, double tokens) const {
  return 3 * blocks_[layer].recomputable_bytes * tokens;
}

double Activations::batch_indices(double tokens) const {
  // Indices, labels and scores, and on a CPU the lists that they are made from.
  const double bytes_per_token = context_.is_gpu() ? 96 : 192;
  return context_.shares_prefixes ? bytes_per_token * most_sharing_factor * context_.sp * tokens
                                  : 0;
}

double Activations::scratch(double tokens) const {
  double most = 0;
  for (const Sublayer* sublayer : sublayers_)
    most = std::max(most, sublayer->scratch_bytes(context_, tokens));
  double rope = 0;
  for (const Rotary& rotary : work_.model.rotaries) rope += 4.0 * rotary.width * tokens;
  return 3 * residual(tokens) + rope + most + batch_indices(tokens) +
         (shared_bytes_ + 2 * dora_bytes_) * tokens;
}

double Activations::head(double tokens, double chunk, bool for_backward) const {
  constexpr double block_rows = 768;
  const double vocab_rows = work_.model.is_classifier()
                                ? work_.model.classes
                                : divide_up(work_.model.vocabulary, context_.tp);
  const double size = context_.value_bytes;
  chunk = std::ceil(tokens / std::ceil(tokens / chunk));
  const double around =
      2 * residual(tokens) + (2 * size * hidden_ + shared_bytes_) * tokens + batch_indices(tokens);
  if (work_.settings.objective == "distill") {
    // Both models' logits, and the temporaries of one block of them.
    const double block =
        std::min<double>(chunk, divergence_block(work_.device.is_cpu(), context_.tp));
    return around + vocab_rows * (8 * chunk + 20 * block);
  }
  if (work_.device.is_tpu) return around + (for_backward ? 8 : 4) * vocab_rows * chunk;
  if (work_.device.is_gpu) return around + (size * vocab_rows + 4 * hidden_) * chunk;
  const double of_thread =
      4 * chunk * hidden_ + 4 * std::min(vocab_rows, block_rows) * (chunk + hidden_);
  return around + (for_backward ? 4 * vocab_rows * chunk : 0) + work_.device.threads * of_thread;
}

}  // namespace weft
