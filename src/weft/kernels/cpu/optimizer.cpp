#define HWY_TARGET_INCLUDE "weft/kernels/cpu/optimizer.cpp"

#include <cmath>

#include "weft/base/profile.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/simd.h"
#include "weft/kernels/cpu/threads.h"
// The order of these includes matters.
#include "weft/kernels/cpu/moment_bytes.h"
#include "weft/kernels/cpu/random_bits.h"

HWY_BEFORE_NAMESPACE();
namespace weft::HWY_NAMESPACE {
namespace {

/// Stochastically rounds one row's results (see `StochasticRounding`), so that storing them as
/// bfloat16 is exact.
class Rounding {
 public:
  HWY_INLINE Rounding(const Tensor& weight, const StochasticRounding& rounding, int64_t row)
      : is_needed_(weight.scalar_type() == at::kBFloat16), first_column_(rounding.first_column) {
    if (!is_needed_) return;
    const Bits key =
        hn::Xor(mix(word(*rounding.step.const_data_ptr<int64_t>())), word(rounding.key));
    row_key_ = mix(hn::Xor(mix(key), word(rounding.first_row + row)));
  }

  HWY_INLINE Vector weight(int64_t i, Vector x) const { return round<16>(i, x); }
  HWY_INLINE Vector mean(int64_t i, Vector x) const { return round<0>(i, x); }
  HWY_INLINE Vector variance(int64_t i, Vector x) const { return round<8>(i, x); }

 private:
  template <int shift>
  HWY_INLINE Vector round(int64_t i, Vector x) const {
    if (!is_needed_) return x;
    const Bits bits = mix_columns(row_key_, first_column_ + i);
    const Bits noise = hn::And(hn::ShiftRight<shift>(bits), word(0xffff));
    return hn::BitCast(floats, hn::AndNot(word(0xffff), hn::BitCast(Words(), x) + noise));
  }

  bool is_needed_;
  int64_t first_column_;
  Bits row_key_ = word(0);
};

HWY_INLINE Row row_at(const Tensor& x, int64_t row) {
  return Row(x).part(row * x.size(-1), x.size(-1));
}

HWY_INLINE double number(const Tensor& scalar) { return *scalar.const_data_ptr<float>(); }

double add_squares(Range range, const Tensor& x) {
  const hn::Repartition<double, Floats> doubles;
  const Row values = Row(x).part(range.begin, range.size());
  auto lower_total = hn::Zero(doubles);
  auto upper_total = hn::Zero(doubles);
  for (int64_t i = 0; i < values.size(); i += lanes) {
    const Vector value = values.load(i);
    const auto lower = hn::PromoteLowerTo(doubles, value);
    const auto upper = hn::PromoteUpperTo(doubles, value);
    lower_total = hn::MulAdd(lower, lower, lower_total);
    upper_total = hn::MulAdd(upper, upper, upper_total);
  }
  return hn::ReduceSum(doubles, lower_total + upper_total);
}

/// One step's arithmetic.
class AdamRule {
 public:
  HWY_INLINE explicit AdamRule(const AdamStep& step)
      : scale_(splat(number(step.gradient_scale))),
        beta1_(splat(step.beta1)),
        beta2_(splat(step.beta2)),
        rest1_(splat(1 - step.beta1)),
        rest2_(splat(1 - step.beta2)),
        epsilon_(splat(step.epsilon)),
        kept_(splat(1 - number(step.learning_rate) * step.weight_decay)),
        step_size_(
            splat(number(step.learning_rate) / (1 - std::pow(step.beta1, number(step.step))))),
        correction_(splat(1 / std::sqrt(1 - std::pow(step.beta2, number(step.step))))) {}

  HWY_INLINE Vector mean(Vector before, Vector gradient) const {
    return hn::MulAdd(gradient * scale_, rest1_, before * beta1_);
  }

  HWY_INLINE Vector variance(Vector before, Vector gradient) const {
    const Vector scaled = gradient * scale_;
    return hn::MulAdd(scaled * rest2_, scaled, before * beta2_);
  }

