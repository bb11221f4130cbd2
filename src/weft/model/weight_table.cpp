#include "weft/model/weight_table.h"

#include <functional>
#include <numeric>
#include <ranges>
#include <unordered_map>

#include <fmt/format.h>

#include "weft/model/sublayer.h"

namespace weft {
namespace {

StoredTensor vocab_matrix(const Architecture& model, const std::string& module, Role role) {
  return {.name = module + ".weight",
          .role = role,
          .shape = {model.vocabulary, model.hidden},
          .split = TpSplit{0, {{model.vocabulary}}},
          .initial_deviation = model.initial_deviation,
          .is_embedding_or_head = true};
}

StoredTensor own_head(const Architecture& model) {
  if (!model.is_classifier()) return vocab_matrix(model, model.names.head, Role::linear);
  return {.name = model.names.head + ".weight",
          .role = Role::tensor,
          .shape = {model.classes, model.hidden},
          .initial_deviation = model.initial_deviation};
}

BranchWeights declare_branch(const Branch& branch, WeightBuilder builder) {
  if (!branch.input_norm.empty()) builder.norm(branch.input_norm);
  branch.sublayer->declare(builder);
  if (!branch.output_norm.empty()) builder.norm(branch.output_norm);
  if (!branch.stream_scale.empty())
    builder.tensor(
        {.name = branch.stream_scale, .role = Role::buffer, .shape = {1}, .initial_mean = 1});
  return builder.finish();
}

}  // namespace

WeightTable::WeightTable(const Architecture& model, const CanStack& can_stack) {
  const ModuleNames& names = model.names;
  const auto add = [&](const StoredTensor& tensor) {
    specs.push_back({tensor});
    return specs.size() - 1;
  };
  // Each tp rank has all these rows, and the gradient for the tokens in its part of the vocabulary.
  const auto add_token_rows = [&](const std::string& module) -> std::optional<size_t> {
    const auto tokens = model.adapter.tokens.find(module);
    if (tokens == model.adapter.tokens.end()) return std::nullopt;
    return add({module + token_rows_suffix,
                Role::token_rows,
                {std::ssize(tokens->second), model.hidden},
                TpSplit{1, {TpSection::replicated(model.hidden)}}});
  };
  size_t grouped = 0;
  const auto take_group = [&] {
    WeightGroup group(specs.size() - grouped);
    std::iota(group.begin(), group.end(), std::exchange(grouped, specs.size()));
    return group;
  };

  token_embedding = add(vocab_matrix(model, names.base + names.token_embedding, Role::table));
  embedding_token_rows = add_token_rows(names.base + names.token_embedding);
  if (model.has_learned_positions()) {
    position_embedding = add({.name = names.base + names.position_embedding + ".weight",
                              .role = Role::table,
                              .shape = {model.positions, model.hidden},
                              .initial_deviation = model.initial_deviation});
  }
  embedding_group = take_group();

  for (const Block& block : model.blocks) {
    const std::string prefix = fmt::format("{}{}.{}.", names.base, names.blocks, blocks.size());
    std::vector<BranchWeights>& own = blocks.emplace_back();
    for (const Branch& branch : block)
      own.push_back(declare_branch(branch, {model, specs, prefix, can_stack}));
    block_groups.push_back(take_group());
  }

  WeightBuilder after_blocks(model, specs, names.base);
  after_blocks.norm(names.final_norm);
  final_norm = after_blocks.finish().modules.at(names.final_norm);
  head = model.tied_head ? token_embedding : add(own_head(model));
  head_token_rows = model.tied_head ? embedding_token_rows : add_token_rows(names.head);
  head_group = take_group();
  if (model.tied_head) head_group.push_back(head);
  if (model.tied_head && head_token_rows) head_group.push_back(*head_token_rows);
}

std::vector<StoredTensor> WeightTable::all_tensors() const {
  std::vector<std::pair<size_t, const StoredTensor*>> order;
  std::unordered_map<std::string_view, size_t> place_of_stack;
  for (const StoredTensor& tensor : specs | std::views::join) {
    const std::optional<ExpertStack>& stack = tensor.stack_in_file;
    order.emplace_back(
        stack ? place_of_stack.try_emplace(stack->name, order.size()).first->second : order.size(),
        &tensor);
  }
  std::ranges::stable_sort(order, {}, &decltype(order)::value_type::first);
  std::vector<StoredTensor> tensors;
  tensors.reserve(order.size());
  for (const auto& [place, tensor] : order) tensors.push_back(*tensor);
  return tensors;
}

std::vector<StoredTensor> WeightTable::stored_tensors() const {
  std::vector<StoredTensor> tensors = all_tensors();
  std::erase_if(tensors, std::mem_fn(&StoredTensor::belongs_to_adapter));
  return tensors;
}

std::vector<StoredTensor> saved_tensors(const Architecture& model) {
  std::vector<StoredTensor> tensors = WeightTable(model).all_tensors();
  std::erase_if(tensors, [&](const StoredTensor& tensor) { return !model.adapter.saves(tensor); });
  return tensors;
}

int64_t WeightTable::parameter_count() const {
  int64_t count = 0;
  for (const StoredTensor& tensor : stored_tensors())
    count += tensor.role == Role::buffer ? 0 : tensor.elements();
  return count;
}

}  // namespace weft
