#include "weft/data/batching.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "weft/base/random.h"

namespace weft {
namespace {

/// Puts each row, longest first, into the emptiest bin that has room. Returns nullopt if a bin with
/// several rows would exceed `most_tokens`.
std::optional<std::vector<Rows>> fill_bins(const Examples& examples, const Rows& by_length,
                                           int64_t count, int64_t most_tokens,
                                           std::optional<int64_t> most_rows) {
  std::vector<Rows> bins(count);
  using Load = std::pair<int64_t, size_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> open;
  for (size_t bin = 0; bin < bins.size(); ++bin) open.emplace(0, bin);
  for (const int64_t row : by_length) {
    const auto [before, bin] = open.top();
    open.pop();
    const int64_t tokens = before + examples.tokens_in_row(row);
    if (tokens > most_tokens && !bins[bin].empty()) return std::nullopt;
    bins[bin].push_back(row);
    if (std::ssize(bins[bin]) != most_rows) open.emplace(tokens, bin);
  }
  return bins;
}

std::vector<ExampleView> views_of(const Examples& examples, const Rows& rows) {
  std::vector<ExampleView> views;
  for (const int64_t index : examples.in_rows(rows)) views.push_back(examples[index]);
  return views;
}

}  // namespace

int64_t RowOrder::steps_before(Position position) const {
  return (position.epoch + 1) * steps_per_epoch() - divide_up(rows_ - position.row, rows_per_step_);
}

Rows RowOrder::take(Position& position) {
  if (position.epoch != epoch_) {
    epoch_ = position.epoch;
    order_.resize(rows_);
    std::iota(order_.begin(), order_.end(), 0);
    if (seed_) {
      const RandomKey key = RandomKey(*seed_).fold("shuffle").fold(epoch_);
      for (int64_t last = rows_ - 1; last > 0; --last) {
        std::swap(order_[last], order_[key.bits(last) % (last + 1)]);
      }
    }
  }
  const int64_t begin = position.row;
  const int64_t end = std::min(begin + rows_per_step_, rows_);
  position = end < rows_ ? Position{epoch_, end} : Position{epoch_ + 1, 0};
  return {order_.begin() + begin, order_.begin() + end};
}

RankShare distribute_rows(const Examples& examples, Rows rows, const MeshCoordinate& place,
                          const MicroBatchLimit& limit) {
  RankShare share;
  for (const int64_t index : examples.in_rows(rows)) {
    ++share.examples;
    share.tokens += examples.entry(index).length;
    share.targets += examples.entry(index).targets;
  }
  const int ranks = place.shape.size(data_axes);
  const int64_t most_tokens = limit.tokens * place.shape.size(Axis::sp);
  const int64_t by_tokens = std::min(divide_up(share.tokens, most_tokens), std::ssize(rows));
  int64_t micro_batches_per_rank = divide_up(
      std::max(by_tokens, limit.rows ? divide_up(std::ssize(rows), *limit.rows) : 0), ranks);
  std::ranges::stable_sort(rows, std::greater{},
                           [&](int64_t row) { return examples.tokens_in_row(row); });
  std::optional<std::vector<Rows>> bins;
  // An evaluation may need thousands of micro-batches, too many to try each count.
  for (; !bins; micro_batches_per_rank += 1 + micro_batches_per_rank / 16)
    bins = fill_bins(examples, rows, micro_batches_per_rank * ranks, most_tokens, limit.rows);
  for (size_t bin = place.index(data_axes); bin < bins->size(); bin += ranks) {
    share.micro_batches.push_back((*bins)[bin]);
    const auto first = bins->begin() + bin / ranks * ranks;
    share.of_all_ranks.emplace_back(first, first + ranks);
  }
  return share;
}

Batch make_batch(const Examples& examples, const Rows& rows, const MeshCoordinate& place) {
  return make_batch(views_of(examples, rows), {place.index(Axis::sp), place.shape.size(Axis::sp)});
}

StaticShape static_shape_for(const Examples& examples, const MeshShape& mesh, int64_t tokens) {
  StaticShape static_shape{.shards = mesh.size(Axis::sp), .tokens = tokens, .longest = 1};
  for (int64_t row = 0; row < examples.rows(); ++row) {
    static_shape.tokens =
        std::max(static_shape.tokens, divide_up(examples.tokens_in_row(row), static_shape.shards));
  }
  static_shape.tokens = round_up(static_shape.tokens, static_shape_multiple);
  int64_t shortest = static_shape.tokens * static_shape.shards;
  for (int64_t index = 0; index < examples.size(); ++index) {
    const int64_t length = examples.entry(index).length;
    shortest = std::clamp<int64_t>(length, 1, shortest);
    static_shape.longest = std::max(static_shape.longest, length);
  }
  const int64_t most =
      mesh.size(data_axes) * (static_shape.tokens * static_shape.shards / shortest);
  const int64_t sides = std::min(most, examples.size()) * (examples.has_pairs() ? 2 : 1);
  static_shape.segments = round_up(sides, 2) + 2;
  return static_shape;
}

Batch make_batch(const Examples& examples, const std::vector<Rows>& of_all_ranks,
                 const StaticShape& static_shape) {
  std::vector<std::vector<ExampleView>> views;
  views.reserve(of_all_ranks.size());
  for (const Rows& rows : of_all_ranks) views.push_back(views_of(examples, rows));
  return make_padded_batch(views, static_shape);
}

}  // namespace weft