  HWY_INLINE Vector weight(Vector before, Vector mean, Vector variance) const {
    const Vector deviation = hn::MulAdd(hn::Sqrt(variance), correction_, epsilon_);
    return hn::NegMulAdd(step_size_, mean / deviation, before * kept_);
  }

 private:
  Vector scale_;
  Vector beta1_;
  Vector beta2_;
  Vector rest1_;
  Vector rest2_;
  Vector epsilon_;
  Vector kept_;
  Vector step_size_;
  Vector correction_;
};

void adamw_rows(Range rows, const AdamState& state, const AdamStep& step) {
  const AdamRule rule(step);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Row weights = row_at(state.weight, row);
    const Row gradients = row_at(state.gradient, row);
    const Row means = row_at(state.mean, row);
    const Row variances = row_at(state.variance, row);
    const Rounding round(state.weight, step.rounding, row);
    for (int64_t i = 0; i < weights.size(); i += lanes) {
      const Vector gradient = gradients.load(i);
      const Vector mean = rule.mean(means.load(i), gradient);
      const Vector variance = rule.variance(variances.load(i), gradient);
      weights.store(i, round.weight(i, rule.weight(weights.load(i), mean, variance)));
      means.store(i, round.mean(i, mean));
      variances.store(i, round.variance(i, variance));
      gradients.store(i, splat(0));
    }
  }
}

void adamw_8bit_rows(Range rows, const Adam8BitState& state, const AdamStep& step) {
  using adam8::block_values;
  const AdamRule rule(step);
  const int64_t width = state.weight.size(1);
  const Range columns = Range{0, width}.shifted(step.rounding.first_column);
  std::array<float, block_values> new_means{};
  std::array<float, block_values> new_variances{};
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Rounding round(state.weight, step.rounding, row);
    for (int64_t block = columns.begin / block_values; block * block_values < columns.end;
         ++block) {
      const Range own = columns.overlap(Range{0, block_values}.shifted(block * block_values))
                            .shifted(-columns.begin);
      const int64_t start = row * width + own.begin;
      const Row weights = Row(state.weight).part(start, own.size());
      const Row gradients = Row(state.gradient).part(start, own.size());
      const ByteRow means{state.mean.data_ptr<uint8_t>() + start, own.size()};
      const ByteRow variances{state.variance.data_ptr<uint8_t>() + start, own.size()};
      const int64_t place = 2 * (row * state.absmax.size(1) + block);
      float* absmax = state.absmax.data_ptr<float>() + place;
      float* next =
          state.next_absmax.defined() ? state.next_absmax.data_ptr<float>() + place : absmax;

      Vector largest_mean = splat(0);
      Vector largest_variance = splat(0);
      for (int64_t i = 0; i < own.size(); i += lanes) {
        const Vector gradient = gradients.load(i);
        const Vector mean = rule.mean(mean_level(means.load(i)) * splat(absmax[0]), gradient);
        const Vector variance =
            rule.variance(variance_level(variances.load(i)) * splat(absmax[1]), gradient);
        store(&new_means[i], mean);
        store(&new_variances[i], variance);
        largest_mean = hn::Max(largest_mean, gradients.trim(i, hn::Abs(mean)));
        largest_variance = hn::Max(largest_variance, gradients.trim(i, variance));
      }
      if (state.only_measures || next == absmax) {
        next[0] = hn::ReduceMax(floats, largest_mean);
        next[1] = hn::ReduceMax(floats, largest_variance);
      }
      if (state.only_measures) continue;

      const Vector over_mean = splat(1 / std::max(absmax[0] = next[0], adam8::least_absmax));
      const Vector over_variance = splat(1 / std::max(absmax[1] = next[1], adam8::least_absmax));
      for (int64_t i = 0; i < own.size(); i += lanes) {
        const Vector mean = load(&new_means[i]);
        const Vector variance = load(&new_variances[i]);
        weights.store(i, round.weight(own.begin + i, rule.weight(weights.load(i), mean, variance)));
        means.store(i, mean_byte(mean * over_mean));
        variances.store(i, variance_byte(variance * over_variance));
        gradients.store(i, splat(0));
      }
    }
  }
}

