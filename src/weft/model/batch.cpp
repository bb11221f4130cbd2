#include "weft/model/batch.h"

#include <algorithm>
#include <cmath>
#include <ranges>
#include <unordered_map>

#include <ATen/ops/full.h>
#include <ATen/ops/tensor.h>

#include "weft/base/error.h"
#include "weft/kernels/streams.h"

namespace weft {
namespace {

Tensor as_tensor(std::span<const int64_t> values) {
  return at::tensor(at::IntArrayRef(values.data(), values.size()), at::kLong);
}

/// Tokens in the making: a value, a segment and a position for each.
struct TokenList {
  int64_t size() const { return std::ssize(values); }

  void add(int64_t value, int64_t segment, int64_t position) {
    values.push_back(value);
    segments.push_back(segment);
    positions.push_back(position);
  }

  /// Segments only increase along the list.
  Range of_segments(Range wanted) const {
    return {std::ranges::lower_bound(segments, wanted.begin) - segments.begin(),
            std::ranges::lower_bound(segments, wanted.end) - segments.begin()};
  }

  TokenPositions places(Range range) const {
    const auto row = [&](std::span<const int64_t> all) {
      return as_tensor(all.subspan(range.begin, range.size())).unsqueeze(0);
    };
    return {row(segments), row(positions)};
  }

  std::vector<int64_t> values;
  std::vector<int64_t> segments;
  std::vector<int64_t> positions;
};

/// Deals the examples' tokens out to the sequence shards.
class BatchBuilder {
 public:
  BatchBuilder(SequenceShard shard, int64_t first_position, int64_t all_tokens)
      : own_(shard.index),
        is_run_(shard.is_run),
        all_tokens_(all_tokens),
        first_position_(first_position),
        added_(shard.count),
        all_(shard.count) {}

  void add(const ExampleView& example, SharedPrefix prefix) {
    const int64_t segment = std::ssize(lengths_);
    const int64_t length = std::ssize(example.ids);
    const int64_t shards = std::ssize(added_);
    lengths_.push_back(first_position_ + length);
    // An example goes on round the shards from where its prefix ends.
    const int64_t first_shard = prefix.tokens > 0 ? first_shards_[prefix.example] : next_shard_;
    if (prefix.tokens == 0) next_shard_ = (next_shard_ + length) % shards;
    first_shards_.push_back(first_shard);
    tokens_ += length - prefix.tokens;
    is_shared_ |= prefix.tokens > 0;
    std::vector<int64_t>& indices = indices_.emplace_back();
    for (int64_t token = 0; token < length; ++token) {
      const int64_t shard = is_run_ ? unfilled_run() : (first_shard + token) % shards;
      const bool is_new = token >= prefix.tokens;
      indices.push_back(is_new ? added_[shard].size() : indices_[prefix.example][token]);
      if (is_new) added_[shard].add(example.ids[token], segment, first_position_ + token);
      all_[shard].add(indices.back(), segment, first_position_ + token);
      const bool predicts =
          token + 1 < std::ssize(example.labels) && example.labels[token + 1] != no_target;
      if (shard == own_ && predicts) add_target(indices.back(), example.labels[token + 1], segment);
    }
  }

  Batch finish() const {
    Batch batch{.tokens = as_tensor(added_[own_].values).unsqueeze(0),
                .targets = as_tensor(targets_),
                .target_segments = as_tensor(target_segments_),
                .predictors = as_tensor(predictors_),
                .lengths = lengths_};
    for (const TokenList& shard : added_) batch.shards.push_back(shard.places({0, shard.size()}));
    batch.places = batch.shards[own_];
    batch.head_targets = batch.targets;
    if (predictors_.size() < targets_.size()) {
      batch.head_targets = as_tensor(head_targets_);
      batch.head_rows = as_tensor(head_rows_);
    }
    if (is_shared_) batch.example_groups = std::make_shared<ExampleGroups>(example_groups());
    return batch;
  }

 private:
  int64_t unfilled_run() {
    while (added_[run_].size() == even_part(all_tokens_, std::ssize(added_), run_).size()) ++run_;
    return run_;
  }

  void add_target(int64_t predictor, int64_t label, int64_t segment) {
    const auto [row, is_new] = head_row_of_.emplace(predictor << 32 | label, predictors_.size());
    if (is_new) {
      predictors_.push_back(predictor);
      head_targets_.push_back(label);
    }
    head_rows_.push_back(row->second);
    targets_.push_back(label);
    target_segments_.push_back(segment);
  }

