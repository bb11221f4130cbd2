#include "weft/kernels/reference/optimizers.h"

#include <cmath>

#include <ATen/ops/arange.h>
#include <ATen/ops/bucketize.h>
#include <ATen/ops/constant_pad_nd.h>
#include <ATen/ops/tensor.h>
#include <c10/core/GradMode.h>

#include "weft/kernels/streams.h"
#include "weft/kernels/tracing.h"

namespace weft {
namespace {

/// Stores the float32 results of one update, unless the update is skipped.
class ResultWriter {
 public:
  ResultWriter(const Tensor& weight, const Tensor& scale, const StochasticRounding& rounding)
      : skipped_(scale.isnan()) {
    if (weight.scalar_type() == at::kFloat) return;
    const auto indices = [&](int64_t first, int64_t count) {
      return at::arange(first, first + count, rounding.step.options());
    };
    const Tensor key = mix_bits(mix_bits(rounding.step).bitwise_xor(int64_t{rounding.key}));
    const Tensor rows = indices(rounding.first_row, weight.dim() == 2 ? weight.size(0) : 1);
    const Tensor columns = indices(rounding.first_column, weight.size(-1));
    bits_ = mix_bits(mix_bits(rows.bitwise_xor(key)).unsqueeze(1).bitwise_xor(columns))
                .view(weight.sizes());
  }

  void weight(const Tensor& target, const Tensor& result) const { write(target, result, 16); }
  void mean(const Tensor& target, const Tensor& result) const { write(target, result, 0); }
  void variance(const Tensor& target, const Tensor& result) const { write(target, result, 8); }

 private:
  void write(const Tensor& target, Tensor result, int shift) const {
    if (bits_.defined()) {
      // bfloat16 is the upper half of float32. Adding noise to the lower half carries into the
      // upper half with a probability proportional to the lower half.
      const Tensor noise = bits_.bitwise_right_shift(shift).bitwise_and(0xffff).to(at::kInt);
      result =
          reinterpret(reinterpret(result, at::kInt).add(noise).bitwise_and(-0x10000), at::kFloat);
    }
    target.copy_(target.where(skipped_, result.to(target.scalar_type())));
  }

  Tensor skipped_;
  Tensor bits_;
};

Tensor decayed(const Tensor& weight, const Tensor& learning_rate, double weight_decay) {
  const Tensor wide = weight.to(at::kFloat);
  return wide.addcmul(wide, learning_rate, -weight_decay);
}

Tensor moving_mean(const Tensor& mean, const Tensor& value, double beta) {
  return mean.to(at::kFloat).mul(beta).add_(value, 1 - beta);
}

Tensor after_adamw(const Tensor& weight, const Tensor& mean, const Tensor& variance,
                   const AdamStep& step) {
  // 1 - beta^step, without the cancellation that float32 suffers for a beta near 1.
  const auto correction = [&](double beta) { return step.step.mul(std::log(beta)).expm1().neg(); };
  const Tensor deviation = variance.div(correction(step.beta2)).sqrt().add(step.epsilon);
  return decayed(weight, step.learning_rate, step.weight_decay)
      .sub_(mean.div(deviation).mul(step.learning_rate.div(correction(step.beta1))));
}

/// The value of each of the 256 bytes, in ascending order.
Tensor level_table(bool is_signed, at::Device device) {
  std::vector<float> levels{0, 1};
  for (int decade = 0; decade < 7; ++decade) {
    const int count = (is_signed ? 1 : 2) << decade;
    for (int index = 0; index < count; ++index) {
      levels.push_back(std::pow(10.0, decade - 6) * (0.1 + 0.9 * (index + 0.5) / count));
      if (is_signed) levels.push_back(-levels.back());
    }
  }
  std::ranges::sort(levels);
  return upload(at::tensor(levels), device);
}

/// One of a shard's moments in 8 bits: 0 is the mean, and 1 the variance.
class QuantizedMoment {
 public:
  QuantizedMoment(const Adam8BitState& state, int64_t which, int64_t first_column)
      : state_(state),
        which_(which),
        bytes_(which == 0 ? state.mean : state.variance),
        table_(level_table(/*is_signed=*/which == 0, bytes_.device())),
        first_block_(first_column / adam8::block_values),
        offset_(first_column % adam8::block_values),
        blocks_(divide_up(offset_ + bytes_.size(1), adam8::block_values)) {}

  Tensor values() const { return table_.take(bytes_.to(at::kLong)).mul_(spread(state_.absmax)); }

  /// Sets this shard's blocks of `absmax` to the largest of the values.
  void measure(const Tensor& values, const Tensor& absmax) const {
    const int64_t after = blocks_ * adam8::block_values - offset_ - values.size(1);
    own_blocks(absmax).copy_(
        at::constant_pad_nd(values.abs(), {offset_, after}).unflatten(1, {blocks_, -1}).amax(2));
  }

  void store(const Tensor& values, const Tensor& absmax, const Tensor& is_skipped) const {
    const Tensor midpoints = table_.slice(0, 1).add(table_.slice(0, 0, -1)).div_(2);
    Tensor bytes = at::bucketize(
        values.mul(spread(absmax).clamp_min(adam8::least_absmax).reciprocal()), midpoints);
    if (which_ == 1) bytes = bytes.maximum(values.gt(0));
    bytes_.copy_(bytes_.where(is_skipped, bytes.to(at::kByte)));
    own_blocks(state_.absmax)
        .copy_(own_blocks(state_.absmax).where(is_skipped, own_blocks(absmax)));
  }

