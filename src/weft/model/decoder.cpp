#include "weft/model/decoder.h"

#include <ATen/ops/embedding.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

namespace weft {
namespace {

LogitSummary join_along_tp(const Mesh& mesh, const LogitSummary& own) {
  const Tensors all =
      mesh.stack(at::stack({own.largest, own.sum, own.target, own.target_leads}), {Axis::tp})
          .unbind(1);
  const Tensor largest = all[0].amax(0);
  return {.largest = largest,
          .sum = all[1].mul(all[0].sub(largest).exp()).sum(0),
          .target = all[2].sum(0),
          .target_leads = all[3].gather(0, all[0].argmax(0, /*keepdim=*/true)).squeeze(0)};
}

}  // namespace

Decoder::Decoder(Architecture model, const Mesh& mesh, const Kernels& kernels,
                 const DecoderOptions& options)
    : model_(std::move(model)),
      table_(model_),
      mesh_(mesh),
      kernels_(kernels),
      compute_(options.compute),
      words_(ModelShare(model_, mesh.size(Axis::tp), mesh.index(Axis::tp)).vocabulary),
      layers_(model_, mesh, kernels, options.compute) {
  for (const WeightSpec& spec : table_.specs) {
    std::vector<Layout> layouts;
    for (const StoredTensor& part : spec) {
      layouts.push_back(layout_of(part, options.storage, model_, mesh.shape()));
    }
    weights_.emplace_back(spec, std::move(layouts), mesh.place(), options.keeping);
  }
}

void Decoder::note_change() {
  for (Weight& weight : weights_) weight.note_change();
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
  const Range rows = embedding.box.front();
  if (const auto row = model_.padding_token; row && rows.overlaps({*row, *row + 1})) {
    embedding.value[*row - rows.begin].zero_();
  }
}

Handles Decoder::handles(Module module) const {
  return {&weights_[module.weight], module.bias ? &weights_[*module.bias] : nullptr};
}

AttentionContext Decoder::attention_context(const Batch& batch) const {
  if (model_.rotary_frequencies.empty()) return {batch.stripes};
  const Tensor positions = batch.places.positions.to(at::kFloat);
  const Tensor angles =
      positions.unsqueeze(-1).mul(at::tensor(model_.rotary_frequencies, positions.options()));
  return {batch.stripes, angles.cos(), angles.sin()};
}

Decoder::Lookup Decoder::look_up(const Tensor& tokens) const {
  const Tensor elsewhere = tokens.lt(words_.begin).logical_or(tokens.ge(words_.end));
  return {tokens.sub(words_.begin).masked_fill(elsewhere, 0), elsewhere.unsqueeze(-1)};
}

Tensor Decoder::embed(const Batch& batch) const {
  const Tensor table = weights_[table_.token_embedding].value();
  const auto [rows, elsewhere] = look_up(batch.tokens);
  const Tensor found =
      at::embedding(words_.empty() ? table.new_zeros({1, model_.hidden}) : table, rows);
  Tensor stream = mesh_.sum(found.masked_fill_(elsewhere, 0), Axis::tp)().to(at::kFloat);
  if (const auto place = table_.position_embedding) {
    stream.add_(at::embedding(weights_[*place].value(), batch.places.positions));
  }
  return stream;
}

void Decoder::embed_backward(const Batch& batch, const Tensor& gradient) const {
  const Tensor flat = gradient.flatten(0, 1);
  if (const auto place = table_.position_embedding) {
    weights_[*place].gradient().index_add_(0, batch.places.positions.flatten(), flat);
  }
  if (words_.empty()) return;
  const Tensor tokens = batch.tokens.flatten();
  auto [rows, left_out] = look_up(tokens);
  if (const auto padding = model_.padding_token) {
    left_out = left_out.logical_or(tokens.eq(*padding).unsqueeze(1));
  }
  weights_[table_.token_embedding].gradient().index_add_(0, rows, flat.masked_fill(left_out, 0));
}

Tensor Decoder::run_block(int64_t layer, const Tensor& stream, const AttentionContext& context,
                          KeyValueCache* cache) const {
  const BlockModules& block = table_.blocks[layer];
  const NormResult first = layers_.add_norm(stream, {}, handles(block.attention_norm));
  const Tensor qkv = layers_.widen(first.output, handles(block.qkv));
  const Tensor attended =
      layers_.narrow(layers_.attend(qkv, context, layer, cache), handles(block.attention_output));

  const NormResult second = layers_.add_norm(first.stream, attended, handles(block.mlp_norm));
  const Tensor widened = layers_.widen(second.output, handles(block.mlp_input));
  return second.stream.add(layers_.narrow(layers_.activate(widened), handles(block.mlp_output)));
}

Tensor Decoder::final_hidden(const Tensor& stream, const Tensor& predictors) const {
  const Tensor chosen = stream.flatten(0, 1).index_select(0, predictors);
  return layers_.add_norm(chosen, {}, handles(table_.final_norm)).output.value;
}

HeadInput Decoder::head_input(const Tensor& hidden, const Tensor& targets, int64_t chunk) const {
  HeadInput input{hidden, head().value(), targets, chunk};
  if (mesh_.size(Axis::tp) > 1) {
    input.join = [this](const LogitSummary& own) { return join_along_tp(mesh_, own); };
    input.first_word = words_.begin;
  }
  return input;
}

}  // namespace weft
