// These are matmuls and elementwise operations only, and autograd differentiates them. A GPU runs
// them too, so the recurrence is in chunked form.

#include <ATen/ops/arange.h>
#include <ATen/ops/cat.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/silu.h>
#include <ATen/ops/stack.h>
#include <c10/core/GradMode.h>

#include "weft/base/profile.h"
#include "weft/kernels/autograd.h"
#include "weft/kernels/reference/reference_kernels.h"

namespace weft {
namespace {

/// As a log decay, it clears the state. A chunk's sum of these is still finite.
constexpr double clears_state = -1e30;

Tensor convolution_formula(const Convolution& input) {
  const int64_t tokens = input.x.size(0);
  const int64_t taps = input.weight.size(1);
  const Tensor padded = at::constant_pad_nd(as_float32(input.x), {0, 0, taps - 1, 0});
  Tensor sum = input.bias;
  for (int64_t tap = 0; tap < taps; ++tap) {
    const Tensor is_foreign = input.positions.lt(taps - 1 - tap).unsqueeze(1);
    const Tensor term =
        padded.narrow(0, tap, tokens).masked_fill(is_foreign, 0).mul(input.weight.select(1, tap));
    sum = sum.defined() ? sum.add(term) : term;
  }
  return (input.applies_silu ? at::silu(sum) : sum).to(input.x.scalar_type());
}

Tensor gated_norm_formula(const GatedNorm& input) {
  const Tensor gate = at::silu(as_float32(input.gate));
  const Tensor x = as_float32(input.x);
  const Tensor groups = (input.gates_first ? x.mul(gate) : x)
                            .unflatten(1, {x.size(1) / input.group_size, input.group_size});
  const Tensor factors = groups.square().mean(2, /*keepdim=*/true).add(input.epsilon).rsqrt();
  const Tensor normed = groups.mul(factors).flatten(1).mul(input.weight);
  return (input.gates_first ? normed : normed.mul(gate)).to(input.x.scalar_type());
}

/// [tokens, heads, width] to float32 [chunks, heads, tokens of a chunk, width], padded with zeros.
Tensor in_chunks(const Tensor& x, int64_t size) {
  const int64_t chunks = divide_up(x.size(0), size);
  return at::constant_pad_nd(as_float32(x), {0, 0, 0, 0, 0, chunks * size - x.size(0)})
      .unflatten(0, {chunks, size})
      .transpose(1, 2)
      .contiguous();
}

/// (I + lower)⁻¹ for a strictly lower triangular matrix. Each round joins the inverses of two
/// diagonal blocks, which is as stable as substitution.
Tensor inverse_of_unit_lower(const Tensor& lower) {
  const Tensor index = at::arange(lower.size(-1), lower.options().dtype(at::kLong));
  const Tensor differing_bits = index.unsqueeze(1).bitwise_xor(index);
  Tensor inverse = as_float32(differing_bits.eq(0)).sub(lower.mul(differing_bits.eq(1)));
  for (int64_t block = 2; block < lower.size(-1); block *= 2) {
    const Tensor joins = differing_bits.ge(block).logical_and(differing_bits.lt(2 * block));
    inverse = inverse.sub(inverse.matmul(lower.mul(joins)).matmul(inverse));
  }
  return inverse;
}

/// kernels/cpu/scan_chunks.cpp derives the formulas.
RecurrenceResult chunked_scan(const Recurrence& input) {
  const int64_t tokens = input.v.size(0);
  const int64_t size = std::min(tokens, recurrence_chunk);
  const Tensor key_heads = at::arange(input.v.size(1), input.positions.options())
                               .add(input.first_head)
                               .div(input.group, "floor");
  const auto for_each_head = [&](const Tensor& x, double length) {
    Tensor wide = as_float32(x);
    if (input.is_delta_rule) {
      wide = wide.mul(
          wide.square().sum(2, /*keepdim=*/true).add(delta_rule_epsilon).rsqrt().mul(length));
    }
    return in_chunks(wide, size).index_select(1, key_heads);
  };
  const Tensor q = for_each_head(input.q, 1 / std::sqrt(input.q.size(2)));
  const Tensor k = for_each_head(input.k, 1);
  const Tensor beta = in_chunks(input.beta.unsqueeze(2), size);
  const Tensor log_decay = in_chunks(
      input.log_decay.masked_fill(input.positions.eq(0).unsqueeze(1), clears_state).unsqueeze(2),
      size);

  // Each entry is a sum of its own terms. A difference of two long sums would lose digits.
  const Tensor decay = log_decay.expand({-1, -1, -1, size}).tril(-1).cumsum(2).exp().tril();
  const Tensor from_start = log_decay.cumsum(2).exp();
  Tensor updates = in_chunks(input.v, size).mul(beta);
  Tensors erasers;
  if (input.is_delta_rule) {
    const Tensor inverse = inverse_of_unit_lower(k.matmul(k.mT()).mul(decay).mul(beta).tril(-1));
    updates = inverse.matmul(updates);
    erasers = inverse.matmul(k.mul(beta.mul(from_start))).unbind();
  }

  const Tensors keys_to_end = k.mul(decay.select(2, -1).unsqueeze(3)).mT().unbind();
  const Tensors over_chunk = from_start.narrow(2, size - 1, 1).unbind();
  Tensors written = updates.unbind();
  Tensors states{input.state};
  for (size_t chunk = 0; chunk < written.size(); ++chunk) {
    const Tensor state = states.back();
    if (input.is_delta_rule) written[chunk] = written[chunk].baddbmm(erasers[chunk], state, 1, -1);
    states.push_back(state.mul(over_chunk[chunk]).baddbmm(keys_to_end[chunk], written[chunk]));
  }
  const Tensor last = states.back();
  states.pop_back();
  const Tensor output = q.mul(from_start)
                            .matmul(at::stack(states))
                            .add(q.matmul(k.mT()).mul(decay).matmul(at::stack(written)));
  return {output.transpose(1, 2).flatten(0, 1).narrow(0, 0, tokens).to(input.v.scalar_type()),
          last};
}

std::vector<Range> scan_windows(const Recurrence& input) {
  std::vector<Range> windows;
  const Range all{0, input.v.numel() > 0 ? input.v.size(0) : 0};
  for (int64_t first = 0; first < all.end; first += recurrence_window)
    windows.push_back(all.overlap({first, first + recurrence_window}));
  return windows;
}

}  // namespace

Tensor ReferenceKernels::convolve(const Convolution& input) const {
  const Profile::Section section("convolution");
  const c10::NoGradGuard no_grad;
  return convolution_formula(input);
}

ConvolutionGradients ReferenceKernels::convolve_backward(const Tensor& gradient,
                                                         const Convolution& input) const {
  const Profile::Section section("convolution, backward");
  const auto formula = [&](const Tensors& x) {
    return Tensors{convolution_formula({x[0], x[1], x[2], input.positions, input.applies_silu})};
  };
  const Tensors found = gradients_of(formula, {input.x, input.weight, input.bias}, {gradient});
  return {found[0], found[1], found[2]};
}

Tensor ReferenceKernels::gated_norm(const GatedNorm& input) const {
  const Profile::Section section("gated norm");
  const c10::NoGradGuard no_grad;
  return gated_norm_formula(input);
}

GatedNormGradients ReferenceKernels::gated_norm_backward(const Tensor& gradient,
                                                         const GatedNorm& input) const {
  const Profile::Section section("gated norm, backward");
  const auto formula = [&](const Tensors& x) {
    return Tensors{
        gated_norm_formula({x[0], x[1], x[2], input.group_size, input.epsilon, input.gates_first})};
  };
  const Tensors found = gradients_of(formula, {input.x, input.gate, input.weight}, {gradient});
  return {found[0], found[1], found[2]};
}

RecurrenceResult ReferenceKernels::scan(const Recurrence& input) const {
  const Profile::Section section("recurrence");
  const c10::NoGradGuard no_grad;
  RecurrenceResult result{input.v.new_empty(input.v.sizes()), input.state};
  for (const Range tokens : scan_windows(input)) {
    const RecurrenceResult part = chunked_scan(input.part(tokens, result.state));
    rows_of(result.output, tokens).copy_(part.output);
    result.state = part.state;
  }
  return result;
}

RecurrenceGradients ReferenceKernels::scan_backward(const RecurrenceResult& gradient,
                                                    const Recurrence& input) const {
  const Profile::Section section("recurrence, backward");
  const c10::NoGradGuard no_grad;
  std::vector<Recurrence> windows;
  const std::vector<Range> ranges = scan_windows(input);
  windows.reserve(ranges.size());
  for (const Range tokens : ranges) {
    windows.push_back(
        input.part(tokens, windows.empty() ? input.state : chunked_scan(windows.back()).state));
  }
  Tensors all;
  for (const Tensor& x : {input.q, input.k, input.v, input.log_decay, input.beta})
    all.push_back(x.new_zeros(x.sizes()));
  Tensor of_state = gradient.state;
  for (size_t index = windows.size(); index-- > 0;) {
    const Recurrence& own = windows[index];
    const auto formula = [&](const Tensors& x) {
      const RecurrenceResult result =
          chunked_scan({x[0], x[1], x[2], x[3], x[4], x[5], own.positions, own.is_delta_rule,
                        own.group, own.first_head});
      return Tensors{result.output, result.state};
    };
    const Tensors found =
        gradients_of(formula, {own.q, own.k, own.v, own.log_decay, own.beta, own.state},
                     {rows_of(gradient.output, ranges[index]), of_state});
    for (size_t part = 0; part < all.size(); ++part)
      rows_of(all[part], ranges[index]).copy_(found[part]);
    of_state = found.back();
  }
  return {all[0], all[1], all[2], all[3], all[4], of_state};
}

}  // namespace weft
