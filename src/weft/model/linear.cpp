#include "weft/model/linear.h"

#include "weft/model/weight_format.h"

namespace weft {
namespace {

Tensor as_token_rows(const Tensor& x) { return x.flatten(0, -2); }

Shape with_last(const Tensor& x, int64_t size) {
  Shape shape = x.sizes().vec();
  shape.back() = size;
  return shape;
}

/// Calls `use` with each panel of the weight's rows, dequantized to the dtype of `like`.
void for_each_panel(const Kernels& kernels, const Weight& weight, const Tensor& like,
                    const std::function<void(Range outputs, const Tensor& panel)>& use) {
  int64_t done = 0;
  for (const PackedBox& box : weight.packed_boxes()) {
    const int64_t panels = divide_up(box.rows.size() * box.columns.size(), kernels.panel_values());
    for (int64_t index = 0; index < panels; ++index) {
      const Range rows = even_part(box.rows.size(), panels, index);
      const Tensor panel = like.new_empty({rows.size(), box.columns.size()});
      weight.format()->dequantize(
          kernels, {box.blocks, box.width, rows.shifted(box.rows.begin), box.columns}, panel);
      use(rows.shifted(done), panel);
    }
    done += box.rows.size();
  }
}

/// False if the kernels cannot read the weight as it is.
bool multiply_without_dequantizing(const Kernels& kernels, const Tensor& x, const Weight& weight,
                                   const Tensor& bias, const Tensor& output) {
  const Tensor all = as_token_rows(output);
  Range outputs;
  for (const PackedBox& box : weight.packed_boxes()) {
    outputs = {outputs.end, outputs.end + box.rows.size()};
    if (!weight.format()->linear(kernels, x, box, bias.defined() ? rows_of(bias, outputs) : bias,
                                 all.narrow(1, outputs.begin, outputs.size())))
      return false;
  }
  return true;
}

Tensor packed_linear(const Kernels& kernels, const Tensor& x, const Weight& weight,
                     const Tensor& bias) {
  Tensor output = x.new_empty(with_last(x, weight.outputs_of(weight.parameters().size() - 1).end));
  if (x.size(-1) == 0) return bias.defined() ? output.copy_(bias) : output.zero_();
  if (multiply_without_dequantizing(kernels, x, weight, bias, output)) return output;
  for_each_panel(kernels, weight, x, [&](Range outputs, const Tensor& panel) {
    output.narrow(-1, outputs.begin, outputs.size())
        .copy_(kernels.linear(x, panel, bias.defined() ? rows_of(bias, outputs) : bias));
  });
  return output;
}

Tensor packed_backward_input(const Kernels& kernels, const Tensor& gradient, const Weight& weight) {
  const Tensor sum = gradient.new_zeros(with_last(gradient, weight.inputs().size()), at::kFloat);
  for_each_panel(kernels, weight, gradient, [&](Range outputs, const Tensor& panel) {
    sum.add_(kernels.linear_backward_input(
        gradient.narrow(-1, outputs.begin, outputs.size()).contiguous(), panel));
  });
  return sum.to(gradient.scalar_type());
}

}  // namespace

Linear Linear::for_tokens(const Tensor& tokens) const {
  Linear some = *this;
  for (LoraHandles& lora : some.lora_) {
    Tensor& keys = lora.dropout.token_keys;
    if (keys.defined()) keys = rows_at(keys, tokens);
  }
  return some;
}

bool Linear::is_frozen() const {
  return module_.weight->is_frozen() && (module_.bias == nullptr || module_.bias->is_frozen()) &&
         std::ranges::all_of(lora_, [](const LoraHandles& lora) {
           return lora.down->is_frozen() && lora.up->is_frozen();
         });
}

Lora Linear::term_of(const LoraHandles& lora) const {
  Lora term{lora.down->value(), lora.up->value(), lora.scale, lora.dropout};
  term.dropout.first_column = module_.weight->inputs().begin;
  return term;
}

Tensor Linear::outputs_of(const LoraHandles& lora, const Tensor& all) const {
  const Range outputs = module_.weight->outputs_of(lora.part);
  return as_token_rows(all).narrow(1, outputs.begin, outputs.size());
}

Tensor Linear::forward(const Tensor& x, bool adds_bias) {
  const Weight& weight = *module_.weight;
  const Tensor bias = adds_bias && module_.bias != nullptr ? module_.bias->value() : Tensor();
  Tensor output = weight.format() != nullptr ? packed_linear(*kernels_, x, weight, bias)
                                             : kernels_->linear(x, weight.value(), bias);
  lora_hidden_.clear();
  for (const LoraHandles& lora : lora_) {
    lora_hidden_.push_back(
        kernels_->add_lora(as_token_rows(x), term_of(lora), outputs_of(lora, output)));
  }
  return output;
}

Tensor Linear::backward(const Tensor& gradient, const Input& x, bool is_wanted) const {
  const Weight& weight = *module_.weight;
  Tensor result;
  if (is_wanted) {
    result = weight.format() != nullptr ? packed_backward_input(*kernels_, gradient, weight)
                                        : kernels_->linear_backward_input(gradient, weight.value());
  }
  if (lora_.empty()) return result;
  const Tensor input = as_token_rows(x());
  for (size_t index = 0; index < lora_.size(); ++index) {
    const LoraHandles& lora = lora_[index];
    kernels_->lora_backward(
        outputs_of(lora, gradient), input, lora_hidden_[index], term_of(lora),
        {is_wanted ? as_token_rows(result) : Tensor(), lora.down->gradient(), lora.up->gradient()});
  }
  return result;
}

void Linear::add_gradients(const Tensor& gradient, const Input& x) const {
  const Tensor for_bias = module_.bias != nullptr ? module_.bias->gradient() : Tensor();
  if (module_.weight->is_frozen() && !for_bias.defined()) return;
  kernels_->linear_backward_weight(gradient, x(), module_.weight->gradient(), for_bias);
}

}  // namespace weft
