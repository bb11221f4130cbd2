#include "weft/model/decoder.h"

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/embedding.h>
#include <ATen/ops/stack.h>
#include <ATen/ops/tensor.h>

#include "weft/base/profile.h"
#include "weft/kernels/reference/optimizers.h"
#include "weft/kernels/streams.h"
#include "weft/kernels/tracing.h"
#include "weft/model/weight_format.h"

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

/// NEFTune. The uniform noise is a hash of each token's key and column, as dropout's mask is.
void add_noise(const Tensor& embeddings, const Batch& batch, double scale) {
  constexpr int64_t block_tokens = 256;
  const Tensor columns = at::arange(embeddings.size(1), batch.dropout_keys.options());
  for (int64_t first = 0; first < embeddings.size(0); first += block_tokens) {
    const Range rows{first, std::min(embeddings.size(0), first + block_tokens)};
    const Tensor keys = mix_bits(rows_of(batch.dropout_keys, rows)).unsqueeze(1);
    const Tensor noise = mix_bits(keys.bitwise_xor(columns)).to(at::kFloat).mul_(0x1p-31).sub_(1);
    rows_of(embeddings, rows).addcmul_(noise, rows_of(batch.noise_sizes, rows).unsqueeze(1), scale);
  }
}

LinearInput scaled(const LinearInput& input, double scale) {
  if (scale == 1) return input;
  return {input.value.mul(scale), [again = input.again, scale] { return again().mul(scale); }};
}

}  // namespace

Decoder::Decoder(Architecture model, const Mesh& mesh, const Kernels& kernels,
                 const DecoderOptions& options)
    : model_(std::move(model)),
      table_(model_,
             [&](const WeightSpec& spec) {
               return mesh.pod() == nullptr && options.weight_storage.can_stack(spec);
             }),
      mesh_(mesh.for_model()),
      kernels_(kernels),
      computation_(options.computation),
      vocab_rows_(even_part(model_.vocabulary, mesh_.size(Axis::tp), mesh_.index(Axis::tp))),
      ops_(model_, weights_, mesh_, kernels, options.computation),
      decoding_ops_(model_, weights_, mesh_, kernels.for_decoding(), options.computation),
      offloader_(kernels.device()) {
  for (const WeightSpec& spec : table_.specs) {
    std::vector<Layout> layouts;
    for (const StoredTensor& part : spec) {
      layouts.push_back(layout_of(part, options.storage, mesh_.shape()));
    }
    weights_.emplace_back(spec, std::move(layouts), mesh_.place(), options.weight_storage, device(),
                          mesh_.pod());
  }
  if (!model_.alibi_slopes.empty())
    alibi_slopes_ =
        upload_to_keep(at::tensor(model_.alibi_slopes, at::kFloat).unsqueeze(1), device());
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
  for (Weight& weight : weights_) {
    weight.note_change();
    weight.dora_norms().reset();
  }
}

void Decoder::note_change_of_trainable() {
  for (Weight& weight : weights_) {
    if (!weight.is_frozen()) weight.note_change();
    weight.dora_norms().reset();
  }
}

std::vector<Parameter> Decoder::parameters() const {
  std::vector<Parameter> all;
  for (const Weight& weight : weights_) {
    all.insert(all.end(), weight.parameters().begin(), weight.parameters().end());
  }
  // Files and checksums must not depend on whether the experts are stacked.
  std::unordered_map<std::string, size_t> order;
  for (const StoredTensor& tensor : WeightTable(model_).all_tensors())
    order.emplace(tensor.name, order.size());
  std::vector<Parameter> sorted(all.size());
  for (Parameter& parameter : all) sorted[order.at(parameter.stored.name)] = std::move(parameter);
  return sorted;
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
    if (parameter.format == nullptr) {
      weft::initialize(parameter, seed);
      continue;
    }
    parameter.format->fill(parameter, kernels_,
                           [&](Range rows) { return draw_rows(parameter.stored, rows, seed); });
  }
  const std::optional<int64_t> row = model_.padding_token;
  if (!row) return;
  weights_[table_.token_embedding].parameters().front().edit([&](const Parameter& piece) {
    const Range rows = piece.box.front();
    if (rows.overlaps({*row, *row + 1})) piece.value[*row - rows.begin].zero_();
  });
}

std::vector<RopeCosSin> Decoder::rope_for(const Batch& batch) const {
  std::vector<RopeCosSin> rope;
  rope.reserve(model_.rotaries.size());
  for (const Rotary& rotary : model_.rotaries) rope.push_back(rope_cos_sin(rotary, batch));
  return rope;
}

