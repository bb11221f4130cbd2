// Flash attention with the scores held as [keys, columns]. Each vector lane follows one column, so
// the softmax needs no sums across lanes, and keys and values need no transposing.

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

/// A tile of a tensor shaped like q, both ways round.
struct TileBuffer {
  explicit TileBuffer(int64_t padded)
      : by_column(tile_columns, padded), by_dim(padded, tile_columns) {
    by_column.clear();
  }

  Buffer by_column;
  Buffer by_dim;
};

/// What both passes do with a share. Its keys and values are copied side by side as float32,
/// since the stride of a fused product can map all of them to one set of the cache.
class ShareWalk {
 public:
  ShareWalk(const AttentionWork& work, const AttentionShare& share)
      : work_(work),
        share_(share),
        head_dim_(work.heads.q.size(3)),
        padded_(padded_head_dim(head_dim_)),
        keys_(pack(work.heads.k)),
        values_(pack(work.heads.v)) {
    if (work.mask.key_bias.defined()) bias_.emplace(work.mask.key_bias, share, work.plan.group);
  }

  void forward() {
    const TileBuffer queries(padded_);
    const TileBuffer output(padded_);
    const Buffer scores(block_keys, tile_columns);
    for (const QueryTile& tile : share_.tiles) {
      enter(tile);
      gather(work_.heads.q, work_.mask.scale, queries);
      output.by_dim.clear();
      PerColumn<float> maxima;
      PerColumn<float> sums{};
      maxima.fill(std::numeric_limits<float>::lowest());  // -∞ would make NaN of a hidden block.
      for (Range keys = block_at(tile.keys.begin); !keys.empty(); keys = block_at(keys.end)) {
        score(keys_, keys, queries, scores);
        if (work_.mask.soft_cap) cap_scores(*work_.mask.soft_cap, scores, keys.size(), width_);
        if (bias_) bias_->add_to(scores, keys, tile.columns);
        hide(scores, keys, -infinity);
        advance_softmax(scores, keys.size(), maxima, sums, output.by_dim);
        add_weighted(values_, keys, scores, output);
      }
      PerColumn<float> factors;
      for (int64_t c = 0; c < count_; ++c) {
        factors[c] = ends_[c] == begins_[c] ? 0 : 1 / sums[c];
        *log_sum_exp(c) = maxima[c] + std::log(sums[c]);
      }
      scatter(output, factors, work_.attended.output);
    }
  }

  void backward(const ShareGradients& gradients) {
    const TileBuffer queries(padded_);
    const TileBuffer upstream(padded_);
    const TileBuffer query_gradient(padded_);
    const Buffer weights(block_keys, tile_columns);
    const Buffer slopes(block_keys, tile_columns);
    const std::optional<double> cap = work_.mask.soft_cap;
    const PerColumn<float> zeros{};
    PerColumn<float> scales;
    scales.fill(work_.mask.scale);
    for (const QueryTile& tile : share_.tiles) {
      enter(tile);
      gather(work_.heads.q, work_.mask.scale, queries);
      gather(gradients.output, 1, upstream);
      query_gradient.by_dim.clear();
      PerColumn<float> normalizers{};
      PerColumn<float> expected{};
      for (int64_t c = 0; c < count_; ++c) {
        normalizers[c] = *log_sum_exp(c);
        expected[c] = dot(column(work_.attended.output, c), {upstream.by_column[c], head_dim_});
      }
      for (Range keys = block_at(tile.keys.begin); !keys.empty(); keys = block_at(keys.end)) {
        score(keys_, keys, queries, weights);
        score(values_, keys, upstream, slopes);
        if (cap) cap_scores_and_slopes(*cap, weights, slopes, expected, keys.size(), width_);
        if (bias_) bias_->add_to(weights, keys, tile.columns);
        differentiate_softmax(weights, slopes, keys.size(), normalizers, cap ? zeros : expected);
        hide(weights, keys, 0);
        hide(slopes, keys, 0);
        add_to_keys(weights, keys, upstream, gradients.v);
        add_to_keys(slopes, keys, queries, gradients.k);
        add_weighted(keys_, keys, slopes, query_gradient);
      }
      scatter(query_gradient, scales, gradients.q);
    }
  }

 private:
  Buffer pack(const Tensor& x) const {
    Buffer packed(share_.keys.size(), head_dim_);
    const int64_t stride = x.stride(1);
    const Row head = Row(x).part(share_.row * x.stride(0) + share_.kv_head * x.stride(2), 0);
    for (int64_t i = 0; i < share_.keys.size(); ++i) {
      Row(packed[i], head_dim_).assign(head.part((share_.keys.begin + i) * stride, head_dim_));
    }
    return packed;
  }

