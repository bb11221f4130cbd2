// Flash attention with the scores stored as [keys, columns]. Each SIMD lane follows one column, so
// the softmax needs no cross-lane sums. Keys are processed in pairs, as bfloat16 matmuls require,
// or in whole tiles for AMX; an extra key is masked like any other.

#define HWY_TARGET_INCLUDE "weft/kernels/cpu/attention_tiles.cpp"

#include "weft/kernels/cpu/attention_tiles.h"

#include <cmath>
#include <limits>

#include "weft/kernels/cpu/attention_scores.h"
#include "weft/kernels/cpu/transpose.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

constexpr int64_t block_keys = 96;
constexpr float infinity = std::numeric_limits<float>::infinity();

/// A tile of a tensor shaped like q, in the layouts needed for the right operand of each matmul.
template <typename Words>
struct InputTile {
  explicit InputTile(int64_t padded)
      : by_column(tile_columns, padded), by_dim(padded / Words::per_word, tile_columns) {}

  PackedOperand<Words> by_column;
  Buffer by_dim;
};

/// An output tile, and its transpose.
struct ResultTile {
  explicit ResultTile(int64_t padded)
      : by_column(tile_columns, padded), by_dim(padded, tile_columns) {}

  Buffer by_column;
  Buffer by_dim;
};

/// The forward and backward passes over one share. Its keys and values are first packed
/// contiguously, because the stride of a fused QKV projection can map all of them to one cache set.
template <typename Words>
class ShareWalk {
 public:
  ShareWalk(const AttentionWork& work, const AttentionShare& share)
      : work_(work),
        share_(share),
        head_dim_(work.heads.q.size(3)),
        padded_(padded_head_dim(head_dim_, work.unit)),
        unit_(work.unit.amx != nullptr ? 2 * amx_tile : 2) {
    if (work.mask.key_bias.defined()) bias_.emplace(work.mask.key_bias, share, work.plan.group);
  }

  void forward() {
    const Buffer all_keys = by_key(work_.heads.k);
    const Buffer all_values = by_dim(work_.heads.v);
    const InputTile<Words> queries(padded_);
    const ResultTile output(padded_);
    const Buffer scores(block_keys, tile_columns);
    const PackedOperand<Words> weights(scores);
    for (const QueryTile& tile : share_.tiles) {
      enter(tile);
      gather(q_, queries);
      prefetch_next(q_);
      prefetch_next(output_);
      output.by_dim.clear();
      PerColumn<float> maxima;
      PerColumn<float> sums{};
      maxima.fill(std::numeric_limits<float>::lowest());  // -∞ would give NaN for a masked block.
      for (Range keys = first_block(tile); !keys.empty(); keys = block_at(keys.end)) {
        score(all_keys, keys, queries, scores);
        if (work_.mask.soft_cap) cap_scores(*work_.mask.soft_cap, scores, keys.size(), width_);
        if (bias_) bias_->add_to(scores, keys.overlap(share_.keys), tile.columns);
        hide(scores, keys);
        advance_softmax(scores, keys.size(), maxima, sums, output.by_dim, weights);
        add_weighted(all_values, keys, weights, output);
      }
      PerColumn<float> factors;
      for (int64_t c = 0; c < count_; ++c) {
        factors[c] = ends_[c] == begins_[c] ? 0 : 1 / sums[c];
        *log_sum_exp(c) = maxima[c] + std::log(sums[c]);
      }
      scatter(output, factors, output_);
    }
  }

