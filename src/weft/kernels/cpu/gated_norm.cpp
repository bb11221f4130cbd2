#define HWY_TARGET_INCLUDE "weft/kernels/cpu/gated_norm.cpp"

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/partial_sums.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// With `gradient` undefined this is the forward pass, and `result.x` is its output. Otherwise it
/// adds to `result.weight`.
void run_gated_norm(Range tokens, const GatedNorm& input, const Tensor& gradient,
                    const GatedNormGradients& result) {
  const int64_t width = input.x.size(1);
  const int64_t size = input.group_size;
  const int64_t padded = round_up(size, lanes);
  const bool gates_first = input.gates_first;
  const Tensor scratch = uninitialized({3, padded});
  auto* const values = scratch.data_ptr<float>();  // what is normalized
  float* const gates = values + padded;
  float* const slopes = gates + padded;
  const Row all_x(input.x);
  const Row all_gates(input.gate);
  const Row upstreams(gradient);
  const int64_t x_stride = input.x.stride(0);
  const int64_t gate_stride = input.gate.stride(0);
  for (int64_t start = tokens.begin * width; start < tokens.end * width; start += size) {
    const int64_t token = start / width;
    const int64_t column = start % width;
    const Row x = all_x.part(token * x_stride + column, size);
    const Row z = all_gates.part(token * gate_stride + column, size);
    const Row weight = Row(input.weight).part(column, size);
    const Row output = Row(result.x).part(start, size);
    Vector squares = splat(0);
    for (int64_t i = 0; i < size; i += lanes) {
      const Vector logit = z.load(i);
      const Gate gate = sigmoid(logit);
      const Vector value = gates_first ? x.load(i) * logit * gate.value : x.load(i);
      store(values + i, value);
      store(gates + i, logit * gate.value);
      store(slopes + i, hn::MulAdd(logit, gate.slope, gate.value));
      squares = hn::MulAdd(value, value, squares);
    }
    const Vector factor = splat(1 / std::sqrt(sum_lanes(squares) / size + input.epsilon));
    const auto gate_after = [&](int64_t i)
                                HWY_ATTR { return gates_first ? splat(1) : load(gates + i); };
    if (!upstreams.present()) {
      for (int64_t i = 0; i < size; i += lanes)
        output.store(i, load(values + i) * factor * weight.load(i) * gate_after(i));
      continue;
    }

    const Row upstream = upstreams.part(start, size);
    const Row of_weight = Row(result.weight).part(column, size);
    const Row of_gate = Row(result.gate).part(start, size);
    Vector along_x = splat(0);
    for (int64_t i = 0; i < size; i += lanes) {
      const Vector term = upstream.load(i) * gate_after(i) * load(values + i) * factor;
      of_weight.store(i, of_weight.load(i) + term);
      along_x = hn::MulAdd(term, weight.load(i), along_x);
    }
    along_x = splat(sum_lanes(along_x) / size);
    for (int64_t i = 0; i < size; i += lanes) {
      const Vector normed = load(values + i) * factor;
      const Vector scaled = upstream.load(i) * weight.load(i);
      const Vector through = hn::NegMulAdd(normed, along_x, scaled * gate_after(i)) * factor;
      output.store(i, gates_first ? through * load(gates + i) : through);
      of_gate.store(i, (gates_first ? through * x.load(i) : scaled * normed) * load(slopes + i));
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(run_gated_norm);

void expect_gated_norm(const GatedNorm& input) {
  const Tensor& x = input.x;
  expect_dims("the gated norm's input", x, 2);
  const DType compute = expect_compute_type("the gated norm's input", x.scalar_type());
  expect_tensor("the gated norm's input", x, x.sizes(), compute, Strides::last_contiguous);
  expect_tensor("the gated norm's gate", input.gate, x.sizes(), compute, Strides::last_contiguous);
  expect_tensor("the gated norm's weight", input.weight, {x.size(1)}, at::kFloat);
  if (input.group_size < 1 || x.size(1) % input.group_size != 0)
    fail("the gated norm's groups of {} do not divide its width of {}", input.group_size,
         x.size(1));
}

}  // namespace

Tensor CpuKernels::gated_norm(const GatedNorm& input) const {
  const Profile::Section section("gated norm");
  expect_gated_norm(input);
  const GatedNormGradients result{uninitialized(input.x.sizes(), input.x.scalar_type())};
  for_each_range(input.x.size(0), input.x.size(1), [&](Range tokens) {
    HWY_DYNAMIC_DISPATCH(run_gated_norm)(tokens, input, {}, result);
  });
  return result.x;
}

GatedNormGradients CpuKernels::gated_norm_backward(const Tensor& gradient,
                                                   const GatedNorm& input) const {
  const Profile::Section section("gated norm, backward");
  expect_gated_norm(input);
  const DType compute = input.x.scalar_type();
  expect_tensor("the gated norm's gradient", gradient, input.x.sizes(), compute);
  const int64_t tokens = gradient.size(0);
  const int64_t width = gradient.size(1);
  GatedNormGradients result{uninitialized({tokens, width}, compute),
                            uninitialized({tokens, width}, compute),
                            uninitialized({width}).zero_()};
  const int64_t parts = threads_for(tokens, width);
  Tensors weight_totals(parts);
  for_each_part(parts, [&](int64_t part) {
    weight_totals[part] = uninitialized({width}).zero_();
    HWY_DYNAMIC_DISPATCH(run_gated_norm)(even_part(tokens, parts, part), input, gradient,
                                         {result.x, result.gate, weight_totals[part]});
  });
  add_all(weight_totals, result.weight);
  return result;
}

}  // namespace weft
#endif
