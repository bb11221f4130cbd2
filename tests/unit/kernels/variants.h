#pragma once

#include <functional>
#include <string>

#include "weft/kernels/cpu/targets.h"
// The order matters.
#include <ATen/Parallel.h>
#include <fmt/format.h>
#include <hwy/targets.h>

#include "host/host_gpu.h"
#include "kernels/tensors.h"
#include "weft/kernels/cpu/cpu_kernels.h"
#include "weft/kernels/cuda/cuda_kernels.h"
#include "weft/kernels/device.h"

namespace weft {

/// Does by plain arithmetic what AMX does, for sizes that it takes.
inline void multiply_like_amx(const TileMatmul& tile) {
  ASSERT_TRUE(tile.rows % amx_tile == 0 && tile.depth % amx_tile == 0 &&
              tile.columns % amx_tile == 0 && tile.rows * tile.depth * tile.columns > 0);
  const auto half = [](float word, int index) {
    const auto bits = std::bit_cast<uint32_t>(word);
    return std::bit_cast<float>(index == 0 ? bits << 16 : bits & 0xffff0000);
  };
  for (int64_t row = 0; row < tile.rows; ++row) {
    float* sums = tile.result + row * tile.result_stride;
    if (!tile.accumulate) std::fill_n(sums, tile.columns, 0.F);
    for (int64_t k = 0; k < tile.depth; ++k) {
      const float left = tile.left[row * tile.left_stride + k];
      const float* right = tile.right + k * tile.right_stride;
      for (int64_t column = 0; column < tile.columns; ++column) {
        sums[column] +=
            half(left, 0) * half(right[column], 0) + half(left, 1) * half(right[column], 1);
      }
    }
  }
}

/// The ways to multiply bfloat16: upcast, in vector registers, and as on AMX. The last is oneDNN's
/// own ukernel wherever that runs.
inline std::vector<MatmulUnit> bfloat16_units() {
  return {{}, {true}, {true, cpu_multiplies_bfloat16() ? multiply_with_brgemm : multiply_like_amx}};
}

/// Calls `check` with each instruction set that this machine has.
inline void for_each_target(const std::function<void()>& check) {
  struct Restore {
    int64_t targets = cpu_targets();
    ~Restore() { hwy::SetSupportedTargetsForTest(targets); }
  } const restore;
  for (int64_t rest = restore.targets & HWY_TARGETS; rest != 0; rest &= rest - 1) {
    hwy::SetSupportedTargetsForTest(rest & -rest);
    SCOPED_TRACE(hwy::TargetName(rest & -rest));
    check();
  }
}

/// One way to run the tuned kernels, with its own inputs.
struct Variant {
  const Kernels& kernels;
  DType type;
  Draw draw;
};

/// Calls `check` so many times for each instruction set that this machine has, for 1, 2 and 5
/// threads, and for float32 and each way to multiply bfloat16. Then it is the turn of the GPU's
/// kernels.
inline void for_each_variant(int rounds, const std::function<void(Variant&)>& check) {
  struct Restore {
    int threads = at::get_num_threads();
    ~Restore() { at::set_num_threads(threads); }
  } const restore;

  std::vector<std::pair<MatmulUnit, DType>> routes{{{}, at::kFloat}};
  for (const MatmulUnit unit : bfloat16_units()) routes.emplace_back(unit, at::kBFloat16);

  unsigned seed = 0;
  for (const int threads : {1, 2, 5}) {
    at::set_num_threads(threads);
    for_each_target([&] {
      for (const auto& [unit, type] : routes) {
        const CpuKernels kernels(unit);
        for (int round = 0; round < rounds; ++round) {
          SCOPED_TRACE(fmt::format("{} threads, {}{}{}, seed {}", threads, c10::toString(type),
                                   unit.is_bfloat16 ? " in pairs" : "",
                                   unit.amx != nullptr ? " on AMX" : "", ++seed));
          Variant variant{kernels, type, Draw(seed)};
          check(variant);
        }
      }
    });
  }

  at::set_num_threads(1);
  HostGpu gpu;
  const CudaKernels of_gpu(gpu);
  for (int round = 0; round < 12 * rounds; ++round) {
    const DType type = round % 2 == 0 ? at::kFloat : at::kBFloat16;
    SCOPED_TRACE(fmt::format("the GPU's programs, {}, seed {}", c10::toString(type), round));
    Variant variant{of_gpu, type, Draw(round)};
    check(variant);
  }
}

}  // namespace weft
