#include "kernels/variants.h"

namespace weft {
namespace {

/// A weight, its gradient and two moments, once for the tuned kernels and once for the reference.
struct Operands {
  explicit Operands(Variant& variant) {
    Draw& draw = variant.draw;
    const Shape shape{draw.one_of({0, 1, 7, 300}), draw.one_of({0, 1, 16, 131})};
    tuned = {draw.normal(shape, variant.type), draw.normal(shape), draw.normal(shape, variant.type),
             draw.normal(shape, variant.type).abs()};
    plain = {tuned.weight.clone(), tuned.gradient.clone(), tuned.mean.clone(),
             tuned.variance.clone()};
    rounding = {tensor_of<int64_t>({draw.between(1, 99)}).squeeze(),
                static_cast<uint32_t>(draw.between(0, UINT32_MAX)), draw.between(0, 99),
                draw.between(0, 99)};
    scale = float_scalar(draw.between(0, 4) == 0 ? NAN : 0.7);
  }

  void expect_the_same() const {
    for (const auto field : {&AdamState::weight, &AdamState::mean, &AdamState::variance}) {
      EXPECT_TRUE(agrees(tuned.*field, plain.*field));
      if (tuned.weight.scalar_type() == at::kFloat) continue;
      // With the same random bits, only float32's last place can tip a value the other way.
      EXPECT_LE((tuned.*field).ne(plain.*field).sum().item<int64_t>(),
                1 + tuned.weight.numel() / 1000);
    }
    EXPECT_FALSE(tuned.gradient.any().item<bool>() || plain.gradient.any().item<bool>());
  }

  AdamState tuned;
  AdamState plain;
  StochasticRounding rounding;
  Tensor scale;
};

TEST(OptimizerKernels, AdamWRoundsAsTheReferenceDoes) {
  for_each_variant(3, [](Variant& variant) {
    const Operands all(variant);
    const AdamStep step{float_scalar(4), float_scalar(0.1), all.scale, 0.9, 0.99, 0.01, 0.3,
                        all.rounding};
    variant.kernels.adamw(all.tuned, step);
    reference_kernels().adamw(all.plain, step);
    all.expect_the_same();
  });
}

TEST(OptimizerKernels, AdamW8BitRoundsToTheReferencesLevels) {
  for_each_variant(4, [](Variant& variant) {
    Draw& draw = variant.draw;
    const Shape shape{draw.one_of({1, 40}), draw.one_of({1, 256, 700})};
    const StochasticRounding rounding{tensor_of<int64_t>({7}).squeeze(), 1, 2,
                                      draw.one_of({0, 200, 251})};
    const auto bytes = [&] {
      return draw.normal(shape, at::kFloat, 1e3).remainder(256).to(at::kByte);
    };
    // Gradients of all sizes, so that every decade is used.
    const Tensor gradient =
        draw.normal(shape).mul(draw.normal(shape, at::kFloat, 4).exp()).clamp(-9, 9);
    const Adam8BitState tuned{draw.normal(shape, variant.type), gradient, bytes(), bytes(),
                              draw.normal({shape[0], 4, 2}).abs()};
    const Adam8BitState plain{tuned.weight.clone(), gradient.clone(), tuned.mean.clone(),
                              tuned.variance.clone(), tuned.absmax.clone()};
    const Tensor scale = float_scalar(draw.between(0, 4) == 0 ? NAN : 0.7);
    const AdamStep step{float_scalar(4), float_scalar(0.1), scale, 0.9, 0.99, 0.01, 0.3, rounding};
    variant.kernels.adamw_8bit(tuned, step);
    reference_kernels().adamw_8bit(plain, step);
    EXPECT_TRUE(agrees(tuned.weight, plain.weight));
    EXPECT_TRUE(agrees(tuned.absmax, plain.absmax));
    EXPECT_FALSE(gradient.any().item<bool>());
    for (const auto field : {&Adam8BitState::mean, &Adam8BitState::variance}) {
      // Only float32's last place can tip a value to the next level.
      const Tensor gaps = (tuned.*field).to(at::kLong).sub(plain.*field).abs();
      EXPECT_LE(gaps.max().item<int64_t>(), 1);
      EXPECT_LE(gaps.sum().item<int64_t>(), 1 + gaps.numel() / 1000);
    }
  });
}

TEST(OptimizerKernels, NesterovIsTheReference) {
  for_each_variant(3, [](Variant& variant) {
    const Operands all(variant);
    variant.kernels.nesterov(all.tuned.gradient, all.tuned.mean, {all.scale, 0.9, all.rounding});
    reference_kernels().nesterov(all.plain.gradient, all.plain.mean,
                                 {all.scale, 0.9, all.rounding});
    EXPECT_TRUE(agrees(all.tuned.gradient, all.plain.gradient));
    EXPECT_TRUE(agrees(all.tuned.mean, all.plain.mean));
  });
}

TEST(OptimizerKernels, LionIsTheReference) {
  for_each_variant(3, [](Variant& variant) {
    const Operands all(variant);
    const LionStep step{float_scalar(0.1), all.scale, 0.9, 0.99, 0.3, all.rounding};
    variant.kernels.lion({all.tuned.weight, all.tuned.gradient, all.tuned.mean}, step);
    reference_kernels().lion({all.plain.weight, all.plain.gradient, all.plain.mean}, step);
    all.expect_the_same();
  });
}

TEST(OptimizerKernels, AdafactorsPassesAreTheReference) {
  for_each_variant(3, [](Variant& variant) {
    const Operands all(variant);
    const Kernels& reference = reference_kernels();
    const Tensor& gradient = all.tuned.gradient;
    const RowsAndColumns sums = variant.kernels.row_and_column_squares(gradient, float_scalar(0.7));
    const RowsAndColumns expected = reference.row_and_column_squares(gradient, float_scalar(0.7));
    EXPECT_TRUE(agrees(sums.rows, expected.rows));
    EXPECT_TRUE(agrees(sums.columns, expected.columns));

    const RowsAndColumns factors{variant.draw.normal({gradient.size(0)}),
                                 variant.draw.normal({gradient.size(1)})};
    EXPECT_TRUE(agrees(variant.kernels.squares_of_direction(gradient, factors),
                       reference.squares_of_direction(gradient, factors)));

    const FactoredStep step{float_scalar(0.1), all.scale, 0.3, all.rounding};
    variant.kernels.descend(all.tuned.weight, gradient, factors, step);
    reference.descend(all.plain.weight, all.plain.gradient, factors, step);
    all.expect_the_same();
  });
}

}  // namespace
}  // namespace weft
