#include "weft/model/weight_table.h"

#include <cmath>
#include <functional>

#include <fmt/format.h>

#include "weft/model/sharing.h"

namespace weft {
namespace {

using Sections = std::vector<TpSection>;

class Builder {
 public:
  Builder(const Architecture& model, std::vector<WeightSpec>& specs)
      : model_(model), whole_(model, 1, 0), specs_(specs) {}

  size_t vocab_matrix(const std::string& module, Role role) {
    return add({{module + ".weight",
                 role,
                 {model_.vocabulary, model_.hidden},
                 TpSplit{0, {TpSection::vocabulary}},
                 model_.initial_deviation}});
  }

  /// Each rank along tp has all these rows, and the gradient for the tokens that are its own.
  std::optional<size_t> token_rows(const std::string& module) {
    const auto tokens = model_.adapter.tokens.find(module);
    if (tokens == model_.adapter.tokens.end()) return std::nullopt;
    return add({{module + token_rows_suffix,
                 Role::token_rows,
                 {std::ssize(tokens->second), model_.hidden},
                 TpSplit{1, {TpSection::residual}}}});
  }

  size_t positions(const std::string& module) {
    return add({{module + ".weight",
                 Role::table,
                 {model_.positions, model_.hidden},
                 std::nullopt,
                 model_.initial_deviation}});
  }

  Module norm(const std::string& module, const std::optional<TpSplit>& cut = {}) {
    const Shape shape{cut ? width_of(cut->sections) : model_.hidden};
    Module added{add({{.name = module + ".weight",
                       .role = Role::norm,
                       .shape = shape,
                       .cut = cut,
                       .initial_mean = 1 - model_.norm_offset}})};
    if (model_.norm == NormKind::layer)
      added.bias = add({{module + ".bias", Role::bias, shape, cut}});
    return added;
  }

  BlockModules block(int64_t layer) {
    const ModuleNames& names = model_.names;
    prefix_ = fmt::format("{}{}.{}.", names.base, names.blocks, layer);
    const Sections qkv{TpSection::heads, TpSection::kv_heads, TpSection::kv_heads};
    const TpSplit one_head{0, {TpSection::one_head}};
    BlockModules modules{
        norm(prefix_ + names.attention_norm),
        column_parallel(names.qkv, qkv, model_.qkv_bias, model_.qkv_groups),
        optional_norm(names.query_norm, one_head),
        optional_norm(names.key_norm, one_head),
        row_parallel(names.attention_output, TpSection::heads, model_.attention_output_bias),
        optional_norm(names.attention_output_norm),
        optional_norm(names.mlp_norm),
    };
    if (model_.layer_kinds[layer].has_experts) {
      add_experts(modules);
    } else {
      modules.mlps.push_back(mlp(names.mlp, TpSection::mlp));
    }
    modules.mlp_output_norm = optional_norm(names.mlp_output_norm);
    return modules;
  }

  /// The weights added since the last call.
  WeightGroup take_group() { return std::exchange(group_, {}); }

 private:
  size_t add(WeightSpec spec) {
    group_.push_back(specs_.size());
    specs_.push_back(std::move(spec));
    return group_.back();
  }

  int64_t width_of(const Sections& sections) const {
    int64_t width = 0;
    for (const TpSection section : sections) width += whole_.of(section).size();
    return width;
  }

  /// The cut's `dim` is one of [out, in]; the other has the hidden size.
  StoredTensor matrix(const std::string& module, TpSplit cut, double deviation) const {
    if (model_.transposed_linears) cut.dim = 1 - cut.dim;
    Shape shape(2, model_.hidden);
    shape[cut.dim] = width_of(cut.sections);
    return {module + ".weight", Role::linear, shape, cut, deviation, model_.transposed_linears};
  }

  std::optional<Module> optional_norm(const std::string& name,
                                      const std::optional<TpSplit>& cut = {}) {
    if (name.empty()) return std::nullopt;
    return norm(prefix_ + name, cut);
  }

  MlpModules mlp(const MlpNames& names, TpSection width) {
    return {column_parallel(names.input, Sections(model_.gated ? 2 : 1, width), model_.mlp_bias),
            row_parallel(names.output, width, model_.mlp_bias)};
  }

