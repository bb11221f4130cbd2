#include "weft/model/decoder.h"

#include <ATen/ops/embedding.h>
#include <ATen/ops/empty.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "weft/base/profile.h"
#include "weft/base/random.h"
#include "weft/kernels/streams.h"
#include "weft/model/packing.h"

namespace weft {
namespace {

LogitSummary join_along_tp(const Mesh& mesh, const LogitSummary& own) {
  const Tensors all =
      mesh.stack(at::stack({own.largest, own.sum, own.target, own.target_leads, own.total}),
                 {Axis::tp})
          .unbind(1);
  const Tensor largest = all[0].amax(0);
  return {.largest = largest,
          .sum = all[1].mul(all[0].sub(largest).exp()).sum(0),
          .target = all[2].sum(0),
          .target_leads = all[3].gather(0, all[0].argmax(0, /*keepdim=*/true)).squeeze(0),
          .total = all[4].sum(0)};
}

RopeCosSin rope_cos_sin(const Rotary& rotary, const Batch& batch) {
  const bool differs = rotary.short_length != Rotary().short_length;
  std::vector<float> frequencies;
  for (const int64_t length : differs ? batch.lengths : Shape{1}) {
    std::ranges::copy(rotary.frequencies_for(length), std::back_inserter(frequencies));
  }
  const Tensor positions = batch.places.positions.to(at::kFloat);
  const Tensor by_example =
      upload(at::tensor(frequencies, at::kFloat), positions.device())
          .view({differs ? std::ssize(batch.lengths) : 1, std::ssize(rotary.frequencies)});
  const Tensor angles = positions.unsqueeze(-1).mul(
      differs ? at::embedding(by_example, batch.places.segments) : by_example);
  return {angles.cos().mul_(rotary.amplitude), angles.sin().mul_(rotary.amplitude)};
}

}  // namespace

Decoder::Decoder(Architecture model, const Mesh& mesh, const Kernels& kernels,
                 const DecoderOptions& options)
    : model_(std::move(model)),
      table_(model_),
      mesh_(mesh.for_model()),
      kernels_(kernels),
      computation_(options.computation),
      vocab_rows_(TpShard(model_, mesh_.size(Axis::tp), mesh_.index(Axis::tp)).vocabulary),
      layers_(model_, mesh_, kernels, options.computation),
      experts_(model_, mesh_, kernels),
      offloader_(kernels.device()) {
  for (const WeightSpec& spec : table_.specs) {
    std::vector<Layout> layouts;
    for (const StoredTensor& part : spec) {
      layouts.push_back(layout_of(part, options.storage, model_, mesh_.shape()));
    }
    weights_.emplace_back(spec, std::move(layouts), mesh_.place(), options.weight_storage, device(),
                          mesh_.pod());
  }
  const auto tokens_of = [&](size_t table) -> const std::vector<int64_t>& {
    return model_.adapter.tokens.at(table_.specs[table].front().module());
  };
  if (const auto rows = table_.embedding_token_rows)
    embedding_tokens_.emplace(weights_[*rows], tokens_of(table_.token_embedding), vocab_rows_,
                              device());
  if (const auto rows = table_.head_token_rows)
    head_tokens_.emplace(weights_[*rows], tokens_of(table_.head), vocab_rows_, device());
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

std::vector<Parameter> Decoder::saved_parameters() const {
  std::vector<Parameter> saved = parameters();
  std::erase_if(saved, [&](const Parameter& each) { return !model_.adapter.saves(each.stored); });
  return saved;
}

bool Decoder::has_frozen_norms(int64_t layer) const {
  return std::ranges::all_of(table_.block_groups[layer], [&](size_t place) {
    const StoredTensor& tensor = table_.specs[place].front();
    // A norm's bias has a norm's weight before it.
    const bool is_norm =
        tensor.role == Role::norm ||
        (tensor.role == Role::bias && table_.specs[place - 1].front().role == Role::norm);
    return !is_norm || weights_[place].is_frozen();
  });
}

bool Decoder::is_frozen(const WeightGroup& group) const {
  return std::ranges::all_of(group, [&](size_t place) { return weights_[place].is_frozen(); });
}

void Decoder::initialize(uint64_t seed) {
  for (const Parameter& parameter : parameters()) {
    if (!parameter.is_packed()) {
      weft::initialize(parameter, seed);
      continue;
    }
    fill_packed(parameter, kernels_, [&](Range rows) {
      const Box box{rows, {0, parameter.stored.shape.back()}};
      const Parameter drawn{
          .stored = parameter.stored, .box = box, .value = at::empty(shape_of(box), at::kFloat)};
      weft::initialize(drawn, seed);
      return drawn.value;
    });
  }
  const std::optional<int64_t> row = model_.padding_token;
  if (!row) return;
  weights_[table_.token_embedding].parameters().front().edit([&](const Parameter& piece) {
    const Range rows = piece.box.front();
    if (rows.overlaps({*row, *row + 1})) piece.value[*row - rows.begin].zero_();
  });
}

WeightAndBias Decoder::weight_and_bias(const Module& module) const {
  return {&weights_[module.weight], module.bias ? &weights_[*module.bias] : nullptr};
}

Linear Decoder::projection(const Module& module, const PassContext& context) const {
  std::vector<LoraHandles> lora;
  for (const auto& [part, down, up, scale] : module.lora) {
    Dropout dropout{model_.adapter.dropout, context.dropout_keys};
    if (dropout.is_on()) dropout.key = RandomKey(0).fold(table_.specs[down].front().name).bits(0);
    lora.push_back({part, &weights_[down], &weights_[up], scale, dropout});
  }
  return {kernels_, weight_and_bias(module), std::move(lora)};
}

PassContext Decoder::pass_context(const Batch& batch) const {
  PassContext context{.shards = batch.shards, .dropout_keys = batch.dropout_keys};
  for (const Rotary& rotary : model_.rotaries) context.rope.push_back(rope_cos_sin(rotary, batch));
  return context;
}

Decoder::Lookup Decoder::look_up(const Tensor& tokens) const {
  const Tensor elsewhere = tokens.lt(vocab_rows_.begin).logical_or(tokens.ge(vocab_rows_.end));
  return {tokens.sub(vocab_rows_.begin).masked_fill(elsewhere, 0), elsewhere.unsqueeze(-1)};
}

Tensor Decoder::embed(const Batch& batch) const {
  const Tensor found = [&] {
    const Profile::Section section("embedding");
    Tensor table = weights_[table_.token_embedding].value();
    if (embedding_tokens_) table = embedding_tokens_->written_into(table);
    const auto [rows, elsewhere] = look_up(batch.tokens);
    return at::embedding(vocab_rows_.empty() ? table.new_zeros({1, model_.hidden}) : table, rows)
        .to(computation_.type)
        .masked_fill_(elsewhere, 0);
  }();
  Tensor residual = mesh_.sum(found, Axis::tp)().to(at::kFloat);
  if (model_.embedding_scale != 1) residual.mul_(model_.embedding_scale);
  if (const auto place = table_.position_embedding) {
    residual.add_(at::embedding(weights_[*place].value(), batch.places.positions));
  }
  return residual;
}

void Decoder::embed_backward(const Batch& batch, const Tensor& gradient) const {
  const Profile::Section section("embedding, backward");
  const Tensor flat = gradient.flatten(0, 1);
  if (const auto place = table_.position_embedding; place && !weights_[*place].is_frozen()) {
    weights_[*place].gradient().index_add_(0, batch.places.positions.flatten(), flat);
  }
  const Tensor tokens = batch.tokens.flatten();
  if (embedding_tokens_) {
    embedding_tokens_->embedding_backward(tokens, flat, model_.embedding_scale,
                                          model_.padding_token);
  }
  if (vocab_rows_.empty() || weights_[table_.token_embedding].is_frozen()) return;
  auto [rows, left_out] = look_up(tokens);
  if (const auto padding = model_.padding_token) {
    left_out = left_out.logical_or(tokens.eq(*padding).unsqueeze(1));
  }
  const Tensor shares = flat.masked_fill(left_out, 0);
  if (model_.embedding_scale != 1) shares.mul_(model_.embedding_scale);
  weights_[table_.token_embedding].gradient().index_add_(0, rows, shares);
}

Tensor Decoder::run_mlp(const BlockModules& block, const LinearInput& input,
                        const PassContext& context, LoadBalancingLoss* balance) const {
  if (!block.router) {
    const Tensor gate_up =
        layers_.column_parallel(input, projection(block.mlps[0].input, context), context);
    return layers_.row_parallel(layers_.activate(gate_up),
                                projection(block.mlps[0].output, context), context);
  }
  ExpertLinears experts{projection(*block.router, context)};
  for (const MlpModules& mlp : block.mlps) {
    experts.mlps.push_back({projection(mlp.input, context), projection(mlp.output, context)});
  }
  return experts_.mix(input, std::move(experts), context, balance);
}

Residual Decoder::run_block(int64_t layer, const Residual& input, const PassContext& context,
                            LoadBalancingLoss* balance, KeyValueCache* cache) const {
  const BlockModules& block = table_.blocks[layer];
  const auto normed_by = [&](const std::optional<Module>& norm, const Tensor& branch) {
    return norm ? layers_.norm(branch, weight_and_bias(*norm)) : branch;
  };
  NormResult normed = layers_.add_norm(input, weight_and_bias(block.attention_norm));
  Tensor qkv = layers_.column_parallel(normed.output, projection(block.qkv, context), context);
  if (block.query_norm && block.key_norm) {
    qkv = layers_.norm_heads(qkv, weight_and_bias(*block.query_norm),
                             weight_and_bias(*block.key_norm));
  }
  const Tensor attended =
      normed_by(block.attention_output_norm,
                layers_.row_parallel(layers_.attend(qkv, context, layer, cache),
                                     projection(block.attention_output, context), context));

  if (block.mlp_norm) {
    const Tensor branch = model_.parallel ? Tensor() : attended;
    normed = layers_.add_norm({normed.stream, branch}, weight_and_bias(*block.mlp_norm));
  }
  const Residual output{normed.stream, normed_by(block.mlp_output_norm,
                                                 run_mlp(block, normed.output, context, balance))};
  return model_.parallel ? Residual{output.sum(), attended} : output;
}

Tensor Decoder::final_hidden(const Tensor& residual, const Tensor& predictors) const {
  const Tensor chosen = rows_at(residual.flatten(0, 1), predictors);
  return layers_.add_norm({chosen}, weight_and_bias(table_.final_norm)).output.value;
}

Tensor Decoder::head_weight() const {
  const Tensor table = weights_[table_.head].value();
  return head_tokens_ ? head_tokens_->written_into(table) : table;
}

HeadInput Decoder::head_input(const Tensor& hidden, const Tensor& targets, int64_t chunk) const {
  HeadInput input{hidden, head_weight(), targets, chunk};
  input.soft_cap = model_.logit_soft_cap;
  if (mesh_.size(Axis::tp) > 1) {
    input.join = [this](const LogitSummary& own) { return join_along_tp(mesh_, own); };
    input.sum_over_ranks = [this](const Tensor& own) { return mesh_.sum(own, Axis::tp)(); };
    input.first_vocab_row = vocab_rows_.begin;
    input.vocabulary = model_.vocabulary;
  }
  return input;
}

HeadGradient Decoder::cross_entropy(const HeadInput& head, const Tensor& token_weights) const {
  HeadGradient result =
      kernels_.cross_entropy(head, token_weights, weights_[table_.head].gradient());
  if (head_tokens_) head_tokens_->head_backward(head, result.scores.log_probs, token_weights);
  return result;
}

Tensor Decoder::logits(const Tensor& hidden) const {
  const Tensor plain = kernels_.token_logits(hidden, head_weight());
  const std::optional<double> cap = model_.logit_soft_cap;
  return cap ? plain.div(*cap).tanh().mul(*cap) : plain;
}

}  // namespace weft