void nesterov_rows(Range rows, const Tensor& gradient, const Tensor& mean,
                   const MomentumStep& step) {
  const Vector momentum = splat(step.momentum);
  const Vector rest = splat((1 - step.momentum) * number(step.gradient_scale));
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Row gradients = row_at(gradient, row);
    const Row means = row_at(mean, row);
    const Rounding round(mean, step.rounding, row);
    for (int64_t i = 0; i < means.size(); i += lanes) {
      const Vector share = gradients.load(i) * rest;
      const Vector next = hn::MulAdd(means.load(i), momentum, share);
      means.store(i, round.mean(i, next));
      gradients.store(i, hn::MulAdd(next, momentum, share));
    }
  }
}

/// More accurate than multiplying by 1 - decay, which AdamW does to match PyTorch's rounding.
HWY_INLINE Vector decayed(Vector weight, Vector decay) {
  return hn::NegMulAdd(weight, decay, weight);
}

void lion_rows(Range rows, const LionState& state, const LionStep& step) {
  const Vector rate = splat(number(step.learning_rate));
  const Vector scale = splat(number(step.gradient_scale));
  const Vector beta1 = splat(step.beta1);
  const Vector beta2 = splat(step.beta2);
  const Vector rest1 = splat(1 - step.beta1);
  const Vector rest2 = splat(1 - step.beta2);
  const Vector decay = splat(number(step.learning_rate) * step.weight_decay);

  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Row weights = row_at(state.weight, row);
    const Row gradients = row_at(state.gradient, row);
    const Row means = row_at(state.mean, row);
    const Rounding round(state.weight, step.rounding, row);
    for (int64_t i = 0; i < weights.size(); i += lanes) {
      const Vector gradient = gradients.load(i) * scale;
      const Vector mean = means.load(i);
      const Vector blend = hn::MulAdd(gradient, rest1, mean * beta1);
      const Vector move = hn::IfThenZeroElse(blend == splat(0), hn::CopySign(rate, blend));
      weights.store(i, round.weight(i, decayed(weights.load(i), decay) - move));
      means.store(i, round.mean(i, hn::MulAdd(gradient, rest2, mean * beta2)));
      gradients.store(i, splat(0));
    }
  }
}

/// Sets the row sums of `rows`, and adds to the column sums.
void add_row_and_column_squares(Range rows, const Tensor& gradient, float scale,
                                const RowsAndColumns& sums) {
  // Sum a block of rows separately first, or a long column's small squares would be rounded away.
  constexpr int64_t rows_at_once = 128;
  const Row totals(sums.columns);
  std::vector<float> scratch(totals.size());
  const Row recent(scratch.data(), totals.size());
  auto* row_sums = sums.rows.data_ptr<float>();
  for (int64_t first = rows.begin; first < rows.end; first += rows_at_once) {
    for (int64_t row = first; row < std::min(first + rows_at_once, rows.end); ++row) {
      const Row gradients = row_at(gradient, row);
      Vector total = splat(0);
      for (int64_t i = 0; i < gradients.size(); i += lanes) {
        const Vector value = gradients.load(i) * splat(scale);
        total = hn::MulAdd(value, value, total);
        recent.store(i, hn::MulAdd(value, value, recent.load(i)));
      }
      row_sums[row] = sum_lanes(total);
    }
    for (int64_t i = 0; i < totals.size(); i += lanes) {
      totals.store(i, totals.load(i) + recent.load(i));
      recent.store(i, splat(0));
    }
  }
}

double add_direction_squares(Range rows, const Tensor& gradient, const RowsAndColumns& factors) {
  const Row columns(factors.columns);
  double sum = 0;
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Row gradients = row_at(gradient, row);
    const Vector factor = splat(factors.rows.const_data_ptr<float>()[row]);
    Vector total = splat(0);
    for (int64_t i = 0; i < gradients.size(); i += lanes) {
      const Vector direction = factor * columns.load(i) * gradients.load(i);
      total = hn::MulAdd(direction, direction, total);
    }
    sum += sum_lanes(total);
  }
  return sum;
}

