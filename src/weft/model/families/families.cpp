#include "weft/model/families/families.h"

namespace weft {

Architecture read_architecture(const ConfigReader& config) {
  using Family = Architecture (*)(const ConfigReader&);
  const std::string name = config.text("model_type", "");
  const auto family = config.choose<Family>("model_type", name,
                                            {{"falcon", families::falcon},
                                             {"gemma", families::gemma},
                                             {"gemma2", families::gemma2},
                                             {"gemma3_text", families::gemma3},
                                             {"gpt2", families::gpt2},
                                             {"gpt_neox", families::gpt_neox},
                                             {"granite", families::granite},
                                             {"llama", families::llama},
                                             {"mistral", families::mistral},
                                             {"mixtral", families::mixtral},
                                             {"olmo2", families::olmo2},
                                             {"phi3", families::phi3},
                                             {"qwen2", families::qwen2},
                                             {"qwen3", families::qwen3},
                                             {"qwen3_moe", families::qwen3_moe},
                                             {"smollm3", families::smollm3}});
  config.require("quantization_config", nullptr);
  config.require("is_causal", true);
  config.require("use_bidirectional_attention", false);
  Architecture model = family(config);
  model.family = name;
  return model;
}

}  // namespace weft
