#include "weft/kernels/reference/optimizers.h"

#include <cmath>

#include <ATen/ops/arange.h>
#include <c10/core/GradMode.h>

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
  // 1 - beta^step, without the cancellation that float32 suffers for a beta near 1.
  const auto correction = [&](double beta) { return step.step.mul(std::log(beta)).expm1().neg(); };
  const Tensor gradient = state.gradient.mul(step.gradient_scale);
  const Tensor mean = moving_mean(state.mean, gradient, step.beta1);
  const Tensor variance = moving_mean(state.variance, gradient.square(), step.beta2);
  const Tensor deviation = variance.div(correction(step.beta2)).sqrt().add(step.epsilon);
  const Tensor weight =
      decayed(state.weight, step.learning_rate, step.weight_decay)
          .sub_(mean.div(deviation).mul(step.learning_rate.div(correction(step.beta1))));
  const ResultWriter write(state.weight, step.gradient_scale, step.rounding);
  write.mean(state.mean, mean);
  write.variance(state.variance, variance);
  write.weight(state.weight, weight);
  state.gradient.zero_();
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
