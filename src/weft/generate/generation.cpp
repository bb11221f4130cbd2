#include "weft/generate/generation.h"

#include <numeric>

namespace weft {
namespace {

WeightGroup all_weights(const WeightTable& table) {
  WeightGroup all(table.specs.size());
  std::iota(all.begin(), all.end(), 0);
  return all;
}

}  // namespace

Generation::Generation(Decoder& decoder, int64_t capacity)
    : decoder_(decoder), capacity_(capacity), prefetcher_(decoder, {all_weights(decoder.table())}) {
  prefetcher_.advance();
}

Tensor Generation::append(std::span<const int32_t> tokens) {
  const Architecture& model = decoder_.architecture();
  int64_t cached = std::ssize(text_);
  text_.insert(text_.end(), tokens.begin(), tokens.end());
  if (model.rereads_long_text) {
    const int64_t short_length = model.rotaries.front().short_length;
    if (cached <= short_length && std::ssize(text_) > short_length) cached = 0;
  }
  if (cached == 0) {
    tokens = text_;
    caches_.clear();
    for (int64_t layer = 0; layer < model.layers(); ++layer)
      caches_.push_back(decoder_.make_cache(layer, capacity_));
  }
  const ExampleView example{.ids = tokens};
  const Batch batch = make_batch({&example, 1}, {}, {}, cached).to(decoder_.device());
  const PassContext context = decoder_.pass_context(batch);
  Residual residual{decoder_.embed(batch)};
  for (int64_t layer = 0; layer < std::ssize(caches_); ++layer) {
    residual = decoder_.run_block(layer, residual, context, &caches_[layer]);
  }
  const Tensor last = batch.tokens.new_full({1}, std::ssize(tokens) - 1);
  return decoder_.logits(decoder_.final_hidden(residual.sum(), last))[0].cpu();
}

}  // namespace weft