  /// The slopes (gradients of the probabilities) include the softmax scale, so the gradients of q
  /// and k need no further scaling.
  void backward(const ShareGradients& gradients) {
    const Buffer all_keys = by_key(work_.heads.k);
    const Buffer all_values = by_key(work_.heads.v);
    const Buffer keys_by_dim = by_dim(work_.heads.k);
    const InputTile<Words> queries(padded_);
    const Columns output_gradient(gradients.output);
    const Columns q_gradient(gradients.q);
    const InputTile<Words> upstream(padded_);
    const ResultTile query_gradient(padded_);
    const Buffer scores(block_keys, tile_columns);
    const Buffer slopes(block_keys, tile_columns);
    const PackedOperand<Words> weights(scores);
    const PackedOperand<Words> score_gradients(slopes);
    const std::optional<double> cap = work_.mask.soft_cap;
    const PerColumn<float> zeros{};
    PerColumn<float> ones;
    ones.fill(1);
    float* const of_keys = gradients.keys_and_values.data_ptr<float>();
    float* const of_values = of_keys + share_.keys.size() * padded_;
    std::fill_n(of_keys, gradients.keys_and_values.numel(), 0.F);
    for (const QueryTile& tile : share_.tiles) {
      enter(tile);
      gather(q_, queries);
      gather(output_gradient, upstream);
      for (const Columns& x : {q_, output_, output_gradient, q_gradient}) prefetch_next(x);
      query_gradient.by_dim.clear();
      PerColumn<float> normalizers;
      PerColumn<float> expected{};
      normalizers.fill(infinity);  // probability 0 for padding and fully masked columns
      for (int64_t c = 0; c < count_; ++c) {
        if (*log_sum_exp(c) != -infinity) normalizers[c] = *log_sum_exp(c);
        expected[c] = work_.mask.scale * dot(column(output_, c), column(output_gradient, c));
      }
      for (Range keys = first_block(tile); !keys.empty(); keys = block_at(keys.end)) {
        score(all_keys, keys, queries, scores);
        score(all_values, keys, upstream, slopes);
        if (cap) cap_scores_and_slopes(*cap, scores, slopes, expected, keys.size(), width_);
        if (bias_) bias_->add_to(scores, keys.overlap(share_.keys), tile.columns);
        hide(scores, keys);
        differentiate_softmax({scores, normalizers, weights},
                              {slopes, cap ? zeros : expected, score_gradients}, keys.size());
        add_to_keys(weights, keys, upstream, of_values);
        add_to_keys(score_gradients, keys, queries, of_keys);
        add_weighted(keys_by_dim, keys, score_gradients, query_gradient);
      }
      scatter(query_gradient, ones, q_gradient);
    }
  }

 private:
  static int64_t words(int64_t numbers) { return divide_up(numbers, Words::per_word); }

  /// The share's keys or values.
  Matrix matrix_of(const Tensor& x) const {
    const Matrix row{x.data_ptr(), 0, 0, 1, false, x.scalar_type() == at::kBFloat16};
    Matrix head = row.block({share_.row * x.stride(0) + share_.kv_head * x.stride(2), 0}, {});
    head.stride = x.stride(1);
    return head.block(share_.keys, {0, head_dim_});
  }

  /// [keys, head_dim in words]
  Buffer by_key(const Tensor& x) const {
    const int64_t width = round_up(words(padded_), lanes);
    Buffer packed(round_up(share_.keys.size(), 2 * amx_tile), width);
    pack<Words, true>(matrix_of(x), {packed[0], packed.rows(), width, width});
    return packed;
  }

  /// [blocks × head_dim, the block's keys in words]
  Buffer by_dim(const Tensor& x) const {
    const Matrix all = matrix_of(x).t();
    constexpr int64_t width = block_keys / Words::per_word;
    Buffer packed(divide_up(all.columns, block_keys) * padded_, width);
    pack<Words, true>(all, {packed[0], padded_, packed.rows() / padded_ * width, width});
    return packed;
  }

  void enter(const QueryTile& tile) {
    const int64_t group = work_.plan.group;
    count_ = tile.columns.size();
    width_ = round_up(count_, std::max(lanes, unit_));
    end_of_blocks_ = share_.keys.begin + round_up(tile.keys.end - share_.keys.begin, unit_);
    seen_by_all_ = tile.keys;
    for (int64_t c = 0; c < count_; ++c) {
      queries_[c] = (tile.columns.begin + c) / group;
      heads_[c] = share_.kv_head * group + (tile.columns.begin + c) % group;
      const Range visible = work_.plan.visible[share_.row][queries_[c]];
      begins_[c] = visible.begin;
      ends_[c] = visible.end;
      seen_by_all_ = seen_by_all_.overlap(visible);
    }
  }

