// Converts between the bytes of `adam8` and their levels, by arithmetic, since gathering from a
// table is slow. Include it after simd.h; like that, it has no include guard.

#include "weft/kernels/constants.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

/// A span of bytes, read and written as float32 vectors of whole numbers.
struct ByteRow {
  using Bytes = hn::Rebind<uint8_t, Floats>;
  using Integers = hn::RebindToSigned<Floats>;

  HWY_INLINE Vector load(int64_t i) const {
    return hn::ConvertTo(floats, hn::PromoteTo(Integers(), hn::LoadN(Bytes(), data + i, size - i)));
  }

  HWY_INLINE void store(int64_t i, Vector x) const {
    hn::StoreN(hn::DemoteTo(Bytes(), hn::ConvertTo(Integers(), x)), Bytes(), data + i, size - i);
  }

  uint8_t* data;
  int64_t size;
};

template <const adam8::Levels& levels>
HWY_INLINE Vector level_of(Vector number) {
  constexpr adam8::Levels::Decade lowest = levels.decades[0];
  // A decade's levels are from `count` to twice that in this numbering.
  const Vector shifted = number + splat(lowest.count - 1);
  Vector count = splat(lowest.count);
  Vector unit = splat(lowest.unit);
#pragma GCC unroll 8
  for (const adam8::Levels::Decade& decade : levels.decades) {
    const auto is_in = shifted >= splat(decade.count);
    count = hn::IfThenElse(is_in, splat(decade.count), count);
    unit = hn::IfThenElse(is_in, splat(decade.unit), unit);
  }
  const Vector level =
      unit * hn::MulAdd((shifted - count + splat(0.5F)) / count, splat(0.9F), splat(0.1F));
  return hn::IfThenElseZero(number > splat(0), hn::Min(level, splat(1)));
}

/// The number of the level nearest to x, which is from 0 to 1.
template <const adam8::Levels& levels>
HWY_INLINE Vector nearest_level(Vector x) {
  constexpr adam8::Levels::Decade lowest = levels.decades[0];
  Vector count = splat(lowest.count);
  Vector inverse_unit = splat(lowest.inverse_unit);
#pragma GCC unroll 8
  for (const adam8::Levels::Decade& decade : levels.decades) {
    const auto is_in = x > splat(decade.start);
    count = hn::IfThenElse(is_in, splat(decade.count), count);
    inverse_unit = hn::IfThenElse(is_in, splat(decade.inverse_unit), inverse_unit);
  }
  const Vector place = hn::MulAdd(x, inverse_unit, splat(-0.1F)) * count * splat(1 / 0.9F);
  const Vector index = hn::Clamp(hn::Floor(place), splat(0), count - splat(1));
  return hn::IfThenElseZero(x > splat(lowest.start), index + count - splat(lowest.count - 1));
}

HWY_INLINE Vector mean_level(Vector byte) {
  const Vector number = byte - splat(adam8::zero_mean);
  return hn::CopySign(level_of<adam8::mean_levels>(hn::Abs(number)), number);
}

HWY_INLINE Vector mean_byte(Vector x) {
  const Vector number = hn::CopySign(nearest_level<adam8::mean_levels>(hn::Abs(x)), x);
  return hn::Max(number + splat(adam8::zero_mean), splat(0));
}

HWY_INLINE Vector variance_level(Vector byte) { return level_of<adam8::variance_levels>(byte); }

HWY_INLINE Vector variance_byte(Vector x) {
  return hn::Max(nearest_level<adam8::variance_levels>(x),
                 hn::IfThenElseZero(x > splat(0), splat(1)));
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
