// dnnl_sgemm compiles nothing per shape, and on untransposed operands it beats the matmul
// primitive. On transposed operands it is up to a third slower unless it packs them, so we first
// transpose those ourselves, a panel at a time. We also do the threading: each thread takes one
// rectangle of the result and calls oneDNN single-threaded.

#include "weft/kernels/cpu/matmul.h"

#include <oneapi/dnnl/dnnl.h>
#include <oneapi/dnnl/dnnl_debug.h>

#include "weft/base/error.h"
#include "weft/kernels/cpu/matrix.h"
#include "weft/kernels/cpu/operands.h"
#include "weft/kernels/cpu/threads.h"
#include "weft/kernels/cpu/transpose.h"

namespace weft {
namespace {

/// Side lengths of the square panels that are transposed, tuned by measurement. A left panel shares
/// the L2 cache with the same number of rows of the right operand.
constexpr int64_t left_panel_side = 192;
constexpr int64_t right_panel_side = 384;
/// Transposing an operand pays off when each of its elements is used at least this often.
constexpr int64_t least_reuse = 128;
/// The same threshold for copying an operand whose stride causes cache conflicts.
constexpr int64_t least_reuse_of_copy = 16;
/// oneDNN's widest register tile.
constexpr int64_t tile = 48;
constexpr int64_t cache_line = 16;

/// Holds a row-major copy of one panel of an operand.
class Panel {
 public:
  Matrix take(const Matrix& source) {
    // An odd number of cache lines between rows spreads them over all sets of the cache.
    const int64_t stride = (divide_up(source.columns, cache_line) | 1) * cache_line;
    if (!memory_.defined() || memory_.numel() < source.rows * stride) {
      memory_ = uninitialized({source.rows * stride});
    }
    float* data = memory_.data_ptr<float>();
    if (source.transposed) {
      transpose(source.data, source.stride, source.columns, source.rows, data, stride);
    } else {
      for (int64_t row = 0; row < source.rows; ++row) {
        std::copy_n(source.data + row * source.stride, source.columns, data + row * stride);
      }
    }
    return {data, source.rows, source.columns, stride, false};
  }

