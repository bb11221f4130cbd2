// The CPU's matmul on small whole numbers, whose products and sums are exact in any order.

#include "weft/kernels/cpu/matmul.h"

#include <set>

#include "kernels/variants.h"
#include "weft/kernels/cpu/matmul_team.h"

namespace weft {
namespace {

/// In either dtype and either order, perhaps with gaps between the lines, and among NaNs.
Tensor whole_numbers(Draw& draw, int64_t rows, int64_t columns, DType type, bool may_transpose) {
  const Tensor values = draw.normal({rows, columns}).round();
  const bool is_transposed = may_transpose && draw.coin();
  const int64_t lines = is_transposed ? columns : rows;
  const int64_t length = is_transposed ? rows : columns;
  const int64_t stride = length + draw.one_of({0, 0, 1, 6});
  const Tensor stored = values.new_full({lines * stride + 64}, NAN, type)
                            .narrow(0, draw.one_of({0, 0, 1, 32}), lines * stride)
                            .view({lines, stride})
                            .narrow(1, 0, length);
  return (is_transposed ? stored.t() : stored).copy_(values);
}

struct Case {
  Case(Draw& draw, MatmulUnit unit, int64_t rows, int64_t depth, int64_t columns) {
    const auto any_type = [&] { return draw.coin() ? at::kFloat : at::kBFloat16; };
    left = whole_numbers(draw, rows, depth, any_type(), true);
    right = whole_numbers(draw, depth, columns, any_type(), true);
    expected = left.to(at::kFloat).mm(right.to(at::kFloat));
    const bool accumulate = draw.between(0, 2) == 0;
    if (!accumulate && columns > 1 && draw.coin())
      expected.add_(bias = draw.normal({columns}).round());
    result =
        whole_numbers(draw, rows, columns, accumulate ? at::kFloat : any_type(), !bias.defined());
    if (accumulate) expected.add_(result);
    matmul = {unit,
              Matrix::of(left),
              Matrix::of(right),
              Matrix::of(result),
              accumulate,
              bias.defined() ? bias.const_data_ptr<float>() : nullptr};
  }

  /// Also checks that the NaNs around the result are still there.
  bool is_exact() const {
    const auto stored = static_cast<int64_t>(result.storage().nbytes() / result.element_size());
    const Tensor numbers = result.as_strided({stored}, {1}, 0).isnan().logical_not().sum();
    return result.equal(expected.to(result.scalar_type())) &&
           numbers.item<int64_t>() == result.numel();
  }

  Tensor left;
  Tensor right;
  Tensor bias;
  Tensor result;
  Tensor expected;
  Matmul matmul;
};

void for_each_unit(const std::function<void(Draw&, MatmulUnit)>& check) {
  const int threads = at::get_num_threads();
  Draw draw(1);
  for_each_target([&] {
    for (const MatmulUnit unit : bfloat16_units()) {
      at::set_num_threads(static_cast<int>(draw.one_of({1, 2, 7})));
      check(draw, unit);
    }
  });
  at::set_num_threads(threads);
}

TEST(CpuMatmul, IsExactInEveryLayout) {
  for_each_unit([](Draw& draw, MatmulUnit unit) {
    for (int round = 0; round < 100; ++round) {
      const Case small(draw, unit, draw.between(0, 120), draw.between(0, 70), draw.between(0, 160));
      multiply(small.matmul);
      EXPECT_TRUE(small.is_exact()) << "round " << round;
    }
  });
}

TEST(CpuMatmul, IsExactOverSeveralBlocksOfEachDimension) {
  for_each_unit([](Draw& draw, MatmulUnit unit) {
    for (const auto [rows, depth, columns] : {std::array<int64_t, 3>{2101, 1602, 21},
                                              {37, 3301, 900},
                                              {37, 1600, 900},
                                              {1100, 64, 900}}) {
      const Case large(draw, unit, rows, depth, columns);
      multiply(large.matmul);
      EXPECT_TRUE(large.is_exact()) << rows << " × " << depth << " × " << columns;
    }
  });
}

TEST(CpuMatmul, IsExactInGroupsOfAnySize) {
  for_each_unit([](Draw& draw, MatmulUnit unit) {
    std::vector<Case> cases;
    std::vector<Matmul> matmuls;
    for (int64_t groups = draw.between(1, 12); groups > 0; --groups) {
      matmuls.push_back(
          cases.emplace_back(draw, unit, draw.one_of({0, 1, 30, 300}), draw.one_of({0, 90}), 130)
              .matmul);
    }
    multiply(matmuls);
    for (const Case& group : cases) EXPECT_TRUE(group.is_exact());
  });
}

TEST(CpuMatmul, IsExactWhenIdleThreadsTakeOverTiles) {
  for_each_unit([](Draw& draw, MatmulUnit unit) {
    at::set_num_threads(2);
    const Case large(draw, unit, 700, 1700, 420);
    if (large.matmul.result.transposed) return;
    for_each_multiplier(unit, 2, [&](int64_t thread, TileQueue& queue) {
      if (thread == 0) multiply_in_order({&large.matmul, 1}, queue);
    });
    EXPECT_TRUE(large.is_exact());
  });
}

TEST(CpuMatmul, NeedsFewAmxKernelsWhateverTheNumberOfTokens) {
  static std::set<std::array<int64_t, 7>> kernels;
  const MatmulUnit unit{true, [](const TileMatmul& tile) {
                          kernels.insert({tile.rows, tile.depth, tile.columns, tile.left_stride,
                                          tile.right_stride, tile.result_stride, tile.accumulate});
                        }};
  const Tensor all = Draw(1).normal({3, 2000, 64});
  const Matrix weight = Matrix::of(all[2]).some_rows({0, 64});
  for (int64_t tokens = 1; tokens <= 2000; ++tokens) {
    const Matrix x = Matrix::of(all[0]).some_rows({0, tokens});
    const Matrix y = Matrix::of(all[1]).some_rows({0, tokens});
    TileQueue queue;
    multiply_in_order(
        std::array{Matmul{unit, x, weight.t(), y}, Matmul{unit, y.t(), x, weight, true}}, queue);
  }
  // Two heights of a tile going forward, and up to 18 depths for the weight's gradient.
  EXPECT_LE(kernels.size(), 2 + 18);
}

}  // namespace
}  // namespace weft
