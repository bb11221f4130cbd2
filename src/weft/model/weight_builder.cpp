#include "weft/model/weight_builder.h"

#include <cmath>
#include <ranges>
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

void WeightBuilder::norm(const std::string& name, const std::optional<TpSection>& section,
                         std::optional<double> epsilon) {
  const Shape shape{section ? section->size() : scope_.hidden};
  const auto split = section ? std::optional(TpSplit{0, {*section}}) : std::nullopt;
  Module& module = result_.modules[name];
  module.epsilon = epsilon;
  module.weight = add({{.name = scope_.prefix + name + ".weight",
                        .role = Role::norm,
                        .shape = shape,
                        .split = split,
                        .initial_mean = 1 - model_.norm_offset}});
  if (model_.norm == NormKind::layer)
    module.bias = add({{scope_.prefix + name + ".bias", Role::bias, shape, split}});
}

void WeightBuilder::tensor(const std::string& name, const TpSection& section, const Shape& rest,
                           float initial_value) {
  Shape shape{section.size()};
  shape.insert(shape.end(), rest.begin(), rest.end());
  tensor({.name = name,
          .role = Role::tensor,
          .shape = shape,
          .split = TpSplit{0, {section}},
          .initial_mean = initial_value});
}

void WeightBuilder::tensor(StoredTensor tensor) {
  Module& module = result_.modules[tensor.name];
  tensor.name.insert(0, scope_.prefix);
  module.weight = add({std::move(tensor)});
}

/// The split's `dim` is one of [out, in], and the other dimension has the hidden size.
StoredTensor WeightBuilder::matrix(const std::string& name, TpSplit split, double deviation) const {
  if (scope_.transposed) split.dim = 1 - split.dim;
  Shape shape(2, scope_.hidden);
  shape[split.dim] = width_of(split.sections);
  return {.name = scope_.prefix + name + ".weight",
          .role = Role::linear,
          .shape = shape,
          .split = split,
          .initial_deviation = deviation,
          .transposed = scope_.transposed,
          .is_in_moe = scope_.is_in_experts,
          .takes_lora = scope_.takes_lora};
}

void WeightBuilder::column_parallel(const std::vector<std::string>& names, const Sections& outputs,
                                    bool has_bias, int64_t groups) {
  std::vector<Projection> modules;
  modules.reserve(names.size());
  for (const std::string& name : names)
    modules.push_back(
        {name, names.size() == 1 ? outputs : Sections{outputs[modules.size()]}, groups});
  fused_column_parallel(modules, has_bias);
}

void WeightBuilder::fused_column_parallel(const std::vector<Projection>& modules, bool has_bias) {
  WeightSpec weight;
  WeightSpec bias;
  for (const auto& [name, outputs, groups] : modules) {
    const TpSplit split{0, outputs, groups};
    weight.push_back(matrix(name, split, model_.initial_deviation));
    bias.push_back({scope_.prefix + name + ".bias", Role::bias, {width_of(outputs)}, split});
  }
  Module linear{add(std::move(weight))};
  if (has_bias) linear.bias = add(std::move(bias));
  add_linear(modules.front().name, linear);
}

void WeightBuilder::row_parallel(const std::string& name, const TpSection& input, bool has_bias,
                                 bool takes_lora) {
  StoredTensor weight = matrix(name, {1, {input}}, model_.initial_residual_deviation);
  weight.takes_lora &= takes_lora;
  Module linear{add({std::move(weight)})};
  if (has_bias) linear.bias = add({{scope_.prefix + name + ".bias", Role::bias, {scope_.hidden}}});
  add_linear(name, linear);
}

void WeightBuilder::add_replicated(const std::string& name, Shape shape, bool has_bias,
                                   bool is_router) {
  const int64_t outputs = shape.front();
  Module linear{add({{.name = scope_.prefix + name + ".weight",
                      .role = Role::linear,
                      .shape = std::move(shape),
                      .initial_deviation = model_.initial_deviation,
                      .is_in_moe = is_router}})};
  if (has_bias) linear.bias = add({{scope_.prefix + name + ".bias", Role::bias, {outputs}}});
  add_linear(name, linear);
}

void WeightBuilder::replicated(const std::string& name, int64_t inputs, int64_t outputs,
                               bool has_bias) {
  add_replicated(name, {outputs, inputs}, has_bias, /*is_router=*/false);
}

void WeightBuilder::router(const std::string& name, int64_t experts, bool has_bias,
                           bool takes_lora) {
  add_replicated(name, {experts, scope_.hidden}, has_bias, /*is_router=*/true);
  specs_[result_.modules.at(name).weight].front().takes_lora = takes_lora;
}

void WeightBuilder::within(Scope scope, const std::function<void()>& declare) {
  std::swap(scope_, scope);
  declare();
  scope_ = std::move(scope);
}

void WeightBuilder::with_hidden(int64_t width, const std::function<void()>& declare) {
  within({scope_.prefix, width, scope_.transposed}, declare);
}

void WeightBuilder::outside_block(const std::function<void()>& declare) {
  within({model_.names.base, scope_.hidden, scope_.transposed}, declare);
}

void WeightBuilder::experts(int64_t count, const ExpertStorage& storage,
                            const std::function<void(int64_t)>& declare) {
  const size_t first = specs_.size();
  const int64_t hidden = storage.hidden > 0 ? storage.hidden : scope_.hidden;
  within({scope_.prefix, hidden, storage.transposed, /*is_in_experts=*/true, storage.takes_lora},
         [&] {
           for (int64_t expert = 0; expert < count; ++expert) {
             const size_t own = specs_.size();
             declare(expert);
             for (StoredTensor& tensor : std::span(specs_).subspan(own) | std::views::join)
               tensor.expert = {expert, count};
             if (!storage.stacks.empty()) note_stacks(own, expert, count, storage);
           }
         });
  if (can_stack_) stack_experts(first, count);
}

void WeightBuilder::note_stacks(size_t first, int64_t expert, int64_t count,
                                const ExpertStorage& storage) {
  auto name = storage.stacks.begin();
  for (WeightSpec& spec : std::span(specs_).subspan(first)) {
    if (spec.front().role != Role::linear) continue;
    const Shape& shape = spec.front().shape;
    for (int64_t index = 0; StoredTensor& part : spec) {
      part.stack_in_file = {scope_.prefix + *name,
                            {count, std::ssize(spec) * shape[0], shape[1]},
                            expert,
                            index++ * shape[0],
                            storage.is_usually_stacked};
    }
    ++name;
  }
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
  LinearTotals& totals = scope_.is_in_experts ? result_.experts : result_.dense;
  totals.weights.push_back(linear.weight);
  for (const StoredTensor& part : specs_[linear.weight]) totals.elements += part.elements();
  for (const LoraModule& lora : linear.lora) {
    totals.weights.insert(totals.weights.end(), {lora.down, lora.up});
    totals.lora_ranks += specs_[lora.down].front().shape.front();
    if (!lora.magnitude) continue;
    totals.weights.push_back(*lora.magnitude);
    const StoredTensor& magnitude = specs_[*lora.magnitude].front();
    const bool is_split = magnitude.split && !magnitude.split->sections.front().is_replicated;
    (is_split ? totals.dora_split_outputs : totals.dora_whole_outputs) += magnitude.elements();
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
      if (part.split->dim != dim) return TpSplit{own_dim, {TpSection::replicated(part.shape[dim])}};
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
    if (!model_.adapter.is_dora) continue;
    linear.lora.back().magnitude =
        add({{part.module() + dora_magnitude_suffix, Role::lora, {part.shape[out_dim]}, up.split}});
  }
}

}  // namespace weft
