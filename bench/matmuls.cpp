// Times weft's matmul against oneDNN's, alternately, for a linear layer's three matmuls.
// Usage: bench_matmuls [float32]

#include <cmath>

#include <ATen/ops/randn.h>
#include <ATen/ops/zeros.h>
#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.hpp>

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

std::function<void()> in_onednn(const Tensor& left, const Tensor& right, const Tensor& result,
                                bool accumulate) {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto memory_of = [&](const Tensor& x) {
    return memory({x.sizes().vec(),
                   x.scalar_type() == at::kFloat ? memory::data_type::f32 : memory::data_type::bf16,
                   x.strides().vec()},
                  engine, x.data_ptr());
  };
  const std::unordered_map<int, memory> all{{DNNL_ARG_SRC, memory_of(left)},
                                            {DNNL_ARG_WEIGHTS, memory_of(right)},
                                            {DNNL_ARG_DST, memory_of(result)}};
  dnnl::post_ops afterwards;
  if (accumulate) afterwards.append_sum();
  dnnl::primitive_attr attributes;
  attributes.set_post_ops(afterwards);
  const dnnl::matmul matmul({engine, all.at(DNNL_ARG_SRC).get_desc(),
                             all.at(DNNL_ARG_WEIGHTS).get_desc(), all.at(DNNL_ARG_DST).get_desc(),
                             attributes});
  return [=, stream = dnnl::stream(engine)]() mutable {
    matmul.execute(stream, all);
    stream.wait();
  };
}

/// The best rate of each side, in GFLOP/s.
std::string compare(const Tensor& left, const Tensor& right, const Tensor& result,
                    bool accumulate = false) {
  const MatmulUnit unit = left.scalar_type() == at::kFloat ? MatmulUnit{} : best_bfloat16_unit();
  const auto library = in_onednn(left, right, result, accumulate);
  double ours = INFINITY;
  double theirs = INFINITY;
  for (const Stopwatch all; all.seconds() < 0.7;) {
    Stopwatch one;
    multiply({unit, Matrix::of(left), Matrix::of(right), Matrix::of(result), accumulate});
    ours = std::min(ours, one.lap());
    library();
    theirs = std::min(theirs, one.lap());
  }
  const double billions = 2e-9 * result.numel() * left.size(1);
  return fmt::format("{:.0f} / {:.0f}", billions / ours, billions / theirs);
}

void run(DType type) {
  prepare_cpu(usable_cores());
  fmt::print("GFLOP/s of weft and of oneDNN\n\n");
  fmt::print(
      "| tokens | weight | forward | input gradient | weight gradient |\n|---|---|---|---|---|\n");
  for (const auto [tokens, in, out] : {Layer{1024, 576, 3072},
                                       {1491, 1536, 576},
                                       {1024, 4096, 4096},
                                       {128, 2048, 1536},
                                       {16, 2048, 1536}}) {
    const Tensor x = at::randn({tokens, in}, type);
    const Tensor weight = at::randn({out, in}, type);
    const Tensor y = at::randn({tokens, out}, type);
    fmt::print("| {} | {} × {} | {} | {} | {} |\n", tokens, out, in,
               compare(x, weight.t(), y.clone()), compare(y, weight, x.clone()),
               compare(y.t(), x, at::zeros({out, in}), /*accumulate=*/true));
  }
}

}  // namespace
}  // namespace weft

int main(int count, char** arguments) try {
  weft::run(count > 1 && std::string_view(arguments[1]) == "float32" ? at::kFloat : at::kBFloat16);
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
