#pragma once

#include <type_traits>
#include <variant>

#include "weft/kernels/cuda/fused/activation.h"
#include "weft/kernels/cuda/fused/adamw_8bit.h"
#include "weft/kernels/cuda/fused/dropout.h"
#include "weft/kernels/cuda/fused/loss.h"
#include "weft/kernels/cuda/fused/nf4.h"
#include "weft/kernels/cuda/fused/norm.h"
#include "weft/kernels/cuda/fused/optimizer.h"
#include "weft/kernels/cuda/fused/paged_attention.h"
#include "weft/kernels/cuda/fused/rotary.h"
#include "weft/kernels/cuda/fused/sampling.h"

namespace weft::fused {

using FusedKernel =
    std::variant<AddNorm, NormBackward, NormWeightGradient, Rotate, Activate, ActivateBackward,
                 ApplyDropout, SubtractOffsets, SummarizeLogits, ScoreLogits, SumSquares, AdamW,
                 AdamW8Bit, Nesterov, Lion, FactoredDescent, PackNf4, UnpackNf4, PagedScores,
                 PagedLogSumExp, PagedValues, Sample>;

inline constexpr int warp_threads = 32;
inline constexpr int most_threads = 512;

struct Launch {
  FusedKernel op;
  bool is_bfloat16;  ///< T is bfloat16
  bool is_aligned;   ///< n is `most_lanes`, and not 1
  int64_t blocks;
  int threads;     ///< of each block, in whole warps
  int64_t values;  ///< for a kernel with `at`
};

/// One thread of a launch.
struct Thread {
  template <int n, typename Visit>
  WEFT_DEVICE void for_each(int64_t width, Visit visit) const {
    for (int64_t column = number * n; column < width; column += count * n) visit(column);
  }

  template <typename T, int n, typename Own>
  WEFT_DEVICE void run_at(const Own& op, int64_t values) const {
    const int64_t first = (index * count + number) * n;
    if (first < values) op.template at<T, n>(first);
  }

  int64_t index;  ///< of its block
  int number;
  int count;
};

template <typename Own>
concept IsElementwise = requires(const Own& op) { op.template at<float, 1>(0); };

template <typename T, int n>
struct Mode {};

/// Calls `run(kernel, mode)` with the types that the launch asks for.
template <typename Run>
void with_types(const Launch& launch, Run run) {
  std::visit(
      [&](const auto& op) {
        if (launch.is_bfloat16) {
          launch.is_aligned ? run(op, Mode<Bfloat16, most_lanes>()) : run(op, Mode<Bfloat16, 1>());
        } else {
          launch.is_aligned ? run(op, Mode<float, most_lanes>()) : run(op, Mode<float, 1>());
        }
      },
      launch.op);
}

}  // namespace weft::fused
