#include "weft/model/batch.h"

#include <algorithm>

#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>

#include "weft/base/error.h"
#include "weft/kernels/streams.h"

namespace weft {

int64_t ExampleView::targets() const {
  if (labels.empty()) return 0;
  return std::ssize(labels) - 1 - std::ranges::count(labels.subspan(1), no_target);
}

std::vector<ExampleView> ExampleView::sides() const {
  if (rejected == 0) return {*this};
  return {{ids.first(rejected), labels.first(rejected)},
          {ids.subspan(rejected), labels.subspan(rejected)}};
}

Tensor Batch::where_targets(const Tensor& values) const {
  return predictors.defined() ? values : values.masked_fill(targets.eq(no_target), 0);
}

Batch Batch::to(at::Device device, const Pod* pod) const {
  const auto move = [&](Tensor& tensor) {
    if (tensor.defined()) tensor = pod != nullptr ? pod->feed(tensor) : upload(tensor, device);
  };
  Batch moved = *this;
  for (Tensor* tensor : {&moved.tokens, &moved.predictors, &moved.targets, &moved.dropout_keys}) {
    move(*tensor);
  }
  for (TokenPositions& shard : moved.shards) {
    const bool is_own = shard.segments.is_same(places.segments);
    if (pod != nullptr) {
      move(shard.segments);
      move(shard.positions);
    } else {
      shard = shard.to(device);
    }
    if (is_own) moved.places = shard;
  }
  return moved;
}

Batch make_batch(std::span<const ExampleView> examples, SequenceShard shard,
                 int64_t first_position) {
  std::vector<int64_t> tokens;
  std::vector<int64_t> segments;
  std::vector<int64_t> positions;
  std::vector<int64_t> predictors;
  std::vector<int64_t> targets;
  std::vector<int64_t> lengths;
  std::vector<ExampleView> sides;
  for (const ExampleView& example : examples)
    std::ranges::copy(example.sides(), std::back_inserter(sides));
  for (size_t segment = 0; segment < sides.size(); ++segment) {
    const auto& [ids, labels, none] = sides[segment];
    lengths.push_back(first_position + std::ssize(ids));
    for (size_t index = 0; index < ids.size(); ++index) {
      const bool is_here = std::ssize(tokens) % shard.count == shard.index;
      if (is_here && index + 1 < labels.size() && labels[index + 1] != no_target) {
        predictors.push_back(std::ssize(tokens) / shard.count);
        targets.push_back(labels[index + 1]);
      }
      tokens.push_back(ids[index]);
      segments.push_back(segment);
      positions.push_back(first_position + index);
    }
  }
  const auto flat = [](const std::vector<int64_t>& values) {
    return at::tensor(values, at::kLong);
  };
  const auto shard_of = [&](const std::vector<int64_t>& values, size_t index) {
    std::vector<int64_t> taken;
    for (; index < values.size(); index += shard.count) taken.push_back(values[index]);
    return flat(taken).unsqueeze(0);
  };
  std::vector<TokenPositions> shards(shard.count);
  for (size_t index = 0; index < shards.size(); ++index) {
    shards[index] = {shard_of(segments, index), shard_of(positions, index)};
  }
  return {.tokens = shard_of(tokens, shard.index),
          .places = shards[shard.index],
          .shards = shards,
          .predictors = flat(predictors),
          .targets = flat(targets),
          .lengths = lengths};
}

Batch make_padded_batch(const std::vector<std::vector<ExampleView>>& rows,
                        const StaticShape& static_shape) {
  const auto filled_with = [&](int64_t value) {
    return at::full({std::ssize(rows), static_shape.tokens * static_shape.shards}, value,
                    at::kLong);
  };
  const Tensor tokens = filled_with(0);
  const Tensor targets = filled_with(no_target);
  const TokenPositions places{filled_with(static_shape.segments - 1), filled_with(0)};
  Batch batch;
  for (int64_t row = 0; row < std::ssize(rows); ++row) {
    const Batch plain = make_batch(rows[row], {});
    const auto put = [&](const Tensor& all, const Tensor& values) {
      all[row].narrow(0, 0, values.size(1)).copy_(values[0]);
    };
    put(tokens, plain.tokens);
    put(places.segments, plain.places.segments.add(std::ssize(batch.lengths)));
    put(places.positions, plain.places.positions);
    targets[row].index_copy_(0, plain.predictors, plain.targets);
    std::ranges::copy(plain.lengths, std::back_inserter(batch.lengths));
  }
  if (std::ssize(batch.lengths) + 2 > static_shape.segments) {
    fail("a batch has {} segments, and room for {}", batch.lengths.size(),
         static_shape.segments - 2);
  }
  batch.lengths.resize(static_shape.segments, 1);
  const auto sharded = [&](const Tensor& all, int further = 0) {
    return all.unflatten(1, {-1, static_shape.shards})
        .mT()
        .roll(-further, 1)
        .flatten(0, 1)
        .contiguous();
  };
  for (int further = 0; further < static_shape.shards; ++further) {
    batch.shards.push_back(
        {.segments = sharded(places.segments, further),
         .positions = sharded(places.positions, further),
         .longest_segment = divide_up(static_shape.longest, static_shape.shards)});
  }
  batch.places = batch.shards.front();
  batch.tokens = sharded(tokens);
  batch.targets = sharded(targets).flatten();
  return batch;
}

Tensor dropout_keys(const Batch& batch, std::span<const int64_t> examples, RandomKey key) {
  const auto* segments = batch.places.segments.const_data_ptr<int64_t>();
  const auto* positions = batch.places.positions.const_data_ptr<int64_t>();
  std::vector<int64_t> keys(batch.tokens.numel());
  for (size_t token = 0; token < keys.size(); ++token) {
    if (segments[token] >= std::ssize(examples)) continue;  // padding
    keys[token] = static_cast<uint32_t>(key.fold(examples[segments[token]]).bits(positions[token]));
  }
  return at::tensor(keys, at::kLong);
}

}  // namespace weft
