#pragma once

#include "weft/kernels/kernels.h"

namespace weft {

/// The rank that a cache is for.
struct CacheContext {
  int tp;
  int tp_index;
  DType compute;
};

struct CacheTensor {
  Shape shape;
  DType type;
};

/// What a sublayer keeps from one token to the next in generation. The engine allocates, shares and
/// copies it.
struct CacheSpec {
  std::vector<CacheTensor> per_token;     ///< such as keys and values
  std::vector<CacheTensor> per_sequence;  ///< such as a recurrent state; it starts as zeros
};

/// The tensors of a `CacheSpec`, each with a first dimension of slots.
struct LayerCache {
  Tensors per_token;
  Tensors per_sequence;
};

/// One for each branch of a block.
using BlockCache = std::vector<LayerCache>;

/// Where a generation pass's sequences are in the caches. A decoding pass has one token of each. A
/// prefill pass has a chunk of each prompt.
struct CacheSlots {
  bool is_decoding() const { return pages.defined(); }

  Tensor new_tokens;  ///< [tokens]: the slots in `per_token` for this pass's tokens
  Tensor sequences;   ///< [sequences]: the slots in `per_sequence`

  Tensor pages;  ///< for decoding: as in `PagedAttention`

  // For prefill.
  std::vector<Range> chunks;  ///< each sequence's tokens in this pass
  Tensor all_tokens;          ///< the slots of each sequence's tokens so far, this pass's included
  TokenPositions all_places;
};

}  // namespace weft
