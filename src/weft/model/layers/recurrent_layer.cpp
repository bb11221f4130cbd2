#include "weft/model/layers/recurrent_layer.h"

#include <numbers>

#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>

#include "weft/kernels/autograd.h"
#include "weft/model/layers/state_passing.h"

namespace weft {
namespace {

Tensor convolve_with_cache(const Convolution& input, const ForwardContext& context) {
  const Tensor& histories = context.cache->per_sequence[0];
  const int64_t history = histories.size(1);
  // x: [sequences, tokens, channels]. The zeros before a text's start stand in for its mask.
  const auto continued = [&](const Tensor& slots, const Tensor& x) {
    const Tensor rows = at::cat({histories.index_select(0, slots), x}, 1);
    histories.index_copy_(0, slots, rows.narrow(1, x.size(1), history));
    Convolution all = input;
    all.x = rows.flatten(0, 1);
    all.positions = slots.new_full({all.x.size(0)}, history);
    const Tensor output = context.ops.kernels().convolve(all).view(rows.sizes());
    return output.narrow(1, history, x.size(1)).flatten(0, 1);
  };
  const CacheSlots& slots = *context.pass.slots;
  if (slots.is_decoding()) return continued(slots.sequences, input.x.unsqueeze(1));
  Tensors outputs;
  for (const Range chunk : slots.chunks) {
    outputs.push_back(continued(slots.sequences.narrow(0, std::ssize(outputs), 1),
                                rows_of(input.x, chunk).unsqueeze(0)));
  }
  return at::cat(outputs);
}

Tensor scan_with_cache(Recurrence input, const ForwardContext& context) {
  const Kernels& kernels = context.ops.kernels();
  const CacheSlots& slots = *context.pass.slots;
  input.state = context.cache->per_sequence[1];
  if (slots.is_decoding()) return kernels.scan_step(input, slots.sequences);
  Tensors outputs;
  for (const Range chunk : slots.chunks) {
    const Tensor slot = slots.sequences.narrow(0, std::ssize(outputs), 1);
    const RecurrenceResult result =
        kernels.scan(input.part(chunk, input.state.index_select(0, slot)[0]));
    input.state.index_copy_(0, slot, result.state.unsqueeze(0));
    outputs.push_back(result.output);
  }
  return at::cat(outputs);
}

StoredTensor uniform_tensor(const std::string& name, Shape shape, TpSplit split, double low,
                            double high) {
  return {.name = name,
          .role = Role::tensor,
          .shape = std::move(shape),
          .split = std::move(split),
          .initial_deviation = (high - low) / (2 * std::numbers::sqrt3),
          .initial_mean = static_cast<float>((low + high) / 2),
          .starts_uniform = true};
}

}  // namespace

CacheSpec RecurrentLayer::convolution_cache(const ConvolutionConfig& config,
                                            const CacheContext& context) {
  int64_t channels = 0;
  for (const TpSection& section : config.channels)
    channels += section.part_of(context.tp, context.tp_index).size();
  return {.per_sequence = {{{config.taps - 1, channels}, context.compute}}};
}

CacheSpec RecurrentLayer::recurrence_cache(const ConvolutionConfig& config, const TpSection& values,
                                           int64_t key_dim, const CacheContext& context) {
  CacheSpec spec = convolution_cache(config, context);
  const int64_t heads = values.units_of(context.tp, context.tp_index).size();
  spec.per_sequence.push_back({{heads, key_dim, values.unit_size}, at::kFloat});
  return spec;
}

void RecurrentLayer::declare_convolution(const ConvolutionConfig& config, WeightBuilder& weights) {
  int64_t channels = 0;
  for (const TpSection& section : config.channels) channels += section.size();
  const TpSplit split{0, config.channels};
  const double bound = 1 / std::sqrt(config.taps);  // as torch initializes it
  weights.tensor(
      uniform_tensor(config.name + ".weight", {channels, 1, config.taps}, split, -bound, bound));
  if (config.has_bias) weights.tensor({config.name + ".bias", Role::tensor, {channels}, split});
}

void RecurrentLayer::declare_decay(const std::string& prefix, int64_t heads,
                                   WeightBuilder& weights) {
  const TpSplit split{0, {{heads}}};
  weights.tensor(
      uniform_tensor(prefix + "dt_bias", {heads}, split, std::log(0.001), std::log(0.1)));
  weights.tensor(uniform_tensor(prefix + "A_log", {heads}, split, 0, std::log(16)));
}

Tensor RecurrentLayer::convolve(const Tensor& x, const ConvolutionConfig& config,
                                const ForwardContext& context) {
  const int64_t history = config.taps - 1;
  Tensor earlier;
  if (context.cache == nullptr && context.ops.mesh().size(Axis::sp) > 1)
    earlier = rows_of_earlier_ranks(x, history, context);
  Tensors inputs{x, context.weight(config.name + ".weight").squeeze(1)};
  if (config.has_bias) inputs.push_back(context.weight(config.name + ".bias"));
  Tensor positions = context.places().positions.squeeze(0);
  if (earlier.defined()) {
    inputs[0] = at::cat({earlier, x});
    positions = at::constant_pad_nd(positions, {history, 0});
  }

  const Kernels* kernels = &context.ops.kernels();
  const Convolution input{inputs[0].detach(), inputs[1].detach(),
                          config.has_bias ? inputs[2].detach() : Tensor(), positions,
                          config.applies_silu};
  if (context.cache != nullptr) return convolve_with_cache(input, context);
  const auto backward = [kernels, input](const Tensors& gradients) {
    const auto [of_x, of_weight, of_bias] = kernels->convolve_backward(gradients[0], input);
    return of_bias.defined() ? Tensors{of_x, of_weight, of_bias} : Tensors{of_x, of_weight};
  };
  const Tensor output = with_backward(inputs, {kernels->convolve(input)}, backward)[0];
  return earlier.defined() ? output.narrow(0, history, x.size(0)) : output;
}

Tensor RecurrentLayer::scan(Recurrence input, const ForwardContext& context) {
  const Tensors inputs{input.q, input.k, input.v, input.log_decay, input.beta};
  for (Tensor* x : {&input.q, &input.k, &input.v}) *x = x->detach();
  for (Tensor* x : {&input.log_decay, &input.beta}) *x = x->detach().contiguous();
  input.positions = context.places().positions.squeeze(0);
  if (context.cache != nullptr) return scan_with_cache(input, context);

  const Kernels* kernels = &context.ops.kernels();
  StatePassing passing(context);
  input.state = passing.first_state(input);
  const RecurrenceResult result = kernels->scan(input);

  const auto backward = [kernels, input, passing](const Tensors& gradients) {
    const RecurrenceGradients own = kernels->scan_backward(
        {gradients[0], passing.last_state_gradient(gradients[0], input)}, input);
    return Tensors{own.q, own.k, own.v, own.log_decay, own.beta};
  };
  return with_backward(inputs, {result.output}, backward)[0];
}

LinearInput RecurrentLayer::gated_norm(const GatedNorm& input, const ForwardContext& context) {
  GatedNorm own = input;
  for (Tensor* x : {&own.x, &own.gate, &own.weight}) *x = x->detach();
  const Kernels* kernels = &context.ops.kernels();
  const auto forward = [kernels, own] { return kernels->gated_norm(own).unsqueeze(0); };
  const auto backward = [kernels, own](const Tensors& gradients) {
    const auto [of_x, of_gate, of_weight] =
        kernels->gated_norm_backward(gradients[0].squeeze(0), own);
    return Tensors{of_x, of_gate, of_weight};
  };
  return context.ops.linear_input(
      with_backward({input.x, input.gate, input.weight}, {forward()}, backward)[0], forward);
}

// A GPU runs the reference kernel, whose autograd graph holds a float32 copy for each tap.
double RecurrentLayer::convolution_bytes(const ConvolutionConfig& config,
                                         const CostContext& context, double tokens) {
  double channels = 0;
  for (const TpSection& section : config.channels) channels += section.largest_part(context.tp);
  return context.is_gpu() ? 4.0 * (config.taps + 5) * channels * tokens : 0;
}

double RecurrentLayer::scan_bytes(const HeadSizes& heads, int64_t value_dim, bool is_delta_rule,
                                  const CostContext& context, double tokens) {
  const double key_dim = heads.head_dim;
  const double states = key_dim * value_dim / recurrence_chunk;
  if (context.is_gpu()) {
    const double squares = (is_delta_rule ? 28 : 8) * recurrence_chunk;
    return 4 * (10 * key_dim + 8.0 * value_dim + squares + 4 * states) * heads.heads *
           std::min<double>(tokens, recurrence_window);
  }
  const double of_thread = 4 * (7 * key_dim + 2.0 * value_dim + 6 * recurrence_chunk + states);
  return context.threads * of_thread * std::min<double>(tokens, context.longest_row);
}

}  // namespace weft
