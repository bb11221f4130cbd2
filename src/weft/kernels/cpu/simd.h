// Vectors for the CPU kernels. A file defines HWY_TARGET_INCLUDE as its own name and includes this
// header once; Highway then compiles that file again for each instruction set, in a namespace of
// its own. That is why there is no include guard.

#include "weft/kernels/cpu/targets.h"
// The order of these includes matters.
#include <hwy/foreach_target.h>
#include <hwy/highway.h>

#include "weft/kernels/cpu/matrix.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

namespace hn = hwy::HWY_NAMESPACE;

using Floats = hn::ScalableTag<float>;
using Vector = hn::Vec<Floats>;

inline constexpr Floats floats;
inline constexpr int64_t lanes = hn::MaxLanes(floats);

HWY_INLINE Vector splat(float x) { return hn::Set(floats, x); }
HWY_INLINE Vector load(const float* from) { return hn::LoadU(floats, from); }
HWY_INLINE void store(float* to, Vector x) { hn::StoreU(x, floats, to); }
HWY_INLINE float sum_lanes(Vector x) { return hn::ReduceSum(floats, x); }

/// A perfect shuffle rotates the bits of an element's index by one place, so log₂(lanes) shuffles
/// swap its row and column.
HWY_INLINE void store_transposed(Vector (&rows)[lanes], float* to, int64_t stride) {
#pragma GCC unroll 4
  for (int transposed = 1; transposed < lanes; transposed *= 2) {
    Vector shuffled[lanes];
#pragma GCC unroll 8
    for (int i = 0; i < lanes / 2; ++i) {
      shuffled[2 * i] = hn::InterleaveWholeLower(floats, rows[i], rows[i + lanes / 2]);
      shuffled[2 * i + 1] = hn::InterleaveWholeUpper(floats, rows[i], rows[i + lanes / 2]);
    }
#pragma GCC unroll 16
    for (int i = 0; i < lanes; ++i) rows[i] = shuffled[i];
  }
#pragma GCC unroll 16
  for (int i = 0; i < lanes; ++i) store(to + i * stride, rows[i]);
}

/// A span of float32 or bfloat16 elements, read and written as float32 vectors. Lanes past the end
/// read as zero and are not written. Its callers are memory-bound, so the branches cost nothing.
class Row {
 public:
  Row(float* data, int64_t size) : data_(data), size_(size) {}

  /// Only as the base for `part`.
  explicit Row(const Matrix& x) : data_(x.data), is_bfloat16_(x.is_bfloat16) {}

  /// Spans all of a contiguous tensor. For a strided tensor, use it only as the base for `part`.
  explicit Row(const Tensor& x) {
    if (!x.defined()) return;
    data_ = x.data_ptr();
    size_ = x.numel();
    is_bfloat16_ = x.scalar_type() == at::kBFloat16;
  }

  bool present() const { return data_ != nullptr; }
  int64_t size() const { return size_; }

  /// Any part of a null row is null.
  HWY_INLINE Row part(int64_t offset, int64_t size) const {
    Row result = *this;
    if (present()) result.data_ = static_cast<char*>(data_) + offset * (is_bfloat16_ ? 2 : 4);
    result.size_ = size;
    return result;
  }

  HWY_INLINE Vector load(int64_t i) const {
    return is_bfloat16_ ? hn::PromoteTo(floats, load_as(Bfloat16s(), i)) : load_as(floats, i);
  }

  HWY_INLINE void store(int64_t i, Vector x) const {
    is_bfloat16_ ? store_as(Bfloat16s(), i, hn::DemoteTo(Bfloat16s(), x)) : store_as(floats, i, x);
  }

  HWY_INLINE void prefetch() const {
    for (int64_t byte = 0; byte < size_ * (is_bfloat16_ ? 2 : 4); byte += 64)
      __builtin_prefetch(static_cast<const char*>(data_) + byte, 0, 2);
  }

  /// Zeroes the lanes of x that would be past the end in `load(i)`.
  HWY_INLINE Vector trim(int64_t i, Vector x) const {
    return hn::IfThenElseZero(hn::FirstN(floats, std::min(lanes, size_ - i)), x);
  }

  /// Sets this row to `factor` times `source`.
  HWY_INLINE void assign(Row source, float factor = 1) const {
    for (int64_t i = 0; i < size_; i += lanes) store(i, source.load(i) * splat(factor));
  }

 private:
  using Bfloat16s = hn::Rebind<hwy::bfloat16_t, Floats>;

