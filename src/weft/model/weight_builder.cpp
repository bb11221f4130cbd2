#include "weft/model/weight_builder.h"

#include <cmath>
#include <span>

namespace weft {
namespace {

int64_t width_of(const WeightBuilder::Sections& sections) {
  int64_t width = 0;
  for (const TpSection& section : sections) width += section.size();
  return width;
}

}  // namespace

size_t WeightBuilder::add(WeightSpec spec) {
  specs_.push_back(std::move(spec));
  return specs_.size() - 1;
}

void WeightBuilder::norm(const std::string& name, const std::optional<TpSection>& section) {
  const Shape shape{section ? section->size() : model_.hidden};
  const auto split = section ? std::optional(TpSplit{0, {*section}}) : std::nullopt;
  Module& module = result_.modules[name];
  module.weight = add({{.name = prefix_ + name + ".weight",
                        .role = Role::norm,
                        .shape = shape,
                        .split = split,
                        .initial_mean = 1 - model_.norm_offset}});
  if (model_.norm == NormKind::layer)
    module.bias = add({{prefix_ + name + ".bias", Role::bias, shape, split}});
}

void WeightBuilder::tensor(const std::string& name, const TpSection& section, const Shape& rest,
                           float initial_value) {
  Shape shape{section.size()};
  shape.insert(shape.end(), rest.begin(), rest.end());
  result_.modules[name].weight = add({{.name = prefix_ + name,
                                       .role = Role::tensor,
                                       .shape = shape,
                                       .split = TpSplit{0, {section}},
                                       .initial_mean = initial_value}});
}

/// The split's `dim` is one of [out, in], and the other dimension has the hidden size.
StoredTensor WeightBuilder::matrix(const std::string& name, TpSplit split, double deviation) const {
  if (model_.transposed_linears) split.dim = 1 - split.dim;
  Shape shape(2, model_.hidden);
  shape[split.dim] = width_of(split.sections);
  return {.name = prefix_ + name + ".weight",
          .role = Role::linear,
          .shape = shape,
          .split = split,
          .initial_deviation = deviation,
          .transposed = model_.transposed_linears,
          .is_in_moe = is_in_experts_};
}

void WeightBuilder::column_parallel(const std::vector<std::string>& names, const Sections& outputs,
                                    bool has_bias, int64_t groups) {
  WeightSpec weight;
  WeightSpec bias;
  for (size_t index = 0; index < names.size(); ++index) {
    const TpSplit split{0, names.size() == 1 ? outputs : Sections{outputs[index]}, groups};
    weight.push_back(matrix(names[index], split, model_.initial_deviation));
    bias.push_back(
        {prefix_ + names[index] + ".bias", Role::bias, {width_of(split.sections)}, split});
  }
  Module linear{add(std::move(weight))};
  if (has_bias) linear.bias = add(std::move(bias));
  add_linear(names.front(), linear);
}

void WeightBuilder::row_parallel(const std::string& name, const TpSection& input, bool has_bias) {
  Module linear{add({matrix(name, {1, {input}}, model_.initial_residual_deviation)})};
  if (has_bias) linear.bias = add({{prefix_ + name + ".bias", Role::bias, {model_.hidden}}});
  add_linear(name, linear);
}

void WeightBuilder::router(const std::string& name, int64_t experts) {
  add_linear(name, {add({{.name = prefix_ + name + ".weight",
                          .role = Role::linear,
                          .shape = {experts, model_.hidden},
                          .initial_deviation = model_.initial_deviation,
                          .is_in_moe = true}})});
}

void WeightBuilder::experts(int64_t count, const std::function<void(int64_t)>& declare) {
  const size_t first = specs_.size();
  is_in_experts_ = true;
  for (int64_t expert = 0; expert < count; ++expert) declare(expert);
  is_in_experts_ = false;
  if (can_stack_) stack_experts(first, count);
}

void WeightBuilder::stack_experts(size_t first, int64_t count) {
  const auto all = std::span(specs_).subspan(first);
  // The grouped matmul has no bias and no LoRA.
  if (std::ranges::any_of(all, [](const auto& spec) { return spec.front().role != Role::linear; }))
    return;
  std::vector<WeightSpec> stacks(all.size() / count);
  for (size_t index = 0; index < all.size(); ++index) {
    for (const StoredTensor& part : all[index])
      stacks[index % stacks.size()].emplace_back(part).stack_size = count;
  }
  if (!std::ranges::all_of(stacks, can_stack_)) return;
  specs_.resize(first);
  for (WeightSpec& stack : stacks) add(std::move(stack));
  const auto is_gone = [&](size_t place) { return place >= specs_.size(); };
  std::erase_if(result_.experts.weights, is_gone);
  std::erase_if(result_.modules, [&](const auto& entry) { return is_gone(entry.second.weight); });
}

void WeightBuilder::add_linear(const std::string& name, Module linear) {
  add_lora(linear);
  LinearTotals& totals = is_in_experts_ ? result_.experts : result_.dense;
  totals.weights.push_back(linear.weight);
  for (const StoredTensor& part : specs_[linear.weight]) totals.elements += part.elements();
  for (const LoraModule& lora : linear.lora) {
    totals.weights.insert(totals.weights.end(), {lora.down, lora.up});
    totals.lora_ranks += specs_[lora.down].front().shape.front();
  }
  result_.modules[name] = std::move(linear);
}

/// LoRA's A is split along tp like the weight's input side, and B like its output side.
void WeightBuilder::add_lora(Module& linear) {
  const WeightSpec parts = specs_[linear.weight];
  for (size_t index = 0; index < parts.size(); ++index) {
    const StoredTensor& part = parts[index];
    const auto found = model_.adapter.modules.find(part.module());
    if (found == model_.adapter.modules.end()) continue;
    const auto [rank, scale] = found->second;
    const int64_t out_dim = part.transposed ? 1 : 0;
    const auto split_like = [&](int64_t dim, int64_t own_dim) -> std::optional<TpSplit> {
      if (!part.split) return std::nullopt;
      if (part.split->dim != dim) return TpSplit{own_dim, {TpSection::replicated(model_.hidden)}};
      return TpSplit{own_dim, part.split->sections, part.split->groups};
    };
    const int64_t inputs = part.shape[1 - out_dim];
    StoredTensor down{
        part.module() + lora_a_suffix, Role::lora, {rank, inputs}, split_like(1 - out_dim, 1)};
    down.starts_uniform = true;  // as torch initializes a linear layer
    down.initial_deviation = 1 / std::sqrt(3.0 * inputs);
    const StoredTensor up{part.module() + lora_b_suffix,
                          Role::lora,
                          {part.shape[out_dim], rank},
                          split_like(out_dim, 0)};
    linear.lora.push_back({index, add({down}), add({up}), scale});
  }
}

}  // namespace weft
