#define HWY_TARGET_INCLUDE "weft/kernels/cpu/norm.cpp"

#include <cmath>

#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/partial_sums.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// One token's statistics. The backward pass recomputes them while the token is in the cache.
struct Spread {
  Spread(Row x, const Norm& norm) {
    Vector total = splat(0);
    if (norm.kind == NormKind::layer) {
      for (int64_t i = 0; i < x.size(); i += lanes) total += x.load(i);
    }
    mean = splat(sum_lanes(total) / x.size());
    Vector squares = splat(0);
    for (int64_t i = 0; i < x.size(); i += lanes) {
      const Vector centred = x.trim(i, x.load(i) - mean);
      squares = hn::MulAdd(centred, centred, squares);
    }
    inverse_deviation = splat(1 / std::sqrt(sum_lanes(squares) / x.size() + norm.epsilon));
  }

  HWY_INLINE Vector standardize(Vector x) const { return (x - mean) * inverse_deviation; }

  Vector mean;
  Vector inverse_deviation;
};

void normalize(Range tokens, const Tensor& residual, const Tensor& branch, const Norm& norm,
               const NormOutput& result) {
  const Row weight(norm.weight);
  const Row bias(norm.bias);
  const int64_t width = weight.size();
  const Row streams(residual);
  const Row branches(branch);
  const Row sums(result.sum);
  const Row outputs(result.output);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row sum = sums.part(token * width, width);
    if (branches.present()) {
      const Row left = streams.part(token * width, width);
      const Row right = branches.part(token * width, width);
      for (int64_t i = 0; i < width; i += lanes) sum.store(i, left.load(i) + right.load(i));
    }
    const Spread spread(sum, norm);
    const Row output = outputs.part(token * width, width);
    for (int64_t i = 0; i < width; i += lanes) {
      const Vector scaled = spread.standardize(sum.load(i)) * weight.load(i);
      output.store(i, bias.present() ? scaled + bias.load(i) : scaled);
    }
  }
}

/// Adds these tokens' weight and bias gradients to `weight_totals` and `bias_totals`, if defined.
void normalize_backward(Range tokens, const NormOutput& gradient, const Tensor& sum,
                        const Norm& norm, const Tensor& weight_totals, const Tensor& bias_totals,
                        const Residual& result) {
  const Row weight(norm.weight);
  const int64_t width = weight.size();
  const Row weight_total(weight_totals);
  const Row bias_total(bias_totals);
  const Row sums(sum);
  const Row upstreams(gradient.output);
  const Row bypasses(gradient.sum);
  const Row outputs(result.stream);
  const Row copies(result.branch);
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row x = sums.part(token * width, width);
    const Row upstream = upstreams.part(token * width, width);
    const Spread spread(x, norm);
    Vector along_ones = splat(0);
    Vector along_x = splat(0);
    for (int64_t i = 0; i < width; i += lanes) {
      const Vector value = spread.standardize(x.load(i));
      const Vector incoming = upstream.load(i);
      const Vector scaled = incoming * weight.load(i);
      along_ones += scaled;
      along_x = hn::MulAdd(scaled, value, along_x);
      if (weight_total.present()) {
        weight_total.store(i, hn::MulAdd(incoming, value, weight_total.load(i)));
      }
      if (bias_total.present()) bias_total.store(i, incoming + bias_total.load(i));
    }
    along_ones = splat(norm.kind == NormKind::layer ? sum_lanes(along_ones) / width : 0);
    along_x = splat(sum_lanes(along_x) / width);

    const Row bypass = bypasses.part(token * width, width);
    const Row output = outputs.part(token * width, width);
    for (int64_t i = 0; i < width; i += lanes) {
      const Vector scaled = hn::MulSub(upstream.load(i), weight.load(i), along_ones);
      const Vector through =
          hn::NegMulAdd(spread.standardize(x.load(i)), along_x, scaled) * spread.inverse_deviation;
      output.store(i, bypass.present() ? through + bypass.load(i) : through);
    }
    if (copies.present()) copies.part(token * width, width).assign(output);
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(normalize);
HWY_EXPORT(normalize_backward);

void expect_norm(const Tensor& residual, const Norm& norm) {
  expect_tensor("the residual stream", residual, residual.sizes(), at::kFloat);
  expect_tensor("the norm's weight", norm.weight, {residual.size(-1)}, at::kFloat);
  expect_optional("the norm's bias", norm.bias, {residual.size(-1)}, at::kFloat);
}

}  // namespace

NormOutput CpuKernels::add_norm(const Tensor& residual, const Tensor& branch, const Norm& norm,
                                DType compute) const {
  const Profile::Section section("norm");
  expect_norm(residual, norm);
  expect_compute_type("the norm's output", compute);
  expect_optional("the residual branch", branch, residual.sizes(), compute);

  const NormOutput result{branch.defined() ? uninitialized(residual.sizes()) : residual,
                          uninitialized(residual.sizes(), compute)};
  for_each_range(count_tokens(residual), residual.size(-1), [&](Range tokens) {
    HWY_DYNAMIC_DISPATCH(normalize)(tokens, residual, branch, norm, result);
  });
  return result;
}

Residual CpuKernels::add_norm_backward(const NormOutput& gradient, const Tensor& sum,
                                       const Norm& norm, const Tensor& weight_gradient,
                                       const Tensor& bias_gradient, bool has_branch) const {
  const Profile::Section section("norm, backward");
  expect_norm(sum, norm);
  const int64_t width = sum.size(-1);
  const DType compute = expect_compute_type("the norm's gradient", gradient.output.scalar_type());
  expect_tensor("the norm's gradient", gradient.output, sum.sizes(), compute);
  expect_optional("the residual stream's gradient", gradient.sum, sum.sizes(), at::kFloat);
  expect_optional("the norm's weight gradient", weight_gradient, {width}, at::kFloat);
  expect_optional("the norm's bias gradient", bias_gradient, {width}, at::kFloat);

  const int64_t tokens = count_tokens(sum);
  const int64_t parts = threads_for(tokens, width);
  Tensors weight_totals(parts);
  Tensors bias_totals(parts);
  Residual result{uninitialized(sum.sizes())};
  if (has_branch && compute != at::kFloat) result.branch = uninitialized(sum.sizes(), compute);
  for_each_part(parts, [&](int64_t part) {
    // Each thread allocates its own totals, to avoid false sharing on short rows.
    if (weight_gradient.defined()) weight_totals[part] = uninitialized({width}).zero_();
    if (bias_gradient.defined()) bias_totals[part] = uninitialized({width}).zero_();
    const Range mine = even_part(tokens, parts, part);
    HWY_DYNAMIC_DISPATCH(normalize_backward)(mine, gradient, sum, norm, weight_totals[part],
                                             bias_totals[part], result);
  });
  if (weight_gradient.defined()) add_all(weight_totals, weight_gradient);
  if (bias_gradient.defined()) add_all(bias_totals, bias_gradient);
  if (has_branch && compute == at::kFloat) result.branch = result.stream;
  return result;
}

}  // namespace weft
#endif
