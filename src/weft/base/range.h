#pragma once

#include <algorithm>
#include <cstdint>

namespace weft {

/// The half-open range of indices [begin, end).
struct Range {
  int64_t begin = 0;
  int64_t end = 0;

  int64_t size() const { return end - begin; }
  bool empty() const { return end <= begin; }
  bool overlaps(Range other) const { return !overlap(other).empty(); }

  /// The indices that are in both.
  Range overlap(Range other) const {
    const int64_t first = std::max(begin, other.begin);
    return {first, std::max(first, std::min(end, other.end))};
  }

  /// The shortest range that holds both.
  Range hull(Range other) const { return {std::min(begin, other.begin), std::max(end, other.end)}; }

  Range shifted(int64_t offset) const { return {begin + offset, end + offset}; }

  bool operator==(const Range&) const = default;
};

inline int64_t divide_up(int64_t size, int64_t unit) { return (size + unit - 1) / unit; }
inline int64_t round_up(int64_t size, int64_t unit) { return divide_up(size, unit) * unit; }

/// Part `index` of `size` items split into `parts`. Sizes differ by at most one, and may be 0.
inline Range even_part(int64_t size, int64_t parts, int64_t index) {
  const auto start = [&](int64_t part) {
    return part * (size / parts) + std::min(part, size % parts);
  };
  return {start(index), start(index + 1)};
}

}  // namespace weft
