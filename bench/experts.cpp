// Times a layer of experts, forward and backward, against a dense layer of the same active size.
// Attention and the head are as small as possible, so that they barely affect the time.
// Usage: bench_experts [float32|bfloat16]

#include <algorithm>
#include <cmath>
#include <numeric>

#include <fmt/format.h>

#include "weft/base/host.h"
#include "weft/base/stopwatch.h"
#include "weft/kernels/device.h"
#include "weft/model/config_reader.h"
#include "weft/passes/passes.h"

namespace weft {
namespace {

struct Case {
  const char* name;
  int64_t hidden;
  int64_t experts;
  int64_t active;
  int64_t width;
  int64_t tokens;
};

constexpr int64_t example_length = 64;
constexpr int rounds = 3;

class OneLayer {
 public:
  OneLayer(const Case& shape, bool has_experts, DType type)
      : decoder_(read_architecture({config(shape, has_experts), "the benchmark"}), mesh_,
                 cpu_kernels(), {{type}, {.trains = true}}) {
    decoder_.initialize(0);
    std::vector<int32_t> ids(shape.tokens);
    std::iota(ids.begin(), ids.end(), 0);
    std::vector<ExampleView> examples;
    for (int64_t start = 0; start < shape.tokens; start += example_length) {
      const auto part = std::span(ids).subspan(start, example_length);
      examples.push_back({part, start == 0 ? part : part.first(0)});
    }
    batch_ = make_batch(examples, {});
  }

  double seconds() {
    const Tensor weights = batch_.targets.new_ones(batch_.targets.sizes(), at::kFloat);
    const Stopwatch stopwatch;
    forward_backward_pass(decoder_, batch_, weights, {}, true);
    return stopwatch.seconds();
  }

 private:
  static Json config(const Case& shape, bool has_experts) {
    return {{"model_type", has_experts ? "mixtral" : "mistral"},
            {"vocab_size", shape.tokens},
            {"hidden_size", shape.hidden},
            {"num_hidden_layers", 1},
            {"num_attention_heads", 1},
            {"num_key_value_heads", 1},
            {"head_dim", 16},
            {"intermediate_size", has_experts ? shape.width : shape.active * shape.width},
            {"num_local_experts", shape.experts},
            {"num_experts_per_tok", shape.active}};
  }

  Mesh mesh_;
  Decoder decoder_;
  Batch batch_;
};

void compare(const Case& shape, DType type) {
  OneLayer dense(shape, false, type);
  OneLayer experts(shape, true, type);
  double dense_best = INFINITY;
  double experts_best = INFINITY;
  for (int round = 0; round < rounds; ++round) {
    dense_best = std::min(dense_best, dense.seconds());
    experts_best = std::min(experts_best, experts.seconds());
  }
  fmt::print("| {} | {} of {} | {} | {:.0f} ms | {:.0f} ms | {:.2f} |\n", shape.name, shape.active,
             shape.experts, shape.tokens, 1e3 * dense_best, 1e3 * experts_best,
             experts_best / dense_best);
}

}  // namespace
}  // namespace weft

int main(int count, char** arguments) {
  const std::string type = count > 1 ? arguments[1] : "float32";
  if (count > 2 || (type != "float32" && type != "bfloat16")) {
    fmt::print(stderr, "usage: bench_experts [float32|bfloat16]\n");
    return 2;
  }
  weft::prepare_cpu(weft::usable_cores());
  fmt::print("| shape | experts | tokens | dense | experts | ratio |\n|---|---|---|---|---|---|\n");
  for (const weft::Case& shape : {weft::Case{"Mixtral at a quarter", 1024, 8, 2, 3584, 2048},
                                  weft::Case{"Qwen3-30B-A3B", 2048, 128, 8, 768, 2048},
                                  weft::Case{"Qwen3-30B-A3B", 2048, 128, 8, 768, 8192}}) {
    weft::compare(shape, type == "float32" ? at::kFloat : at::kBFloat16);
  }
}
