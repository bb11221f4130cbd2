#include "weft/kernels/cpu/attention_plan.h"

#include <algorithm>
#include <map>

#include "weft/base/error.h"
#include "weft/kernels/cpu/threads.h"

namespace weft {
namespace {

std::vector<int64_t> row_of(const Tensor& x, int64_t row) {
  const auto source = x.accessor<int64_t, 2>()[row];
  std::vector<int64_t> values(x.size(1));
  for (int64_t i = 0; i < std::ssize(values); ++i) values[i] = source[i];
  return values;
}

/// The tokens of each segment.
std::map<int64_t, Range> find_segments(const std::vector<int64_t>& ids) {
  std::map<int64_t, Range> segments;
  for (int64_t begin = 0, end = 0; begin < std::ssize(ids); begin = end) {
    while (end < std::ssize(ids) && ids[end] == ids[begin]) ++end;
    if (!segments.emplace(ids[begin], Range{begin, end}).second) {
      fail("segment {} starts again at token {}; its tokens must be contiguous", ids[begin], begin);
    }
  }
  return segments;
}

std::vector<QueryTile> tile_segment(Range queries, const std::vector<Range>& visible,
                                    int64_t group) {
  std::vector<QueryTile> tiles;
  const int64_t end = queries.end * group;
  for (int64_t begin = queries.begin * group; begin < end; begin += tile_columns) {
    QueryTile tile{{begin, std::min(begin + tile_columns, end)}, visible[begin / group]};
    for (int64_t query = begin / group; query * group < tile.columns.end; ++query) {
      tile.keys = tile.keys.hull(visible[query]);
    }
    tiles.push_back(tile);
  }
  return tiles;
}

/// Fills `visible` with the keys that each query of the row sees, and returns each segment's tiles.
std::vector<std::vector<QueryTile>> tile_row(const AttentionMask& mask, int64_t row, int64_t group,
                                             std::vector<Range>& visible) {
  const std::vector<int64_t> query_positions = row_of(mask.queries.positions, row);
  const std::vector<int64_t> key_positions = row_of(mask.keys.positions, row);
  std::map<int64_t, Range> key_segments = find_segments(row_of(mask.keys.segments, row));
  visible.resize(query_positions.size());

  std::vector<std::vector<QueryTile>> segments;
  for (const auto& [id, queries] : find_segments(row_of(mask.queries.segments, row))) {
    const Range keys = key_segments[id];
    const auto first = key_positions.begin() + keys.begin;
    const auto last = key_positions.begin() + keys.end;
    if (!std::is_sorted(first, last))
      fail("the positions of segment {} decrease; they must increase", id);
    for (int64_t query = queries.begin; query < queries.end; ++query) {
      const int64_t seen = std::upper_bound(first, last, query_positions[query]) - first;
      const int64_t outside =
          mask.window ? std::upper_bound(first, last, query_positions[query] - *mask.window) - first
                      : 0;
      visible[query] = {keys.begin + outside, keys.begin + seen};
    }
    segments.push_back(tile_segment(queries, visible, group));
  }
  return segments;
}

/// The unit is one dot product of a column and a key. Gathering a tile costs about as much as 32
/// more keys, and a narrow tile costs as much as a whole vector.
int64_t cost_of(const QueryTile& tile) {
  return round_up(tile.columns.size(), 16) * (tile.keys.size() + 32);
}

/// Splits the sequence of all tiles into one run per thread, of equal cost.
std::vector<std::vector<AttentionShare>> deal(const std::vector<AttentionShare>& wholes) {
  int64_t total = 0;
  int64_t tiles = 0;
  for (const AttentionShare& whole : wholes) {
    for (const QueryTile& tile : whole.tiles) total += cost_of(tile);
    tiles += std::ssize(whole.tiles);
  }
  if (tiles == 0) return {};

  std::vector<std::vector<AttentionShare>> threads(threads_for(tiles, 8 * total / tiles));
  int64_t dealt = 0;
  for (const AttentionShare& whole : wholes) {
    int64_t owner = -1;
    for (const QueryTile& tile : whole.tiles) {
      const int64_t thread = (dealt + cost_of(tile) / 2) * std::ssize(threads) / total;
      dealt += cost_of(tile);
      if (thread != owner) {
        threads[thread].push_back({whole.row, whole.kv_head, {}, tile.keys});
        owner = thread;
      }
      AttentionShare& share = threads[thread].back();
      share.tiles.push_back(tile);
      share.keys = share.keys.hull(tile.keys);
    }
  }
  return threads;
}

}  // namespace

AttentionPlan plan_attention(const AttentionMask& mask, int64_t heads, int64_t kv_heads) {
  AttentionPlan plan{.group = heads / kv_heads};
  std::vector<AttentionShare> wholes;
  for (int64_t row = 0; row < mask.queries.segments.size(0); ++row) {
    for (const auto& tiles : tile_row(mask, row, plan.group, plan.visible.emplace_back())) {
      for (int64_t kv_head = 0; kv_head < kv_heads; ++kv_head) {
        wholes.push_back({row, kv_head, tiles});
      }
    }
  }
  plan.threads = deal(wholes);
  return plan;
}

}  // namespace weft
