// The 32-bit mix() hash of constants.h, for each SIMD lane. Compiled once per instruction set, like
// simd.h, which must be included first.

#include "weft/kernels/optimizer_kernels.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {

using Words = hn::RebindToUnsigned<Floats>;
using Bits = hn::Vec<Words>;

HWY_INLINE Bits word(int64_t x) { return hn::Set(Words(), static_cast<uint32_t>(x)); }

HWY_INLINE Bits mix(Bits x) {
  x = hn::Xor(x, hn::ShiftRight<16>(x)) * word(first_mix_factor);
  x = hn::Xor(x, hn::ShiftRight<15>(x)) * word(second_mix_factor);
  return hn::Xor(x, hn::ShiftRight<15>(x));
}

/// Random bits for consecutive columns, one per lane, starting at `column`.
HWY_INLINE Bits mix_columns(Bits row_key, int64_t column) {
  return mix(hn::Xor(row_key, hn::Iota(Words(), 0) + word(column)));
}

}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();
