#pragma once

#include "weft/passes/weight_prefetcher.h"

namespace weft {

/// One growing sequence, with a key-value cache. All weights stay gathered while it exists.
class Generation {
 public:
  /// `capacity` is the maximum total number of tokens.
  Generation(Decoder& decoder, int64_t capacity);

  /// Returns the float32 logits, [vocabulary], of the token that follows these.
  Tensor append(std::span<const int32_t> tokens);

 private:
  Decoder& decoder_;
  int64_t capacity_;
  std::vector<int32_t> text_;
  WeightPrefetcher prefetcher_;
  std::vector<BlockCache> caches_;
};

}  // namespace weft
