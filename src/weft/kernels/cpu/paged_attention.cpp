// A task is one sequence's query against a block of its keys, for all heads, so that it reads whole
// pages. Blocks start at fixed positions and are merged in order, so a sequence's result depends
// neither on the other sequences nor on the threads.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/paged_attention.cpp"

#include <cstring>

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/dot_tiles.h"
#include "weft/kernels/cpu/paged_tasks.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// With room for what `dot_all` writes past the keys.
constexpr int64_t scores_stride = paged_block_keys + 16;
constexpr int most_value_heads = 4;
constexpr int value_vectors = lanes == 16 ? 4 : 2;

/// sums[head] += Σ weights[head][key] × values[key]. Prefetches the same columns `ahead` bytes on.
template <typename Element, int heads>
HWY_NOINLINE void add_values(const Matrix values, const float* weights, float* sums,
                             int64_t sums_stride, int64_t ahead) {
  const hn::Rebind<Element, Floats> elements;
  for (int64_t start = 0; start < values.columns; start += value_vectors * lanes) {
    Vector totals[heads * value_vectors];
    const auto sum_at = [&](int i) {
      return sums + i / value_vectors * sums_stride + start + i % value_vectors * lanes;
    };
#pragma GCC unroll 16
    for (int i = 0; i < heads * value_vectors; ++i) totals[i] = load(sum_at(i));
    const Element* row = static_cast<const Element*>(values.data) + start;
    for (int64_t key = 0; key < values.rows; ++key, row += values.stride) {
#pragma GCC unroll 4
      for (int v = 0; v < value_vectors; ++v) {
        if (v * lanes * sizeof(Element) % 64 == 0)
          __builtin_prefetch(reinterpret_cast<const char*>(row + v * lanes) + ahead, 0, 2);
        const auto loaded =
            hn::LoadN(elements, row + v * lanes,
                      std::clamp<int64_t>(values.columns - start - v * lanes, 0, lanes));
        Vector value;
        if constexpr (sizeof(Element) == 2) {
          value = hn::PromoteTo(floats, loaded);
        } else {
          value = loaded;
        }
#pragma GCC unroll 4
        for (int h = 0; h < heads; ++h) {
          Vector& total = totals[h * value_vectors + v];
          total = hn::MulAdd(splat(weights[h * scores_stride + key]), value, total);
        }
      }
    }
#pragma GCC unroll 16
    for (int i = 0; i < heads * value_vectors; ++i) store(sum_at(i), totals[i]);
  }
}

template <typename Element, int most = most_value_heads, typename... Arguments>
HWY_INLINE void add_values_for(int64_t heads, const Arguments&... arguments) {
  if constexpr (most > 1) {
    if (heads < most) return add_values_for<Element, most - 1>(heads, arguments...);
  }
  add_values<Element, most>(arguments...);
}

template <typename Words>
class BlockAttention {
 public:
  BlockAttention(const PagedAttention& input, const PagedWork& work)
      : input_(input),
        work_(work),
        heads_(input.heads()),
        kv_heads_(input.kv_heads()),
        head_dim_(input.head_dim()),
        qkv_(rows_in(input.qkv)),
        keys_(rows_in(input.keys)),
        values_(rows_in(input.values)),
        scores_(heads_ * scores_stride) {}

  /// `next` is the task that follows.
  void run(const PagedTask& task, const PagedTask& next) {
    const int64_t first_query = task.sequence * (heads_ + 2 * kv_heads_);
    const WordRows queries = read_queries_(qkv_.some_rows({first_query, first_query + heads_}));
    const int64_t pages = task.page_count();
    for (int64_t page = 0; page < pages; ++page) {
      const bool is_last = page + 1 == pages;
      add_scores(task, page, queries,
                 page_of(is_last ? values_ : keys_, task.pages[is_last ? 0 : page + 1]));
    }
    float* result = work_.result_of(task);
    std::fill_n(result, heads_ * work_.head_stride, 0.F);
    for (int64_t head = 0; head < heads_; ++head)
      exponentiate(task, head, result + head * work_.head_stride);
    for (int64_t page = 0; page < pages; ++page) {
      const bool is_last = page + 1 == pages;
      add_page_values(
          task, page, result,
          is_last ? page_of(keys_, next.pages[0]) : page_of(values_, task.pages[page + 1]));
    }
  }

