#pragma once

#include <cstdint>
#include <span>
#include <vector>

namespace weft {

/// A tokenized dataset row. Labels are unshifted, with `no_target` where there is no loss.
struct ExampleView {
  std::span<const int32_t> ids;
  std::span<const int32_t> labels;
  /// Above 0 for a preference pair: where the rejected example starts, after the chosen one.
  int64_t rejected = 0;

  /// The example itself, or the chosen and rejected examples of a pair.
  std::vector<ExampleView> sides() const;

  /// The number of tokens with a loss. Labels are shifted, so the first never counts.
  int64_t targets() const;

  /// Where the last run of targets starts; 1 for a text that is all targets, and the length if
  /// there is no target.
  int64_t answer_start() const;
  /// Where the first target is, or the length if there is none.
  int64_t first_target() const;
};

/// The `sides` of all these examples.
std::vector<ExampleView> all_sides(std::span<const ExampleView> examples);

}  // namespace weft
