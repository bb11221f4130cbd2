// Prints, as JSON, the best rates of oneDNN and libtorch on a large matmul, and the time of
// attention forward and backward in weft and in libtorch, with SmolLM2-135M's heads. Usage:
// bench_rates THREADS float32|bfloat16

#include <functional>
#include <map>

#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu.h>
#include <ATen/ops/_scaled_dot_product_flash_attention_for_cpu_backward.h>
#include <ATen/ops/arange.h>
#include <ATen/ops/mm.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>
#include <oneapi/dnnl/dnnl.hpp>

#include "weft/base/json.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/device.h"
#include "weft/kernels/kernels.h"

namespace weft {
namespace {

using Rivals = std::map<std::string, std::function<void()>>;
using Seconds = std::map<std::string, double>;

/// Runs the candidates alternately for two seconds, and at least five times.
Seconds best_times(const Rivals& rivals) {
  Seconds best;
  const Stopwatch all;
  for (int turn = 0; turn < 5 || all.seconds() < 2; ++turn) {
    for (const auto& [name, work] : rivals) {
      const Stopwatch one;
      work();
      best[name] = turn == 0 ? one.seconds() : std::min(best[name], one.seconds());
    }
  }
  return best;
}

/// With the right-hand matrix prepacked in oneDNN's preferred layout.
std::function<void()> prepacked_matmul(const Tensor& left, const Tensor& right,
                                       const Tensor& result) {
  using dnnl::memory;
  const dnnl::engine engine(dnnl::engine::kind::cpu, 0);
  const auto type =
      left.scalar_type() == at::kFloat ? memory::data_type::f32 : memory::data_type::bf16;
  const memory::desc plain(left.sizes().vec(), type, memory::format_tag::ab);
  const memory::desc any(left.sizes().vec(), type, memory::format_tag::any);
  const dnnl::matmul::primitive_desc description(engine, plain, any, plain);
  dnnl::stream stream(engine);
  memory given(plain, engine, right.data_ptr());
  memory packed(description.weights_desc(), engine);
  dnnl::reorder(given, packed).execute(stream, given, packed);
  return [=, matmul = dnnl::matmul(description)]() mutable {
    matmul.execute(stream, {{DNNL_ARG_SRC, memory(plain, engine, left.data_ptr())},
                            {DNNL_ARG_WEIGHTS, packed},
                            {DNNL_ARG_DST, memory(plain, engine, result.data_ptr())}});
    stream.wait();
  };
}

Json product_rates(DType type) {
  Json rates = Json::object();
  for (const int64_t n : {1536, 3072}) {
    const Tensor left = at::randn({n, n}).to(type);
    const Tensor right = at::randn({n, n}).to(type);
    Tensor result = left.clone();
    Rivals rivals{{"oneDNN", prepacked_matmul(left, right, result)},
                  {"libtorch", [&] { at::mm_out(result, left, right); }}};
    if (type == at::kFloat) {
      rivals["oneDNN's sgemm"] = [&] {
        dnnl_sgemm('N', 'N', n, n, n, 1, left.data_ptr<float>(), n, right.data_ptr<float>(), n, 0,
                   result.data_ptr<float>(), n);
      };
    }
    for (const auto& [name, seconds] : best_times(rivals))
      rates[name] = std::max(rates.value(name, 0.0), 2.0 * n * n * n / seconds);
  }
  return rates;
}

/// libtorch gets the better of two layouts: contiguous heads, or views as weft has them.
Json attention_times(int64_t rows, int64_t length, DType type) {
  const auto split = [&](int64_t count, const Tensor& fused) {
    const Tensors parts = fused.view({count, -1, 15, 64}).split_with_sizes({9, 3, 3}, 2);
    return Heads{parts[0], parts[1], parts[2]};
  };
  const Tensor fused = at::randn({rows * length, 15, 64}).to(type);
  const Tensor upstream = at::randn({1, rows * length, 9, 64}).to(type);
  const Tensor index = at::arange(rows * length).unsqueeze(0);
  const TokenPositions places{index.floor_divide(length), index.remainder(length)};
  const AttentionMask mask{places, places, 0.125};
  Rivals rivals;
  rivals["weft"] = [&] {
    const AttentionResult attended = cpu_kernels().attention(split(1, fused), mask);
    cpu_kernels().attention_backward(upstream, split(1, fused), mask, attended,
                                     split(1, fused.new_empty(fused.sizes())));
  };
  for (const bool contiguous : {false, true}) {
    const auto by_head = [&](const Tensor& x) {
      return contiguous ? x.transpose(1, 2).contiguous() : x.transpose(1, 2);
    };
    const Heads heads = split(rows, fused);
    rivals[contiguous ? "contiguous" : "views"] =
        [q = by_head(heads.q), k = by_head(heads.k), v = by_head(heads.v),
         gradient = by_head(upstream.view({rows, length, 9, 64}))] {
          const auto [output, sums] =
              at::_scaled_dot_product_flash_attention_for_cpu(q, k, v, 0, true);
          at::_scaled_dot_product_flash_attention_for_cpu_backward(gradient, q, k, v, output, sums,
                                                                   0, true);
        };
  }
  Seconds best = best_times(rivals);
  return {{"weft", best["weft"]}, {"libtorch", std::min(best["views"], best["contiguous"])}};
}

}  // namespace
}  // namespace weft

int main(int count, char** arguments) try {
  const int threads = count == 3 ? std::strtol(arguments[1], nullptr, 10) : 0;
  const std::string name = count == 3 ? arguments[2] : "";
  if (threads < 1 || (name != "float32" && name != "bfloat16")) {
    fmt::print(stderr, "usage: bench_rates THREADS float32|bfloat16\n");
    return 2;
  }
  weft::prepare_cpu(threads);
  const weft::DType type = name == "float32" ? at::kFloat : at::kBFloat16;
  weft::Json result;
  result["products"] = weft::product_rates(type);
  result["attention"]["512"] = weft::attention_times(4, 512, type);
  result["attention"]["4096"] = weft::attention_times(1, 4096, type);
  fmt::print("{}\n", result.dump());
} catch (const std::exception& error) {
  std::fputs(error.what(), stderr);
  return 1;
}
