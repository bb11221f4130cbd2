#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/stack.h>

#include "weft/base/log.h"
#include "weft/kernels/failure.h"
#include "weft/kernels/streams.h"
#include "weft/kernels/xla/xla_kernels.h"

namespace weft {
namespace {

/// The test input has two examples whose boundary lies inside a block, and a partial last block.
constexpr int64_t trial_tokens = 640;
constexpr int64_t trial_boundary = 203;

/// The output and the three gradients, for `rows` copies of one row.
Tensors attention_trial(const Kernels& kernels, int64_t rows, const Shape& heads, DType compute) {
  const auto placed = [&](const Tensor& row) {
    Shape shape = row.sizes().vec();
    shape.insert(shape.begin(), rows);
    return upload(row, kernels.device()).unsqueeze(0).expand(shape).contiguous();
  };
  int64_t seed = 0;
  const auto noise = [&](int64_t count) {
    const Tensor indices = at::arange(trial_tokens * count * heads[1], at::kLong);
    const Tensor values = mix_bits(mix_bits(indices).bitwise_xor(++seed)).mul(0x1p-30).sub(2);
    return placed(values.to(compute).view({trial_tokens, count, heads[1]}));
  };
  const Tensor index = at::arange(trial_tokens, at::kLong);
  const TokenPositions places{placed(index.ge(trial_boundary).to(at::kLong)), placed(index)};
  const AttentionMask mask{places, places, 1 / std::sqrt(heads[1])};
  const Heads input{noise(2 * heads[0]), noise(heads[0]), noise(heads[0])};
  const AttentionResult attended = kernels.attention(input, mask);
  const Heads gradients{input.q.clone(), input.k.clone(), input.v.clone()};
  kernels.attention_backward(noise(2 * heads[0]), input, mask, attended, gradients);
  return {attended.output, gradients.q, gradients.k, gradients.v};
}

/// The errors are computed on the devices, so all hosts get the same values.
Tensor trace_flash_errors(const XlaKernels::Options& options, int64_t head_dim, DType compute) {
  const Shape heads{options.tp, head_dim};
  const Tensors expected = attention_trial(reference_kernels(), 1, heads, compute);
  const Tensors actual = attention_trial(XlaKernels(options), options.rows, heads, compute);
  Tensors errors;
  for (size_t index = 0; index < actual.size(); ++index) {
    const Tensor exact = upload(as_float32(expected[index]), actual[index].device());
    errors.push_back(as_float32(actual[index]).sub(exact).abs().max().div(exact.abs().max()));
  }
  return at::stack(errors);
}

}  // namespace

KernelCheck check_flash(XlaKernels::Options options, int64_t head_dim, DType compute,
                        const std::function<bool(bool)>& holds_for_all) {
  const log::Activity activity("checking the TPU's attention kernel");
  options.uses_flash = true;
  // The kernel rounds three times: the probabilities, their gradient, and the result.
  KernelCheck check{Operation::attention, INFINITY, 3 * tolerance_in(compute)};
  const auto succeeds_for_all = [&](const auto& stage) {
    try {
      stage();
    } catch (const std::exception& error) {
      check.failure = explain_failure(error);
    }
    if (holds_for_all(check.failure.empty())) return true;
    if (check.failure.empty()) check.failure = "see the other hosts' JAX and libtpu";
    return false;
  };
  // A host that could not trace the program would leave the others waiting in it.
  Tensor errors;
  if (succeeds_for_all([&] { errors = trace_flash_errors(options, head_dim, compute); }) &&
      succeeds_for_all([&] { errors = errors.cpu(); })) {
    const auto error = errors.max().item<double>();
    if (!std::isnan(error)) check.error = error;
  }
  return check;
}

}  // namespace weft
