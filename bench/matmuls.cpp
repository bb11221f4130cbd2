// Times weft's own bfloat16 matmul against oneDNN's, alternately, for a linear layer's three
// matmuls.

#include <cmath>

#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>

#include "weft/base/host.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/cpu/matmul.h"
#include "weft/kernels/device.h"

namespace weft {
namespace {

struct Layer {
  int64_t tokens;
  int64_t in;
  int64_t out;
};

/// The best rate of each side, in GFLOP/s.
std::string compare(const Matmul& matmul) {
  const double flops = 2.0 * matmul.result.numel() * matmul.left.size(1);
  if (!multiply_pairs(matmul)) return "oneDNN's";
  double own = INFINITY;
  double library = INFINITY;
  for (const Stopwatch all; all.seconds() < 1.5;) {
    const Stopwatch first;
    multiply_pairs(matmul);
    own = std::min(own, first.seconds());
    const Stopwatch second;
    multiply_bfloat16(matmul);
    library = std::min(library, second.seconds());
  }
  return fmt::format("{:.0f} and {:.0f}", flops / own / 1e9, flops / library / 1e9);
}

void run() {
  prepare_cpu(usable_cores());
  fmt::print("GFLOP/s of weft and of oneDNN\n\n");
  fmt::print(
      "| tokens | weight | forward | input gradient | weight gradient |\n|---|---|---|---|---|\n");
  for (const auto [tokens, in, out] : {Layer{1024, 576, 3072},
                                       {1491, 1536, 576},
                                       {1024, 4096, 4096},
                                       {128, 2048, 1536},
                                       {16, 2048, 1536}}) {
    const Tensor x = at::randn({tokens, in}, at::kBFloat16);
    const Tensor weight = at::randn({out, in}, at::kBFloat16);
    const Tensor y = at::randn({tokens, out}, at::kBFloat16);
    fmt::print("| {} | {} × {} | {} | {} | {} |\n", tokens, out, in,
               compare({x, weight.t(), y.clone()}), compare({y, weight, x.clone()}),
               compare({y.t(), x, at::zeros({out, in}), {}, /*accumulate=*/true}));
  }
}

}  // namespace
}  // namespace weft

int main() { weft::run(); }