void descend_rows(Range rows, const Tensor& weight, const Tensor& gradient,
                  const RowsAndColumns& factors, const FactoredStep& step) {
  const Row columns(factors.columns);
  const Vector step_size = splat(number(step.learning_rate) * number(step.direction_scale));
  const Vector decay = splat(number(step.learning_rate) * step.weight_decay);
  for (int64_t row = rows.begin; row < rows.end; ++row) {
    const Row weights = row_at(weight, row);
    const Row gradients = row_at(gradient, row);
    const Vector factor = splat(factors.rows.const_data_ptr<float>()[row]);
    const Rounding round(weight, step.rounding, row);
    for (int64_t i = 0; i < weights.size(); i += lanes) {
      const Vector direction = factor * columns.load(i) * gradients.load(i);
      const Vector moved = hn::NegMulAdd(step_size, direction, decayed(weights.load(i), decay));
      weights.store(i, round.weight(i, moved));
      gradients.store(i, splat(0));
    }
  }
}

}  // namespace
}  // namespace weft::HWY_NAMESPACE
HWY_AFTER_NAMESPACE();

#if HWY_ONCE
namespace weft {
namespace {

HWY_EXPORT(add_squares);
HWY_EXPORT(adamw_rows);
HWY_EXPORT(adamw_8bit_rows);
HWY_EXPORT(nesterov_rows);
HWY_EXPORT(lion_rows);
HWY_EXPORT(add_row_and_column_squares);
HWY_EXPORT(add_direction_squares);
HWY_EXPORT(descend_rows);

/// The sum of `work` over ranges that together cover the items.
Tensor sum_in_parts(int64_t items, int64_t item_size, c10::function_ref<double(Range)> work) {
  const int64_t parts = threads_for(items, item_size);
  const Tensor partial = uninitialized({parts}, at::kDouble);
  for_each_part(parts, [&](int64_t part) {
    partial.data_ptr<double>()[part] = work(even_part(items, parts, part));
  });
  return partial.sum();
}

/// The operands that every update has.
struct Descent {
  const Tensor& weight;
  const Tensor& gradient;
  const Tensor& learning_rate;
  const Tensor& scale;
  const StochasticRounding& rounding;