 private:
  Tensor own_blocks(const Tensor& absmax) const {
    return absmax.select(2, which_).narrow(1, first_block_, blocks_);
  }

  /// For each value, its block's number.
  Tensor spread(const Tensor& absmax) const {
    return own_blocks(absmax)
        .repeat_interleave(adam8::block_values, 1)
        .narrow(1, offset_, bytes_.size(1));
  }

  const Adam8BitState& state_;
  int64_t which_;
  Tensor bytes_;
  Tensor table_;
  int64_t first_block_;
  int64_t offset_;
  int64_t blocks_;
};

Tensor factored_direction(const Tensor& gradient, const RowsAndColumns& factors) {
  return factors.rows.unsqueeze(1).mul(factors.columns).mul_(gradient);
}

}  // namespace

Tensor mix_bits(const Tensor& bits) {
  constexpr int64_t word = 0xffffffff;
  const auto folded = [](const Tensor& x, int shift) {
    return x.bitwise_xor(x.bitwise_right_shift(shift));
  };
  const Tensor first = folded(bits, 16).mul(int64_t{first_mix_factor}).bitwise_and(word);
  return folded(folded(first, 15).mul(int64_t{second_mix_factor}).bitwise_and(word), 15);
}

Tensor ReferenceOptimizers::sum_of_squares(const Tensor& x) const {
  const c10::NoGradGuard no_grad;
  return x.to(at::kDouble).square().sum();
}

void ReferenceOptimizers::adamw(const AdamState& state, const AdamStep& step) const {
  const c10::NoGradGuard no_grad;
  const Tensor gradient = state.gradient.mul(step.gradient_scale);
  const Tensor mean = moving_mean(state.mean, gradient, step.beta1);
  const Tensor variance = moving_mean(state.variance, gradient.square(), step.beta2);
  const Tensor weight = after_adamw(state.weight, mean, variance, step);
  const ResultWriter write(state.weight, step.gradient_scale, step.rounding);
  write.mean(state.mean, mean);
  write.variance(state.variance, variance);
  write.weight(state.weight, weight);
  state.gradient.zero_();
}

void ReferenceOptimizers::adamw_8bit(const Adam8BitState& state, const AdamStep& step) const {
  if (state.weight.numel() == 0) return;
  const c10::NoGradGuard no_grad;
  const QuantizedMoment means(state, 0, step.rounding.first_column);
  const QuantizedMoment variances(state, 1, step.rounding.first_column);
  const Tensor gradient = state.gradient.mul(step.gradient_scale);
  const Tensor mean = moving_mean(means.values(), gradient, step.beta1);
  const Tensor variance = moving_mean(variances.values(), gradient.square(), step.beta2);
  const Tensor absmax = state.next_absmax.defined() ? state.next_absmax : state.absmax.clone();
  if (state.only_measures || !state.next_absmax.defined()) {
    means.measure(mean, absmax);
    variances.measure(variance, absmax);
  }
  if (state.only_measures) return;
  ResultWriter(state.weight, step.gradient_scale, step.rounding)
      .weight(state.weight, after_adamw(state.weight, mean, variance, step));
  means.store(mean, absmax, step.gradient_scale.isnan());
  variances.store(variance, absmax, step.gradient_scale.isnan());
  state.gradient.zero_();
}

void ReferenceOptimizers::nesterov(const Tensor& gradient, const Tensor& mean,
                                   const MomentumStep& step) const {
  const c10::NoGradGuard no_grad;
  const Tensor scaled = gradient.mul(step.gradient_scale);
  const Tensor next = moving_mean(mean, scaled, step.momentum);
  ResultWriter(mean, step.gradient_scale, step.rounding).mean(mean, next);
  gradient.copy_(
      moving_mean(next, scaled, step.momentum).masked_fill_(step.gradient_scale.isnan(), 0));
}

void ReferenceOptimizers::lion(const LionState& state, const LionStep& step) const {
  const c10::NoGradGuard no_grad;
  const Tensor gradient = state.gradient.mul(step.gradient_scale);
  const Tensor move = moving_mean(state.mean, gradient, step.beta1).sign().mul(step.learning_rate);
  const ResultWriter write(state.weight, step.gradient_scale, step.rounding);
  write.weight(state.weight,
               decayed(state.weight, step.learning_rate, step.weight_decay).sub_(move));
  write.mean(state.mean, moving_mean(state.mean, gradient, step.beta2));
  state.gradient.zero_();
}

RowsAndColumns ReferenceOptimizers::row_and_column_squares(const Tensor& gradient,
                                                           const Tensor& scale) const {
  const c10::NoGradGuard no_grad;
  const Tensor squares = gradient.mul(scale).square_();
  return {squares.sum(1), squares.sum(0)};
}

Tensor ReferenceOptimizers::squares_of_direction(const Tensor& gradient,
                                                 const RowsAndColumns& factors) const {
  const c10::NoGradGuard no_grad;
  return sum_of_squares(factored_direction(gradient, factors));
}

void ReferenceOptimizers::descend(const Tensor& weight, const Tensor& gradient,
                                  const RowsAndColumns& factors, const FactoredStep& step) const {
  const c10::NoGradGuard no_grad;
  const Tensor move = factored_direction(gradient, factors)
                          .view_as(weight)
                          .mul(step.direction_scale.mul(step.learning_rate));
  ResultWriter(weight, step.direction_scale, step.rounding)
      .weight(weight, decayed(weight, step.learning_rate, step.weight_decay).sub_(move));
  gradient.zero_();
}

}  // namespace weft