  template <typename Tag>
  HWY_INLINE hn::Vec<Tag> load_as(Tag tag, int64_t i) const {
    const auto* from = static_cast<const hn::TFromD<Tag>*>(data_) + i;
    return HWY_LIKELY(i + lanes <= size_) ? hn::LoadU(tag, from) : hn::LoadN(tag, from, size_ - i);
  }

  template <typename Tag>
  HWY_INLINE void store_as(Tag tag, int64_t i, hn::Vec<Tag> x) const {
    auto* to = static_cast<hn::TFromD<Tag>*>(data_) + i;
    HWY_LIKELY(i + lanes <= size_) ? hn::StoreU(x, tag, to) : hn::StoreN(x, tag, to, size_ - i);
  }

  void* data_ = nullptr;
  int64_t size_ = 0;
  bool is_bfloat16_ = false;
};

inline float dot(Row a, Row b) {
  Vector total = splat(0);
  for (int64_t i = 0; i < a.size(); i += lanes) total = hn::MulAdd(a.load(i), b.load(i), total);
  return sum_lanes(total);
}

/// eˣ = 2ⁿ eʳ, where r is within ln 2 / 2 of zero.
struct ReducedExponent {
  HWY_INLINE explicit ReducedExponent(Vector x) {
    // Adding 1.5 × 2²³ rounds, and leaves n plus the exponent's bias in the low bits.
    const Vector shifter = splat(0x1.8p23F + 127);
    const Vector shifted = hn::MulAdd(x, splat(0x1.715476p0F), shifter);
    const Vector n = shifted - shifter;
    const auto bits = hn::BitCast(hn::RebindToUnsigned<Floats>(), shifted);
    power = hn::BitCast(floats, hn::ShiftLeft<23>(bits));
    // ln 2 is split into two terms, so that the first times n is exact.
    r = hn::NegMulAdd(n, splat(0x1.7f7d1cp-20F), hn::NegMulAdd(n, splat(0x1.62e4p-1F), x));
  }

  /// (eʳ - 1) / r by Taylor's series, given the coefficient of r⁵.
  HWY_INLINE Vector growth(Vector highest) const {
    Vector series = hn::MulAdd(r, highest, splat(1.F / 120));
    series = hn::MulAdd(series, r, splat(1.F / 24));
    series = hn::MulAdd(series, r, splat(1.F / 6));
    series = hn::MulAdd(series, r, splat(1.F / 2));
    return hn::MulAdd(series, r, splat(1));
  }

  Vector power;  ///< 2ⁿ
  Vector r;
};

/// eˣ for x up to 88, to a few units in the last place. Highway's own Exp turns NaN into 0, which
/// would hide a diverged run.
HWY_INLINE Vector exponential(Vector x) {
  const ReducedExponent e(x);
  const Vector series = hn::MulAdd(e.growth(splat(1.F / 720)), e.r, splat(1));
  return hn::IfThenZeroElse(x < splat(-87), series * e.power);
}

/// Accurate to a few units in the last place, even near 0: e²ˣ - 1 is computed as expm1 does.
HWY_INLINE Vector hyperbolic_tangent(Vector x) {
  const Vector size = hn::Abs(x);
  const Vector saturated = splat(10);
  const ReducedExponent e(hn::IfThenElse(size > saturated, saturated, size) * splat(2));
  const Vector small = e.r * e.growth(hn::MulAdd(e.r, splat(1.F / 5040), splat(1.F / 720)));
  const Vector less_one = hn::MulAdd(e.power, small, e.power - splat(1));
  return hn::CopySign(less_one / (less_one + splat(2)), x);
}

/// Every activation is x times a gate.
struct Gate {
  Vector value;
  Vector slope;
};

HWY_INLINE Gate sigmoid(Vector x) {
  const Vector decay = exponential(hn::Neg(hn::Abs(x)));
  const Vector upper = splat(1) / (splat(1) + decay);
  const Vector lower = decay * upper;
  return {hn::IfThenElse(x < splat(0), lower, upper), lower * upper};
}

/// x becomes cap × tanh(x / cap).
class SoftCap {
 public:
  explicit SoftCap(double cap) : cap_(splat(cap)), inverse_(splat(1 / cap)) {}

  HWY_INLINE Vector operator()(Vector x) const { return cap_ * hyperbolic_tangent(x * inverse_); }

  /// The derivative, from the result. In this form it is exactly 0 at the cap.
  HWY_INLINE Vector slope_at(Vector capped) const {
    return ((cap_ - capped) * inverse_) * ((cap_ + capped) * inverse_);
  }

 private:
  Vector cap_;
  Vector inverse_;
};

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
