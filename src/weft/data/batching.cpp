#include "weft/data/batching.h"

#include <algorithm>
#include <numeric>
#include <queue>
#include <ranges>

#include "weft/base/random.h"

namespace weft {
namespace {

using Bins = std::vector<Rows>;

/// A step's rows, and the room for them.
struct Packing {
  const Examples& examples;
  const PrefixSharing& sharing;
  int ranks;
  int shards;
  int64_t most_tokens;  ///< in a bin with several rows
  std::optional<int64_t> most_rows;

  int64_t tokens_of(std::span<const int64_t> rows) const {
    return computed_tokens(examples, rows, sharing, shards);
  }
};

struct SizedRow {
  int64_t row;
  int64_t tokens;
  int64_t after_previous = 0;  ///< its tokens in a bin that has the previous row too
};

/// The tokens that an example adds to a batch. An example that shares starts at any shard, so all
/// the extra tokens of many such examples may fall on the same one.
int64_t added_tokens(const ExampleView& side, int64_t shared, int shards) {
  const int64_t length = std::ssize(side.ids);
  const int64_t own = std::max(length - shared, divide_up(length, most_sharing_factor));
  return std::min(length, round_up(own, shards));
}

/// Puts each row, longest first, into the emptiest bin that has room. Returns nullopt if a bin with
/// several rows would have too many tokens.
std::optional<Bins> fill_bins(const Packing& packing, std::span<const SizedRow> by_length,
                              int64_t count) {
  Bins bins(count);
  using Load = std::pair<int64_t, size_t>;
  std::priority_queue<Load, std::vector<Load>, std::greater<>> open;
  for (size_t bin = 0; bin < bins.size(); ++bin) open.emplace(0, bin);
  for (const SizedRow& sized : by_length) {
    const auto [before, bin] = open.top();
    open.pop();
    const int64_t tokens = before + sized.tokens;
    if (tokens > packing.most_tokens && !bins[bin].empty()) return std::nullopt;
    bins[bin].push_back(sized.row);
    if (std::ssize(bins[bin]) != packing.most_rows) open.emplace(tokens, bin);
  }
  return bins;
}

Bins bins_by_length(const Packing& packing, std::vector<SizedRow> rows) {
  int64_t tokens = 0;
  for (const SizedRow& sized : rows) tokens += sized.tokens;
  const int64_t by_tokens = std::min(divide_up(tokens, packing.most_tokens), std::ssize(rows));
  const int64_t by_rows = packing.most_rows ? divide_up(std::ssize(rows), *packing.most_rows) : 0;
  std::ranges::stable_sort(rows, std::greater{}, &SizedRow::tokens);
  // An evaluation may need thousands of micro-batches, too many to try each count.
  for (int64_t per_rank = divide_up(std::max(by_tokens, by_rows), packing.ranks);;
       per_rank += 1 + per_rank / 16) {
    if (std::optional<Bins> bins = fill_bins(packing, rows, per_rank * packing.ranks)) return *bins;
  }
}

/// Cuts the rows into as few runs as have at most `most_tokens` each, unless they are one row.
Bins runs_of(const Packing& packing, std::span<const SizedRow> sorted, int64_t most_tokens) {
  Bins bins;
  int64_t tokens = 0;
  for (const SizedRow& sized : sorted) {
    tokens += sized.after_previous;
    if (bins.empty() || tokens > most_tokens || std::ssize(bins.back()) == packing.most_rows) {
      bins.emplace_back();
      tokens = sized.tokens;
    }
    bins.back().push_back(sized.row);
  }
  return bins;
}

/// Sorts the rows by their tokens, which brings those with a common prefix together, and cuts them
/// into runs of even cost. Returns nullopt if no two rows share a prefix.
std::optional<Bins> bins_by_prefix(const Packing& packing, std::vector<SizedRow> rows) {
  const auto first_side = [&](const SizedRow& sized) {
    ExampleView first = packing.examples[packing.examples.in_row(sized.row).begin];
    if (first.rejected > 0) first = {first.ids.first(first.rejected)};
    return first;
  };
  std::ranges::stable_sort(rows, std::ranges::lexicographical_compare,
                           [&](const SizedRow& sized) { return first_side(sized).ids; });
  bool is_any_shared = false;
  for (size_t index = 1; index < rows.size(); ++index) {
    const ExampleView side = first_side(rows[index]);
    const int64_t shared = packing.sharing.tokens_shared(first_side(rows[index - 1]), side);
    rows[index].after_previous =
        rows[index].tokens - std::ssize(side.ids) + added_tokens(side, shared, packing.shards);
    is_any_shared |= shared > 0;
  }
  if (!is_any_shared) return std::nullopt;
  const size_t count =
      round_up(std::ssize(runs_of(packing, rows, packing.most_tokens)), packing.ranks);
  const auto needs_more_bins = [&](int64_t tokens) {
    return runs_of(packing, rows, tokens).size() > count;
  };
  const auto limits = std::views::iota(int64_t{0}, packing.most_tokens + 1);
  Bins bins = runs_of(packing, rows, *std::ranges::partition_point(limits, needs_more_bins));
  bins.resize(count);
  return bins;
}

/// In tokens. The ranks run their micro-batches in step, so each waits for the largest.
int64_t duration_of(const Packing& packing, const Bins& bins) {
  constexpr int64_t per_pass = 48;
  int64_t total = 0;
  for (size_t first = 0; first < bins.size(); first += packing.ranks) {
    int64_t most = 0;
    for (const Rows& bin : std::span(bins).subspan(first, packing.ranks))
      most = std::max(most, packing.tokens_of(bin));
    total += most + per_pass;
  }
  return total;
}

Bins best_bins(const Packing& packing, const Rows& rows) {
  std::vector<SizedRow> sized;
  sized.reserve(rows.size());
  for (const int64_t row : rows) sized.push_back({row, packing.tokens_of({&row, 1})});
  Bins by_length = bins_by_length(packing, sized);
  if (!packing.sharing.is_on()) return by_length;
  std::optional<Bins> by_prefix = bins_by_prefix(packing, std::move(sized));
  const bool is_faster =
      by_prefix && duration_of(packing, *by_prefix) < duration_of(packing, by_length);
  return is_faster ? std::move(*by_prefix) : std::move(by_length);
}

}  // namespace

Rows all_rows(const Examples& examples) {
  Rows rows(examples.rows());
  std::iota(rows.begin(), rows.end(), 0);
  return rows;
}

std::vector<ExampleView> views_of(const Examples& examples, std::span<const int64_t> rows) {
  std::vector<ExampleView> views;
  for (const int64_t index : examples.in_rows(rows)) views.push_back(examples[index]);
  return views;
}

int64_t computed_tokens(const Examples& examples, std::span<const int64_t> rows,
                        const PrefixSharing& sharing, int shards) {
  int64_t tokens = 0;
  if (!sharing.is_on()) {
    for (const int64_t row : rows) tokens += examples.tokens_in_row(row);
    return tokens;
  }
  const std::vector<ExampleView> sides = all_sides(views_of(examples, rows));
  const std::vector<SharedPrefix> prefixes = sharing.find(sides);
  for (size_t side = 0; side < sides.size(); ++side)
    tokens += added_tokens(sides[side], prefixes[side].tokens, shards);
  return tokens;
}

int64_t RowOrder::steps_before(Position position) const {
  return (position.epoch + 1) * steps_per_epoch() -
         divide_up(rows_ - position.row, rows_per_step_) * iterations_ + position.iteration;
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
  if (++position.iteration >= iterations_)
    position = end < rows_ ? Position{epoch_, end} : Position{epoch_ + 1, 0};
  return {order_.begin() + begin, order_.begin() + end};
}

RankShare distribute_rows(const Examples& examples, const Rows& rows, const MeshCoordinate& place,
                          const MicroBatchLimit& limit, const PrefixSharing& sharing) {
  RankShare share{.rows = rows};
  for (const int64_t index : examples.in_rows(rows)) {
    ++share.examples;
    share.tokens += examples.entry(index).length;
    share.targets += examples.entry(index).targets;
  }
  const int ranks = place.shape.size(data_axes);
  const int shards = place.shape.size(Axis::sp);
  const Bins bins =
      best_bins({examples, sharing, ranks, shards, limit.tokens * shards, limit.rows}, rows);
  for (size_t bin = place.index(data_axes); bin < bins.size(); bin += ranks) {
    share.micro_batches.push_back(bins[bin]);
    const auto first = bins.begin() + bin / ranks * ranks;
    share.of_all_ranks.emplace_back(first, first + ranks);
  }
  return share;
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
