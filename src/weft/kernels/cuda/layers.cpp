// The operations between a block's matmuls, except attention.

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/launcher.h"

namespace weft {
namespace {

fused::NormShape norm_shape(const Tensor& x, const Norm& norm) {
  return {x.size(-1), norm.kind == NormKind::layer, static_cast<float>(norm.epsilon)};
}

fused::ActivationInput activation_input(Launcher& launch, const Tensor& x, Activation activation,
                                        bool gated) {
  if (gated && x.size(-1) % 2 != 0) fail("a gated width is {}; expected an even one", x.size(-1));
  return {activation, gated, launch.size(x.size(-1) / (gated ? 2 : 1)), launch.reads(x, x.numel())};
}

}  // namespace

NormOutput CudaKernels::add_norm(const Tensor& residual, const Tensor& branch, const Norm& norm,
                                 DType compute) const {
  const Profile::Section section("norm");
  if (lacks(Operation::norm)) return ReferenceKernels::add_norm(residual, branch, norm, compute);
  const int64_t values = residual.numel();
  const int64_t width = residual.size(-1);
  const Tensor sum = branch.defined() ? residual.new_empty(residual.sizes()) : Tensor();
  const Tensor output = residual.new_empty(residual.sizes(), compute);
  Launcher launch(gpu_, compute);
  launch.over_rows(fused::AddNorm{.shape = norm_shape(residual, norm),
                                  .residual = launch.reads_float(residual, values),
                                  .branch = launch.reads(branch, values),
                                  .weight = launch.reads_float(norm.weight, width),
                                  .bias = launch.reads_float(norm.bias, width),
                                  .sum = launch.writes_float(sum, values),
                                  .output = launch.writes(output, values)},
                   as_matrix(residual).size(0), width);
  return {sum.defined() ? sum : residual, output};
}

Residual CudaKernels::add_norm_backward(const NormOutput& gradient, const Tensor& sum,
                                        const Norm& norm, const Tensor& weight_gradient,
                                        const Tensor& bias_gradient, bool has_branch) const {
  const Profile::Section section("norm, backward");
  if (lacks(Operation::norm)) {
    return ReferenceKernels::add_norm_backward(gradient, sum, norm, weight_gradient, bias_gradient,
                                               has_branch);
  }
  const int64_t values = sum.numel();
  const int64_t rows = as_matrix(sum).size(0);
  const int64_t width = sum.size(-1);
  const DType compute = gradient.output.scalar_type();
  Residual result{sum.new_empty(sum.sizes())};
  if (has_branch && compute != at::kFloat) result.branch = sum.new_empty(sum.sizes(), compute);
  const Tensor statistics = sum.new_empty({rows, 2});
  Launcher launch(gpu_, compute);
  const fused::NormBackward backward{.shape = norm_shape(sum, norm),
                                     .output_gradient = launch.reads(gradient.output, values),
                                     .sum_gradient = launch.reads_float(gradient.sum, values),
                                     .sum = launch.reads_float(sum, values),
                                     .weight = launch.reads_float(norm.weight, width),
                                     .result = launch.writes_float(result.stream, values),
                                     .rounded_result = launch.writes(result.branch, values),
                                     .statistics = reinterpret_cast<fused::Statistics*>(
                                         launch.unaligned<float>(statistics, 2 * rows))};
  launch.over_rows(backward, rows, width);

  if (weight_gradient.defined()) {
    const Tensor slabs =
        sum.new_empty({divide_up(rows, fused::NormWeightGradient::slab_rows), width});
    launch.over_values(
        fused::NormWeightGradient{rows, width, backward.output_gradient, backward.sum,
                                  backward.statistics, launch.writes_float(slabs, slabs.numel())},
        slabs.numel());
    weight_gradient.add_(slabs.sum(0));
  }
  if (bias_gradient.defined())
    bias_gradient.add_(as_matrix(gradient.output).sum(0, false, at::kFloat));
  if (has_branch && compute == at::kFloat) result.branch = result.stream;
  return result;
}

void CudaKernels::rotate(const Tensor& x, const Tensor& cos, const Tensor& sin,
                         bool inverse) const {
  const Profile::Section section("RoPE");
  if (lacks(Operation::rotary)) {
    ReferenceKernels::rotate(x, cos, sin, inverse);
    return;
  }
  if (x.size(3) % 2 != 0) fail("a RoPE width is {}; expected an even one", x.size(3));
  const int64_t pairs = x.size(3) / 2;
  const int64_t angles = x.size(1) * pairs;
  for (int64_t row = 0; row < x.size(0) && x.numel() > 0; ++row) {
    Launcher launch(gpu_, x.scalar_type());
    launch.over_values(fused::Rotate{.heads = x.size(2),
                                     .pairs = launch.size(pairs),
                                     .token_stride = launch.size(x.stride(1)),
                                     .head_stride = launch.size(x.stride(2)),
                                     .sign = inverse ? -1.F : 1.F,
                                     .cos = launch.reads_float(cos[row], angles),
                                     .sin = launch.reads_float(sin[row], angles),
                                     .x = launch.writes_view(x[row])},
                       angles * x.size(2));
  }
}

Tensor CudaKernels::activate(const Tensor& x, Activation activation, bool gated) const {
  const Profile::Section section("activation");
  if (lacks(Operation::activation) || activation == Activation::clamped_swiglu)
    return ReferenceKernels::activate(x, activation, gated);
  Launcher launch(gpu_, x.scalar_type());
  const fused::ActivationInput input = activation_input(launch, x, activation, gated);
  Tensor output = x.new_empty(x.narrow(-1, 0, input.width).sizes());
  launch.over_values(fused::Activate{input, launch.writes(output, output.numel())}, output.numel());
  return output;
}

Tensor CudaKernels::activate_backward(const Tensor& gradient, const Tensor& x,
                                      Activation activation, bool gated) const {
  const Profile::Section section("activation, backward");
  if (lacks(Operation::activation) || activation == Activation::clamped_swiglu)
    return ReferenceKernels::activate_backward(gradient, x, activation, gated);
  const int64_t values = x.numel() / (gated ? 2 : 1);
  Tensor result = x.new_empty(x.sizes());
  Launcher launch(gpu_, x.scalar_type());
  launch.over_values(
      fused::ActivateBackward{activation_input(launch, x, activation, gated),
                              launch.reads(gradient, values), launch.writes(result, x.numel())},
      values);
  return result;
}

// The host waits once, for the counts. A stable sort then lists each expert's tokens in turn.
}  // namespace weft
