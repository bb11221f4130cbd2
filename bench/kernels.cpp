// Times each CPU kernel at the shapes of SmolLM2-135M on 4 × 512 tokens, and adds up a step.
// Lines that do not count towards the total show other models' options and shapes.
// Usage: bench_kernels [THREADS] [float32|bfloat16]

#include "weft/kernels/kernels.h"

#include <chrono>
#include <cstdlib>
#include <functional>
#include <string>
#include <thread>

#include <ATen/ops/arange.h>
#include <ATen/ops/ones.h>
#include <ATen/ops/randn.h>
#include <fmt/format.h>

#include "weft/kernels/device.h"

namespace weft {
namespace {

constexpr int64_t length = 512;
constexpr int64_t tokens = 4 * length;
constexpr int64_t layers = 30;
constexpr int64_t hidden = 576;
constexpr int64_t mlp = 1536;
constexpr int64_t heads = 9;
constexpr int64_t kv_heads = 3;
constexpr int64_t head_dim = 64;
constexpr int64_t vocabulary = 49152;
constexpr int64_t parameters = 134'515'008;

class Benchmark {
 public:
  explicit Benchmark(DType type) : type_(type) {}

  void run() {
    fmt::print("{:<32}{:>10}{:>10}{:>12}\n", "kernel", "ms", "GFLOP/s", "ms a step");
    linear(hidden, (heads + 2 * kv_heads) * head_dim);
    linear(heads * head_dim, hidden);
    linear(hidden, 2 * mlp);
    linear(mlp, hidden);
    attention();
    elementwise();
    head();
    optimizer();
    fmt::print("{:<52}{:>12.0f}\n", "step", step_seconds_ * 1e3);
    for (const int64_t count : {32, 128, 512, 2048}) experts(count);
  }

 private:
  Tensor random(at::IntArrayRef shape) const { return at::randn(shape).mul_(0.2).to(type_); }

  /// Reports the best of as many runs as fit in a third of a second, and at least three.
  void time(const std::string& name, double calls, double flops,
            const std::function<void()>& work) {
    double best = 1e9;
    double spent = 0;
    for (int run = 0; run < 3 || spent < 0.33; ++run) {
      const auto start = std::chrono::steady_clock::now();
      work();
      const std::chrono::duration<double> taken = std::chrono::steady_clock::now() - start;
      best = std::min(best, taken.count());
      spent += taken.count();
    }
    step_seconds_ += calls * best;
    const std::string rate = flops > 0 ? fmt::format("{:.0f}", flops / best / 1e9) : "";
    fmt::print("{:<32}{:>10.3f}{:>10}{:>12.0f}\n", name, best * 1e3, rate, calls * best * 1e3);
  }

  void linear(int64_t in, int64_t out) {
    const Tensor x = random({tokens, in});
    const Tensor weight = random({out, in});
    const Tensor upstream = random({tokens, out});
    const Tensor gradient = at::randn({out, in});
    const std::string name = fmt::format("{} to {}", in, out);
    const double flops = 2. * tokens * in * out;
    time(name, layers, flops, [&] { kernels_.linear(x, weight, {}); });
    time(name + ", input gradient", layers, flops,
         [&] { kernels_.linear_backward_input(upstream, weight); });
    time(name + ", weight gradient", layers, flops,
         [&] { kernels_.linear_backward_weight(upstream, x, gradient, {}); });
  }

  /// The three matmuls of each of Qwen3-30B-A3B's two matrices, for several experts in turn, so
  /// that the weights are not in the cache. Consecutive experts get different token counts.
  void experts(int64_t mean_tokens) {
    constexpr int64_t experts = 8;
    const int64_t in_use = mean_tokens < 1024 ? experts : 2;
    for (const auto& [in, out] : {std::pair<int64_t, int64_t>{2048, 2 * 768}, {768, 2048}}) {
      const Tensor x = random({2 * mean_tokens, in});
      const Tensor upstream = random({2 * mean_tokens, out});
      const Tensor weights = random({1, out, in}).repeat({in_use, 1, 1});
      const Tensor gradients = at::ones({in_use, out, in});
      int64_t round = 0;
      const auto time_each = [&](const char* matmul, const auto& work) {
        time(fmt::format("{} × {} to {}{}", mean_tokens, in, out, matmul), 0,
             2. * in_use * mean_tokens * in * out, [&] {
               for (int64_t expert = 0; expert < in_use; ++expert) {
                 const int64_t gap = (round++ / 2 * 7) % (mean_tokens / 4);
                 const Range rows{0, mean_tokens + (expert % 2 == 0 ? gap : -gap)};
                 work(rows_of(x, rows), rows_of(upstream, rows), expert);
               }
             });
      };
      time_each("", [&](const Tensor& input, const Tensor&, int64_t expert) {
        kernels_.linear(input, weights[expert], {});
      });
      time_each(", input", [&](const Tensor&, const Tensor& gradient, int64_t expert) {
        kernels_.linear_backward_input(gradient, weights[expert]);
      });
      time_each(", weight", [&](const Tensor& input, const Tensor& gradient, int64_t expert) {
        kernels_.linear_backward_weight(gradient, input, gradients[expert], {});
      });
    }
  }

