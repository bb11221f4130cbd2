#include "weft/generate/engine.h"

#include <random>

#include <gmock/gmock.h>

#include "weft/model/config_reader.h"

namespace weft {
namespace {

using Samples = std::map<std::pair<int64_t, int64_t>, std::vector<std::pair<int32_t, float>>>;

constexpr int64_t longest_sequence = 640;

Architecture engine_model(const char* family, int window) {
  return read_architecture({{{"model_type", family},
                             {"vocab_size", 50},
                             {"hidden_size", 16},
                             {"intermediate_size", 8},
                             {"num_hidden_layers", 2},
                             {"num_attention_heads", 2},
                             {"num_key_value_heads", 1},
                             {"sliding_window", window > 0 ? Json(window) : Json()},
                             {"initializer_range", 0.3}},
                            "config"});
}

/// Prompts with common starts. Some samples outgrow the pages that were reserved for them.
std::vector<Request> random_requests(std::mt19937& random) {
  std::vector<Request> requests(7);
  for (Request& request : requests) {
    request.id = &request - requests.data();
    request.prompt = requests[random() % requests.size()].prompt;
    request.prompt.resize(std::min<size_t>(request.prompt.size(), random() % 100));
    for (auto left = 1 + random() % 80; left > 0; --left) request.prompt.push_back(random() % 50);
    request.samples = 1 + random() % 3;
    request.max_new_tokens = request.id % 3 == 0 ? 600 : 1 + random() % 30;
    if (request.id % 3 == 1) request.stop_tokens = {3, 4};
    request.cuts = {1.5, 0, 0.9, 0};
    request.repetition_penalty = random() % 2 == 0 ? 1 : 1.3;
    request.random_key = random();
  }
  return requests;
}

Samples run_engine(Decoder& decoder, const EngineLimits& limits,
                   std::span<const Request> requests) {
  Engine engine(decoder, limits, 50);
  Samples samples;
  for (const Request& request : requests) engine.add(request);
  while (!engine.is_idle()) {
    for (const NewToken& next : engine.step())
      samples[{next.request, next.sample}].emplace_back(next.token, next.log_prob);
  }
  return samples;
}

TEST(Engine, GivesASampleTheSameBitsInAnyBatchAndCache) {
  for (const unsigned seed : {0, 1, 2}) {
    std::mt19937 random(seed);
    const DType type = seed == 0 ? at::kFloat : at::kBFloat16;
    Decoder decoder{engine_model("mistral", seed == 2 ? 21 : 0), Mesh(), cpu_kernels(), {{type}}};
    decoder.initialize(seed);
    const std::vector<Request> requests = random_requests(random);
    const int64_t least = least_pages(longest_sequence);
    Samples alone;
    for (const Request& request : requests)
      alone.merge(run_engine(decoder, {1, 256, longest_sequence, least}, {&request, 1}));
    // From ample to so few pages that sequences must start again.
    for (const EngineLimits limits : {EngineLimits{16, 256, longest_sequence, 20 * least},
                                      {5, 64, longest_sequence, 2 * least - 8},
                                      {4, 128, longest_sequence, least}}) {
      EXPECT_EQ(run_engine(decoder, limits, requests), alone) << seed << ", " << limits.pages;
    }
  }
}

TEST(Engine, StartsASequenceAgainWhenAnOlderOneNeedsItsPages) {
  Decoder decoder{engine_model("mistral", 0), Mesh(), cpu_kernels(), {{at::kBFloat16}}};
  decoder.initialize(0);
  const std::vector<Request> request{
      {.prompt = {1, 2, 3}, .samples = 2, .max_new_tokens = 630, .cuts = {1}}};
  Engine engine(decoder, {2, 64, longest_sequence, 70}, 50);
  engine.add(request[0]);
  Samples samples;
  int64_t steps_together = 0;
  int64_t steps = 0;
  for (; !engine.is_idle(); ++steps) {
    const std::vector<NewToken> tokens = engine.step();
    steps_together += tokens.size() == 2 ? 1 : 0;
    for (const NewToken& next : tokens)
      samples[{0, next.sample}].emplace_back(next.token, next.log_prob);
  }
  EXPECT_GT(steps_together, 512);
  EXPECT_GT(steps, 2 * 600);
  EXPECT_EQ(samples, run_engine(decoder, {2, 64, longest_sequence, 100}, request));
}

TEST(Engine, ComputesAPromptOnceForItsSamplesAndForALongerPrompt) {
  Decoder decoder{engine_model("mistral", 0), Mesh(), cpu_kernels(), {{at::kFloat}}};
  decoder.initialize(0);
  // Eight copies of the prompt would take 256 pages, and 64 prefill passes.
  Engine engine(decoder, {8, 64, longest_sequence, 50}, 50);
  const auto steps_for = [&](int64_t length) {
    engine.add({.prompt = std::vector<int32_t>(length, 7), .samples = 8, .max_new_tokens = 3});
    int64_t steps = 0;
    for (; !engine.is_idle(); ++steps) engine.step();
    return steps;
  };
  EXPECT_EQ(steps_for(512), 8 + 2);
  EXPECT_EQ(steps_for(540), 1 + 2);
}

}  // namespace
}  // namespace weft