  void enter(const QueryTile& tile) {
    const int64_t group = work_.plan.group;
    count_ = tile.columns.size();
    width_ = round_up(count_, lanes);
    seen_by_any_ = tile.keys.end;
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

  Range block_at(int64_t key) const { return {key, std::min(key + block_keys, seen_by_any_)}; }

  Row column(const Tensor& x, int64_t c) const {
    const at::IntArrayRef strides = x.strides();
    return Row(x).part(share_.row * strides[0] + queries_[c] * strides[1] + heads_[c] * strides[2],
                       head_dim_);
  }

  float* log_sum_exp(int64_t c) const {
    const Tensor& all = work_.attended.log_sum_exp;
    return all.data_ptr<float>() + (share_.row * all.size(1) + heads_[c]) * all.size(2) +
           queries_[c];
  }

  /// Lanes past the tile's columns hold leftovers, which never reach another lane or a result.
  void gather(const Tensor& x, float factor, const TileBuffer& to) const {
    for (int64_t c = 0; c < count_; ++c)
      Row(to.by_column[c], head_dim_).assign(column(x, c), factor);
    transpose(to.by_column[0], padded_, width_, padded_, to.by_dim[0], tile_columns);
  }

  void scatter(const TileBuffer& from, const PerColumn<float>& factors, const Tensor& x) const {
    transpose(from.by_dim[0], tile_columns, padded_, width_, from.by_column[0], padded_);
    for (int64_t c = 0; c < count_; ++c)
      column(x, c).assign({from.by_column[c], head_dim_}, factors[c]);
  }

  /// scores[key, column] = packed[key] · tile[column]
  void score(const Buffer& packed, Range keys, const TileBuffer& tile, const Buffer& scores) const {
    multiply_tile({packed[keys.begin - share_.keys.begin], head_dim_, 1, tile.by_dim[0], scores[0],
                   tile_columns, keys.size(), head_dim_, width_, /*accumulate=*/false});
  }

  /// tile[column] += Σ scores[key, column] × packed[key]
  void add_weighted(const Buffer& packed, Range keys, const Buffer& scores,
                    const TileBuffer& tile) const {
    multiply_tile({packed[keys.begin - share_.keys.begin], 1, head_dim_, scores[0], tile.by_dim[0],
                   tile_columns, head_dim_, keys.size(), width_, /*accumulate=*/true});
  }

  /// totals[key] += Σ scores[key, column] × tile[column]
  void add_to_keys(const Buffer& scores, Range keys, const TileBuffer& tile,
                   const Tensor& totals) const {
    float* first = totals.data_ptr<float>() + (keys.begin - share_.keys.begin) * padded_;
    multiply_tile({scores[0], tile_columns, 1, tile.by_column[0], first, padded_, keys.size(),
                   count_, padded_, /*accumulate=*/true});
  }

  /// Sets the scores of keys that a column does not see.
  void hide(const Buffer& scores, Range keys, float value) const {
    const hn::RebindToSigned<Floats> integers;
    for (int64_t key = keys.begin; key < keys.end; ++key) {
      if (seen_by_all_.begin <= key && key < seen_by_all_.end) continue;
      const auto here = hn::Set(integers, key);
      float* row = scores[key - keys.begin];
      for (int64_t c = 0; c < width_; c += lanes) {
        const auto seen = hn::AndNot(here < hn::Load(integers, &begins_[c]),
                                     here < hn::Load(integers, &ends_[c]));
        store(row + c, hn::IfThenElse(hn::RebindMask(floats, seen), load(row + c), splat(value)));
      }
    }
  }

  /// Turns a block of scores into e^(score - the maximum so far), and rescales what came before.
  void advance_softmax(const Buffer& scores, int64_t keys, PerColumn<float>& maxima,
                       PerColumn<float>& sums, const Buffer& output) const {
    for (int64_t c = 0; c < width_; c += lanes) {
      float* const begin = scores[0] + c;
      float* const end = begin + keys * tile_columns;
      const Vector before = load(&maxima[c]);
      Vector maximum = before;
      for (float* at = begin; at < end; at += tile_columns) maximum = hn::Max(load(at), maximum);
      const Vector decay = exponential(before - maximum);
      Vector sum = splat(0);
      for (float* at = begin; at < end; at += tile_columns) {
        const Vector weight = exponential(load(at) - maximum);
        store(at, weight);
        sum += weight;
      }
      store(&maxima[c], maximum);
      store(&sums[c], hn::MulAdd(load(&sums[c]), decay, sum));
      float* const output_end = output[head_dim_];
      for (float* at = output[0] + c; at < output_end; at += tile_columns)
        store(at, load(at) * decay);
    }
  }

  /// Turns scores into probabilities, and the probabilities' gradient into the scores'.
  void differentiate_softmax(const Buffer& weights, const Buffer& slopes, int64_t keys,
                             const PerColumn<float>& normalizers,
                             const PerColumn<float>& expected) const {
    for (int64_t c = 0; c < width_; c += lanes) {
      const Vector normalizer = load(&normalizers[c]);
      const Vector baseline = load(&expected[c]);
      float* weight = weights[0] + c;
      float* slope = slopes[0] + c;
      for (int64_t key = 0; key < keys; ++key, weight += tile_columns, slope += tile_columns) {
        const Vector probability = exponential(load(weight) - normalizer);
        store(weight, probability);
        store(slope, probability * (load(slope) - baseline));
      }
    }
  }

  const AttentionWork& work_;
  const AttentionShare& share_;
  int64_t head_dim_;
  int64_t padded_;
  Buffer keys_;
  Buffer values_;
  std::optional<KeyBias> bias_;

  // The tile in hand.
  int64_t count_ = 0;  ///< of columns
  int64_t width_ = 0;  ///< the count, rounded up to whole vectors
  Range seen_by_all_;  ///< these keys need no mask
  int64_t seen_by_any_ = 0;
  PerColumn<int64_t> queries_{};
  PerColumn<int64_t> heads_{};
  PerColumn<int32_t> begins_{};  ///< of the visible keys
  PerColumn<int32_t> ends_{};
};

void walk_forward(const AttentionWork& work, const AttentionShare& share) {
  ShareWalk(work, share).forward();
}

void walk_backward(const AttentionWork& work, const AttentionShare& share,
                   const ShareGradients& gradients) {
  ShareWalk(work, share).backward(gradients);
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(walk_forward);
HWY_EXPORT(walk_backward);

void attend_share(const AttentionWork& work, const AttentionShare& share) {
  HWY_DYNAMIC_DISPATCH(walk_forward)(work, share);
}

void attend_share_backward(const AttentionWork& work, const AttentionShare& share,
                           const ShareGradients& gradients) {
  HWY_DYNAMIC_DISPATCH(walk_backward)(work, share, gradients);
}

}  // namespace weft
#endif
