#pragma once

#include "weft/model/families/transformer.h"

/// Each function builds an Architecture from a config.json, with transformers' defaults.
namespace weft::families {

using Family = Architecture (*)(const ConfigReader&);

Architecture deepseek_v3(const ConfigReader& given);
Architecture falcon(const ConfigReader& config);
Architecture falcon_h1(const ConfigReader& given);
Architecture gemma(const ConfigReader& config);
Architecture gemma2(const ConfigReader& config);
Architecture gemma3(const ConfigReader& config);
Architecture gemma3_text(const ConfigReader& config);
Architecture gemma4(const ConfigReader& config);
Architecture gemma4_text(const ConfigReader& given);
Architecture glm4_moe(const ConfigReader& given);
Architecture gpt2(const ConfigReader& config);
Architecture gpt_neox(const ConfigReader& config);
Architecture gpt_oss(const ConfigReader& given);
Architecture granite(const ConfigReader& config);
Architecture granite_moe_hybrid(const ConfigReader& given);
Architecture lfm2(const ConfigReader& config);
Architecture llama(const ConfigReader& config);
Architecture ministral3(const ConfigReader& config);
Architecture mistral(const ConfigReader& config);
Architecture mistral3(const ConfigReader& config);
Architecture mixtral(const ConfigReader& config);
Architecture nemotron_h(const ConfigReader& given);
Architecture olmo2(const ConfigReader& config);
Architecture olmo3(const ConfigReader& config);
Architecture phi3(const ConfigReader& config);
Architecture qwen2(const ConfigReader& config);
Architecture qwen2_5_vl(const ConfigReader& config);
Architecture qwen2_5_vl_text(const ConfigReader& config);
Architecture qwen3(const ConfigReader& config);
Architecture qwen3_5(const ConfigReader& config);
Architecture qwen3_5_moe(const ConfigReader& config);
Architecture qwen3_5_moe_text(const ConfigReader& config);
Architecture qwen3_5_text(const ConfigReader& config);
Architecture qwen3_moe(const ConfigReader& config);
Architecture qwen3_next(const ConfigReader& config);
Architecture qwen3_vl(const ConfigReader& config);
Architecture qwen3_vl_text(const ConfigReader& config);
Architecture smollm3(const ConfigReader& config);

/// Llama, for a family to change before it calls `build`.
Transformer llama_like(const ConfigReader& config);

/// The same without the activation, the biases and RoPE, which the caller fills in.
Transformer llama_base(const ConfigReader& config);

/// Gemma from its second generation on, where each branch has a norm at both ends. It lacks RoPE.
Transformer later_gemma(const ConfigReader& config);

/// The experts of Qwen3-MoE and its successors, and the layers that have them.
void read_qwen_experts(Transformer& model, const ConfigReader& config);

/// Refuses a model whose text tokens see later ones.
void require_causal(const ConfigReader& config);

}  // namespace weft::families
