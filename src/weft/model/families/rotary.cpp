#include <algorithm>
#include <numbers>

#include <ATen/ops/arange.h>
#include <ATen/ops/pow.h>

#include "weft/model/families/families.h"

namespace weft::families {
namespace {

double positive(const ConfigReader& config, const std::string& key,
                std::optional<double> fallback = {}) {
  const double value = config.number(key, fallback);
  if (value == 0) config.refuse(key, "a positive number");
  return value;
}

/// Slows the waves that are long beside the original context, and blends into the short ones.
void scale_as_llama3(std::vector<float>& frequencies, const ConfigReader& rope, int64_t positions) {
  const double factor = positive(rope, "factor");
  const double low = rope.number("low_freq_factor");
  const double high = rope.number("high_freq_factor");
  const int64_t context = rope.size("original_max_position_embeddings", positions);
  if (high < low) rope.refuse("high_freq_factor", "at least low_freq_factor");
  for (float& frequency : frequencies) {
    const double turns = context * frequency / (2 * std::numbers::pi);
    const double kept = turns <= low ? 0 : std::min(1.0, (turns - low) / (high - low));
    frequency *= kept + (1 - kept) / factor;
  }
}

}  // namespace

std::vector<float> read_rotary_frequencies(const ConfigReader& config, int64_t head_dim) {
  const ConfigReader rope =
      config.section(config.has("rope_scaling") ? "rope_scaling" : "rope_parameters");
  config.require("rope_interleaved", false);
  config.require("partial_rotary_factor", 1);
  rope.require("partial_rotary_factor", 1);

  // In float32 and in transformers' order, since far positions magnify the last bit.
  const double theta = positive(rope, "rope_theta", positive(config, "rope_theta", 10000));
  const Tensor plain =
      at::pow(theta, at::arange(0, head_dim, 2, at::kFloat).div(head_dim)).reciprocal();
  std::vector<float> frequencies(plain.data_ptr<float>(), plain.data_ptr<float>() + plain.numel());

  const std::string key = rope.has("rope_type") ? "rope_type" : "type";
  const std::string scaling = rope.text(key, "default");
  if (scaling == "linear") {
    for (float& frequency : frequencies) frequency /= positive(rope, "factor");
  } else if (scaling == "llama3") {
    scale_as_llama3(frequencies, rope, config.size("max_position_embeddings", 2048));
  } else if (scaling != "default") {
    rope.refuse(key, "one that weft knows: default, linear, llama3");
  }
  return frequencies;
}

}  // namespace weft::families