 private:
  /// One row for each head.
  Matrix rows_in(const Tensor& x) const {
    return {x.data_ptr(), x.numel() / head_dim_,           head_dim_, head_dim_,
            false,        x.scalar_type() == at::kBFloat16};
  }

  const char* page_of(const Matrix& cache, int64_t page) const {
    return static_cast<const char*>(cache.data) + page * kv_heads_ * head_page_bytes();
  }
  int64_t head_page_bytes() const { return page_tokens * head_dim_ * keys_.element_bytes(); }

  /// One head's keys or values, in some slots.
  Matrix head_of(const Matrix& cache, Range slots, int64_t kv_head) const {
    Matrix rows =
        cache.some_rows(Range{0, slots.size()}.shifted(slots.begin * kv_heads_ + kv_head));
    rows.stride *= kv_heads_;
    return rows;
  }

  Range heads_of(int64_t kv_head) const {
    return Range{0, input_.group}
        .shifted(kv_head * input_.group - input_.first_head)
        .overlap({0, heads_});
  }

  void add_scores(const PagedTask& task, int64_t page, const WordRows& queries, const char* ahead) {
    const auto [slots, offset] = task.part_in(page);
    for (int64_t kv_head = 0; kv_head < kv_heads_; ++kv_head) {
      const Range heads = heads_of(kv_head);
      dot_all<Words>(read_keys_(head_of(keys_, slots, kv_head)),
                     {queries.data + heads.begin * queries.stride, heads.size(), queries.stride,
                      queries.depth},
                     &scores_[heads.begin * scores_stride + offset], scores_stride,
                     {ahead + kv_head * head_page_bytes(), head_page_bytes()});
    }
  }

  /// Turns a head's scores into unnormalized probabilities, and notes their maximum and sum.
  void exponentiate(const PagedTask& task, int64_t head, float* result) {
    float* scores = &scores_[head * scores_stride];
    const int64_t keys = task.keys.size();
    const float* bias = input_.key_bias.defined() ? input_.key_bias.const_data_ptr<float>() +
                                                        head * input_.most_keys() + task.keys.begin
                                                  : nullptr;
    Vector largest = splat(-INFINITY);
    for (int64_t i = 0; i < keys; i += lanes) {
      Vector score = load(scores + i) * splat(input_.scale);
      if (input_.soft_cap) score = SoftCap(*input_.soft_cap)(score);
      if (bias != nullptr) score += hn::LoadN(floats, bias + i, keys - i);
      score = hn::IfThenElse(hn::FirstN(floats, keys - i), score, splat(-INFINITY));
      store(scores + i, score);
      largest = hn::Max(largest, score);
    }
    largest = hn::MaxOfLanes(floats, largest);
    Vector sum = splat(0);
    for (int64_t i = 0; i < keys; i += lanes) {
      const Vector weight = exponential(load(scores + i) - largest);
      store(scores + i, weight);
      sum += weight;
    }
    result[work_.largest_at()] = hn::GetLane(largest);
    result[work_.sum_at()] = sum_lanes(sum);
  }

  void add_page_values(const PagedTask& task, int64_t page, float* result,
                       const char* ahead) const {
    const auto [slots, offset] = task.part_in(page);
    const int64_t distance = ahead - page_of(values_, task.pages[page]);
    for (int64_t kv_head = 0; kv_head < kv_heads_; ++kv_head) {
      const Matrix values = head_of(values_, slots, kv_head);
      const Range heads = heads_of(kv_head);
      for (int64_t head = heads.begin; head < heads.end; head += most_value_heads) {
        const float* weights = &scores_[head * scores_stride + offset];
        float* sums = result + head * work_.head_stride;
        const int64_t count = heads.end - head;
        values.is_bfloat16
            ? add_values_for<hwy::bfloat16_t>(count, values, weights, sums, work_.head_stride,
                                              distance)
            : add_values_for<float>(count, values, weights, sums, work_.head_stride, distance);
      }
    }
  }

