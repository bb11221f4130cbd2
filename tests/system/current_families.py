"""Tiny configs of the families with wrappers, recurrent layers and newer experts. Each has every
special feature on, in sizes that nothing divides."""

TEXT = {
    "vocab_size": 331,
    "hidden_size": 60,
    "intermediate_size": 70,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
    "pad_token_id": 2,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
YARN = {"rope_type": "yarn", "factor": 8.0, "original_max_position_embeddings": 32}
YARN |= {"rope_theta": 50.0, "beta_fast": 3.0}
MROPE = {"rope_type": "default", "rope_theta": 300.0, "mrope_section": [2, 2, 2]}
VISION = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
VISION |= {"num_attention_heads": 1, "head_dim": 8, "image_size": 8, "patch_size": 4}
QWEN_VISION = {"depth": 1, "hidden_size": 8, "intermediate_size": 8, "num_heads": 1}
QWEN_VISION |= {"out_hidden_size": 60, "patch_size": 2, "num_position_embeddings": 4}
QWEN_VISION |= {"deepstack_visual_indexes": [0], "fullatt_block_indexes": [0]}
# A norm over a few values near 0 magnifies rounding: with the usual epsilon, autocast alone moves
# transformers' gradient norm by a third.
TAME = {"rms_norm_eps": 0.01}
BALANCED = {"output_router_logits": True, "router_aux_loss_coef": 0.5}

DELTA_NET = (
    TEXT
    | TAME
    | {
        "head_dim": 16,
        "layer_types": ["linear_attention", "full_attention"],
        "linear_num_key_heads": 3,
        "linear_num_value_heads": 6,
        "linear_key_head_dim": 10,
        "linear_value_head_dim": 7,
        "attention_bias": True,
        "rope_parameters": MROPE | {"mrope_section": [1, 1, 0], "partial_rotary_factor": 0.25},
    }
)
QWEN_EXPERTS = {"num_experts": 5, "num_experts_per_tok": 2, "moe_intermediate_size": 19}
QWEN_EXPERTS |= {"shared_expert_intermediate_size": 23}
GEMMA4 = (
    TEXT
    | TAME
    | {
        "head_dim": 8,
        "global_head_dim": 16,
        "sliding_window": 9,
        "final_logit_softcapping": 4.0,
        "vocab_size_per_layer_input": 331,
    }
)
SIGMOID_EXPERTS = {
    "n_routed_experts": 12,
    "num_experts_per_tok": 3,
    "n_group": 4,
    "topk_group": 2,
    "routed_scaling_factor": 1.5,
    "moe_intermediate_size": 13,
}
DEEPSEEK = TEXT | SIGMOID_EXPERTS | {"model_type": "deepseek_v3", "first_k_dense_replace": 1}
DEEPSEEK |= {"num_attention_heads": 3, "num_key_value_heads": 3, "kv_lora_rank": 14}
DEEPSEEK |= {"qk_nope_head_dim": 7, "qk_rope_head_dim": 6, "v_head_dim": 9}
MAMBA = {"mamba_n_heads": 6, "mamba_n_groups": 3, "mamba_d_state": 9, "mamba_chunk_size": 16}
FALCON_H1 = TEXT | TAME | MAMBA | {"model_type": "falcon_h1", "mamba_d_ssm": 42, "head_dim": 12}
GRANITE = TEXT | MAMBA | {"model_type": "granitemoehybrid", "layer_types": ["mamba", "attention"]}
GRANITE |= {"embedding_multiplier": 3.0, "attention_multiplier": 0.2, "logits_scaling": 1.5}
GRANITE |= {"residual_multiplier": 0.4, "shared_intermediate_size": 23, "intermediate_size": 19}


def wrapped(model_type, text, vision, **fields):
    return {"model_type": model_type, "text_config": text, "vision_config": vision} | fields


CURRENT_FAMILIES = {
    "qwen3_5": wrapped("qwen3_5", DELTA_NET, QWEN_VISION, tie_word_embeddings=True),
    "gemma4": wrapped(
        "gemma4",
        GEMMA4
        | {
            "num_hidden_layers": 5,
            "layer_types": ["sliding_attention", "full_attention"]
            + ["sliding_attention"] * 2
            + ["full_attention"],
            "num_kv_shared_layers": 3,
            "use_double_wide_mlp": True,
            "hidden_size_per_layer_input": 5,
        },
        VISION
        | {"num_key_value_heads": 1, "position_embedding_size": 4}
        | {"use_clipped_linears": True},
    ),
    "nemotron_h": {key: value for key, value in TEXT.items() if key != "num_hidden_layers"}
    | SIGMOID_EXPERTS
    | {
        "model_type": "nemotron_h",
        "layers_block_type": ["mamba", "moe", "attention", "mlp"],
        "head_dim": 12,
        "mamba_num_heads": 6,
        "mamba_head_dim": 7,
        "n_groups": 2,
        "ssm_state_size": 9,
        "use_bias": True,
        "moe_latent_size": 22,
        "moe_shared_expert_intermediate_size": 23,
    },
    "gpt_oss": TEXT
    | BALANCED
    | {
        "model_type": "gpt_oss",
        "head_dim": 12,
        "intermediate_size": 19,
        "num_local_experts": 5,
        "num_experts_per_tok": 2,
        "sliding_window": 9,
        "rope_parameters": YARN | {"truncate": False},
    },
    "deepseek_v3": DEEPSEEK
    | {"q_lora_rank": 17, "attention_bias": True, "n_shared_experts": 2, "rms_norm_eps": 0.01}
    | {"rope_parameters": YARN | {"mscale": 0.7, "mscale_all_dim": 1.2}},
    "deepseek_v3_direct": DEEPSEEK
    | {"q_lora_rank": None, "rope_interleave": False, "norm_topk_prob": False, "v_head_dim": 15},
    "glm4_moe": TEXT
    | SIGMOID_EXPERTS
    | {"model_type": "glm4_moe", "head_dim": 12, "attention_bias": True, "use_qk_norm": True},
    "gemma3_wrapped": wrapped(
        "gemma3",
        TEXT
        | {"head_dim": 12, "query_pre_attn_scalar": 7, "sliding_window": 9}
        | {"layer_types": ["sliding_attention", "full_attention"], "final_logit_softcapping": 4.0},
        VISION,
        mm_tokens_per_image=4,
    ),
    "mistral3": wrapped(
        "mistral3",
        TEXT
        | {"model_type": "ministral3", "head_dim": 12}
        | {"rope_parameters": YARN | {"llama_4_scaling_beta": 0.6}},
        VISION,
        tie_word_embeddings=False,
    ),
    "qwen3_vl": wrapped("qwen3_vl", TEXT | {"head_dim": 12, "rope_parameters": MROPE}, QWEN_VISION),
    "qwen2_5_vl": wrapped(
        "qwen2_5_vl",
        TEXT | {"rope_parameters": MROPE | {"mrope_section": [1, 2, 2]}},
        QWEN_VISION,
        tie_word_embeddings=True,
    ),
    "qwen3_5_moe": wrapped("qwen3_5_moe", DELTA_NET | QWEN_EXPERTS, QWEN_VISION),
    "qwen3_5_moe_text": DELTA_NET | QWEN_EXPERTS | BALANCED | {"model_type": "qwen3_5_moe_text"},
    "qwen3_next": DELTA_NET
    | QWEN_EXPERTS
    | BALANCED
    | {"model_type": "qwen3_next", "mlp_only_layers": [1], "norm_topk_prob": False}
    | {"rope_parameters": {"rope_type": "default", "rope_theta": 300.0}},
    "gemma4_moe": GEMMA4
    | {
        "model_type": "gemma4_text",
        "hidden_size_per_layer_input": 0,
        "attention_k_eq_v": True,
        "num_global_key_value_heads": 1,
        "enable_moe_block": True,
        "num_experts": 5,
        "top_k_experts": 2,
        "moe_intermediate_size": 19,
        "use_bidirectional_attention": "vision",
    },
    "olmo3": TEXT
    | {"model_type": "olmo3", "sliding_window": 9, "rope_parameters": YARN}
    | {"layer_types": ["sliding_attention", "full_attention"]},
    "lfm2": TEXT
    | {"model_type": "lfm2", "full_attn_idxs": [1], "conv_bias": True, "block_multiple_of": 7}
    | {"block_ffn_dim_multiplier": 1.3},
    "falcon_h1": FALCON_H1
    | {
        "mamba_rms_norm": True,
        "mamba_norm_before_gate": False,
        **dict.fromkeys(("attention_bias", "mlp_bias", "mamba_proj_bias", "projectors_bias"), True),
        "embedding_multiplier": 3.0,
        "lm_head_multiplier": 0.7,
        "key_multiplier": 0.6,
        "attention_in_multiplier": 1.3,
        "attention_out_multiplier": 0.8,
        "ssm_in_multiplier": 0.5,
        "ssm_out_multiplier": 0.9,
        "ssm_multipliers": [0.7, 1.4, 1.9, 2.3, 0.6],
        "mlp_multipliers": [0.6, 0.4],
        "time_step_limit": [0.2, 1.0],
    },
    "falcon_h1_late_gate": FALCON_H1 | {"mamba_rms_norm": True, "mamba_n_groups": 2},
    "falcon_h1_no_norm": FALCON_H1 | {"mamba_conv_bias": False, "mamba_d_conv": 6},
    "granite4": GRANITE | {"num_local_experts": 5, "mamba_proj_bias": True},
    "granite4_dense": GRANITE
    | {"num_local_experts": 0, "num_experts_per_tok": 0, "position_embedding_type": "rope"},
}
RECURRENT = [
    name
    for name in CURRENT_FAMILIES
    if name.startswith(("qwen3_5", "qwen3_next", "nemotron", "lfm2", "falcon_h1", "granite4"))
]
