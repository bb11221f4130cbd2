#include "weft/model/weight_table.h"

#include <fmt/format.h>

namespace weft {
namespace {

class Builder {
 public:
  Builder(const Architecture& model, std::vector<WeightSpec>& specs)
      : model_(model), specs_(specs) {}

  size_t table(const std::string& module, int64_t rows) {
    return add({{{module + ".weight", {rows, model_.hidden}, 0, model_.initial_deviation}}});
  }

  Module norm(const std::string& module) {
    Module added{add({{{module + ".weight", {model_.hidden}, 1}}})};
    if (model_.norm == NormKind::layer) added.bias = add({{{module + ".bias", {model_.hidden}}}});
    return added;
  }

  BlockModules block(int64_t layer) {
    const ModuleNames& names = model_.names;
    prefix_ = fmt::format("{}{}.{}.", names.base, names.blocks, layer);
    const int64_t queries = model_.heads * model_.head_dim;
    const int64_t keys = model_.kv_heads * model_.head_dim;
    const Shape mlp(model_.gated ? 2 : 1, model_.mlp_width);
    const double inner = model_.initial_deviation;
    const double residual = model_.initial_residual_deviation;
    const int64_t hidden = model_.hidden;
    return {
        norm(prefix_ + names.attention_norm),
        product(names.qkv, hidden, {queries, keys, keys}, model_.attention_bias, inner),
        product({names.attention_output}, queries, {hidden}, model_.attention_bias, residual),
        norm(prefix_ + names.mlp_norm),
        product(names.mlp_input, hidden, mlp, model_.mlp_bias, inner),
        product({names.mlp_output}, model_.mlp_width, {hidden}, model_.mlp_bias, residual),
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

  /// One product that gives all the `outputs`, which are stored in a module each or all in one.
  Module product(const std::vector<std::string>& modules, int64_t inputs, Shape outputs,
                 bool has_bias, double deviation) {
    if (modules.size() == 1) outputs = {std::reduce(outputs.begin(), outputs.end())};
    WeightSpec weight{.transposed = model_.transposed_products};
    WeightSpec bias;
    for (size_t index = 0; index < modules.size(); ++index) {
      const std::string module = prefix_ + modules[index];
      const int64_t width = outputs[index];
      const Shape shape = weight.transposed ? Shape{inputs, width} : Shape{width, inputs};
      weight.parts.push_back({module + ".weight", shape, 0, deviation});
      bias.parts.push_back({module + ".bias", {width}});
    }
    Module added{add(std::move(weight))};
    if (has_bias) added.bias = add(std::move(bias));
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
  token_embedding = builder.table(names.base + names.token_embedding, model.vocabulary);
  if (model.has_learned_positions()) {
    position_embedding = builder.table(names.base + names.position_embedding, model.positions);
  }
  embedding_group = builder.take_group();
  for (int64_t layer = 0; layer < model.layers; ++layer) {
    blocks.push_back(builder.block(layer));
    block_groups.push_back(builder.take_group());
  }
  final_norm = builder.norm(names.base + names.final_norm);
  head = model.tied_head ? token_embedding : builder.table(names.head, model.vocabulary);
  head_group = builder.take_group();
  if (model.tied_head) head_group.push_back(head);
}

std::vector<StoredTensor> WeightTable::stored_tensors() const {
  std::vector<StoredTensor> tensors;
  for (const WeightSpec& spec : specs) {
    tensors.insert(tensors.end(), spec.parts.begin(), spec.parts.end());
  }
  return tensors;
}

int64_t WeightTable::parameter_count() const {
  int64_t count = 0;
  for (const StoredTensor& tensor : stored_tensors()) count += tensor.elements();
  return count;
}

}  // namespace weft
