#include "weft/data/selection.h"

#include <cmath>
#include <numeric>
#include <queue>
#include <unordered_map>

#include <fmt/ranges.h>

#include "weft/base/error.h"
#include "weft/base/format.h"

namespace weft {
namespace {

/// The limit on an epoch's size is the larger of a number of examples and a multiple of the data.
constexpr double most_examples = 1e8;
constexpr double most_growth = 10;

/// The example for a source's draw number `turn`: full passes first, then an evenly spaced sample.
int64_t repeated(int64_t turn, int64_t size, int64_t count) {
  const int64_t rest = count % size;
  const int64_t in_last = turn - (count - rest);
  if (in_last < 0) return turn % size;
  return static_cast<int64_t>(static_cast<__int128>(in_last) * size / rest);
}

/// Each example's bin.
Indices best_fit(const Examples& examples, int64_t row_length) {
  std::map<int64_t, Indices, std::greater<>> by_length;
  for (int64_t index = 0; index < examples.size(); ++index) {
    by_length[examples.entry(index).length].push_back(index);
  }
  Indices bin_of(examples.size());
  std::map<int64_t, Indices> bins_by_room;
  int64_t bins = 0;
  for (const auto& [length, indices] : by_length) {
    for (const int64_t index : indices) {
      auto tightest = bins_by_room.lower_bound(length);
      if (tightest == bins_by_room.end()) {
        tightest = bins_by_room.emplace(row_length, Indices{bins++}).first;
      }
      const int64_t room = tightest->first - length;
      bin_of[index] = tightest->second.back();
      tightest->second.pop_back();
      if (tightest->second.empty()) bins_by_room.erase(tightest);
      if (room > 0) bins_by_room[room].push_back(bin_of[index]);
    }
  }
  return bin_of;
}

}  // namespace

HeldOut hold_out(const Examples& examples, int64_t count) {
  std::priority_queue<uint32_t> lowest;
  for (int64_t index = 0; index < examples.size(); ++index) {
    const uint32_t hash = examples.entry(index).hash;
    if (std::ssize(lowest) == count && lowest.top() <= hash) continue;
    lowest.push(hash);
    if (std::ssize(lowest) > count) lowest.pop();
  }
  HeldOut parts;
  for (int64_t index = 0; index < examples.size(); ++index) {
    (examples.entry(index).hash <= lowest.top() ? parts.held : parts.kept).push_back(index);
  }
  return parts;
}

Indices distinct(const Examples& examples) {
  std::unordered_multimap<uint32_t, int64_t> by_hash;
  Indices kept;
  for (int64_t index = 0; index < examples.size(); ++index) {
    const uint32_t hash = examples.entry(index).hash;
    const auto [first, last] = by_hash.equal_range(hash);
    const bool is_copy = std::any_of(first, last, [&](const auto& earlier) {
      const ExampleView other = examples[earlier.second];
      return std::ranges::equal(examples[index].ids, other.ids) &&
             std::ranges::equal(examples[index].labels, other.labels) &&
             examples.fields(index) == examples.fields(earlier.second);
    });
    if (is_copy) continue;
    by_hash.emplace(hash, index);
    kept.push_back(index);
  }
  return kept;
}

Indices mixed_counts(const Indices& sizes, const Numbers& weights, bool may_repeat) {
  double per_weight = may_repeat ? 0 : INFINITY;
  for (size_t source = 0; source < sizes.size(); ++source) {
    const double own = static_cast<double>(sizes[source]) / weights[source];
    per_weight = may_repeat ? std::max(per_weight, own) : std::min(per_weight, own);
  }
  const double total = per_weight * std::reduce(weights.begin(), weights.end());
  const auto present = static_cast<double>(std::reduce(sizes.begin(), sizes.end()));
  if (total > std::max(most_examples, most_growth * present)) {
    reject(
        "dataset_weights {} would repeat {} to {:.2g} per epoch.\n"
        "Give weights nearer to the sources' sizes, which are {}, or set --max_train_samples.",
        fmt::join(weights, ","), counted(std::llround(present), "example"), total,
        fmt::join(sizes, ","));
  }
  Indices counts;
  for (const double weight : weights) counts.push_back(std::llround(per_weight * weight));
  return counts;
}

Indices mix(const Indices& sizes, const Indices& counts) {
  Indices starts(sizes.size());
  std::exclusive_scan(sizes.begin(), sizes.end(), starts.begin(), int64_t{0});
  Indices turns(sizes.size());
  using Due = std::pair<double, size_t>;
  std::priority_queue<Due, std::vector<Due>, std::greater<>> queue;
  const auto schedule = [&](size_t source) {
    if (turns[source] == counts[source]) return;
    queue.emplace((static_cast<double>(turns[source]) + 0.5) / static_cast<double>(counts[source]),
                  source);
  };
  for (size_t source = 0; source < sizes.size(); ++source) schedule(source);
  Indices mixed;
  while (!queue.empty()) {
    const size_t source = queue.top().second;
    queue.pop();
    mixed.push_back(starts[source] + repeated(turns[source]++, sizes[source], counts[source]));
    schedule(source);
  }
  return mixed;
}

Examples pack(const Examples& examples, int64_t row_length) {
  if (examples.size() == 0) return examples;
  Indices row_of = best_fit(examples, row_length);
  Indices row_of_bin(std::ranges::max(row_of) + 1, -1);
  Indices row_sizes;
  for (int64_t& place : row_of) {
    if (row_of_bin[place] < 0) {
      row_of_bin[place] = std::ssize(row_sizes);
      row_sizes.push_back(0);
    }
    place = row_of_bin[place];
    ++row_sizes[place];
  }
  // Each entry starts as the row's start, and advances to the row's end as the row is filled.
  Indices row_ends(row_sizes.size());
  std::exclusive_scan(row_sizes.begin(), row_sizes.end(), row_ends.begin(), int64_t{0});
  Indices order(examples.size());
  for (int64_t index = 0; index < examples.size(); ++index) {
    order[row_ends[row_of[index]]++] = index;
  }
  return examples.select(std::move(order), std::move(row_ends));
}

}  // namespace weft
