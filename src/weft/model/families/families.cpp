#include "weft/model/families/families.h"

#include "weft/model/classifier.h"

namespace weft {

void families::require_causal(const ConfigReader& config) {
  config.require("is_causal", true);
  if (!config.is("use_bidirectional_attention", "vision"))
    config.require("use_bidirectional_attention", false);
}

Architecture read_architecture(const ConfigReader& config) {
  using namespace families;  // NOLINT(google-build-using-namespace)
  static const std::map<std::string, Family> known{
      {"deepseek_v3", deepseek_v3},
      {"falcon", falcon},
      {"falcon_h1", falcon_h1},
      {"gemma", gemma},
      {"gemma2", gemma2},
      {"gemma3", gemma3},
      {"gemma3_text", gemma3_text},
      {"gemma4", gemma4},
      {"gemma4_text", gemma4_text},
      {"glm4_moe", glm4_moe},
      {"gpt2", gpt2},
      {"gpt_neox", gpt_neox},
      {"gpt_oss", gpt_oss},
      {"granite", granite},
      {"granitemoehybrid", granite_moe_hybrid},
      {"lfm2", lfm2},
      {"llama", llama},
      {"ministral3", ministral3},
      {"mistral", mistral},
      {"mistral3", mistral3},
      {"mixtral", mixtral},
      {"nemotron_h", nemotron_h},
      {"olmo2", olmo2},
      {"olmo3", olmo3},
      {"phi3", phi3},
      {"qwen2", qwen2},
      {"qwen2_5_vl", qwen2_5_vl},
      {"qwen3", qwen3},
      {"qwen3_5", qwen3_5},
      {"qwen3_5_moe", qwen3_5_moe},
      {"qwen3_5_moe_text", qwen3_5_moe_text},
      {"qwen3_5_text", qwen3_5_text},
      {"qwen3_moe", qwen3_moe},
      {"qwen3_next", qwen3_next},
      {"qwen3_vl", qwen3_vl},
      {"smollm3", smollm3},
  };
  const std::string name = config.text("model_type", "");
  const Family family = config.choose("model_type", name, known);
  require_causal(config);
  Architecture model = family(config);
  model.family = name;
  model.quantization = Quantization::of(config);
  if (names_classifier(config)) read_classifier_head(config, model);
  return model;
}

}  // namespace weft
