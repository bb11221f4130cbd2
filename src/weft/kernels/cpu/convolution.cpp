#define HWY_TARGET_INCLUDE "weft/kernels/cpu/convolution.cpp"

#include "weft/base/error.h"
#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// Some channels of a convolution, whose `weight` is [taps, channels] with the current token first.
class ChannelConvolution {
 public:
  ChannelConvolution(const Convolution& input, Range channels)
      : channels_(channels),
        all_channels_(input.x.size(1)),
        taps_(input.weight.size(0)),
        stride_(input.x.stride(0)),
        positions_(input.positions.const_data_ptr<int64_t>()),
        x_(input.x),
        weight_(input.weight),
        bias_(row_of(Row(input.bias), 0)) {}

  /// These channels of one row of a contiguous tensor.
  HWY_INLINE Row row_of(Row all, int64_t row) const {
    return all.part(row * all_channels_ + channels_.begin, channels_.size());
  }
  HWY_INLINE Row x(int64_t token) const {
    return x_.part(token * stride_ + channels_.begin, channels_.size());
  }
  HWY_INLINE Row weight(int64_t distance) const { return row_of(weight_, distance); }
  HWY_INLINE int64_t taps_at(int64_t token) const {
    return std::min({taps_, positions_[token] + 1, token + 1});
  }

  HWY_INLINE Vector sum(int64_t token, int64_t taps, int64_t i) const {
    Vector total = bias_.present() ? bias_.load(i) : splat(0);
    for (int64_t distance = 0; distance < taps; ++distance)
      total = hn::MulAdd(x(token - distance).load(i), weight(distance).load(i), total);
    return total;
  }

 private:
  Range channels_;
  int64_t all_channels_;
  int64_t taps_;
  int64_t stride_;
  const int64_t* positions_;
  Row x_;
  Row weight_;
  Row bias_;
};

void convolve_tokens(Range tokens, const Convolution& input, const Tensor& result) {
  const ChannelConvolution convolution(input, {0, input.x.size(1)});
  const bool applies_silu = input.applies_silu;
  for (int64_t token = tokens.begin; token < tokens.end; ++token) {
    const Row output = convolution.row_of(Row(result), token);
    const int64_t taps = convolution.taps_at(token);
    for (int64_t i = 0; i < output.size(); i += lanes) {
      const Vector sum = convolution.sum(token, taps, i);
      output.store(i, applies_silu ? sum * sigmoid(sum).value : sum);
    }
  }
}

/// A thread has all tokens of its channels, so it needs no partial sums of the weight's gradient.
void convolve_channels_backward(Range channels, const Tensor& gradient, const Convolution& input,
                                const ConvolutionGradients& result) {
  const ChannelConvolution convolution(input, channels);
  const int64_t tokens = input.x.size(0);
  const int64_t all_taps = input.weight.size(0);
  const int64_t width = channels.size();
  const int64_t padded = round_up(width, lanes);
  // The gradients of the last few tokens, which later tokens still add to, then of the weight and
  // the bias.
  const Tensor sums = uninitialized({2 * all_taps + 2, padded}).zero_();
  auto* const open = sums.data_ptr<float>();
  float* const of_weight = open + all_taps * padded;
  float* const of_bias = of_weight + all_taps * padded;
  float* const of_sum = of_bias + padded;
  const bool applies_silu = input.applies_silu;
  for (int64_t token = 0; token < tokens + all_taps - 1; ++token) {
    const int64_t taps = token < tokens ? convolution.taps_at(token) : 0;
    const Row upstream = convolution.row_of(Row(gradient), std::min(token, tokens));
    for (int64_t i = 0; i < width && taps > 0; i += lanes) {
      Vector incoming = upstream.load(i);
      if (applies_silu) {
        const Vector sum = convolution.sum(token, taps, i);
        const Gate gate = sigmoid(sum);
        incoming *= hn::MulAdd(sum, gate.slope, gate.value);
      }
      store(of_sum + i, incoming);
      store(of_bias + i, load(of_bias + i) + incoming);
    }
    for (int64_t distance = 0; distance < taps; ++distance) {
      const Row x = convolution.x(token - distance);
      const Row weight = convolution.weight(distance);
      float* of_x = open + (token - distance) % all_taps * padded;
      float* of_tap = of_weight + distance * padded;
      for (int64_t i = 0; i < width; i += lanes) {
        const Vector incoming = load(of_sum + i);
        store(of_x + i, hn::MulAdd(incoming, weight.load(i), load(of_x + i)));
        store(of_tap + i, hn::MulAdd(incoming, x.load(i), load(of_tap + i)));
      }
    }
    if (const int64_t done = token - all_taps + 1; done >= 0) {
      float* of_x = open + done % all_taps * padded;
      convolution.row_of(Row(result.x), done).assign({of_x, width});
      std::fill_n(of_x, width, 0.F);
    }
  }
  for (int64_t distance = 0; distance < all_taps; ++distance)
    convolution.row_of(Row(result.weight), distance).assign({of_weight + distance * padded, width});
  convolution.row_of(Row(result.bias), 0).assign({of_bias, width});
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(convolve_tokens);
HWY_EXPORT(convolve_channels_backward);

/// Checks the input, and lays its weight out as `ChannelConvolution` needs it.
Convolution by_distance(Convolution input) {
  const Tensor& x = input.x;
  expect_dims("the convolution's input", x, 2);
  expect_dims("the convolution's weight", input.weight, 2);
  const DType compute = expect_compute_type("the convolution's input", x.scalar_type());
  expect_tensor("the convolution's input", x, x.sizes(), compute, Strides::last_contiguous);
  expect_tensor("the convolution's weight", input.weight, {x.size(1), input.weight.size(1)},
                at::kFloat, Strides::any);
  expect_optional("the convolution's bias", input.bias, {x.size(1)}, at::kFloat);
  expect_tensor("the convolution's positions", input.positions, {x.size(0)}, at::kLong);
  input.weight = input.weight.detach().flip(1).t().contiguous();
  return input;
}

}  // namespace

Tensor CpuKernels::convolve(const Convolution& input) const {
  const Profile::Section section("convolution");
  const Convolution own = by_distance(input);
  Tensor result = uninitialized(input.x.sizes(), input.x.scalar_type());
  for_each_range(input.x.size(0), input.x.size(1),
                 [&](Range tokens) { HWY_DYNAMIC_DISPATCH(convolve_tokens)(tokens, own, result); });
  return result;
}

ConvolutionGradients CpuKernels::convolve_backward(const Tensor& gradient,
                                                   const Convolution& input) const {
  constexpr int64_t channels_in_cache_line = 32;
  const Profile::Section section("convolution, backward");
  const Convolution own = by_distance(input);
  expect_tensor("the convolution's gradient", gradient, input.x.sizes(), input.x.scalar_type());
  const int64_t channels = input.x.size(1);
  const ConvolutionGradients result{uninitialized(gradient.sizes(), gradient.scalar_type()),
                                    uninitialized(own.weight.sizes()), uninitialized({channels})};
  const int64_t parts = threads_for(channels, input.x.size(0));
  for_each_part(parts, [&](int64_t part) {
    const Range mine = aligned_part(channels, parts, part, channels_in_cache_line);
    if (!mine.empty())
      HWY_DYNAMIC_DISPATCH(convolve_channels_backward)(mine, gradient, own, result);
  });
  return {result.x, result.weight.t().flip(1), input.bias.defined() ? result.bias : Tensor()};
}

}  // namespace weft
#endif
