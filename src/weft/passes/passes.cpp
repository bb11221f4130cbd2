#include "weft/passes/passes.h"

#include "weft/kernels/autograd.h"
#include "weft/kernels/tracing.h"
#include "weft/model/load_balancing.h"
#include "weft/passes/weight_prefetcher.h"

namespace weft {
namespace {

std::vector<WeightGroup> forward_order(const WeightTable& table) {
  std::vector<WeightGroup> order{table.embedding_group};
  order.insert(order.end(), table.block_groups.begin(), table.block_groups.end());
  order.push_back(table.head_group);
  return order;
}

/// The previous block's last result. On XLA, gathering the next weights waits for it.
const Tensor& latest(const Residual& residual) {
  return residual.branch.defined() ? residual.branch : residual.stream;
}

std::unique_ptr<LoadBalancingLoss> load_balancing_loss_for(const Decoder& decoder,
                                                           const Batch& batch,
                                                           const PassOptions& options) {
  if (options.load_balancing_weight == 0) return nullptr;
  return std::make_unique<LoadBalancingLoss>(
      decoder.architecture(), batch, options.load_balancing_weight, decoder.mesh().index(Axis::sp));
}

Tensor over_temperature(const Tensor& x, const PassOptions& options) {
  return options.temperature == 1 ? x : x.div(options.temperature);
}

TokenScores with_load_balancing(TokenScores scores, const Tensor& balance) {
  if (balance.defined()) scores.losses = scores.losses.add(balance);
  return scores;
}

HeadInput head_of(const Decoder& decoder, const Tensor& hidden, const Batch& batch,
                  const PassOptions& options) {
  HeadInput head =
      decoder.head_input(over_temperature(hidden, options), batch.head_targets, options.loss_chunk);
  head.terms = options.terms;
  if (head.soft_cap) *head.soft_cap /= options.temperature;
  return head;
}

/// From the head's rows to the batch's targets.
TokenScores of_each_target(const Batch& batch, const TokenScores& scores) {
  const Tensor& rows = batch.head_rows;
  return {rows_at(scores.log_probs, rows), rows_at(scores.correct, rows),
          rows_at(scores.losses, rows)};
}

/// The first blocks need no backward pass if nothing in or before them is trained.
int64_t frozen_blocks(const Decoder& decoder) {
  const WeightTable& table = decoder.table();
  if (!decoder.is_frozen(table.embedding_group)) return 0;
  const auto is_frozen = [&](const WeightGroup& group) { return decoder.is_frozen(group); };
  return std::ranges::find_if_not(table.block_groups, is_frozen) - table.block_groups.begin();
}

}  // namespace

Tensor of_each_head_row(const Batch& batch, const Tensor& values) {
  if (!batch.head_rows.defined()) return values;
  Shape shape = values.sizes().vec();
  shape.front() = batch.head_targets.size(0);
  return values.new_zeros(shape).index_add_(0, batch.head_rows, values);
}

TokenScores forward_pass(Decoder& decoder, const Batch& batch, const PassOptions& options) {
  TokenScores scores;
  const Tensor balance = forward_with_head(decoder, batch, options, [&](const Tensor& hidden) {
    scores = of_each_target(
        batch, decoder.kernels().score_targets(head_of(decoder, hidden, batch, options)));
  });
  return with_load_balancing(scores, balance);
}

Tensor forward_with_head(Decoder& decoder, const Batch& batch, const PassOptions& options,
                         const std::function<void(const Tensor& hidden)>& head) {
  WeightPrefetcher prefetcher(decoder, forward_order(decoder.table()));
  PassContext context = decoder.pass_context(batch);
  const std::unique_ptr<LoadBalancingLoss> balance =
      load_balancing_loss_for(decoder, batch, options);
  context.load_balancing = balance.get();
  prefetcher.advance();
  Residual residual{decoder.embed(batch)};
  for (int64_t layer = 0; layer < decoder.architecture().layers(); ++layer) {
    prefetcher.advance(latest(residual));
    residual = decoder.run_block(layer, residual, context);
  }
  residual = {residual.sum()};
  prefetcher.advance(residual.stream);
  head(decoder.final_hidden(std::exchange(residual, {}).stream, batch.predictors).detach());
  return balance ? balance->losses(decoder.mesh()) : Tensor();
}

TokenScores forward_backward_pass(Decoder& decoder, const Batch& batch, const Tensor& token_weights,
                                  const PassOptions& options, bool is_last) {
  const Weigh fixed = [&](const auto& /*score*/) {
    return TokenWeights{token_weights, token_weights};
  };
  return forward_backward_pass(decoder, batch, fixed, options, is_last);
}

TokenScores forward_backward_pass(Decoder& decoder, const Batch& batch, const Weigh& weigh,
                                  const PassOptions& options, bool is_last) {
  TokenScores scores;
  const auto head = [&](const Tensor& hidden) {
    const HeadInput input = head_of(decoder, hidden, batch, options);
    const TokenWeights weights =
        weigh([&] { return of_each_target(batch, decoder.kernels().score_targets(input)); });
    const HeadGradient result =
        decoder.cross_entropy(input, of_each_head_row(batch, weights.of_losses));
    scores = of_each_target(batch, result.scores);
    return HeadBackward{over_temperature(decoder.mesh().sum(result.hidden, Axis::tp)(), options),
                        weights.of_load_balancing};
  };
  const Tensor balance = forward_backward_with_head(decoder, batch, options, is_last, head);
  return with_load_balancing(scores, balance);
}

Tensor forward_backward_with_head(Decoder& decoder, const Batch& batch, const PassOptions& options,
                                  bool is_last,
                                  const std::function<HeadBackward(const Tensor& hidden)>& head) {
  const WeightTable& table = decoder.table();
  const int64_t layers = decoder.architecture().layers();
  const int64_t frozen = frozen_blocks(decoder);
  const int64_t first_kept = frozen + options.recomputed_blocks;
  std::vector<WeightGroup> order = forward_order(table);
  order.insert(order.end(), table.block_groups.rbegin(), table.block_groups.rend() - frozen);
  WeightPrefetcher prefetcher(decoder, std::move(order));
  PassContext context = decoder.pass_context(batch);
  const std::unique_ptr<LoadBalancingLoss> balance =
      load_balancing_loss_for(decoder, batch, options);
  context.load_balancing = balance.get();

  std::vector<Subgraph> graphs(layers);
  const auto record_block = [&](int64_t layer, Residual input) {
    // Nothing before the first block that trains needs a gradient, unless the embedding does.
    const bool is_idle = layer == frozen && decoder.is_frozen(table.embedding_group) &&
                         decoder.has_frozen_norms(layer);
    if (!is_idle) input = Residual::of(graphs[layer].begin(input.tensors()));
    const Residual output = decoder.run_block(layer, input, context);
    return Residual::of(graphs[layer].end(output.tensors()));
  };

  Tensors inputs_to_recompute(layers);
  prefetcher.advance();
  Residual residual{decoder.embed(batch)};
  for (int64_t layer = 0; layer < layers; ++layer) {
    prefetcher.advance(latest(residual));
    context.differentiates = layer >= first_kept;
    if (layer >= frozen && layer < first_kept) {
      // One tensor takes less memory than two.
      inputs_to_recompute[layer] = residual.sum();
      residual = {inputs_to_recompute[layer]};
    }
    residual = context.differentiates ? record_block(layer, residual)
                                      : decoder.run_block(layer, residual, context);
  }

  const Tensor stream = std::exchange(residual, {}).sum().requires_grad_();
  prefetcher.advance(stream);
  prefetcher.open_gradients(table.head_group);
  const Tensor hidden = decoder.final_hidden(stream, batch.predictors);
  const HeadBackward from_head = head(hidden.detach());
  run_backward(hidden, from_head.hidden_gradient);
  Tensor balance_losses = balance ? balance->losses(decoder.mesh()) : Tensor();
  if (balance) balance->weigh(decoder.mesh(), from_head.load_balancing_weights);
  // A tied head's gradient stays open until the embedding has added to it.
  WeightGroup finished = table.head_group;
  for (const size_t place : table.embedding_group) std::erase(finished, place);
  prefetcher.reduce_gradients(finished, is_last);

  Residual gradient{stream.grad()};
  context.differentiates = true;
  for (int64_t layer = layers - 1; layer >= frozen; --layer) {
    prefetcher.advance(gradient.stream);
    prefetcher.open_gradients(table.block_groups[layer]);
    if (layer < first_kept) {
      // Without the barrier, XLA would reuse the forward pass's results instead of recomputing.
      record_block(
          layer,
          {optimization_barrier({std::move(inputs_to_recompute[layer]), gradient.stream}).front()});
    }
    // After the head or a recomputed block there is only the float32 gradient, which autograd
    // converts.
    if (!gradient.branch.defined()) gradient.branch = gradient.stream;
    // Such a block returns its stream with the last branch already added.
    if (!decoder.architecture().blocks[layer].back().stream_scale.empty()) gradient.branch.reset();
    gradient = Residual::of(graphs[layer].backward(std::exchange(gradient, {}).tensors()));
    prefetcher.reduce_gradients(table.block_groups[layer], is_last);
  }

  prefetcher.open_gradients(table.embedding_group);
  if (!decoder.is_frozen(table.embedding_group)) decoder.embed_backward(batch, gradient.stream);
  prefetcher.reduce_gradients(table.embedding_group, is_last);
  prefetcher.finish();
  return balance_losses;
}

}  // namespace weft
