#include "weft/data/batching.h"

#include <algorithm>
#include <numeric>
#include <queue>

#include "weft/base/random.h"

namespace weft {

int64_t RowOrder::updates_before(Position position) const {
  return (position.epoch + 1) * updates_per_epoch() -
         divide_up(rows_ - position.row, rows_per_update_);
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
  const int64_t end = std::min(begin + rows_per_update_, rows_);
  position = end < rows_ ? Position{epoch_, end} : Position{epoch_ + 1, 0};
  return {order_.begin() + begin, order_.begin() + end};
}

RankShare share_out(const Examples& examples, Rows rows, const Place& place,
                    std::optional<int64_t> most_rows) {
  const auto length = [&](int64_t row) {
    const Range range = examples.in_row(row);
    int64_t tokens = 0;
    for (int64_t index = range.begin; index < range.end; ++index) {
      tokens += examples.entry(index).length;
    }
    return tokens;
  };
  RankShare share;
  for (const int64_t index : examples.in_rows(rows)) {
    ++share.examples;
    share.tokens += examples.entry(index).length;
    share.targets += examples.entry(index).targets;
  }
  const int ranks = place.shape.size(data_axes);
  const int64_t most_tokens = auto_micro_batch_tokens * place.shape.size(Axis::sp);
  const int64_t needed = most_rows
                             ? divide_up(std::ssize(rows), *most_rows)
                             : std::min(divide_up(share.tokens, most_tokens), std::ssize(rows));
  std::vector<Rows> bins(divide_up(needed, ranks) * ranks);

  // The longest row that is left goes to the emptiest bin that has room.
  using Load = std::pair<int64_t, size_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> open;
  for (size_t bin = 0; bin < bins.size(); ++bin) open.emplace(0, bin);
  std::ranges::stable_sort(rows, std::greater{}, length);
  for (const int64_t row : rows) {
    const auto [tokens, bin] = open.top();
    open.pop();
    bins[bin].push_back(row);
    if (std::ssize(bins[bin]) != most_rows) open.emplace(tokens + length(row), bin);
  }
  for (size_t bin = place.index(data_axes); bin < bins.size(); bin += ranks) {
    share.micro_batches.push_back(std::move(bins[bin]));
  }
  return share;
}

Batch make_batch(const Examples& examples, const Rows& rows, const Place& place) {
  std::vector<ExampleView> views;
  for (const int64_t index : examples.in_rows(rows)) views.push_back(examples[index]);
  return make_batch(views, {place.index(Axis::sp), place.shape.size(Axis::sp)});
}

}  // namespace weft
