#include "weft/model/layers/mlp.h"

namespace weft {

void Mlp::declare(WeightBuilder& weights) const {
  weights.column_parallel(config_.input, WeightBuilder::Sections(config_.gated ? 2 : 1, columns()),
                          config_.has_bias);
  weights.row_parallel(config_.output, columns(), config_.has_bias);
}

Tensor Mlp::forward(const LinearInput& input, const ForwardContext& context) const {
  const Tensor gate_up = context.column_parallel(input, config_.input.front());
  return context.row_parallel(context.ops.activate(gate_up, config_.activation, config_.gated),
                              config_.output);
}

SublayerCost Mlp::cost(const CostContext& context) const {
  const double bytes = context.value_bytes * columns().largest_part(context.tp);
  return {.kept_bytes = bytes * (config_.gated ? 2 : 1), .recomputable_bytes = bytes};
}

double Mlp::scratch_bytes(const CostContext& context, double tokens) const {
  const double size = context.value_bytes;
  const double hidden = context.model.hidden;
  const double width = columns().largest_part(context.tp);
  const double gate_up = width * (config_.gated ? 2 : 1);
  double bytes = size * (gate_up + width + hidden) * tokens;
  const double panel = context.is_gpu() ? nf4::values_on_gpu : nf4::values_in_cache;
  if (context.has_nf4_weights)
    bytes += size * std::min(panel, gate_up * hidden) + 4 * hidden * tokens;
  // A TPU runs LoRA's reference, which upcasts the input and makes its gradient in float32.
  if (context.is_tpu() && context.model.adapter.exists()) bytes += 12 * (width + hidden) * tokens;
  // On a GPU, LoRA's dropout makes one copy of a linear's input.
  if (context.is_gpu() && context.model.adapter.dropout > 0)
    bytes += size * std::max(width, hidden) * tokens;
  return bytes;
}

}  // namespace weft