  void attention() {
    const auto fused_heads = [&] {
      const Tensors parts = random({1, tokens, heads + 2 * kv_heads, head_dim})
                                .split_with_sizes({heads, kv_heads, kv_heads}, 2);
      return Heads{parts[0], parts[1], parts[2]};
    };
    const Heads input = fused_heads();
    const Heads gradient = fused_heads();
    const Tensor index = at::arange(tokens).unsqueeze(0);
    const TokenPositions places{index.floor_divide(length), index.remainder(length)};
    const AttentionMask mask{places, places, 0.125};
    const AttentionResult attended = kernels_.attention(input, mask);
    const double matmul = 1. * tokens * length * heads * head_dim;
    time("attention", layers, 2 * matmul, [&] { kernels_.attention(input, mask); });
    time("attention, backward", layers, 5 * matmul,
         [&] { kernels_.attention_backward(attended.output, input, mask, attended, gradient); });
    AttentionMask capped = mask;
    capped.soft_cap = 50;
    AttentionMask biased = mask;
    biased.key_bias = at::randn({1, heads, tokens});
    for (const auto& [name, other] : {std::pair{"soft cap", capped}, {"key bias", biased}}) {
      const AttentionResult result = kernels_.attention(input, other);
      time(fmt::format("attention, {}", name), 0, 2 * matmul,
           [&] { kernels_.attention(input, other); });
      time(fmt::format("attention, {}, backward", name), 0, 5 * matmul,
           [&] { kernels_.attention_backward(result.output, input, other, result, gradient); });
    }

    const auto last = [](const Tensor& x) { return x.narrow(1, tokens - 1, 1); };
    const AttentionMask decoding{{last(places.segments), last(places.positions)}, places, 0.125};
    time("attention, one query", 0, 4. * length * heads * head_dim,
         [&] { kernels_.attention({last(input.q), input.k, input.v}, decoding); });

    const Tensor angles = at::randn({1, tokens, head_dim / 2});
    const Tensor cos = angles.cos();
    const Tensor sin = angles.sin();
    const Tensor fused = random({1, tokens, heads + 2 * kv_heads, head_dim});
    time("RoPE", 2 * layers, 0,
         [&] { kernels_.rotate(fused.narrow(2, 0, heads + kv_heads), cos, sin, false); });
  }

  void elementwise() {
    const NormOutput x{at::randn({tokens, hidden}), random({tokens, hidden})};
    const Norm norm{.weight = at::randn({hidden})};
    const Tensor gradient = at::randn({hidden});
    const NormOutput normed = kernels_.add_norm(x.sum, x.output, norm, type_);
    time("norm", 2 * layers, 0, [&] { kernels_.add_norm(x.sum, x.output, norm, type_); });
    time("norm, backward", 2 * layers, 0,
         [&] { kernels_.add_norm_backward(x, normed.sum, norm, gradient, {}, true); });
    const Norm short_norm{.weight = at::randn({head_dim})};
    const NormOutput by_head{{}, x.output.view({-1, head_dim})};
    const Tensor rows = x.sum.view({-1, head_dim});
    time("norm of each head", 0, 0, [&] { kernels_.add_norm(rows, {}, short_norm, type_); });
    time("norm of each head, backward", 0, 0, [&] {
      kernels_.add_norm_backward(by_head, rows, short_norm, gradient.narrow(0, 0, head_dim), {},
                                 false);
    });

    const Tensor gate_up = random({tokens, 2 * mlp});
    const Tensor upstream = random({tokens, mlp});
    time("activation", layers, 0, [&] { kernels_.activate(gate_up, Activation::silu, true); });
    time("activation, backward", layers, 0,
         [&] { kernels_.activate_backward(upstream, gate_up, Activation::silu, true); });
  }

  void head() {
    const Tensor weight = random({vocabulary, hidden});
    const Tensor gradient = at::randn({vocabulary, hidden});
    for (const int64_t chunk : {256, 512}) {
      const HeadInput input{random({chunk, hidden}), weight, at::arange(chunk).mul(89), chunk};
      const Tensor token_weights = at::ones({chunk});
      time(fmt::format("cross-entropy, chunk of {}", chunk), chunk == 512 ? tokens / chunk : 0,
           6. * chunk * hidden * vocabulary,
           [&] { kernels_.cross_entropy(input, token_weights, gradient); });
    }
    const HeadInput full{.hidden = random({512, hidden}),
                         .weight = weight,
                         .targets = at::arange(512),
                         .chunk = 512,
                         .soft_cap = 30,
                         .terms = {0.1, 1e-4}};
    time("cross-entropy, cap and terms", 0, 6. * 512 * hidden * vocabulary,
         [&] { kernels_.cross_entropy(full, at::ones({512}), gradient); });
    const Tensor token = random({1, hidden});
    time("logits of one token", 0, 2. * hidden * vocabulary,
         [&] { kernels_.linear(token, weight, {}); });
  }

  void optimizer() {
    const auto tensor = [] { return at::ones({vocabulary, hidden}); };
    const AdamState state{tensor(), tensor(), tensor(), tensor()};
    const AdamStep step{at::ones({}), at::ones({}), at::ones({}), 0.9, 0.999, 1e-8, 0};
    const double calls = 1. * parameters / state.weight.numel();
    time("sum of squares", calls, 0, [&] { kernels_.sum_of_squares(state.gradient); });
    time("AdamW", calls, 0, [&] { kernels_.adamw(state, step); });
  }

  const Kernels& kernels_ = cpu_kernels();
  DType type_;
  double step_seconds_ = 0;
};

}  // namespace
}  // namespace weft

int main(int count, char** arguments) {
  const int threads =
      count > 1 ? std::strtol(arguments[1], nullptr, 10) : std::thread::hardware_concurrency();
  const std::string type = count > 2 ? arguments[2] : "float32";
  if (count > 3 || threads < 1 || (type != "float32" && type != "bfloat16")) {
    fmt::print(stderr, "usage: bench_kernels [THREADS] [float32|bfloat16]\n");
    return 2;
  }
  weft::prepare_cpu(threads);
  fmt::print("{} threads, {}, {}\n", threads, weft::cpu_instruction_set(), type);
  weft::Benchmark(type == "float32" ? at::kFloat : at::kBFloat16).run();
}
