#include "weft/model/decoder.h"

#include <ATen/ops/embedding.h>
#include <ATen/ops/tensor.h>

namespace weft {

Decoder::Decoder(Architecture model, Mesh& mesh, const Kernels& kernels,
                 const DecoderOptions& options)
    : model_(std::move(model)),
      table_(model_),
      mesh_(mesh),
      kernels_(kernels),
      compute_(options.compute),
      layers_(model_, kernels, options.compute) {
  for (const WeightSpec& spec : table_.specs) weights_.emplace_back(spec, mesh, options.trainable);
}

std::vector<Parameter> Decoder::parameters() const {
  std::vector<Parameter> all;
  for (const Weight& weight : weights_) {
    all.insert(all.end(), weight.parameters().begin(), weight.parameters().end());
  }
  return all;
}

void Decoder::initialize(uint64_t seed) {
  for (const Parameter& parameter : parameters()) weft::initialize(parameter, seed);
  const Parameter& embedding = weights_[table_.token_embedding].parameters().front();
  if (const auto row = model_.padding_token; row && embedding.rows.overlaps({*row, *row + 1})) {
    embedding.value[*row - embedding.rows.begin].zero_();
  }
}

Handles Decoder::handles(Module module) const {
  return {&weights_[module.weight], module.bias ? &weights_[*module.bias] : nullptr};
}

AttentionContext Decoder::attention_context(const Batch& batch) const {
  if (model_.rotary_frequencies.empty()) return {batch.places};
  const Tensor positions = batch.places.positions.to(at::kFloat);
  const Tensor angles =
      positions.unsqueeze(-1).mul(at::tensor(model_.rotary_frequencies, positions.options()));
  return {batch.places, angles.cos(), angles.sin()};
}

Tensor Decoder::embed(const Batch& batch) const {
  Tensor stream =
      at::embedding(weights_[table_.token_embedding].value(), batch.tokens).to(at::kFloat);
  if (const auto place = table_.position_embedding) {
    stream.add_(at::embedding(weights_[*place].value(), batch.places.positions));
  }
  return stream;
}

void Decoder::embed_backward(const Batch& batch, const Tensor& gradient) const {
  Tensor rows = gradient.flatten(0, 1);
  if (const auto place = table_.position_embedding) {
    weights_[*place].gradient().index_add_(0, batch.places.positions.flatten(), rows);
  }
  const Tensor tokens = batch.tokens.flatten();
  if (const auto padding = model_.padding_token) {
    rows = rows.masked_fill(tokens.eq(*padding).unsqueeze(1), 0);
  }
  weights_[table_.token_embedding].gradient().index_add_(0, tokens, rows);
}

Tensor Decoder::run_block(int64_t layer, const Tensor& stream, const AttentionContext& context,
                          KeyValueCache* cache) const {
  const BlockModules& block = table_.blocks[layer];
  const NormResult first = layers_.add_norm(stream, {}, handles(block.attention_norm));
  const Tensor qkv = layers_.product(first.output, handles(block.qkv));
  const Tensor attended =
      layers_.product(layers_.attend(qkv, context, layer, cache), handles(block.attention_output));

  const NormResult second = layers_.add_norm(first.stream, attended, handles(block.mlp_norm));
  const Tensor widened = layers_.product(second.output, handles(block.mlp_input));
  return second.stream.add(layers_.product(layers_.activate(widened), handles(block.mlp_output)));
}

Tensor Decoder::final_hidden(const Tensor& stream, const Tensor& predictors) const {
  const Tensor chosen = stream.flatten(0, 1).index_select(0, predictors);
  return layers_.add_norm(chosen, {}, handles(table_.final_norm)).output.value;
}

}  // namespace weft
