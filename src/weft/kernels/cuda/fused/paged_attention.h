#pragma once

#include "weft/kernels/cuda/fused/loss.h"

// Decoding's attention takes three kernels: the scores, their log-sum-exp, and the weighted values.
// Threads for keys that a query does not see end at once, so a page table may be wider than any
// sequence, as a CUDA graph needs.

namespace weft::fused {

/// What the three kernels share. Scores are [sequences, heads, most_keys].
struct PagedKeys {
  WEFT_DEVICE int64_t end(int64_t sequence) const { return positions[sequence] + 1; }
  WEFT_DEVICE int64_t begin(int64_t sequence) const {
    return end(sequence) > window ? end(sequence) - window : 0;
  }
  WEFT_DEVICE bool sees(int64_t sequence, int64_t key) const {
    return key >= begin(sequence) && key < end(sequence);
  }

  /// Where the key or value that a head reads starts in the cache.
  WEFT_DEVICE int64_t offset(int64_t sequence, int64_t head, int64_t key) const {
    const int64_t slot =
        pages[(sequence * most_keys + key) / page_tokens] * page_tokens + key % page_tokens;
    return (slot * kv_heads + (first_head + head) / group) * head_dim;
  }

  int64_t heads;
  int64_t kv_heads;
  int64_t head_dim;
  int64_t group;
  int64_t first_head;
  int64_t most_keys;
  int64_t window;
  const int64_t* pages;
  const int64_t* positions;
};

/// Over the scores.
struct PagedScores {
  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t head = first / paged.most_keys % paged.heads;
    const int64_t sequence = first / paged.most_keys / paged.heads;
    const int64_t query = (sequence * (paged.heads + 2 * paged.kv_heads) + head) * paged.head_dim;
    for (int own = 0; own < n; ++own) {
      const int64_t key = first % paged.most_keys + own;
      if (!paged.sees(sequence, key)) continue;
      const int64_t start = paged.offset(sequence, head, key);
      float score = 0;
      for (int64_t i = 0; i < paged.head_dim; i += n) {
        const Lanes<n> q = load<T, n>(qkv, query + i);
        const Lanes<n> k = load<T, n>(keys, start + i);
        for_lanes<n>([&](int lane) { score += q[lane] * k[lane]; });
      }
      score *= scale;
      if (cap > 0) score = cap * tanhf(score / cap);
      scores[first + own] = bias != nullptr ? score + bias[head * paged.most_keys + key] : score;
    }
  }

  PagedKeys paged;
  float scale;
  float cap;  ///< 0 for none
  const void* qkv;
  const void* keys;
  const float* bias;  ///< may be null
  float* scores;
};

/// A row for each sequence and head. The result is [heads, sequences].
struct PagedLogSumExp {
  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const int64_t sequence = block.index / paged.heads;
    const float* own = scores + block.index * paged.most_keys + paged.begin(sequence);
    const SoftmaxPart all = block.template reduce<1>(
        paged.end(sequence) - paged.begin(sequence), SoftmaxPart{-FLT_MAX, 0, 0, 0},
        [&](SoftmaxPart& part, int64_t key) {
          part = SoftmaxPart::join(part, {own[key], 1, 0, 0});
        });
    block.once([&] {
      log_sum_exp[block.index % paged.heads * sequences + sequence] = all.largest + logf(all.sum);
    });
  }

  PagedKeys paged;
  int64_t sequences;
  const float* scores;
  float* log_sum_exp;
};

/// Over [blocks of keys, sequences, heads, head_dim]: each block's term of the output.
struct PagedValues {
  static constexpr int64_t block_keys = 128;

  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t column = first % paged.head_dim;
    const int64_t head = first / paged.head_dim % paged.heads;
    const int64_t sequence = first / paged.head_dim / paged.heads % sequences;
    const int64_t start = first / paged.head_dim / paged.heads / sequences * block_keys;
    const float* own = scores + (sequence * paged.heads + head) * paged.most_keys;
    const float total = log_sum_exp[head * sequences + sequence];
    const int64_t begin = paged.begin(sequence);
    const int64_t end = paged.end(sequence);
    Lanes<n> sum{};
    for (int64_t key = start > begin ? start : begin; key < start + block_keys && key < end;
         ++key) {
      const float weight = expf(own[key] - total);
      const Lanes<n> value = load<T, n>(values, paged.offset(sequence, head, key) + column);
      for_lanes<n>([&](int lane) { sum[lane] += weight * value[lane]; });
    }
    store<float, n>(terms, first, [&](int lane) { return sum[lane]; });
  }

  PagedKeys paged;
  int64_t sequences;
  const float* scores;
  const float* log_sum_exp;
  const void* values;
  float* terms;
};

}  // namespace weft::fused
