#include "weft/kernels/cuda/sequences.h"

#include <map>

namespace weft {
namespace {

/// One segment's tokens in one row.
struct SegmentRun {
  Range tokens;
  int64_t first_position;
};

/// By row and segment.
using SegmentRuns = std::map<std::pair<int64_t, int64_t>, SegmentRun>;

/// Returns nullopt unless positions always increase by the same `step`, which this sets if unset.
std::optional<SegmentRuns> find_runs(const TokenPositions& places, std::optional<int64_t>& step) {
  const auto segments = places.segments.accessor<int64_t, 2>();
  const auto positions = places.positions.accessor<int64_t, 2>();
  SegmentRuns runs;
  SegmentRun* run = nullptr;
  for (int64_t row = 0, flat = 0; row < segments.size(0); ++row) {
    for (int64_t token = 0; token < segments.size(1); ++token, ++flat) {
      const int64_t segment = segments[row][token];
      if (token == 0 || segment != segments[row][token - 1]) {
        const auto [entry, is_new] =
            runs.emplace(std::pair(row, segment), SegmentRun{{flat, flat}, positions[row][token]});
        if (!is_new) return std::nullopt;
        run = &entry->second;
      } else {
        const int64_t rise = positions[row][token] - positions[row][token - 1];
        if (rise < 1 || rise != step.value_or(rise)) return std::nullopt;
        step = rise;
      }
      ++run->tokens.end;
    }
  }
  return runs;
}

int64_t divide_down(int64_t number, int64_t unit) {
  return number / unit - (number % unit < 0 ? 1 : 0);
}

}  // namespace

// In a segment, query i stands at p + i × step and key j at r + j × step. So i sees j up to
// i + lead, where p - r = lead × step + rest, and the nearest of those keys lies `rest` behind it.
std::optional<Sequences> as_sequences(const AttentionMask& mask) {
  if (mask.queries.readable() == nullptr || mask.keys.readable() == nullptr) return std::nullopt;
  std::optional<int64_t> rise;
  const std::optional<SegmentRuns> all_queries = find_runs(*mask.queries.readable(), rise);
  const std::optional<SegmentRuns> all_keys = find_runs(*mask.keys.readable(), rise);
  if (!all_queries || !all_keys) return std::nullopt;
  // Segments of one token allow any step, and a long one puts no key between two of them.
  const int64_t step = rise.value_or(INT32_MAX);

  Sequences sequences;
  std::vector<Sequences::Sequence> unmasked;
  int64_t most_unhidden = 0;  // the most keys in a sequence that fits in the window
  for (const auto& [segment, own] : *all_queries) {
    const auto other = all_keys->find(segment);
    if (other == all_keys->end()) continue;
    const int64_t distance = own.first_position - other->second.first_position;
    const int64_t lead = divide_down(distance, step);
    const int64_t keys = own.tokens.size() + lead;
    const int64_t seen =
        mask.window ? divide_down(*mask.window - 1 - (distance - lead * step), step) + 1 : keys;
    if (keys <= 0 || seen <= 0) continue;
    if (keys > other->second.tokens.size()) {
      if (seen < keys || lead + 1 < other->second.tokens.size()) return std::nullopt;
      unmasked.push_back({own.tokens, other->second.tokens});
      continue;
    }
    if (seen >= keys) {
      most_unhidden = std::max(most_unhidden, keys);
    } else if (std::exchange(sequences.window, seen).value_or(seen) != seen) {
      return std::nullopt;
    }
    const int64_t first_key = other->second.tokens.begin;
    sequences.list.push_back({{own.tokens.begin + std::max<int64_t>(0, -lead), own.tokens.end},
                              {first_key, first_key + keys}});
  }
  if (sequences.window.value_or(most_unhidden) < most_unhidden) return std::nullopt;
  if (!unmasked.empty()) {
    if (!sequences.list.empty()) return std::nullopt;
    sequences = {.list = unmasked, .is_causal = false};
  }
  std::ranges::sort(sequences.list, {}, [](const auto& each) { return each.queries.begin; });
  return sequences;
}

}  // namespace weft
