#include "weft/model/layers/per_layer_inputs.h"

#include <numbers>

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

namespace weft {
namespace {

constexpr const char* per_layer_table = "embed_tokens_per_layer.weight";
constexpr const char* per_layer_model_projection = "per_layer_model_projection";
constexpr const char* per_layer_norm = "per_layer_projection_norm";
constexpr const char* per_layer_gate = "per_layer_input_gate";
constexpr const char* per_layer_output = "per_layer_projection";
constexpr const char* per_layer_inputs = "per-layer inputs";

}  // namespace

void PerLayerEmbedding::declare(WeightBuilder& weights) const {
  weights.outside_block([&] {
    weights.tensor({per_layer_table,
                    Role::table,
                    {config_.vocabulary, layers().size()},
                    TpSplit{1, {layers()}},
                    weights.model().initial_deviation});
    weights.column_parallel({per_layer_model_projection}, {layers()}, /*has_bias=*/false);
    weights.norm(per_layer_norm, TpSection::replicated(config_.width));
  });
}

Tensor PerLayerEmbedding::forward(const LinearInput& input, const ForwardContext& context) const {
  const Range own = context.units_of(layers());
  const Shape shape{own.size(), config_.width};
  const Tensor projected = context.column_parallel(input, per_layer_model_projection)
                               .div(std::sqrt(input.value.size(2)));
  const Tensor rows = context.ops.embedding(context.modules.at(per_layer_table), context.pass);
  Tensor inputs = context.norm(projected.unflatten(2, shape), per_layer_norm)
                      .add(rows.unflatten(2, shape), std::sqrt(config_.width))
                      .div(std::numbers::sqrt2);
  if (own.size() < config_.layers)
    inputs = at::constant_pad_nd(inputs, {0, 0, own.begin, config_.layers - own.end});
  return context.pass.shared->publish(per_layer_inputs, context.ops.sum_along_tp(inputs),
                                      input.value.new_zeros(input.value.sizes()));
}

SublayerCost PerLayerEmbedding::cost(const CostContext& context) const {
  return {.kept_bytes = context.value_bytes * layers().largest_part(context.tp),
          .shared_bytes = (context.value_bytes + 4) * layers().size()};
}

double PerLayerEmbedding::scratch_bytes(const CostContext& context, double tokens) const {
  return (8 + 2 * context.value_bytes) * layers().largest_part(context.tp) * tokens;
}

void PerLayerGate::declare(WeightBuilder& weights) const {
  weights.column_parallel({per_layer_gate}, {columns()}, /*has_bias=*/false);
  weights.row_parallel(per_layer_output, columns(), /*has_bias=*/false);
}

Tensor PerLayerGate::forward(const LinearInput& input, const ForwardContext& context) const {
  const Tensor own = context.pass.shared->read(
      per_layer_inputs, context.pass.differentiates,
      [layer = layer_, part = context.units_of(columns())](const Tensor& all) {
        return all.select(2, layer).narrow(2, part.begin, part.size());
      });
  const Tensor gate_up = at::cat({context.column_parallel(input, per_layer_gate), own}, 2);
  return context.row_parallel(context.ops.activate(gate_up, config_.activation, /*gated=*/true),
                              per_layer_output);
}

SublayerCost PerLayerGate::cost(const CostContext& context) const {
  const double bytes = context.value_bytes * columns().largest_part(context.tp);
  return {.kept_bytes = 2 * bytes, .recomputable_bytes = bytes};
}

double PerLayerGate::scratch_bytes(const CostContext& context, double tokens) const {
  return context.value_bytes * (3 * config_.width + context.model.hidden) * tokens;
}

}  // namespace weft
