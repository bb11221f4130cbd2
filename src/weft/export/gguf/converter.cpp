#include "weft/export/gguf/converter.h"

#include "weft/base/error.h"
#include "weft/base/format.h"
#include "weft/mesh/layout.h"
#include "weft/model/weight_table.h"

namespace weft::gguf {

LazyLinear LazyLinear::rows(const Indices& indices) const {
  return {weight.selected(0, indices), bias ? std::optional(bias->selected(0, indices)) : bias};
}

LazyLinear LazyLinear::scaled(double factor) const {
  return {weight.scaled(factor), bias ? std::optional(bias->scaled(factor)) : bias};
}

LazyLinear LazyLinear::concatenate(const std::vector<LazyLinear>& linears) {
  std::vector<LazyTensor> weights;
  std::vector<LazyTensor> biases;
  for (const LazyLinear& linear : linears) {
    weights.push_back(linear.weight);
    if (linear.bias) biases.push_back(*linear.bias);
  }
  LazyLinear all{LazyTensor::concatenate(weights)};
  if (!biases.empty()) all.bias = LazyTensor::concatenate(biases);
  return all;
}

Converter::Converter(const Architecture& architecture, ReadWeight read)
    : model(architecture),
      target(target_for(architecture)),
      context_length(architecture.context_length()),
      read_(std::move(read)) {
  for (StoredTensor& tensor : WeightTable(model).stored_tensors())
    stored_.emplace(tensor.name, std::move(tensor));
  contents_.metadata["general.architecture"] = target.name;
}

bool Converter::is(std::string_view names) const { return is_among(target.name, names); }

void Converter::require(bool holds, std::string_view feature) const {
  if (holds) return;
  reject(
      "llama.cpp cannot run this {} model, which has {}.\nExport a folder, and run it with `weft "
      "serve`.",
      model.family, feature);
}

void Converter::enter(std::optional<int64_t> layer) {
  source_prefix_ =
      layer ? fmt::format("{}{}.{}.", model.names.base, model.names.blocks, *layer) : "";
  prefix_ = layer ? fmt::format("blk.{}.", *layer) : "";
}

LazyTensor Converter::take(const std::string& name) {
  const auto found = stored_.find(source_prefix_ + name);
  if (found == stored_.end()) fail("the model has no tensor {}{}", source_prefix_, name);
  const auto stored = std::make_shared<const StoredTensor>(found->second);
  taken_.insert(stored->name);
  LazyTensor tensor{stored->shape};
  for (const Box& box : row_blocks(stored->shape))
    tensor.parts.emplace_back(
        [read = read_, stored, rows = box.front()] { return read(*stored, rows); });
  return stored->transposed ? tensor.transposed() : tensor;
}

LazyLinear Converter::take_linear(const std::string& module) {
  LazyLinear linear{take(module + ".weight")};
  if (stored_.contains(source_prefix_ + module + ".bias")) linear.bias = take(module + ".bias");
  return linear;
}

LazyLinear Converter::take_norm(const std::string& module) {
  LazyLinear norm = take_linear(module);
  norm.weight = norm.weight.mapped(
      [offset = model.norm_offset](const Tensor& values) { return values.add(offset); });
  return norm;
}

void Converter::add(const std::string& name, LazyTensor values) {
  contents_.tensors.push_back({prefix_ + name, std::move(values)});
}

void Converter::add(const std::string& module, const LazyLinear& linear) {
  add(module + ".weight", linear.weight);
  if (linear.bias) add(module + ".bias", *linear.bias);
}

void Converter::add(const std::string& module, LazyLinear linear, std::string_view kind) {
  require(!linear.bias || is_among(kind, target.biases),
          fmt::format("a bias in {}{}", prefix_, module));
  if (!linear.bias && target.needs_biases)
    linear.bias = LazyTensor::of(std::vector<float>(linear.weight.shape.front()));
  add(module, linear);
}

void Converter::set(std::string_view key, Json value) {
  contents_.metadata[fmt::format("{}.{}", target.name, key)] = std::move(value);
}

Contents Converter::finish() && {
  for (const auto& [name, tensor] : stored_) require(taken_.contains(name), "the tensor " + name);
  return std::move(contents_);
}

}  // namespace weft::gguf
