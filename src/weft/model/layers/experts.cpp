#include "weft/model/layers/experts.h"

#include <ATen/ops/arange.h>

namespace weft {
namespace {

/// Each of a token's choices is a row, and the rows are sorted by expert. No shape depends on the
/// routing, so the host need not wait for it.
class StackedExperts final : public Experts {
 public:
  StackedExperts(const MlpConfig& first, const ForwardContext& context)
      : config_(first),
        kernels_(context.ops.kernels()),
        input_(context.ops.weight_of(context.modules.at(first.input.front()))),
        output_(context.ops.weight_of(context.modules.at(first.output))) {}

  bool is_frozen() const override { return input_.is_frozen() && output_.is_frozen(); }

  Tensor forward(const Tensor& x, const Routing& routing, const Tensor& bias) override {
    sorted_ = SortedChoices(routing);
    groups_ = RowGroups(routing.chosen.sum(0).cumsum(0, at::kInt));
    gate_up_ = kernels_.grouped_linear(x.index_select(0, sorted_.tokens), input_.value(), groups_);
    if (bias.defined()) {
      experts_ = routing.choices.flatten().index_select(0, sorted_.order);
      gate_up_.add_(bias.to(x.scalar_type()).index_select(0, experts_));
    }
    return kernels_.sum_rows(kernels_.grouped_linear(activated(), output_.value(), groups_),
                             sorted_.rows);
  }

  Gradients backward(const Tensor& gradient, const Tensor& x,
                     const Routing& routing) const override {
    const auto [inner, of_scales] = backward_to_gate_up(gradient.index_select(0, sorted_.tokens));
    if (!input_.is_frozen()) {
      kernels_.grouped_linear_backward_weight(inner, x.index_select(0, sorted_.tokens), groups_,
                                              input_.gradient());
    }
    Tensor of_bias;
    if (experts_.defined()) {
      of_bias = inner.new_zeros({routing.weights.size(1), inner.size(1)}, at::kFloat)
                    .index_add_(0, experts_, inner.to(at::kFloat));
    }
    return {kernels_.sum_rows(kernels_.grouped_linear(inner, input_.value().mT(), groups_),
                              sorted_.rows),
            sorted_.by_token_and_expert(of_scales, routing), of_bias};
  }

 private:
  Tensor activated() const {
    return kernels_.scaled_activate(gate_up_, sorted_.scales, config_.activation, config_.gated);
  }

  std::pair<Tensor, Tensor> backward_to_gate_up(const Tensor& upstream) const {
    if (!output_.is_frozen())
      kernels_.grouped_linear_backward_weight(upstream, activated(), groups_, output_.gradient());
    return kernels_.scaled_activate_backward(
        kernels_.grouped_linear(upstream, output_.value().mT(), groups_), gate_up_, sorted_.scales,
        config_.activation, config_.gated);
  }

  const MlpConfig& config_;
  const Kernels& kernels_;
  const Weight& input_;
  const Weight& output_;
  RowGroups groups_;
  SortedChoices sorted_;
  Tensor experts_;  ///< [rows]: each row's expert; only with a bias
  Tensor gate_up_;
};

/// For experts with LoRA or quantized weights, and for XLA.
class SeparateExperts final : public Experts {
 public:
  SeparateExperts(const std::vector<Mlp>& experts, Range own, const ForwardContext& context)
      : config_(experts.front().config()), kernels_(context.ops.kernels()) {
    for (const Mlp& mlp : std::span(experts).subspan(own.begin, own.size())) {
      experts_.push_back(
          {context.linear(mlp.config().input.front()), context.linear(mlp.config().output)});
    }
  }

  bool is_frozen() const override {
    return std::ranges::all_of(experts_, [](const Expert& expert) {
      return expert.input.is_frozen() && expert.output.is_frozen();
    });
  }