PassContext Decoder::pass_context(const Batch& batch, std::vector<RopeCosSin> rope) const {
  return {.shards = batch.shards,
          .example_groups = batch.example_groups,
          .rope = std::move(rope),
          .alibi_slopes = alibi_slopes_,
          .dropout_keys = batch.dropout_keys,
          .tokens = batch.tokens};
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
  if (batch.noise_sizes.defined()) {
    add_noise(residual.flatten(0, 1), batch,
              model_.scales_inside_embedding ? 1 : model_.embedding_scale);
  }
  if (const auto place = table_.position_embedding) {
    residual.add_(
        at::embedding(weights_[*place].value(), batch.places.positions).to(computation_.type));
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

Residual Decoder::run_block(int64_t layer, const Residual& input, const PassContext& context,
                            const BlockCache* cache) const {
  const Block& block = model_.blocks[layer];
  const Ops& ops = cache != nullptr && context.slots->is_decoding() ? decoding_ops_ : ops_;
  Residual residual = input;
  LinearInput normed;
  for (size_t index = 0; index < block.size(); ++index) {
    const Branch& branch = block[index];
    const auto& modules = table_.blocks[layer][index].modules;
    const Tensor beside = branch.is_parallel ? std::exchange(residual.branch, {}) : Tensor();
    if (!branch.input_norm.empty()) {
      NormResult result = ops.add_norm(residual, modules.at(branch.input_norm));
      residual = {result.stream};
      normed = std::move(result.output);
    } else if (!branch.is_parallel) {
      residual = {residual.sum()};
      normed = LinearInput::saved(residual.stream.to(computation_.type));
    }
    const ForwardContext own{ops, context, modules, cache != nullptr ? &(*cache)[index] : nullptr};
    Tensor output = branch.sublayer->forward(scaled(normed, branch.input_scale), own);
    if (!branch.output_norm.empty()) output = own.norm(output, branch.output_norm);
    residual.branch = branch.scale == 1 ? output : output.mul(branch.scale);
    if (branch.is_parallel) residual = {residual.sum(), beside};
    if (!branch.stream_scale.empty())
      residual = {residual.sum().mul(own.weight(branch.stream_scale))};
  }
  return residual;
}

Tensor Decoder::final_hidden(const Tensor& residual, const Tensor& predictors) const {
  const Tensor chosen = rows_at(residual.flatten(0, 1), predictors);
  const Tensor hidden = ops_.add_norm({chosen}, table_.final_norm).output.value;
  return model_.logit_scale == 1 ? hidden : hidden.mul(model_.logit_scale);
}

Tensor Decoder::head_weight() const {
  const Tensor table = weights_[table_.head].value();
  return head_tokens_ ? head_tokens_->written_into(table) : table;
}

Tensor Decoder::head_for_matmuls() const {
  const Tensor head = head_weight();
  const bool is_readable =
      head.scalar_type() != at::kHalf && kernels_.converts_weights(computation_.type);
  return is_readable ? head : head.to(computation_.type);
}

void Decoder::add_head_gradient(const Tensor& gradient, const Tensor& hidden) const {
  if (const Tensor all = head_gradient(); all.defined())
    kernels_.linear_backward_weight(gradient, hidden, rows_of(all, {0, gradient.size(1)}), {});
  if (head_tokens_) head_tokens_->add_gradient_of_logits(gradient, hidden);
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
  HeadGradient result = kernels_.cross_entropy(head, token_weights, head_gradient());
  if (head_tokens_) head_tokens_->head_backward(head, result.scores.log_probs, token_weights);
  return result;
}

Tensor Decoder::logits(const Tensor& hidden, const Tensor& head) const {
  Tensor plain = kernels_.for_decoding().token_logits(hidden, head);
  if (const int tp = mesh_.size(Axis::tp); tp > 1) {
    const Tensor padded = plain.new_zeros({plain.size(0), divide_up(model_.vocabulary, tp)});
    padded.narrow(1, 0, plain.size(1)).copy_(plain);
    Tensors parts = mesh_.stack(padded, {Axis::tp}).unbind();
    for (int rank = 0; rank < tp; ++rank)
      parts[rank] = parts[rank].narrow(1, 0, even_part(model_.vocabulary, tp, rank).size());
    plain = at::cat(parts, 1);
  }
  const std::optional<double> cap = model_.logit_soft_cap;
  return cap ? plain.div(*cap).tanh().mul(*cap) : plain;
}

}  // namespace weft
