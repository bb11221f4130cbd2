#include "weft/model/weight_table.h"

#include <fmt/format.h>

namespace weft {
namespace {

using Sections = std::vector<Shared>;

class Builder {
 public:
  Builder(const Architecture& model, std::vector<WeightSpec>& specs)
      : model_(model), specs_(specs) {}

  size_t words(const std::string& module, Role role) {
    return add({{module + ".weight",
                 role,
                 {model_.vocabulary, model_.hidden},
                 Cut{0, {Shared::vocabulary}},
                 model_.initial_deviation}});
  }

  size_t positions(const std::string& module) {
    return add({{module + ".weight",
                 Role::table,
                 {model_.positions, model_.hidden},
                 std::nullopt,
                 model_.initial_deviation}});
  }

  Module norm(const std::string& module) {
    Module added{add({{.name = module + ".weight",
                       .role = Role::norm,
                       .shape = {model_.hidden},
                       .initial_mean = 1}})};
    if (model_.norm == NormKind::layer) added.bias = add({hidden_bias(module)});
    return added;
  }

  BlockModules block(int64_t layer) {
    const ModuleNames& names = model_.names;
    prefix_ = fmt::format("{}{}.{}.", names.base, names.blocks, layer);
    const Sections qkv{Shared::heads, Shared::kv_heads, Shared::kv_heads};
    return {
        norm(prefix_ + names.attention_norm),
        widening(names.qkv, qkv, model_.attention_bias),
        narrowing(names.attention_output, Shared::heads, model_.attention_bias),
        norm(prefix_ + names.mlp_norm),
        widening(names.mlp_input, Sections(model_.gated ? 2 : 1, Shared::mlp), model_.mlp_bias),
        narrowing(names.mlp_output, Shared::mlp, model_.mlp_bias),
    };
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
    for (const Shared section : sections) {
      if (section == Shared::heads) width += model_.heads * model_.head_dim;
      if (section == Shared::kv_heads) width += model_.kv_heads * model_.head_dim;
      if (section == Shared::mlp) width += model_.mlp_width;
    }
    return width;
  }

  StoredTensor hidden_bias(const std::string& module) const {
    return {module + ".bias", Role::bias, {model_.hidden}};
  }

  /// `dim` is the one of [out, in] that holds the sections; the other is the hidden size.
  StoredTensor matrix(const std::string& module, int64_t dim, const Sections& sections,
                      double deviation) const {
    if (model_.transposed_products) dim = 1 - dim;
    Shape shape(2, model_.hidden);
    shape[dim] = width_of(sections);
    return {module + ".weight", Role::product, shape,
            Cut{dim, sections}, deviation,     model_.transposed_products};
  }

  /// One product that gives all the `outputs`, which are stored in a module each or all in one.
  Module widening(const std::vector<std::string>& modules, const Sections& outputs, bool has_bias) {
    WeightSpec weight;
    WeightSpec bias;
    for (size_t index = 0; index < modules.size(); ++index) {
      const std::string module = prefix_ + modules[index];
      const Sections sections = modules.size() == 1 ? outputs : Sections{outputs[index]};
      weight.push_back(matrix(module, 0, sections, model_.initial_deviation));
      bias.push_back({module + ".bias", Role::bias, {width_of(sections)}, Cut{0, sections}});
    }
    Module added{add(std::move(weight))};
    if (has_bias) added.bias = add(std::move(bias));
    return added;
  }

  Module narrowing(const std::string& name, Shared input, bool has_bias) {
    const std::string module = prefix_ + name;
    Module added{add({matrix(module, 1, {input}, model_.initial_residual_deviation)})};
    if (has_bias) added.bias = add({hidden_bias(module)});
    return added;
  }

  const Architecture& model_;
  std::vector<WeightSpec>& specs_;
  std::string prefix_;
  WeightGroup group_;
};

}  // namespace

WeightTable::WeightTable(const Architecture& model) {
  const ModuleNames& names = model.names;
  Builder builder(model, specs);
  token_embedding = builder.words(names.base + names.token_embedding, Role::table);
  if (model.has_learned_positions()) {
    position_embedding = builder.positions(names.base + names.position_embedding);
  }
  embedding_group = builder.take_group();
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    blocks.push_back(builder.block(layer));
    block_groups.push_back(builder.take_group());
  }
  final_norm = builder.norm(names.base + names.final_norm);
  head = model.tied_head ? token_embedding : builder.words(names.head, Role::product);
  head_group = builder.take_group();
  if (model.tied_head) head_group.push_back(head);
}

std::vector<StoredTensor> WeightTable::stored_tensors() const {
  std::vector<StoredTensor> tensors;
  for (const WeightSpec& spec : specs) {
    tensors.insert(tensors.end(), spec.begin(), spec.end());
  }
  return tensors;
}

int64_t WeightTable::parameter_count() const {
  int64_t count = 0;
  for (const StoredTensor& tensor : stored_tensors()) count += tensor.elements();
  return count;
}

}  // namespace weft
