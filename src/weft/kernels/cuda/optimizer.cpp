#include <cmath>

#include "weft/base/profile.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/cuda/launcher.h"

namespace weft {
namespace {

/// Adafactor's first two passes use the reference kernels, on this many values at a time.
constexpr int64_t values_in_a_strip = 16 << 20;

void for_each_strip(const Tensor& matrix, const std::function<void(Range rows)>& visit) {
  const int64_t strips = std::max<int64_t>(1, divide_up(matrix.numel(), values_in_a_strip));
  for (int64_t index = 0; index < strips; ++index) visit(even_part(matrix.size(0), strips, index));
}

fused::Decay decay_of(double beta) {
  return {static_cast<float>(beta), static_cast<float>(1 - beta),
          static_cast<float>(std::log(beta))};
}

/// `step` holds any optimizer's arguments for this step.
fused::WeightUpdate weight_update(Launcher& launch, const Tensor& weight, const Tensor& gradient,
                                  const Tensor& scale, const auto& step) {
  const bool rounds = weight.scalar_type() != at::kFloat;
  return {.weight = launch.writes(weight, weight.numel()),
          .gradient = launch.writes_float(gradient, weight.numel()),
          .learning_rate = launch.unaligned<const float>(step.learning_rate, 1),
          .scale = launch.unaligned<const float>(scale, 1),
          .weight_decay = static_cast<float>(step.weight_decay),
          .width = launch.size(weight.size(-1)),
          .step = rounds ? launch.unaligned<const int64_t>(step.rounding.step, 1) : nullptr,
          .key = step.rounding.key,
          .first_row = step.rounding.first_row,
          .first_column = step.rounding.first_column};
}

fused::AdamRule adam_rule(Launcher& launch, const AdamStep& step) {
  return {launch.unaligned<const float>(step.step, 1), decay_of(step.beta1), decay_of(step.beta2),
          static_cast<float>(step.epsilon)};
}

}  // namespace

Tensor CudaKernels::sum_of_squares(const Tensor& x) const {
  const Profile::Section section("gradient norm");
  if (lacks(Operation::adamw)) return ReferenceKernels::sum_of_squares(x);
  const int64_t spans = divide_up(x.numel(), fused::SumSquares::span);
  const Tensor sums = x.new_empty({spans}, at::kDouble);
  Launcher launch(gpu_, at::kFloat);
  launch.over_rows(fused::SumSquares{launch.size(x.numel()), launch.reads_float(x, x.numel()),
                                     launch.unaligned<double>(sums, spans)},
                   spans, fused::SumSquares::span);
  return sums.sum();
}

void CudaKernels::adamw(const AdamState& state, const AdamStep& step) const {
  const Profile::Section section("AdamW");
  if (lacks(Operation::adamw)) {
    ReferenceKernels::adamw(state, step);
    return;
  }
  const int64_t values = state.weight.numel();
  Launcher launch(gpu_, state.weight.scalar_type());
  launch.over_values(fused::AdamW{.update = weight_update(launch, state.weight, state.gradient,
                                                          step.gradient_scale, step),
                                  .means = launch.writes(state.mean, values),
                                  .variances = launch.writes(state.variance, values),
                                  .rule = adam_rule(launch, step)},
                     values);
}

void CudaKernels::adamw_8bit(const Adam8BitState& state, const AdamStep& step) const {
  const Profile::Section section("AdamW");
  const int64_t values = state.weight.numel();
  if (lacks(Operation::adamw_8bit) || values == 0) {
    ReferenceKernels::adamw_8bit(state, step);
    return;
  }
  Launcher launch(gpu_, state.weight.scalar_type());
  const auto pairs_in = [&](const Tensor& absmax) {
    return reinterpret_cast<fused::AdamW8Bit::Absmax*>(
        launch.unaligned<float>(absmax, 2 * state.weight.size(0) * state.absmax.size(1)));
  };
  const int64_t offset = launch.size(step.rounding.first_column) % adam8::block_values;
  const int64_t own_blocks = divide_up(offset + state.weight.size(1), adam8::block_values);
  launch.over_rows(fused::AdamW8Bit{.update = weight_update(launch, state.weight, state.gradient,
                                                            step.gradient_scale, step),
                                    .means = launch.unaligned<uint8_t>(state.mean, values),
                                    .variances = launch.unaligned<uint8_t>(state.variance, values),
                                    .absmax = pairs_in(state.absmax),
                                    .next_absmax = pairs_in(state.next_absmax),
                                    .only_measures = state.only_measures,
                                    .own_blocks = own_blocks,
                                    .all_blocks = state.absmax.size(1),
                                    .rule = adam_rule(launch, step),
                                    .mean_levels = adam8::mean_levels,
                                    .variance_levels = adam8::variance_levels},
                   state.weight.size(0) * own_blocks, adam8::block_values);
}

void CudaKernels::nesterov(const Tensor& gradient, const Tensor& mean,
                           const MomentumStep& step) const {
  const Profile::Section section("Muon");
  if (lacks(Operation::muon)) {
    ReferenceKernels::nesterov(gradient, mean, step);
    return;
  }
  Launcher launch(gpu_, mean.scalar_type());
  const FactoredStep without_descent{.rounding = step.rounding};
  launch.over_values(
      fused::Nesterov{weight_update(launch, mean, gradient, step.gradient_scale, without_descent),
                      decay_of(step.momentum)},
      mean.numel());
}

void CudaKernels::lion(const LionState& state, const LionStep& step) const {
  const Profile::Section section("Lion");
  if (lacks(Operation::lion)) {
    ReferenceKernels::lion(state, step);
    return;
  }
  const int64_t values = state.weight.numel();
  Launcher launch(gpu_, state.weight.scalar_type());
  launch.over_values(
      fused::Lion{weight_update(launch, state.weight, state.gradient, step.gradient_scale, step),
                  launch.writes(state.mean, values), decay_of(step.beta1), decay_of(step.beta2)},
      values);
}

RowsAndColumns CudaKernels::row_and_column_squares(const Tensor& gradient,
                                                   const Tensor& scale) const {
  const Profile::Section section("Adafactor");
  const RowsAndColumns sums{gradient.new_empty({gradient.size(0)}),
                            gradient.new_zeros({gradient.size(1)})};
  for_each_strip(gradient, [&](Range rows) {
    const RowsAndColumns part =
        ReferenceKernels::row_and_column_squares(rows_of(gradient, rows), scale);
    rows_of(sums.rows, rows).copy_(part.rows);
    sums.columns.add_(part.columns);
  });
  return sums;
}

Tensor CudaKernels::squares_of_direction(const Tensor& gradient,
                                         const RowsAndColumns& factors) const {
  const Profile::Section section("Adafactor");
  Tensor sum = gradient.new_zeros({}, at::kDouble);
  for_each_strip(gradient, [&](Range rows) {
    sum.add_(ReferenceKernels::squares_of_direction(
        rows_of(gradient, rows), {rows_of(factors.rows, rows), factors.columns}));
  });
  return sum;
}

void CudaKernels::descend(const Tensor& weight, const Tensor& gradient,
                          const RowsAndColumns& factors, const FactoredStep& step) const {
  const Profile::Section section("updating weights");
  if (lacks(Operation::adafactor)) {
    ReferenceKernels::descend(weight, gradient, factors, step);
    return;
  }
  Launcher launch(gpu_, weight.scalar_type());
  launch.over_values(
      fused::FactoredDescent{weight_update(launch, weight, gradient, step.direction_scale, step),
                             launch.unaligned<const float>(factors.rows, weight.size(0)),
                             launch.unaligned<const float>(factors.columns, weight.size(1))},
      weight.numel());
}

}  // namespace weft
