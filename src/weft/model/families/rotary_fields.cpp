#include <algorithm>
#include <cmath>
#include <numbers>

#include <ATen/ops/arange.h>
#include <ATen/ops/tensor.h>
#include <fmt/format.h>

#include "weft/model/families/transformer.h"

namespace weft::families {
namespace {

/// Scales down frequencies whose wavelength is long relative to the original context, keeps high
/// frequencies, and interpolates in between.
void scale_as_llama3(Rotary& rotary, const ConfigReader& rope) {
  const double low = rope.number("low_freq_factor");
  const double high = rope.number("high_freq_factor");
  if (high < low) rope.refuse("high_freq_factor", "at least low_freq_factor");
  for (float& frequency : rotary.frequencies) {
    const double rotations = rotary.unscaled_positions * frequency / (2 * std::numbers::pi);
    const double kept = rotations <= low ? 0 : std::min(1.0, (rotations - low) / (high - low));
    frequency *= kept + (1 - kept) / rotary.factor;
  }
}

/// Like llama3, but interpolates by the frequency's index, and also scales up attention.
void scale_as_yarn(Rotary& rotary, const ConfigReader& rope) {
  const auto wave_with = [&](const std::string& key, double usual) {
    const double rotations = rope.number(key, 0) > 0 ? rope.number(key) : usual;
    return rotary.width * std::log(rotary.unscaled_positions / (2 * std::numbers::pi * rotations)) /
           (2 * std::log(rotary.theta));
  };
  double first = std::max(wave_with("beta_fast", 32), 0.0);
  double last = std::min(wave_with("beta_slow", 1), rotary.width - 1.0);
  if (rope.flag("truncate", true)) {
    first = std::floor(first);
    last = std::ceil(last);
  }
  rotary.yarn_ramp = {first, last};
  if (first == last) last += 0.001;
  const Tensor periods = rotary_periods(rotary.theta, rotary.width);
  const Tensor kept =
      at::arange(periods.numel(), at::kFloat).sub(first).div(last - first).clamp(0, 1).neg().add(1);
  rotary.frequencies = floats_of(periods.mul(rotary.factor)
                                     .reciprocal()
                                     .mul(kept.neg().add(1))
                                     .add(periods.reciprocal().mul(kept)));

  const auto sharpness = [&](double slope) {
    return 0.1 * slope * std::log(std::max(rotary.factor, 1.0)) + 1;
  };
  const double own = rope.number("mscale", 0);
  const double all = rope.number("mscale_all_dim", 0);
  rotary.amplitude = rope.positive(
      "attention_factor", own > 0 && all > 0 ? sharpness(own) / sharpness(all) : sharpness(1));
}

/// Each frequency has one factor for short examples, and one for long ones.
void scale_as_longrope(Rotary& rotary, const ConfigReader& rope) {
  const Tensor periods = rotary_periods(rotary.theta, rotary.width);
  const auto scaled_by = [&](const std::string& key) {
    const std::string expected = fmt::format("{} positive numbers", periods.numel());
    const std::vector<float> factors = rope.list(
        key, [](const Json& factor) { return factor.is_number() && factor > 0; }, expected);
    if (std::ssize(factors) != periods.numel()) rope.refuse(key, "a list of " + expected);
    return floats_of(at::tensor(factors, at::kFloat).mul(periods).reciprocal());
  };
  rotary.frequencies = scaled_by("short_factor");
  rotary.long_frequencies = scaled_by("long_factor");
  rotary.short_length = rotary.unscaled_positions;
  const double growth = std::log(std::max(rotary.factor, 1.0)) / std::log(rotary.short_length);
  rotary.amplitude = rope.positive("attention_factor", std::sqrt(1 + growth));
}

/// Gemma 4's. The frequencies are those of the whole head, but only the first few turn.
void scale_as_proportional(Rotary& rotary, const ConfigReader& rope) {
  const auto turning = static_cast<size_t>(std::min(rope.number("partial_rotary_factor", 1), 1.0) *
                                           rotary.width / 2);
  rotary.factor = rope.positive("factor", 1);
  for (size_t index = 0; float& frequency : rotary.frequencies)
    frequency = index++ < turning ? frequency / static_cast<float>(rotary.factor) : 0;
}

int64_t rotary_width(const ConfigReader& config, const ConfigReader& rope,
                     const RotaryFields& fields, int64_t head_dim) {
  double fraction = 1;
  if (fields.fraction_key.empty()) {
    config.require("partial_rotary_factor", 1);
    rope.require("partial_rotary_factor", 1);
  } else {
    fraction =
        rope.number("partial_rotary_factor", config.number(fields.fraction_key, fields.fraction));
  }
  const auto width = static_cast<int64_t>(head_dim * std::min(fraction, 2.0));
  if (round_up(width, 2) > head_dim) {
    config.refuse(fraction == 1 ? "hidden_size" : fields.fraction_key,
                  "an even part of each head to rotate, since RoPE rotates pairs of values");
  }
  return width;
}

}  // namespace

ConfigReader rotary_section(const ConfigReader& config, const RotaryFields& fields) {
  if (fields.takes_rope_scaling && config.has("rope_scaling"))
    return config.section("rope_scaling");
  const ConfigReader all = config.section("rope_parameters");
  return fields.layer_type.empty() ? all : all.section(fields.layer_type);
}

ConfigReader with_default_rotary(const ConfigReader& config, const Json& rope) {
  const bool has_own = config.has("rope_scaling") || config.has("rope_parameters");
  return has_own ? config : config.with_defaults({{"rope_parameters", rope}});
}

Rotary read_rotary(const ConfigReader& config, const Transformer& model,
                   const RotaryFields& fields) {
  const ConfigReader rope = rotary_section(config, fields);
  config.require("rope_interleaved", false);
  const std::string key = rope.has("rope_type") ? "rope_type" : "type";
  std::string type = fields.is_scaled ? rope.text(key, "default") : "default";
  if (type == "mrope") type = "default";  // Text has one position for all three sections.
  Rotary rotary{
      .scaling = type,
      .theta = rope.positive("rope_theta", config.positive(fields.theta_key, fields.theta)),
      .width = type == "proportional"
                   ? model.attention.head_dim
                   : rotary_width(config, rope, fields, model.attention.head_dim),
      .unscaled_positions = model.positions};
  rotary.frequencies = floats_of(rotary_periods(rotary.theta, rotary.width).reciprocal());
  std::string& scaling = rotary.scaling;
  if (fields.yarn_is_longrope && (scaling == "su" || scaling == "yarn")) scaling = "longrope";

  if (scaling == "linear") {
    rotary.factor = rope.positive("factor");
    for (float& frequency : rotary.frequencies) frequency /= static_cast<float>(rotary.factor);
  } else if (scaling == "proportional") {
    scale_as_proportional(rotary, rope);
  } else if (scaling == "dynamic") {
    rotary.factor = rope.positive("factor");
    rotary.short_length = model.positions;
  } else if (scaling == "llama3" || scaling == "yarn" || scaling == "longrope") {
    const std::string original = "original_max_position_embeddings";
    rotary.unscaled_positions = config.size(original, rope.size(original, model.positions));
    const double implied = static_cast<double>(model.positions) / rotary.unscaled_positions;
    rotary.factor =
        scaling == "llama3" ? rope.positive("factor") : rope.positive("factor", implied);
    if (scaling == "llama3") scale_as_llama3(rotary, rope);
    if (scaling == "yarn") scale_as_yarn(rotary, rope);
    if (scaling == "longrope") scale_as_longrope(rotary, rope);
  } else if (scaling != "default") {
    rope.refuse(
        key, "one that weft knows: default, dynamic, linear, llama3, longrope, proportional, yarn");
  }
  return rotary;
}

}  // namespace weft::families
