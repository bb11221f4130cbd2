// llama.cpp computes linear scaling and YaRN from a few fields. For some families it also takes a
// divisor for each frequency, which can express any other scaling.

#include <cmath>
#include <numbers>

#include "weft/base/format.h"
#include "weft/export/gguf/model_conversion.h"

namespace weft::gguf {
namespace {

LazyTensor frequency_divisors(const Rotary& rotary, const std::vector<float>& frequencies) {
  constexpr float for_no_rotation = 1e30F;
  std::vector<float> divisors = floats_of(rotary_periods(rotary.theta, rotary.width).reciprocal());
  for (size_t index = 0; index < divisors.size(); ++index)
    divisors[index] =
        frequencies[index] == 0 ? for_no_rotation : divisors[index] / frequencies[index];
  return LazyTensor::of(divisors);
}

/// llama.cpp's `Rotary::yarn_ramp`, whose betas are fixed.
std::pair<double, double> built_in_yarn_ramp(const Rotary& rotary) {
  const auto index_with = [&](double rotations) {
    return rotary.width * std::log(rotary.unscaled_positions / (2 * std::numbers::pi * rotations)) /
           (2 * std::log(rotary.theta));
  };
  return {std::max(std::floor(index_with(32)), 0.0),
          std::min(std::ceil(index_with(1)), rotary.width - 1.0)};
}

/// Returns the factor by which llama.cpp then multiplies cos and sin.
double set_yarn(Converter& out, const Rotary& rotary) {
  const auto [first, last] = rotary.yarn_ramp;
  out.require(rotary.factor >= 1 &&
                  built_in_yarn_ramp(rotary) == std::pair(std::floor(first), std::ceil(last)),
              "YaRN with other betas than 32 and 1");
  if (built_in_yarn_ramp(rotary) != rotary.yarn_ramp)
    out.notes.emplace_back(
        "llama.cpp rounds the ends of YaRN's ramp, and this model does not, so long texts differ a "
        "little.");
  out.set("rope.scaling.type", "yarn");
  out.set("rope.scaling.factor", rotary.factor);
  out.set("rope.scaling.original_context_length", rotary.unscaled_positions);
  if (!out.is("deepseek2")) return 1 + 0.1 * std::log(rotary.factor);
  out.set("rope.scaling.yarn_log_multiplier", 0.1);  // moves that factor to the attention scores
  return 1;
}

void set_frequency_divisors(Converter& out, const Rotary& rotary) {
  out.require(out.target.has_rope_factors, rotary.scaling + " RoPE scaling");
  if (rotary.scaling != "longrope" && !out.is("phi3"))
    return out.add("rope_freqs.weight", frequency_divisors(rotary, rotary.frequencies));
  out.require(!out.is("gemma4 granitehybrid"), "LongRoPE");
  if (!out.is("phi3")) out.set("rope.scaling.type", "longrope");
  out.set("rope.scaling.original_context_length", rotary.unscaled_positions);
  out.add("rope_factors_short.weight", frequency_divisors(rotary, rotary.frequencies));
  out.add("rope_factors_long.weight",
          frequency_divisors(rotary, rotary.frequencies_for(INT32_MAX)));
  if (rotary.scaling == "longrope") {
    out.notes.push_back(
        fmt::format("llama.cpp picks LongRoPE's factors by its --ctx-size, and not by the text's "
                    "length. For shorter texts, pass --ctx-size {}.",
                    rotary.short_length));
  }
}

/// Returns as `set_yarn` does.
double set_scaling(Converter& out, const Rotary& rotary) {
  if (rotary.scaling == "dynamic") {
    out.context_length = std::min(out.context_length, rotary.short_length);
    out.notes.push_back(fmt::format(
        "llama.cpp has no dynamic RoPE scaling, so the context length is the unscaled {}.",
        counted(rotary.short_length, "token")));
  }
  const bool has_built_in_ramp =
      built_in_yarn_ramp(rotary) == rotary.yarn_ramp && rotary.factor >= 1;
  // Gemma 4 needs the divisors in any case.
  if (out.is("gemma4")) {
    set_frequency_divisors(out, rotary);
    return 1;
  }
  if (rotary.scaling == "yarn" && (has_built_in_ramp || !out.target.has_rope_factors))
    return set_yarn(out, rotary);
  if (rotary.scaling == "linear") {
    out.set("rope.scaling.type", "linear");
    out.set("rope.scaling.factor", rotary.factor);
  } else if (rotary.scaling != "default" && rotary.scaling != "dynamic") {
    set_frequency_divisors(out, rotary);
  }
  return 1;
}

}  // namespace

double rope_amplitude_to_fold(const Converter& out) {
  // Ollama drops YaRN's attention factor in these families. In the weights it holds for both.
  return out.is("qwen3 qwen3moe") ? out.model.rotaries.front().amplitude : 1;
}

void convert_rope(Converter& out) {
  const std::vector<Rotary>& rotaries = out.model.rotaries;
  if (out.is("granite granitemoe granitehybrid"))
    out.set("rope.scaling.finetuned", !rotaries.empty());  // turns RoPE on
  if (rotaries.empty()) return;
  const Rotary& rotary = rotaries.front();
  out.require(rotary.width % 2 == 0, "RoPE on an odd number of values");
  out.set("rope.dimension_count", rotary.width);
  out.set("rope.freq_base", rotary.theta);
  if (out.is("qwen35 qwen35moe")) {
    const int64_t third =
        divide_up(rotary.width / 2, 3);  // Text has one position for all sections.
    out.set("rope.dimension_sections", Indices{third, third, third, 0});
  }
  const double wanted = rotary.amplitude / rope_amplitude_to_fold(out);
  const auto amplitude = static_cast<float>(wanted / set_scaling(out, rotary));
  if (amplitude != 1) out.set("rope.scaling.attn_factor", amplitude);
  // Ollama reads these in place of attn_factor, and then has no factor.
  if (out.is("mistral3") && rotary.scaling == "yarn" && wanted == 1) {
    out.set("rope.scaling.mscale", 1.0);
    out.set("rope.scaling.mscale_all_dim", 1.0);
  }
  if (rotaries.size() == 1) return;

  const Rotary& sliding = rotaries.back();
  out.require(sliding.scaling == "default" &&
                  (out.is("olmo2") ? sliding.theta == rotary.theta : amplitude == 1),
              "this RoPE in its sliding layers");
  out.set("rope.freq_base_swa", sliding.theta);
  out.set("rope.dimension_count_swa", sliding.width);
}

}  // namespace weft::gguf
