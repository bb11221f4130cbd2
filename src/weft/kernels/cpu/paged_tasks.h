#pragma once

#include "weft/kernels/generation_kernels.h"

namespace weft {

inline constexpr int64_t paged_block_keys = 4 * page_tokens;

/// One sequence's query against the keys that it sees in one block.
struct PagedTask {
  struct Part {
    Range slots;
    int64_t offset;  ///< of its first key in `keys`
  };

  int64_t page_count() const { return divide_up(keys.end, page_tokens) - keys.begin / page_tokens; }
  Part part_in(int64_t page) const {
    const int64_t start = (keys.begin / page_tokens + page) * page_tokens;
    const Range own = keys.overlap({start, start + page_tokens});
    return {own.shifted(pages[page] * page_tokens - start), own.begin - keys.begin};
  }

  int64_t sequence;
  int64_t block;         ///< its place among the results
  Range keys;            ///< positions
  const int64_t* pages;  ///< from the first key's on
};

/// The tasks of one call, and room for their results.
struct PagedWork {
  /// Throws if a position or a page is out of range.
  explicit PagedWork(const PagedAttention& input);

  /// For each head, `head_stride` numbers: its unnormalized output, padded to whole vectors, then
  /// its largest score and the sum of its weights.
  float* result_of(const PagedTask& task) const { return results + task.block * memory.stride(0); }
  int64_t largest_at() const { return head_stride - 2; }
  int64_t sum_at() const { return head_stride - 1; }

  std::vector<PagedTask> tasks;
  std::vector<Range> blocks_of;  ///< for each sequence
  std::vector<Range> threads;    ///< each one's tasks
  int64_t head_stride;
  Tensor memory;
  float* results;
};

/// Checks the shapes and dtypes.
void expect_paged_attention(const PagedAttention& input);

}  // namespace weft