  Tensor forward(const Tensor& x, const Routing& routing, const Tensor& bias) override {
    if (bias.defined()) bias_shape_ = bias.sizes().vec();
    const Tensors tokens_of = kernels_.tokens_of_experts(routing.chosen);
    const Tensor sum = x.new_zeros(x.sizes(), at::kFloat);
    for (size_t index = 0; index < experts_.size(); ++index) {
      auto& [input, output, tokens, gate_up] = experts_[index];
      tokens = tokens_of[index];
      if (is_idle(tokens)) continue;
      input = input.for_tokens(tokens);
      output = output.for_tokens(tokens);
      gate_up = input.forward(rows_at(x, tokens));
      if (bias.defined()) gate_up.add_(bias[static_cast<int64_t>(index)]);
      add_at(sum, tokens, output.forward(activated(index, routing)).to(at::kFloat));
    }
    return sum.to(x.scalar_type());
  }

  Gradients backward(const Tensor& gradient, const Tensor& x,
                     const Routing& routing) const override {
    const Tensor of_x = x.new_zeros(x.sizes(), at::kFloat);
    const Tensor of_weights = x.new_zeros(routing.weights.sizes(), at::kFloat);
    const Tensor of_bias = bias_shape_.empty() ? Tensor() : x.new_zeros(bias_shape_, at::kFloat);
    for (size_t index = 0; index < experts_.size(); ++index) {
      const Expert& expert = experts_[index];
      if (is_idle(expert.tokens)) continue;
      const Tensor upstream = rows_at(gradient, expert.tokens);
      const auto active = [&] { return activated(index, routing); };
      expert.output.add_gradients(upstream, active);
      const auto [inner, of_scales] = kernels_.scaled_activate_backward(
          expert.output.backward(upstream, active), expert.gate_up, scales_of(index, routing),
          config_.activation, config_.gated);
      add_at(of_weights.select(1, index), expert.tokens, of_scales);
      if (of_bias.defined())
        of_bias[static_cast<int64_t>(index)].copy_(inner.sum(0, /*keepdim=*/false, at::kFloat));
      const auto own_rows = [&] { return rows_at(x, expert.tokens); };
      expert.input.add_gradients(inner, own_rows);
      add_at(of_x, expert.tokens, expert.input.backward(inner, own_rows).to(at::kFloat));
    }
    return {of_x.to(x.scalar_type()), of_weights, of_bias};
  }

 private:
  struct Expert {
    Linear input;
    Linear output;
    Tensor tokens;  ///< as `Kernels::tokens_of_experts` lists them
    Tensor gate_up;
  };

  static bool is_idle(const Tensor& tokens) { return tokens.defined() && tokens.numel() == 0; }

  static void add_at(const Tensor& sums, const Tensor& tokens, const Tensor& values) {
    tokens.defined() ? sums.index_add_(0, tokens, values) : sums.add_(values);
  }

  Tensor scales_of(size_t expert, const Routing& routing) const {
    return rows_at(routing.weights.select(1, expert), experts_[expert].tokens);
  }

  Tensor activated(size_t expert, const Routing& routing) const {
    return kernels_.scaled_activate(experts_[expert].gate_up, scales_of(expert, routing),
                                    config_.activation, config_.gated);
  }

  const MlpConfig& config_;
  const Kernels& kernels_;
  std::vector<Expert> experts_;
  Shape bias_shape_;  ///< empty without a bias
};

}  // namespace

SortedChoices::SortedChoices(const Routing& routing)
    : order(routing.choices.flatten().argsort(/*stable=*/true, 0, false)),
      tokens(order.div(routing.choices.size(1), "floor")),
      scales(routing.weights.gather(1, routing.choices).flatten().index_select(0, order)),
      rows(order.new_empty(order.sizes())
               .scatter_(0, order, at::arange(order.size(0), order.options()))
               .view(routing.choices.sizes())) {}

Tensor SortedChoices::by_token_and_expert(const Tensor& values, const Routing& routing) const {
  const Tensor of_choices = values.index_select(0, rows.flatten()).view(rows.sizes());
  return values.new_zeros(routing.weights.sizes()).scatter_(1, routing.choices, of_choices);
}

std::unique_ptr<Experts> make_experts(const std::vector<Mlp>& experts, Range own,
                                      const ForwardContext& context) {
  const MlpConfig& first = experts.front().config();
  const Weight& weight = context.ops.weight_of(context.modules.at(first.output));
  if (weight.parameters().front().stored.stack_size > 0)
    return std::make_unique<StackedExperts>(first, context);
  return std::make_unique<SeparateExperts>(experts, own, context);
}

}  // namespace weft