  Range block_at(int64_t key) const {
    const int64_t rest = block_keys - (key - share_.keys.begin) % block_keys;
    return {key, std::min(key + rest, end_of_blocks_)};
  }

  Range first_block(const QueryTile& tile) const {
    if (tile.keys.empty()) return {};
    return block_at(tile.keys.begin - (tile.keys.begin - share_.keys.begin) % unit_);
  }

  /// A tensor shaped like q.
  struct Columns {
    explicit Columns(const Tensor& x) : all(x), strides{x.stride(0), x.stride(1), x.stride(2)} {}

    Row all;
    std::array<int64_t, 3> strides;
  };

  HWY_INLINE Row column(const Columns& x, int64_t c) const {
    const auto [of_row, of_query, of_head] = x.strides;
    return x.all.part(share_.row * of_row + queries_[c] * of_query + heads_[c] * of_head,
                      head_dim_);
  }

  /// The next tile's queries lie too far apart for the hardware to see them coming.
  void prefetch_next(const Columns& x) const {
    const auto [of_row, of_query, of_head] = x.strides;
    const int64_t group = work_.plan.group;
    const int64_t last = queries_[count_ - 1];
    for (int64_t query = last + 1; query < std::min(last + 2 + tile_columns / group, all_queries_);
         ++query) {
      x.all
          .part(share_.row * of_row + query * of_query + share_.kv_head * group * of_head,
                group * head_dim_)
          .prefetch();
    }
  }

  float* log_sum_exp(int64_t c) const {
    return log_sum_exps_ + heads_[c] * all_queries_ + queries_[c];
  }

  /// Lanes past the tile's columns get zeros.
  void gather(const Columns& x, const InputTile<Words>& to) const {
    const auto row = [&](int64_t c) { return c < count_ ? column(x, c) : Row(nullptr, 0); };
    for (int64_t c = 0; c < width_; c += 2) to.by_column.put_rows(c, padded_, row(c), row(c + 1));
    transpose(to.by_column.across[0], words(padded_), width_, words(padded_), to.by_dim[0],
              tile_columns);
  }

  void scatter(const ResultTile& from, const PerColumn<float>& factors, const Columns& x) const {
    transpose(from.by_dim[0], tile_columns, padded_, width_, from.by_column[0], padded_);
    for (int64_t c = 0; c < count_; ++c)
      column(x, c).assign({from.by_column[c], head_dim_}, factors[c]);
  }

  /// scores[key, column] = scale × packed[key] · tile[column]
  void score(const Buffer& packed, Range keys, const InputTile<Words>& tile,
             const Buffer& scores) const {
    multiply({packed[keys.begin - share_.keys.begin], packed.stride(), tile.by_dim[0], tile_columns,
              scores[0], tile_columns, keys.size(), words(round_up(head_dim_, unit_)), width_,
              /*accumulate=*/false});
  }

  /// tile[column] += Σ weights[key, column] × packed[key]
  void add_weighted(const Buffer& packed, Range keys, const PackedOperand<Words>& weights,
                    const ResultTile& tile) const {
    const int64_t first = keys.begin - share_.keys.begin;
    multiply({packed[first / block_keys * padded_] + words(first % block_keys), packed.stride(),
              weights.down[0], tile_columns, tile.by_dim[0], tile_columns,
              round_up(head_dim_, unit_), words(keys.size()), width_, /*accumulate=*/true});
  }

  /// totals[key] += Σ weights[key, column] × tile[column]
  void add_to_keys(const PackedOperand<Words>& weights, Range keys, const InputTile<Words>& tile,
                   float* totals) const {
    float* first = totals + (keys.begin - share_.keys.begin) * padded_;
    multiply({weights.across[0], words(tile_columns), tile.by_column.down[0], padded_, first,
              padded_, keys.overlap(share_.keys).size(), words(round_up(count_, unit_)), padded_,
              /*accumulate=*/true});
  }

