#include "weft/kernels/reference/optimizers.h"

#include <cmath>

#include <c10/core/GradMode.h>

namespace weft {

Tensor ReferenceOptimizers::sum_of_squares(const Tensor& x) const {
  const c10::NoGradGuard no_grad;
  return x.to(at::kDouble).square().sum();
}

void ReferenceOptimizers::adamw(const AdamState& state, const AdamStep& step) const {
  const c10::NoGradGuard no_grad;
  // 1 - beta^step, without the cancellation that float32 suffers for a beta near 1.
  const auto correction = [&](double beta) { return step.step.mul(std::log(beta)).expm1().neg(); };
  const Tensor gradient = state.gradient.mul(step.gradient_scale);
  const Tensor mean = state.mean.mul(step.beta1).add_(gradient, 1 - step.beta1);
  const Tensor variance =
      state.variance.mul(step.beta2).addcmul_(gradient, gradient, 1 - step.beta2);
  const Tensor deviation = variance.div(correction(step.beta2)).sqrt().add(step.epsilon);
  const Tensor weight =
      state.weight.mul(step.learning_rate.mul(-step.weight_decay).add(1))
          .sub_(mean.div(deviation).mul(step.learning_rate.div(correction(step.beta1))));
  const Tensor skipped = step.gradient_scale.isnan();
  state.mean.copy_(state.mean.where(skipped, mean));
  state.variance.copy_(state.variance.where(skipped, variance));
  state.weight.copy_(state.weight.where(skipped, weight));
  state.gradient.zero_();
}

}  // namespace weft
