#pragma once

#include "weft/model/families/transformer.h"

/// Each function builds an Architecture from a config.json, with transformers' defaults.
namespace weft::families {

Architecture falcon(const ConfigReader& config);
Architecture gemma(const ConfigReader& config);
Architecture gemma2(const ConfigReader& config);
Architecture gemma3(const ConfigReader& config);
Architecture gpt2(const ConfigReader& config);
Architecture gpt_neox(const ConfigReader& config);
Architecture granite(const ConfigReader& config);
Architecture llama(const ConfigReader& config);
Architecture mistral(const ConfigReader& config);
Architecture mixtral(const ConfigReader& config);
Architecture olmo2(const ConfigReader& config);
Architecture phi3(const ConfigReader& config);
Architecture qwen2(const ConfigReader& config);
Architecture qwen3(const ConfigReader& config);
Architecture qwen3_moe(const ConfigReader& config);
Architecture smollm3(const ConfigReader& config);

/// Llama, for a family to change before it calls `build`.
Transformer llama_like(const ConfigReader& config);

/// The same without the activation, the biases and RoPE, which the caller fills in.
Transformer llama_base(const ConfigReader& config);

}  // namespace weft::families