  /// Without `accumulate`, the result is scaled for the softmax.
  void multiply(TileMatmul tile) const {
    const auto scale = static_cast<float>(work_.mask.scale);
    if (const int64_t rows = tile.rows / amx_tile * amx_tile;
        work_.unit.amx != nullptr && rows > 0) {
      TileMatmul whole_tiles = tile;
      whole_tiles.rows = rows;
      work_.unit.amx(whole_tiles);
      for (int64_t row = 0; row < rows && !tile.accumulate; ++row) {
        const Row scores(tile.result + row * tile.result_stride, tile.columns);
        scores.assign(scores, scale);
      }
      tile.left += rows * tile.left_stride;
      tile.result += rows * tile.result_stride;
      tile.rows -= rows;
    }
    multiply_tile<Words>(tile, scale);
  }

  /// Sets the scores of keys that a column does not see to -∞.
  void hide(const Buffer& scores, Range keys) const {
    const hn::RebindToSigned<Floats> integers;
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      if (seen_by_all_.begin <= key && key < seen_by_all_.end) continue;
      const auto here = hn::Set(integers, key);
      float* row = scores[key - keys.begin];
      for (int64_t c = 0; c < width_; c += lanes) {
        const auto seen = hn::AndNot(here < hn::Load(integers, &begins_[c]),
                                     here < hn::Load(integers, &ends_[c]));
        store(row + c,
              hn::IfThenElse(hn::RebindMask(floats, seen), load(row + c), splat(-infinity)));
      }
    }
  }

  /// One step of the online softmax: the weights become e^(score - running maximum), and the
  /// earlier sums and outputs are rescaled.
  void advance_softmax(const Buffer& scores, int64_t keys, PerColumn<float>& maxima,
                       PerColumn<float>& sums, const Buffer& output,
                       const PackedOperand<Words>& weights) const {
    for (int64_t c = 0; c < width_; c += lanes) {
      const float* const begin = scores[0] + c;
      const auto score_of = [begin](int64_t key)
                                HWY_ATTR { return load(begin + key * tile_columns); };
      const Vector before = load(&maxima[c]);
      Vector maximum = before;
      for (int64_t key = 0; key < keys; key += 2) {
        maximum = hn::Max(hn::Max(score_of(key), score_of(key + 1)), maximum);
      }
      const Vector decay = exponential(before - maximum);
      Vector sum = splat(0);
      for (int64_t key = 0; key < keys; key += 2) {
        const Vector first = exponential(score_of(key) - maximum);
        const Vector second = exponential(score_of(key + 1) - maximum);
        weights.template put</*also_across=*/false>(key, c, first, second);
        sum += first + second;
      }
      store(&maxima[c], maximum);
      store(&sums[c], hn::MulAdd(load(&sums[c]), decay, sum));
      float* const output_end = output[head_dim_];
      for (float* at = output[0] + c; at < output_end; at += tile_columns)
        store(at, load(at) * decay);
    }
  }

  /// A block, what to subtract from each of its columns, and where its result goes.
  struct Shifted {
    const Buffer& block;
    const PerColumn<float>& shifts;
    const PackedOperand<Words>& result;
  };

  /// Turns the scores into probabilities, and the probabilities' gradient into the scores'
  /// gradient.
  void differentiate_softmax(const Shifted& scores, const Shifted& slopes, int64_t keys) const {
    for (int64_t c = 0; c < width_; c += lanes) {
      const Vector normalizer = load(&scores.shifts[c]);
      const Vector baseline = load(&slopes.shifts[c]);
      const float* score = scores.block[0] + c;
      const float* slope = slopes.block[0] + c;
      for (int64_t key = 0; key < keys;
           key += 2, score += 2 * tile_columns, slope += 2 * tile_columns) {
        const Vector first = exponential(load(score) - normalizer);
        const Vector second = exponential(load(score + tile_columns) - normalizer);
        scores.result.put(key, c, first, second);
        slopes.result.put(key, c, first * (load(slope) - baseline),
                          second * (load(slope + tile_columns) - baseline));
      }
    }
  }

  const AttentionWork& work_;
  const AttentionShare& share_;
  int64_t head_dim_;
  int64_t padded_;
  int64_t unit_;  ///< the depth of each matmul is padded to a multiple of this
  Columns q_{work_.heads.q};
  Columns output_{work_.attended.output};
  int64_t all_queries_ = work_.heads.q.size(1);
  float* log_sum_exps_ = work_.attended.log_sum_exp.data_ptr<float>() +
                         share_.row * work_.heads.q.size(2) * all_queries_;
  std::optional<KeyBias> bias_;

  // State of the current tile.
  int64_t count_ = 0;  ///< number of columns
  int64_t width_ = 0;  ///< the count, rounded up to whole vectors
  Range seen_by_all_;  ///< these keys need no mask
  int64_t end_of_blocks_ = 0;
  PerColumn<int64_t> queries_{};
  PerColumn<int64_t> heads_{};
  PerColumn<int32_t> begins_{};  ///< first visible key of each column
  PerColumn<int32_t> ends_{};
};