  /// Checks the operands, and calls `work` on all rows unless the update is skipped.
  void run(c10::function_ref<void(Range)> work) const {
    const DType type = expect_compute_type("the weight to update", weight.scalar_type());
    expect_tensor("the weight to update", weight, weight.sizes(), type);
    expect_tensor("the optimizer's gradient", gradient, weight.sizes(), at::kFloat);
    expect_tensor("the learning rate", learning_rate, {}, at::kFloat);
    expect_tensor("the update's scale", scale, {}, at::kFloat);
    if (type != at::kFloat) expect_tensor("the rounding's step", rounding.step, {}, at::kLong);
    if (std::isnan(*scale.const_data_ptr<float>())) {
      gradient.zero_();
    } else {
      for_each_range(count_tokens(weight), 4 * weight.size(-1), work);
    }
  }
};

void expect_moment(std::string_view name, const Tensor& moment, const Tensor& weight) {
  expect_tensor(name, moment, weight.sizes(), weight.scalar_type());
}

void expect_factors(const Tensor& gradient, const RowsAndColumns& factors) {
  expect_dims("Adafactor's gradient", gradient, 2);
  expect_tensor("Adafactor's gradient", gradient, gradient.sizes(), at::kFloat);
  expect_tensor("Adafactor's row factors", factors.rows, {gradient.size(0)}, at::kFloat);
  expect_tensor("Adafactor's column factors", factors.columns, {gradient.size(1)}, at::kFloat);
}

}  // namespace

Tensor CpuKernels::sum_of_squares(const Tensor& x) const {
  const Profile::Section section("gradient norm");
  expect_tensor("the tensor to square", x, x.sizes(), at::kFloat);
  return sum_in_parts(x.numel(), 1,
                      [&](Range range) { return HWY_DYNAMIC_DISPATCH(add_squares)(range, x); });
}

void CpuKernels::adamw(const AdamState& state, const AdamStep& step) const {
  const Profile::Section section("AdamW");
  expect_moment("AdamW's mean", state.mean, state.weight);
  expect_moment("AdamW's variance", state.variance, state.weight);
  expect_tensor("AdamW's step", step.step, {}, at::kFloat);
  Descent{state.weight, state.gradient, step.learning_rate, step.gradient_scale, step.rounding}.run(
      [&](Range rows) { HWY_DYNAMIC_DISPATCH(adamw_rows)(rows, state, step); });
}

void CpuKernels::adamw_8bit(const Adam8BitState& state, const AdamStep& step) const {
  const Profile::Section section("AdamW");
  expect_dims("the weight of 8-bit AdamW", state.weight, 2);
  expect_tensor("AdamW's mean", state.mean, state.weight.sizes(), at::kByte);
  expect_tensor("AdamW's variance", state.variance, state.weight.sizes(), at::kByte);
  expect_tensor("AdamW's step", step.step, {}, at::kFloat);
  const int64_t blocks =
      divide_up(step.rounding.first_column + state.weight.size(1), adam8::block_values);
  const Shape of_absmax{state.weight.size(0), std::max(blocks, state.absmax.size(1)), 2};
  expect_tensor("the moments' absmax", state.absmax, of_absmax, at::kFloat);
  expect_optional("the moments' next absmax", state.next_absmax, of_absmax, at::kFloat);
  if (state.weight.numel() == 0) return;
  Descent{state.weight, state.gradient, step.learning_rate, step.gradient_scale, step.rounding}.run(
      [&](Range rows) { HWY_DYNAMIC_DISPATCH(adamw_8bit_rows)(rows, state, step); });
}

void CpuKernels::nesterov(const Tensor& gradient, const Tensor& mean,
                          const MomentumStep& step) const {
  const Profile::Section section("Muon");
  Descent{mean, gradient, step.gradient_scale, step.gradient_scale, step.rounding}.run(
      [&](Range rows) { HWY_DYNAMIC_DISPATCH(nesterov_rows)(rows, gradient, mean, step); });
}

void CpuKernels::lion(const LionState& state, const LionStep& step) const {
  const Profile::Section section("Lion");
  expect_moment("Lion's mean", state.mean, state.weight);
  Descent{state.weight, state.gradient, step.learning_rate, step.gradient_scale, step.rounding}.run(
      [&](Range rows) { HWY_DYNAMIC_DISPATCH(lion_rows)(rows, state, step); });
}

RowsAndColumns CpuKernels::row_and_column_squares(const Tensor& gradient,
                                                  const Tensor& scale) const {
  const Profile::Section section("Adafactor");
  expect_dims("Adafactor's gradient", gradient, 2);
  expect_tensor("Adafactor's gradient", gradient, gradient.sizes(), at::kFloat);
  expect_tensor("Adafactor's gradient scale", scale, {}, at::kFloat);
  const int64_t parts = threads_for(gradient.size(0), gradient.size(1));
  const Tensor rows = uninitialized({gradient.size(0)});
  const Tensor partial = gradient.new_zeros({parts, gradient.size(1)});
  const Tensors columns = partial.unbind();
  for_each_part(parts, [&](int64_t part) {
    HWY_DYNAMIC_DISPATCH(add_row_and_column_squares)(even_part(gradient.size(0), parts, part),
                                                     gradient, *scale.const_data_ptr<float>(),
                                                     {rows, columns[part]});
  });
  return {rows, partial.sum(0)};
}

Tensor CpuKernels::squares_of_direction(const Tensor& gradient,
                                        const RowsAndColumns& factors) const {
  const Profile::Section section("Adafactor");
  expect_factors(gradient, factors);
  return sum_in_parts(gradient.size(0), gradient.size(1), [&](Range rows) {
    return HWY_DYNAMIC_DISPATCH(add_direction_squares)(rows, gradient, factors);
  });
}

void CpuKernels::descend(const Tensor& weight, const Tensor& gradient,
                         const RowsAndColumns& factors, const FactoredStep& step) const {
  const Profile::Section section("updating weights");
  expect_factors(gradient, factors);
  Descent{weight, gradient, step.learning_rate, step.direction_scale, step.rounding}.run(
      [&](Range rows) {
        HWY_DYNAMIC_DISPATCH(descend_rows)(rows, weight, gradient, factors, step);
      });
}

}  // namespace weft
#endif
