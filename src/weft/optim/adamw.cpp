#include "weft/optim/adamw.h"

namespace weft {

AdamW::AdamW(std::vector<Parameter> parameters, const Mesh& mesh, const OptimizerKernels& kernels,
             const OptimizerOptions& options, Takes subclass_takes)
    : Optimizer(std::move(parameters), mesh, kernels, options),
      plain_(where([&](const StoredTensor& weight) {
        return subclass_takes == nullptr || !subclass_takes(weight);
      })),
      means_(add_moments("exp_avg", plain_)),
      variances_(add_moments("exp_avg_sq", plain_)) {}

AdamStep AdamW::step_for(const Slice& slice, const Scalars& scalars) const {
  return {.step = scalars.optimizer_step,
          .learning_rate = slice.learning_rate,
          .gradient_scale = scalars.gradient_scale,
          .beta1 = options().beta1,
          .beta2 = options().beta2,
          .epsilon = options().epsilon,
          .weight_decay = slice.weight_decay,
          .rounding = slice.rounding};
}

void AdamW::apply(const Scalars& scalars) {
  for_each_slice(plain_, {&means_, &variances_}, scalars, [&](const Slice& slice) {
    kernels().adamw({slice.weight, slice.gradient, slice.moments[0], slice.moments[1]},
                    step_for(slice, scalars));
  });
}

}  // namespace weft