/// Calls `visit` with a `ShareWalk` in the word format of the matmul unit.
template <typename Visit>
void with_walk(const AttentionWork& work, const AttentionShare& share, const Visit& visit) {
  work.unit.is_bfloat16 ? visit(ShareWalk<Pairs>(work, share))
                        : visit(ShareWalk<Singles>(work, share));
}

void walk_forward(const AttentionWork& work, const AttentionShare& share) {
  with_walk(work, share, [](auto walk) HWY_ATTR { walk.forward(); });
}

void walk_backward(const AttentionWork& work, const AttentionShare& share,
                   const ShareGradients& gradients) {
  with_walk(work, share, [&](auto walk) HWY_ATTR { walk.backward(gradients); });
}

void collect(const AttentionWork& work, const std::vector<Tensors>& of_shares, Range keys,
             const Heads& gradients) {
  const int64_t head_dim = gradients.k.size(3);
  const int64_t padded = padded_head_dim(head_dim, work.unit);
  const int64_t kv_heads = gradients.k.size(2);
  // [rows × kv_heads × k and v × keys, padded]
  const Buffer totals(gradients.k.size(0) * kv_heads * 2 * keys.size(), padded);
  totals.clear();
  const auto total_of = [&](int64_t row, int64_t head, int64_t kind, int64_t key) {
    return totals[((row * kv_heads + head) * 2 + kind) * keys.size() + key - keys.begin];
  };
  for (size_t thread = 0; thread < of_shares.size(); ++thread) {
    for (size_t index = 0; index < of_shares[thread].size(); ++index) {
      const AttentionShare& share = work.plan.threads[thread][index];
      const Range both = share.keys.overlap(keys);
      for (int64_t kind = 0; kind < 2 && !both.empty(); ++kind) {
        const float* from = of_shares[thread][index].const_data_ptr<float>() +
                            (kind * share.keys.size() + both.begin - share.keys.begin) * padded;
        float* to = total_of(share.row, share.kv_head, kind, both.begin);
        for (int64_t i = 0; i < both.size() * padded; i += lanes)
          store(to + i, load(to + i) + load(from + i));
      }
    }
  }
  for (const int64_t kind : {0, 1}) {
    const Tensor& x = kind == 0 ? gradients.k : gradients.v;
    const Row all(x);
    const at::IntArrayRef strides = x.strides();
    for (int64_t row = 0; row < x.size(0); ++row) {
      for (int64_t key = keys.begin; key < keys.end; ++key) {
        for (int64_t head = 0; head < kv_heads; ++head) {
          all.part(row * strides[0] + key * strides[1] + head * strides[2], head_dim)
              .assign({total_of(row, head, kind, key), head_dim});
        }
      }
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(walk_forward);
HWY_EXPORT(walk_backward);
HWY_EXPORT(collect);

void attend_share(const AttentionWork& work, const AttentionShare& share) {
  HWY_DYNAMIC_DISPATCH(walk_forward)(work, share);
}

void attend_share_backward(const AttentionWork& work, const AttentionShare& share,
                           const ShareGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(walk_backward)(work, share, gradients);
}

void collect_key_gradients(const AttentionWork& work, const std::vector<Tensors>& of_shares,
                           Range keys, const Heads& gradients) {
  HWY_DYNAMIC_DISPATCH(collect)(work, of_shares, keys, gradients);
}

}  // namespace weft
#endif
