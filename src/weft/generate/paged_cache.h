#pragma once

#include "weft/model/decoder.h"

namespace weft {

/// One sequence's part of a `PagedCache`. An empty one refers to a page and a state that no
/// sequence has, which a CUDA graph's padding may overwrite.
struct CacheEntry {
  int64_t slot_of(int64_t position) const {
    return (pages.empty() ? 0 : pages[position / page_tokens]) * page_tokens +
           position % page_tokens;
  }

  std::vector<int64_t> pages;
  int64_t state = 0;   ///< its slot in `LayerCache::per_sequence`
  int64_t length = 0;  ///< the tokens that are cached
};

/// The caches of all layers, for many sequences. Sequences may share whole pages. Each method that
/// takes a page needs one to be free.
class PagedCache {
 public:
  PagedCache(const Decoder& decoder, int64_t pages, int64_t states);

  const BlockCache& of_block(int64_t layer) const { return blocks_[layer]; }
  int64_t free_pages() const { return std::ssize(free_pages_); }

  /// The first `tokens` of an entry, which are whole pages. The result has no state yet.
  CacheEntry share(const CacheEntry& entry, int64_t tokens);
  void add_empty_state(CacheEntry& entry);
  void clear_state(int64_t slot) const;

  /// A copy that can grow on its own. It takes one page if the entry's last is partly filled.
  CacheEntry fork(const CacheEntry& entry);

  /// Adds pages until the entry has room for that many tokens.
  void reserve(CacheEntry& entry, int64_t tokens);

  /// Leaves the entry empty.
  void release(CacheEntry& entry);

 private:
  void touch_more_pages();

  std::vector<BlockCache> blocks_;
  Tensors per_token_;  ///< of all layers
  Tensors per_sequence_;
  std::vector<int64_t> users_;  ///< of each page
  int64_t touched_pages_ = 0;
  // Stacks, so that the memory that is touched stays small.
  std::vector<int64_t> free_pages_;
  std::vector<int64_t> free_states_;
};

}  // namespace weft
