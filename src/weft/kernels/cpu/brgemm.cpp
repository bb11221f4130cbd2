#include <ATen/native/CPUBlas.h>

#include "weft/kernels/cpu/matmul_unit.h"

namespace weft {

// libtorch caches the compiled kernels for each thread, and loads AMX's tile configuration when the
// kernel changes.
void multiply_with_brgemm(const TileMatmul& tile) {
  const auto values = [](const float* words) {
    return reinterpret_cast<const at::BFloat16*>(words);
  };
  at::native::cpublas::brgemm(tile.rows, tile.columns, 2 * tile.depth, 2 * tile.left_stride,
                              tile.right_stride, tile.result_stride, tile.accumulate,
                              values(tile.left), values(tile.right), tile.result, /*is_vnni=*/true);
}

bool cpu_has_amx() { return at::native::cpublas::could_pack(at::kBFloat16); }

}  // namespace weft
