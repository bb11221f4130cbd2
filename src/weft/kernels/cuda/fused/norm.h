#pragma once

#include "weft/kernels/cuda/fused/lanes.h"

namespace weft::fused {

/// The mean and inverse standard deviation of one row.
struct Statistics {
  WEFT_DEVICE float standardized(float x) const { return (x - mean) * inverse_deviation; }

  float mean;
  float inverse_deviation;
};

struct NormShape {
  template <int n, typename Block>
  WEFT_DEVICE Statistics statistics_of(const float* row, const Block& block) const {
    const auto means_around = [&](float centre) {
      const auto sums =
          block.template reduce<n>(width, Sums<float>{}, [&](Sums<float>& own, int64_t column) {
            const Lanes<n> x = load<float, n>(row, column);
            for_lanes<n>([&](int lane) {
              own.first += x[lane];
              own.second += (x[lane] - centre) * (x[lane] - centre);
            });
          });
      return Sums<float>{sums.first / width, sums.second / width};
    };
    const float mean = centres ? means_around(0).first : 0;
    return {mean, 1 / sqrtf(means_around(mean).second + epsilon)};
  }

  int64_t width;
  bool centres;
  float epsilon;
};

struct AddNorm {
  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const int64_t start = block.index * shape.width;
    if (branch != nullptr) {
      block.template for_each<n>(shape.width, [&](int64_t column) {
        const Lanes<n> x = load<float, n>(residual, start + column);
        const Lanes<n> more = load<T, n>(branch, start + column);
        store<float, n>(sum, start + column, [&](int lane) { return x[lane] + more[lane]; });
      });
    }
    const float* values = (branch != nullptr ? sum : residual) + start;
    const Statistics statistics = shape.statistics_of<n>(values, block);
    block.template for_each<n>(shape.width, [&](int64_t column) {
      const Lanes<n> x = load<float, n>(values, column);
      const Lanes<n> scale = load<float, n>(weight, column);
      const Lanes<n> shift = load_if_present<float, n>(bias, column);
      store<T, n>(output, start + column, [&](int lane) {
        return statistics.standardized(x[lane]) * scale[lane] + shift[lane];
      });
    });
  }

  NormShape shape;
  const float* residual;
  const void* branch;  ///< may be null, and `sum` with it
  const float* weight;
  const float* bias;  ///< may be null
  float* sum;
  void* output;
};

struct NormBackward {
  template <typename T, int n, typename Block>
  WEFT_DEVICE void row(const Block& block) const {
    const int64_t start = block.index * shape.width;
    const Statistics own = shape.statistics_of<n>(sum + start, block);
    const auto scaled_at = [&](int64_t column) {
      Lanes<n> scaled = load<T, n>(output_gradient, start + column);
      const Lanes<n> scale = load<float, n>(weight, column);
      for_lanes<n>([&](int lane) { scaled[lane] *= scale[lane]; });
      return scaled;
    };
    const auto sums =
        block.template reduce<n>(shape.width, Sums<float>{}, [&](Sums<float>& to, int64_t column) {
          const Lanes<n> scaled = scaled_at(column);
          const Lanes<n> x = load<float, n>(sum, start + column);
          for_lanes<n>([&](int lane) {
            to.first += scaled[lane];
            to.second += scaled[lane] * own.standardized(x[lane]);
          });
        });
    const float mean = shape.centres ? sums.first / shape.width : 0;
    const float along = sums.second / shape.width;
    block.template for_each<n>(shape.width, [&](int64_t column) {
      const Lanes<n> scaled = scaled_at(column);
      const Lanes<n> x = load<float, n>(sum, start + column);
      Lanes<n> total = load_if_present<float, n>(sum_gradient, start + column);
      for_lanes<n>([&](int lane) {
        const float across = scaled[lane] - own.standardized(x[lane]) * along - mean;
        total[lane] += across * own.inverse_deviation;
      });
      const auto of_lane = [&](int lane) { return total[lane]; };
      store<float, n>(result, start + column, of_lane);
      if (rounded_result != nullptr) store<T, n>(rounded_result, start + column, of_lane);
    });
    block.once([&] { statistics[block.index] = own; });
  }

  NormShape shape;
  const void* output_gradient;
  const float* sum_gradient;  ///< may be null
  const float* sum;
  const float* weight;
  float* result;
  void* rounded_result;  ///< may be null
  Statistics* statistics;
};

/// The weight's gradient from each slab of rows: [slabs, width]. Atomic adds would make the sum
/// depend on the order in which the threads happen to run.
struct NormWeightGradient {
  static constexpr int64_t slab_rows = 32;

  template <typename T, int n>
  WEFT_DEVICE void at(int64_t first) const {
    const int64_t column = first % width;
    const int64_t begin = first / width * slab_rows;
    const int64_t end = begin + slab_rows < rows ? begin + slab_rows : rows;
    Lanes<n> total{};
    for (int64_t row = begin; row < end; ++row) {
      const Statistics own = statistics[row];
      const Lanes<n> upstream = load<T, n>(output_gradient, row * width + column);
      const Lanes<n> x = load<float, n>(sum, row * width + column);
      for_lanes<n>([&](int lane) { total[lane] += upstream[lane] * own.standardized(x[lane]); });
    }
    store<float, n>(slabs, first, [&](int lane) { return total[lane]; });
  }

  int64_t rows;
  int64_t width;
  const void* output_gradient;
  const float* sum;
  const Statistics* statistics;
  float* slabs;
};

}  // namespace weft::fused