  void add_experts(BlockModules& block) {
    const ModuleNames& names = model_.names;
    const std::string layer = prefix_;
    block.router = {add({{.name = layer + names.router + ".weight",
                          .role = Role::linear,
                          .shape = {model_.moe.experts, model_.hidden},
                          .initial_deviation = model_.initial_deviation}})};
    adapt(*block.router);
    for (int64_t expert = 0; expert < model_.moe.experts; ++expert) {
      prefix_ = fmt::format("{}{}.{}.", layer, names.experts, expert);
      block.mlps.push_back(mlp(names.expert, TpSection::expert_mlp));
    }
    prefix_ = layer;
  }

  /// One product that gives all the `outputs`, which are stored in a module each or all in one.
  Module column_parallel(const std::vector<std::string>& modules, const Sections& outputs,
                         bool has_bias, int64_t groups = 1) {
    WeightSpec weight;
    WeightSpec bias;
    for (size_t index = 0; index < modules.size(); ++index) {
      const std::string module = prefix_ + modules[index];
      const Sections sections = modules.size() == 1 ? outputs : Sections{outputs[index]};
      weight.push_back(matrix(module, {0, sections, groups}, model_.initial_deviation));
      bias.push_back(
          {module + ".bias", Role::bias, {width_of(sections)}, TpSplit{0, sections, groups}});
    }
    Module added{add(std::move(weight))};
    if (has_bias) added.bias = add(std::move(bias));
    adapt(added);
    return added;
  }

  Module row_parallel(const std::string& name, TpSection input, bool has_bias) {
    const std::string module = prefix_ + name;
    Module added{add({matrix(module, {1, {input}}, model_.initial_residual_deviation)})};
    if (has_bias) added.bias = add({{module + ".bias", Role::bias, {model_.hidden}}});
    adapt(added);
    return added;
  }

  /// Each factor is shared out along tp as the side of the weight that it faces.
  void adapt(Module& linear) {
    const WeightSpec parts = specs_[linear.weight];
    for (size_t index = 0; index < parts.size(); ++index) {
      const StoredTensor& part = parts[index];
      const auto found = model_.adapter.modules.find(part.module());
      if (found == model_.adapter.modules.end()) continue;
      const auto [rank, scale] = found->second;
      const int64_t out_dim = part.transposed ? 1 : 0;
      const auto cut_like = [&](int64_t dim, int64_t own_dim) -> std::optional<TpSplit> {
        if (!part.cut) return std::nullopt;
        if (part.cut->dim != dim) return TpSplit{own_dim, {TpSection::residual}};
        return TpSplit{own_dim, part.cut->sections, part.cut->groups};
      };
      const int64_t inputs = part.shape[1 - out_dim];
      StoredTensor down{
          part.module() + lora_a_suffix, Role::lora, {rank, inputs}, cut_like(1 - out_dim, 1)};
      down.starts_uniform = true;  // as torch starts a linear layer
      down.initial_deviation = 1 / std::sqrt(3.0 * inputs);
      const StoredTensor up{part.module() + lora_b_suffix,
                            Role::lora,
                            {part.shape[out_dim], rank},
                            cut_like(out_dim, 0)};
      linear.lora.push_back({index, add({down}), add({up}), scale});
    }
  }

  const Architecture& model_;
  TpShard whole_;
  std::vector<WeightSpec>& specs_;
  std::string prefix_;
  WeightGroup group_;
};

}  // namespace

WeightTable::WeightTable(const Architecture& model) {
  const ModuleNames& names = model.names;
  Builder builder(model, specs);
  token_embedding = builder.vocab_matrix(names.base + names.token_embedding, Role::table);
  embedding_token_rows = builder.token_rows(names.base + names.token_embedding);
  if (model.has_learned_positions()) {
    position_embedding = builder.positions(names.base + names.position_embedding);
  }
  embedding_group = builder.take_group();
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    blocks.push_back(builder.block(layer));
    block_groups.push_back(builder.take_group());
  }
  final_norm = builder.norm(names.base + names.final_norm);
  head = model.tied_head ? token_embedding : builder.vocab_matrix(names.head, Role::linear);
  head_token_rows = model.tied_head ? embedding_token_rows : builder.token_rows(names.head);
  head_group = builder.take_group();
  if (model.tied_head) head_group.push_back(head);
  if (model.tied_head && head_token_rows) head_group.push_back(*head_token_rows);
}

std::vector<StoredTensor> WeightTable::all_tensors() const {
  std::vector<StoredTensor> tensors;
  for (const WeightSpec& spec : specs) {
    tensors.insert(tensors.end(), spec.begin(), spec.end());
  }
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
  for (const StoredTensor& tensor : stored_tensors()) count += tensor.elements();
  return count;
}

}  // namespace weft
