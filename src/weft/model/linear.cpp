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

/// Calls `use` with each panel of the weight's rows, dequantized to the dtype of `like`. `wanted`
/// limits them to the rows of some parts.
void for_each_panel(const Kernels& kernels, const Weight& weight, const Tensor& like,
                    const std::function<void(Range outputs, const Tensor& panel)>& use,
                    Range wanted = {0, INT64_MAX}) {
  int64_t done = 0;
  for (const PackedBox& box : weight.packed_boxes()) {
    const int64_t first = std::exchange(done, done + box.rows.size());
    if (!wanted.overlaps({first, done})) continue;
    const int64_t panels = divide_up(box.rows.size() * box.columns.size(), kernels.panel_values());
    for (int64_t index = 0; index < panels; ++index) {
      const Range rows = even_part(box.rows.size(), panels, index);
      const Tensor panel = like.new_empty({rows.size(), box.columns.size()});
      weight.format()->dequantize(
          kernels, {box.blocks, box.width, rows.shifted(box.rows.begin), box.columns}, panel);
      use(rows.shifted(first), panel);
    }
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

/// Calls `use` with blocks of one part's rows, dequantized if need be. `rows` count within the
/// part.
void for_each_block_of_part(const Kernels& kernels, const Weight& weight, size_t part,
                            const Tensor& like,
                            const std::function<void(Range rows, const Tensor& block)>& use) {
  constexpr int64_t block_rows = 1024;
  const Range own = weight.outputs_of(part);
  if (weight.format() != nullptr) {
    for_each_panel(
        kernels, weight, like,
        [&](Range outputs, const Tensor& panel) { use(outputs.shifted(-own.begin), panel); }, own);
    return;
  }
  for (int64_t row = 0; row < own.size(); row += block_rows) {
    const Range rows{row, std::min(own.size(), row + block_rows)};
    use(rows, rows_of(weight.value(), rows.shifted(own.begin)).to(like.scalar_type()).contiguous());
  }
}

Tensor dora_scales(const LoraHandles& lora) {
  return lora.magnitude->value().div(lora.magnitude->dora_norms());
}

}  // namespace

Tensor adapted_row_norms(const Kernels& kernels, const Mesh& mesh, const Weight& weight,
                         const LoraHandles& lora) {
  const Tensor up = lora.up->value();
  Tensor squares = up.new_zeros({up.size(0)});
  for_each_block_of_part(kernels, weight, lora.part, up, [&](Range rows, const Tensor& block) {
    rows_of(squares, rows)
        .copy_(block.addmm(rows_of(up, rows), lora.down->value(), 1, lora.scale).square_().sum(1));
  });
  const StoredTensor& stored = weight.parameters()[lora.part].stored;
  const bool is_row_parallel = stored.split && stored.split->dim == (stored.transposed ? 0 : 1);
  if (is_row_parallel) squares = mesh.sum(squares, Axis::tp)();
  // A row of zeros stays zero, where PEFT would divide 0 by 0.
  return squares.sqrt_().clamp_min_(1e-20);
}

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
           return lora.down->is_frozen() && lora.up->is_frozen() &&
                  (lora.magnitude == nullptr || lora.magnitude->is_frozen());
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
  Tensor bias = adds_bias && module_.bias != nullptr ? module_.bias->value() : Tensor();
  const Tensor late_bias = is_dora() ? std::exchange(bias, {}) : Tensor();
  Tensor output = weight.format() != nullptr ? packed_linear(*kernels_, x, weight, bias)
                                             : kernels_->linear(x, weight.value(), bias);
  lora_hidden_.clear();
  unscaled_.clear();
  for (const LoraHandles& lora : lora_) {
    if (is_dora()) {
      apply_dora(as_token_rows(x), lora, outputs_of(lora, output));
    } else {
      lora_hidden_.push_back(
          kernels_->add_lora(as_token_rows(x), term_of(lora), outputs_of(lora, output)));
    }
  }
  return late_bias.defined() ? output.add_(late_bias) : output;
}

/// With dropout, PEFT adds (scale - 1) × the base's output for the dropped input.
void Linear::apply_dora(const Tensor& x, const LoraHandles& lora, const Tensor& output) {
  const Lora term = term_of(lora);
  const Tensor& unscaled = unscaled_.emplace_back(output.clone(at::MemoryFormat::Contiguous));
  Tensor remainder;
  if (term.dropout.is_on()) {
    const Tensor dropped = apply_dropout(x, term.dropout).to(x.scalar_type());
    for_each_block_of_part(
        *kernels_, *module_.weight, lora.part, x, [&](Range rows, const Tensor& block) {
          unscaled.narrow(1, rows.begin, rows.size()).copy_(kernels_->linear(dropped, block, {}));
        });
    remainder = output.sub(unscaled);
  }
  lora_hidden_.push_back(kernels_->add_lora(x, term, unscaled));
  output.copy_(unscaled).mul_(dora_scales(lora));
  if (remainder.defined()) output.add_(remainder);
}

Tensor Linear::backward_of_weight(const Tensor& gradient) const {
  const Weight& weight = *module_.weight;
  return weight.format() != nullptr ? packed_backward_input(*kernels_, gradient, weight)
                                    : kernels_->linear_backward_input(gradient, weight.value());
}

Tensor Linear::backward_with_dora(const Tensor& gradient, const Input& x, bool is_wanted) const {
  const bool has_dropout = lora_.front().dropout.is_on();
  const Tensor scaled = gradient.clone(at::MemoryFormat::Contiguous);
  for (const LoraHandles& lora : lora_) outputs_of(lora, scaled).mul_(dora_scales(lora));
  Tensor result = is_wanted ? backward_of_weight(has_dropout ? gradient : scaled) : Tensor();
  const Tensor input = as_token_rows(x());
  for (size_t index = 0; index < lora_.size(); ++index) {
    const LoraHandles& lora = lora_[index];
    const Lora term = term_of(lora);
    const Tensor own = outputs_of(lora, gradient);
    if (const Tensor of_magnitude = lora.magnitude->gradient(); of_magnitude.defined()) {
      of_magnitude.addcdiv_(own.mul(unscaled_[index]).sum(0, /*keepdim=*/false, at::kFloat),
                            lora.magnitude->dora_norms());
    }
    kernels_->lora_backward(
        outputs_of(lora, scaled), input, lora_hidden_[index], term,
        {is_wanted ? as_token_rows(result) : Tensor(), lora.down->gradient(), lora.up->gradient()});
    if (!is_wanted || !has_dropout) continue;
    const Tensor extra = own.clone(at::MemoryFormat::Contiguous).mul_(dora_scales(lora).sub_(1));
    const Tensor sum = input.new_zeros(input.sizes(), at::kFloat);
    for_each_block_of_part(*kernels_, *module_.weight, lora.part, input,
                           [&](Range rows, const Tensor& block) {
                             sum.add_(kernels_->linear_backward_input(
                                 extra.narrow(1, rows.begin, rows.size()).contiguous(), block));
                           });
    as_token_rows(result).add_(apply_dropout(sum, term.dropout));
  }
  return result;
}

Tensor Linear::backward(const Tensor& gradient, const Input& x, bool is_wanted) const {
  if (is_dora()) return backward_with_dora(gradient, x, is_wanted);
  Tensor result = is_wanted ? backward_of_weight(gradient) : Tensor();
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
