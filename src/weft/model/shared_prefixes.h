#pragma once

#include <algorithm>

#include "weft/model/example_view.h"

// A token's activations depend only on the tokens before it. So examples that begin alike compute
// that prefix once, and their own tokens attend to it.

namespace weft {

struct Architecture;

/// An example's first `tokens` tokens are those of an earlier example.
struct SharedPrefix {
  int64_t example = 0;
  int64_t tokens = 0;
};

/// The rule for which prefixes are shared. By default none is.
class PrefixSharing {
 public:
  PrefixSharing() = default;
  /// Shares wherever that is exact for this model, leaving LoRA dropout aside.
  explicit PrefixSharing(const Architecture& model);

  static PrefixSharing for_lengths_up_to(int64_t longest);

  /// For batches that two models read.
  PrefixSharing limited_by(const PrefixSharing& other) const {
    return for_lengths_up_to(std::min(longest_, other.longest_));
  }

  bool is_on() const { return longest_ > 0; }

  /// The number of tokens that `example` takes from `earlier`. Neither may be a pair.
  int64_t tokens_shared(const ExampleView& earlier, const ExampleView& example) const;

  /// For each example, the longest prefix that it takes from any one before it. Every distinct
  /// prefix is then computed once, however the examples branch and in whatever order they come.
  std::vector<SharedPrefix> find(std::span<const ExampleView> examples) const;

 private:
  int64_t longest_ = 0;  ///< longer examples share nothing
};

}  // namespace weft
