#pragma once

#include <algorithm>
#include <cstdint>

namespace weft {

/// The indices from `begin` up to, and without, `end`.
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool overlaps(Range other) const {
    return std::max(begin, other.begin) < std::min(end, other.end);
  }
  bool operator==(const Range&) const = default;
};

inline int64_t divide_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit; }
inline int64_t round_up(int64_t size, int64_t unit) { return divide_up(size, unit) * unit; }

/// Part `index` of `size` things cut into `parts`; sizes differ by one at most, and may be 0.
inline Range even_part(int64_t size, int64_t parts, int64_t index) {
  const auto start = [&](int64_t part) {
    return part * (size / parts) + std::min(part, size % parts);
  };
  return {start(index), start(index + 1)};
}

}  // namespace weft