  ExampleGroups example_groups() const {
    ExampleGroups groups(added_.size());
    for (int64_t first = 0, end = 0; first < std::ssize(lengths_); first = end) {
      for (int64_t room = group_size_factor * tokens_; end < std::ssize(lengths_); ++end) {
        room -= std::ssize(indices_[end]);
        if (room < 0) break;
      }
      for (size_t shard = 0; shard < groups.size(); ++shard) {
        const Range added = added_[shard].of_segments({first, end});
        const Range all = all_[shard].of_segments({first, end});
        groups[shard].push_back(
            {added, added_[shard].places(added),
             as_tensor(std::span(all_[shard].values).subspan(all.begin, all.size())),
             all_[shard].places(all)});
      }
    }
    return groups;
  }

  int own_;
  bool is_run_;
  int64_t all_tokens_;
  int64_t run_ = 0;
  int64_t first_position_;
  int64_t tokens_ = 0;  ///< over all shards
  int64_t next_shard_ = 0;
  bool is_shared_ = false;

  // For each shard.
  std::vector<TokenList> added_;  ///< the values are token ids
  std::vector<TokenList> all_;    ///< with shared tokens repeated; the values index `added_`

  // For each example.
  std::vector<int64_t> lengths_;
  std::vector<int64_t> first_shards_;
  std::vector<std::vector<int64_t>> indices_;  ///< of each token, in its shard's `added_`

  // As in `Batch`.
  std::vector<int64_t> targets_;
  std::vector<int64_t> target_segments_;
  std::vector<int64_t> predictors_;
  std::vector<int64_t> head_targets_;
  std::vector<int64_t> head_rows_;
  std::unordered_map<int64_t, int64_t> head_row_of_;  ///< by predictor and label
};

ExampleGroups uploaded(ExampleGroups groups, at::Device device) {
  for (ExampleGroup& group : groups | std::views::join) {
    group = {group.added, group.added_places.to(device), upload(group.tokens, device),
             group.places.to(device)};
  }
  return groups;
}

}  // namespace

Tensor Batch::where_targets(const Tensor& values) const {
  return predictors.defined() ? values : values.masked_fill(targets.eq(no_target), 0);
}

Batch Batch::to(at::Device device, const Pod* pod) const {
  const auto move = [&](Tensor& tensor) {
    if (tensor.defined()) tensor = pod != nullptr ? pod->feed(tensor) : upload(tensor, device);
  };
  Batch moved = *this;
  for (Tensor* tensor : {&moved.tokens, &moved.predictors, &moved.targets, &moved.head_rows,
                         &moved.dropout_keys, &moved.noise_sizes}) {
    move(*tensor);
  }
  moved.head_targets = head_rows.defined() ? upload(head_targets, device) : moved.targets;
  if (example_groups)
    moved.example_groups = std::make_shared<ExampleGroups>(uploaded(*example_groups, device));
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
  moved.target_segments =
      predictors.defined() ? upload(target_segments, device) : moved.places.segments;
  return moved;
}

Batch make_batch(std::span<const ExampleView> examples, SequenceShard shard,
                 const PrefixSharing& sharing, int64_t first_position) {
  const std::vector<ExampleView> sides = all_sides(examples);
  const std::vector<SharedPrefix> prefixes = sharing.find(sides);
  int64_t tokens = 0;
  for (const ExampleView& side : sides) tokens += std::ssize(side.ids);
  BatchBuilder builder(shard, first_position, tokens);
  for (size_t side = 0; side < sides.size(); ++side) builder.add(sides[side], prefixes[side]);
  return builder.finish();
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
  batch.targets = batch.head_targets = sharded(targets).flatten();
  // Not flattened: on XLA, a view that the batch holds would be an output of the step.
  batch.target_segments = batch.places.segments;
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

Tensor neftune_sizes(const Batch& batch, double alpha, int64_t hidden) {
  const auto* segments = batch.places.segments.const_data_ptr<int64_t>();
  std::vector<float> sizes(batch.tokens.numel());
  for (size_t token = 0; token < sizes.size(); ++token) {
    if (segments[token] < 0 || segments[token] >= std::ssize(batch.lengths)) continue;  // padding
    sizes[token] = static_cast<float>(alpha / std::sqrt(batch.lengths[segments[token]] * hidden));
  }
  return at::tensor(sizes, at::kFloat);
}

}  // namespace weft
