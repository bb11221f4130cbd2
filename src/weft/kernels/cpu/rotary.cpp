#define HWY_TARGET_INCLUDE "weft/kernels/cpu/rotary.cpp"

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// `tokens` indexes the flattened [rows, tokens] dimensions.
void turn(Range tokens, const Tensor& x, const Tensor& cos, const Tensor& sin, bool inverse) {
  const Row all(x);
  const at::IntArrayRef sizes = x.sizes();
  const at::IntArrayRef strides = x.strides();
  const int64_t half = sizes[3] / 2;
  const Vector direction = splat(inverse ? -1 : 1);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row cosines = Row(cos).part(token * half, half);
    const Row sines = Row(sin).part(token * half, half);
    const int64_t start = token / sizes[1] * strides[0] + token % sizes[1] * strides[1];
    for (int64_t head = 0; head < sizes[2]; ++head) {
      const Row first = all.part(start + head * strides[2], half);
      const Row second = first.part(half, half);
      for (int64_t i = 0; i < half; i += lanes) {
        const Vector c = cosines.load(i);
        const Vector s = sines.load(i) * direction;
        const Vector a = first.load(i);
        const Vector b = second.load(i);
        first.store(i, hn::NegMulAdd(b, s, a * c));
        second.store(i, hn::MulAdd(a, s, b * c));
      }
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {

HWY_EXPORT(turn);

void CpuKernels::rotate(const Tensor& x, const Tensor& cos, const Tensor& sin, bool inverse) const {
  const Profile::Section section("RoPE");
  expect_dims("the tensor to rotate", x, 4);
  const DType compute = expect_compute_type("the tensor to rotate", x.scalar_type());
  expect_tensor("the tensor to rotate", x, x.sizes(), compute, Strides::last_contiguous);
  if (x.size(3) % 2 != 0) fail("head_dim is {}; rotation needs an even one", x.size(3));
  const Shape angles{x.size(0), x.size(1), x.size(3) / 2};
  expect_tensor("the RoPE cosines", cos, angles, at::kFloat);
  expect_tensor("the RoPE sines", sin, angles, at::kFloat);

  for_each_range(x.size(0) * x.size(1), x.size(2) * x.size(3),
                 [&](Range tokens) { HWY_DYNAMIC_DISPATCH(turn)(tokens, x, cos, sin, inverse); });
}

}  // namespace weft
#endif
