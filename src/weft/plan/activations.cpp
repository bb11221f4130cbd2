// This follows model/layers.cpp and the kernels. bench/plan.py holds it against runs on a CPU.

#include "weft/plan/activations.h"

#include "weft/job/model_input.h"
#include "weft/kernels/reference/blockwise.h"

namespace weft {

Activations::Activations(const Workload& work, const WeightTable& table)
    : work_(work),
      share_(work.model, work.mesh.size(Axis::tp), 0),
      size_(c10::elementSize(compute_type(work.settings))),
      hidden_(work.model.hidden),
      queries_(share_.of(TpSection::heads).size()),
      mlp_(share_.mlp.size()) {
  const int ranks = work.mesh.size(Axis::tp);
  for (int index = 0; index < ranks; ++index) {
    keys_ =
        std::max<double>(keys_, TpShard(work.model, ranks, index).of(TpSection::kv_heads).size());
  }
  for (const BlockModules& block : table.blocks) {
    kept_per_token_.push_back(kept_per_token(block, table));
    matmul_inputs_.push_back(size_ *
                             (hidden_ * (block.mlp_norm ? 2 : 1) + (block.router ? 0 : mlp_)));
  }
}

double Activations::kept(int64_t layer, double tokens, const ExecutionPlan& execution) const {
  return (kept_per_token_[layer] + (execution.keeps_matmul_inputs ? matmul_inputs_[layer] : 0)) *
         tokens;
}

// Norms and gated activations read about twice what they write.
double Activations::recomputing_inputs(int64_t layer, double tokens) const {
  return 3 * matmul_inputs_[layer] * tokens;
}

double Activations::kept_per_token(const BlockModules& block, const WeightTable& table) const {
  const Architecture& model = work_.model;
  const auto ranks_of = [&](const Module& linear) {
    double ranks = 0;
    for (const LoraModule& lora : linear.lora)
      ranks += table.specs[lora.down].front().shape.front();
    return ranks;
  };
  const double active = block.router ? work_.working_experts() : 1;
  const double mlp = block.router ? active * share_.expert_mlp.size() : mlp_;

  double narrow =
      (block.query_norm ? 2 : 1) * (queries_ + 2 * keys_) + queries_ + mlp * (model.gated ? 2 : 1);
  narrow += hidden_ * (block.attention_output_norm.has_value() + block.mlp_output_norm.has_value());
  double wide = hidden_ * (block.mlp_norm && !model.parallel ? 2 : 1) + share_.heads.size();
  (work_.device.is_gpu ? narrow : wide) +=
      ranks_of(block.qkv) + ranks_of(block.attention_output) +
      active * (ranks_of(block.mlps.front().input) + ranks_of(block.mlps.front().output));
  if (block.router) wide += 2.25 * model.moe.experts + 2 * active;
  return size_ * narrow + 4 * wide;
}

double Activations::attention_scratch(double tokens) const {
  const Architecture& model = work_.model;
  const double seen =
      std::min<double>(tokens, divide_up(work_.rows.longest, work_.mesh.size(Axis::sp)));
  if (work_.device.is_tpu) {
    // Keys and values for every head, with their gradients, and four arrays of a band's scores.
    const double block = std::min<double>(tokens, AttentionBlock().queries);
    return 16 * queries_ * tokens +
           16.0 * share_.heads.size() * block * std::min(tokens, seen + block);
  }
  if (work_.device.is_cpu()) {
    return 8 * keys_ * tokens + 16.0 * work_.device.threads * seen * model.head_dim;
  }
  if (model.attention_soft_cap || !model.alibi_slopes.empty()) {
    const AttentionBlock block;
    return 4 * (queries_ + 2 * keys_) * tokens + 24.0 * share_.heads.size() *
                                                     std::min<double>(tokens, block.queries) *
                                                     std::min<double>(tokens, block.keys);
  }
  // libtorch's kernels make gradients for keys and values of every head, and sum those of the
  // queries in float32, padded to as much again. The memory-efficient one also takes a copy of the
  // keys for every head.
  return (size_ * (3 * queries_ + 2 * keys_) + (size_ < 4 ? 8 : 16) * queries_) * tokens;
}

double Activations::passing(double tokens) const {
  const Architecture& model = work_.model;
  const bool has_experts = std::ranges::all_of(model.layer_kinds, &LayerKind::has_experts);
  // One expert may get every token.
  const double mlp = has_experts ? share_.expert_mlp.size() : mlp_;
  const double widened = mlp * (model.gated ? 2 : 1);
  double in_mlp = size_ * (widened + mlp + hidden_) * tokens;
  if (size_ < 4 && !work_.device.multiplies_bfloat16)
    in_mlp += 4 * ((widened + hidden_) * tokens + widened * hidden_);
  const double panel = work_.device.is_gpu ? nf4::values_on_gpu : nf4::values_in_cache;
  if (work_.settings.load_in_4bit == true)
    in_mlp += size_ * std::min(panel, widened * hidden_) + 4 * hidden_ * tokens;
  // A TPU runs LoRA's reference, which widens the input and makes its gradient in float32.
  if (work_.device.is_tpu && model.adapter.exists()) in_mlp += 12 * (mlp + hidden_) * tokens;
  // A GPU's dropout makes one copy of a matmul's input.
  if (work_.device.is_gpu && model.adapter.dropout > 0)
    in_mlp += size_ * std::max(mlp, hidden_) * tokens;

  const int ring = work_.mesh.size(Axis::sp);
  double in_attention = size_ * (2 * queries_ + 2 * keys_) * tokens + attention_scratch(tokens);
  if (ring > 1) in_attention += (4 * queries_ + 32 * keys_) * tokens;
  if (work_.settings.attn_mechanism == "vanilla")
    in_attention += (20.0 * share_.heads.size() + 1) * tokens * tokens;

  const double rope = 4.0 * std::ssize(model.rotaries) * model.head_dim * tokens;
  return 3 * residual(tokens) + rope + std::max(in_mlp, in_attention);
}

double Activations::head(double tokens, double chunk, bool for_backward) const {
  constexpr double block_rows = 1024;
  const double vocab_rows = share_.vocabulary.size();
  chunk = std::ceil(tokens / std::ceil(tokens / chunk));
  const double around = 2 * residual(tokens) + 2 * size_ * hidden_ * tokens;
  if (work_.device.is_tpu) return around + (for_backward ? 8 : 4) * vocab_rows * chunk;
  if (work_.device.is_gpu) return around + (size_ * vocab_rows + 4 * hidden_) * chunk;
  const double of_thread =
      4 * chunk * hidden_ + 4 * std::min(vocab_rows, block_rows) * (chunk + hidden_);
  return around + (for_backward ? 4 * vocab_rows * chunk : 0) + work_.device.threads * of_thread;
}

}  // namespace weft
