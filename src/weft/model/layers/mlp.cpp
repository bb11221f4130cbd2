#include "weft/model/layers/mlp.h"

namespace weft {

void Mlp::declare(WeightBuilder& weights) const {
  const WeightBuilder::Sections outputs =
      config_.activation == Activation::clamped_swiglu
          ? WeightBuilder::Sections{{config_.width, 2}}
          : WeightBuilder::Sections(config_.gated ? 2 : 1, columns());
  weights.column_parallel(config_.input, outputs, config_.has_bias);
  weights.row_parallel(config_.output, columns(), config_.has_bias);
  if (!config_.output_gate.empty()) weights.router(config_.output_gate, 1);
}

Tensor Mlp::forward(const LinearInput& input, const ForwardContext& context) const {
  Tensor gate_up = context.column_parallel(input, config_.input.front());
  if (config_.gate_scale != 1) {
    const Tensor scales = gate_up.new_ones({gate_up.size(-1)}, at::kFloat);
    scales.narrow(0, 0, context.units_of(columns()).size()).fill_(config_.gate_scale);
    gate_up = gate_up.mul(scales).to(gate_up.scalar_type());
  }
  const Tensor output = context.row_parallel(
      context.ops.activate(gate_up, config_.activation, config_.gated), config_.output);
  return config_.output_gate.empty()
             ? output
             : output.mul(context.replicated(input, config_.output_gate).sigmoid());
}

SublayerCost Mlp::cost(const CostContext& context) const {
  const double bytes = context.value_bytes * columns().largest_part(context.tp);
  const double ungated =
      config_.output_gate.empty() ? 0 : context.value_bytes * context.model.hidden;
  return {.kept_bytes = bytes * (config_.gated ? 2 : 1) + ungated, .recomputable_bytes = bytes};
}

double Mlp::scratch_bytes(const CostContext& context, double tokens) const {
  const double size = context.value_bytes;
  const double hidden = context.model.hidden;
  const double width = columns().largest_part(context.tp);
  const double gate_up = width * (config_.gated ? 2 : 1);
  double bytes = size * (gate_up + width + hidden) * tokens;
  const double panel = context.is_gpu() ? nf4::values_on_gpu : nf4::values_in_cache;
  if (context.has_quantized_weights)
    bytes += size * std::min(panel, gate_up * hidden) + 4 * hidden * tokens;
  // A TPU runs LoRA's reference, which upcasts the input and makes its gradient in float32.
  if (context.is_tpu() && context.model.adapter.exists()) bytes += 12 * (width + hidden) * tokens;
  // On a GPU, LoRA's dropout makes one copy of a linear's input.
  if (context.is_gpu() && context.model.adapter.dropout > 0)
    bytes += size * std::max(width, hidden) * tokens;
  return bytes;
}

}  // namespace weft