  const PagedAttention& input_;
  const PagedWork& work_;
  int64_t heads_;
  int64_t kv_heads_;
  int64_t head_dim_;
  Matrix qkv_;
  Matrix keys_;
  Matrix values_;
  std::vector<float> scores_;
  WordRowReader<Words> read_queries_;
  WordRowReader<Words> read_keys_;
};

template <typename Words>
void run_tasks(const PagedAttention& input, const PagedWork& work, Range tasks) {
  BlockAttention<Words> attention(input, work);
  for (int64_t index = tasks.begin; index < tasks.end; ++index)
    attention.run(work.tasks[index], work.tasks[std::min(index + 1, tasks.end - 1)]);
}

void attend_to_blocks(const PagedAttention& input, const PagedWork& work, Range tasks,
                      MatmulUnit unit) {
  unit.is_bfloat16 ? run_tasks<Pairs>(input, work, tasks) : run_tasks<Singles>(input, work, tasks);
}

void merge_blocks(const PagedWork& work, Range sequences, const AttentionResult& attended) {
  const int64_t heads = attended.output.size(2);
  const int64_t head_dim = attended.output.size(3);
  const int64_t stride = heads * work.head_stride;
  const Row outputs(attended.output);
  auto* log_sum_exp = attended.log_sum_exp.data_ptr<float>();
  const int64_t all_sequences = attended.output.size(1);
  for (int64_t sequence = sequences.begin; sequence < sequences.end; ++sequence) {
    const Range blocks = work.blocks_of[sequence];
    for (int64_t head = 0; head < heads; ++head) {
      float* first = work.results + blocks.begin * stride + head * work.head_stride;
      float* const end = first + blocks.size() * stride;
      float largest = -INFINITY;
      for (float* block = first; block < end; block += stride)
        largest = std::max(largest, block[work.largest_at()]);
      float sum = 0;
      for (float* block = first; block < end; block += stride) {
        float& weight = block[work.largest_at()];
        weight = hn::GetLane(exponential(splat(weight - largest)));
        sum += weight * block[work.sum_at()];
      }
      log_sum_exp[head * all_sequences + sequence] = largest + std::log(sum);
      const Row output = outputs.part((sequence * heads + head) * head_dim, head_dim);
      for (int64_t i = 0; i < head_dim; i += lanes) {
        Vector total = splat(0);
        for (const float* block = first; block < end; block += stride)
          total = hn::MulAdd(load(block + i), splat(block[work.largest_at()]), total);
        output.store(i, total * splat(1 / sum));
      }
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(attend_to_blocks);
HWY_EXPORT(merge_blocks);

void store_keys_and_values(const PagedAttention& input) {
  const int64_t head_bytes = input.head_dim() * input.qkv.element_size();
  const int64_t bytes = input.kv_heads() * head_bytes;
  const auto* from = static_cast<const char*>(input.qkv.const_data_ptr());
  for (const int64_t slot :
       std::span(input.new_slots.const_data_ptr<int64_t>(), input.sequences())) {
    if (slot < 0 || slot >= input.keys.size(0)) fail("slot {} is outside the cache", slot);
    from += input.heads() * head_bytes;
    for (const Tensor* cache : {&input.keys, &input.values}) {
      std::memcpy(static_cast<char*>(cache->data_ptr()) + slot * bytes, from, bytes);
      from += bytes;
    }
  }
}

}  // namespace

AttentionResult CpuKernels::paged_attention(const PagedAttention& input) const {
  const Profile::Section section("paged attention");
  expect_paged_attention(input);
  const int64_t sequences = input.sequences();
  const DType compute = input.qkv.scalar_type();
  AttentionResult result{uninitialized({1, sequences, input.heads(), input.head_dim()}, compute),
                         uninitialized({1, input.heads(), sequences})};
  if (result.output.numel() == 0) return result;
  if (input.new_slots.defined()) store_keys_and_values(input);
  const PagedWork work(input);
  for_each_part(std::ssize(work.threads), [&](int64_t thread) {
    HWY_DYNAMIC_DISPATCH(attend_to_blocks)(input, work, work.threads[thread], unit_for(compute));
  });
  for_each_range(sequences, work.memory.numel() / sequences,
                 [&](Range some) { HWY_DYNAMIC_DISPATCH(merge_blocks)(work, some, result); });
  return result;
}

}  // namespace weft
#endif