 private:
  Tensor memory_;
};

/// Splits `size` into the fewest nearly equal ranges of up to `most`, cut at multiples of `unit`.
std::vector<Range> cut(int64_t size, int64_t most, int64_t unit) {
  std::vector<Range> ranges(divide_up(size, most));
  for (int64_t i = 0; i < std::ssize(ranges); ++i) {
    ranges[i] = aligned_part(size, std::ssize(ranges), i, unit);
  }
  return ranges;
}

/// With AVX2, oneDNN packs the operands of a large matmul, which then runs at 90% of the CPU's
/// peak. Panels would fall below its size threshold for packing, and lose a quarter of the speed.
bool is_packed_by_onednn(const Matrix& result) {
  constexpr double threshold = 0.0038;
  return packs_operands(at::kFloat) && 1.0 / result.rows + 1.0 / result.columns < threshold;
}

/// Rows that lie a multiple of 2 KB apart map to a few cache sets, which can halve the speed of a
/// matmul that walks down the columns.
bool crowds_the_cache(const Matrix& factor) { return factor.stride % 512 == 0; }

void multiply_by_panels(const Matrix& left, const Matrix& right, const Matrix& result,
                        bool accumulate) {
  const bool take_left = left.transposed && result.columns >= least_reuse;
  const bool take_right = right.transposed
                              ? result.rows >= least_reuse
                              : crowds_the_cache(right) && result.rows >= least_reuse_of_copy;
  if ((!take_left && !take_right) || is_packed_by_onednn(result)) {
    sgemm(left, right, result, accumulate);
    return;
  }

  const auto downs = cut(result.rows, take_left ? left_panel_side : result.rows, tile);
  const auto acrosses = cut(result.columns, take_right ? right_panel_side : result.columns, tile);
  const auto deeps = cut(left.columns, take_left ? left_panel_side : right_panel_side, cache_line);
  Panel left_panel;
  Panel right_panel;
  for (const Range across : acrosses) {
    for (const Range deep : deeps) {
      Matrix b = right.block(deep, across);
      if (take_right) b = right_panel.take(b);
      for (const Range down : downs) {
        Matrix a = left.block(down, deep);
        if (take_left) a = left_panel.take(a);
        sgemm(a, b, result.block(down, across), accumulate || deep.begin > 0);
      }
    }
  }
}

/// The number of strips to split the rows into; the columns are split `threads` / strips ways. It
/// minimizes a thread's arithmetic plus its memory reads.
int64_t best_strips(const Tensor& result, int64_t threads, bool reads_left_in_place) {
  constexpr int64_t read_cost = 32;  // in multiplications
  const auto cost = [&](int64_t strips) {
    const int64_t rows = aligned_part(result.size(0), strips, 0, cache_line).size();
    const int64_t columns = aligned_part(result.size(1), threads / strips, 0, tile).size();
    return rows * columns + read_cost * (rows / (reads_left_in_place ? 4 : 1) + columns);
  };
  int64_t best = 1;
  for (int64_t strips = 2; strips <= threads; ++strips) {
    if (cost(strips) < cost(best)) best = strips;
  }
  return best;
}

}  // namespace

void sgemm(const Matrix& left, const Matrix& right, const Matrix& result, bool accumulate) {
  const dnnl_status_t status =
      dnnl_sgemm(left.transposed ? 'T' : 'N', right.transposed ? 'T' : 'N', result.rows,
                 result.columns, left.columns, 1, left.data, left.stride, right.data, right.stride,
                 accumulate ? 1 : 0, result.data, result.stride);
  if (status != dnnl_success) fail("oneDNN's matmul failed: {}", dnnl_status2str(status));
}

bool packs_operands(DType type) {
  constexpr unsigned avx512 = dnnl_cpu_isa_avx512_core;
  static const bool has_avx512 = (dnnl_get_effective_cpu_isa() & avx512) == avx512;
  return type == at::kBFloat16 || !has_avx512;
}

void for_each_rectangle(const Matmul& matmul, bool reads_left_in_place,
                        c10::function_ref<void(Range, Range)> work) {
  const Tensor& result = matmul.result;
  const int64_t threads = threads_for(result.numel(), divide_up(matmul.left.size(1), cache_line));
  const int64_t strips = best_strips(result, threads, reads_left_in_place);
  const int64_t bands = threads / strips;
  for_each_part(strips * bands, [&](int64_t part) {
    const Range down = aligned_part(result.size(0), strips, part / bands, cache_line);
    const Range across = aligned_part(result.size(1), bands, part % bands, tile);
    if (!down.empty() && !across.empty()) work(down, across);
  });
}

void multiply_float32(const Matmul& matmul) {
  const Matrix left = Matrix::of(matmul.left);
  const Matrix right = Matrix::of(matmul.right);
  const Matrix result = Matrix::of(matmul.result);
  if (matmul.bias.defined()) matmul.result.copy_(matmul.bias);
  const bool accumulate = matmul.accumulate || matmul.bias.defined();

  const Range deep{0, left.columns};
  for_each_rectangle(matmul, /*reads_left_in_place=*/false, [&](Range down, Range across) {
    multiply_by_panels(left.block(down, deep), right.block(deep, across),
                       result.block(down, across), accumulate);
  });
}

void multiply(const Matmul& matmul) {
  const auto& [left, right, result, bias, accumulate] = matmul;
  if (result.numel() == 0) return;
  if (left.size(1) == 0) {
    if (!accumulate) bias.defined() ? result.copy_(bias) : result.zero_();
  } else if (!result.is_contiguous()) {
    if (bias.defined()) fail("a matmul with a bias needs a contiguous result");
    multiply({right.t(), left.t(), result.t(), {}, accumulate});
  } else if (left.scalar_type() == at::kBFloat16) {
    if (!multiply_pairs(matmul)) multiply_bfloat16(matmul);
  } else {
    multiply_float32(matmul);
  }
}

}  // namespace weft
