"""Tiny random models, made by transformers, with sizes that nothing divides."""

import copy
import json
import random

import torch
from current_families import CURRENT_FAMILIES
from oracle import model_class
from tokenizers import Tokenizer, decoders, models, pre_tokenizers, processors, trainers
from transformers import AutoConfig, PreTrainedTokenizerFast

VOCABULARY = 331
LLAMA = {
    "model_type": "llama",
    "vocab_size": VOCABULARY,
    "hidden_size": 60,
    "intermediate_size": 130,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "num_key_value_heads": 2,
    "max_position_embeddings": 256,
}
GPT2 = {
    "model_type": "gpt2",
    "vocab_size": VOCABULARY,
    "n_embd": 45,
    "n_layer": 2,
    "n_head": 3,
    "n_positions": 200,
    "bos_token_id": 1,
    "eos_token_id": 2,
}
LLAMA3_ROPE = {
    "rope_type": "llama3",
    "rope_theta": 500.0,
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 32,
}
CONFIGS = {
    "llama_tied": LLAMA | {"tie_word_embeddings": True, "pad_token_id": 2},
    "llama_untied": LLAMA | {"head_dim": 16, "rope_parameters": LLAMA3_ROPE},
    "llama_biased": LLAMA
    | {
        "attention_bias": True,
        "mlp_bias": True,
        "hidden_act": "gelu",
        "num_key_value_heads": 1,
        "rope_parameters": {"rope_type": "linear", "rope_theta": 100.0, "factor": 3.0},
    },
    "mistral": LLAMA | {"model_type": "mistral", "sliding_window": 9},
    "gpt2": GPT2,
    "gpt2_untied": GPT2
    | {"tie_word_embeddings": False, "scale_attn_by_inverse_layer_idx": True, "n_inner": 77},
}

WINDOW = {"sliding_window": 9}
GEMMA = LLAMA | {"head_dim": 12, "query_pre_attn_scalar": 7} | WINDOW
QWEN_WINDOW = WINDOW | {"use_sliding_window": True, "max_window_layers": 1}
PHI3 = LLAMA | {"model_type": "phi3", "pad_token_id": 2, "eos_token_id": 2}
FALCON = {
    "model_type": "falcon",
    "vocab_size": VOCABULARY,
    "hidden_size": 60,
    "num_hidden_layers": 2,
    "num_attention_heads": 6,
    "ffn_hidden_size": 130,
}
NEW_FALCON = FALCON | {"new_decoder_architecture": True, "num_kv_heads": 3}
NEOX = {key: value for key, value in LLAMA.items() if key != "num_key_value_heads"} | {
    "model_type": "gpt_neox"
}
# The examples have up to 70 tokens, so some are longer than these positions and some are not.
YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 32}
LONGROPE = {
    "rope_type": "longrope",
    "short_factor": [1.0, 1.1, 1.3],
    "long_factor": [1.5, 4.0, 9.0],
    "partial_rotary_factor": 0.6,
}
FAMILIES = {name: CONFIGS[name] for name in ("mistral", "gpt2")} | {
    "llama": CONFIGS["llama_tied"],
    "linear": CONFIGS["llama_biased"],
    "llama3": CONFIGS["llama_untied"],
    "dynamic": LLAMA
    | {"max_position_embeddings": 24, "rope_parameters": {"rope_type": "dynamic", "factor": 4.0}},
    "yarn": LLAMA | {"rope_parameters": YARN | {"rope_theta": 50.0, "beta_fast": 3.0}},
    "longrope": PHI3 | {"original_max_position_embeddings": 24, "rope_parameters": LONGROPE},
    "gemma": LLAMA | {"model_type": "gemma", "head_dim": 12, "num_key_value_heads": 1},
    "gemma2": GEMMA
    | {"model_type": "gemma2", "attn_logit_softcapping": 3.0, "final_logit_softcapping": 4.0},
    "gemma3": GEMMA
    | {
        "model_type": "gemma3_text",
        "layer_types": ["sliding_attention", "full_attention"],
        "rope_parameters": {
            "full_attention": {"rope_type": "linear", "factor": 8.0, "rope_theta": 5000.0},
            "sliding_attention": {"rope_type": "default", "rope_theta": 30.0},
        },
    },
    "qwen2": LLAMA | QWEN_WINDOW | {"model_type": "qwen2", "rope_theta": 300.0},
    "qwen3": LLAMA
    | QWEN_WINDOW
    | {"model_type": "qwen3", "head_dim": 12, "num_key_value_heads": 3, "attention_bias": True},
    "phi3": PHI3 | WINDOW,
    "smollm3": LLAMA
    | WINDOW
    | {"model_type": "smollm3", "no_rope_layer_interval": 2, "use_sliding_window": True}
    | {"pad_token_id": 2, "bos_token_id": 1, "eos_token_id": 2, "rope_theta": 300.0},
    "granite": LLAMA
    | {"model_type": "granite", "embedding_multiplier": 3.0, "attention_multiplier": 0.2}
    | {"residual_multiplier": 0.4, "logits_scaling": 1.5, "tie_word_embeddings": True},
    "olmo2": LLAMA | {"model_type": "olmo2", "eos_token_id": 2},
    "falcon": FALCON,
    "falcon_new": NEW_FALCON | {"bias": True},
    "falcon_one_norm": NEW_FALCON | {"num_ln_in_parallel_attn": 1, "rope_theta": 300.0},
    "falcon_alibi": FALCON
    | {"alibi": True, "multi_query": False, "parallel_attn": False, "num_attention_heads": 12},
    "gpt_neox": NEOX | {"rotary_pct": 0.4, "rotary_emb_base": 300},
    "gpt_neox_sequential": NEOX | {"use_parallel_residual": False, "attention_bias": False},
    "mixtral": LLAMA
    | WINDOW
    | {
        "model_type": "mixtral",
        "num_local_experts": 5,
        "intermediate_size": 35,
        "output_router_logits": True,
        "router_aux_loss_coef": 0.5,
    },
    "qwen3_moe": LLAMA
    | {
        "model_type": "qwen3_moe",
        "num_hidden_layers": 3,
        "mlp_only_layers": [1],
        "num_experts": 7,
        "num_experts_per_tok": 3,
        "moe_intermediate_size": 19,
    },
}

TEMPLATE = (
    "{{ bos_token }}{% for m in messages %}<|{{ m.role }}|>\n{{ m.content }}<|end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
TOOL_TEMPLATE = (
    "{% for t in tools or [] %}{{ t.function.name }} {% endfor %}"
    "{% for m in messages %}<|{{ 'system' if m.role == 'tool' else m.role }}|>\n"
    "{{ m.content or '' }}"
    "{% for c in m.tool_calls or [] %}<tool_call>{{ c.function | tojson }}</tool_call>{% endfor %}"
    "<|end|>\n{% endfor %}{% if add_generation_prompt %}<|assistant|>\n{% endif %}"
)
CORPUS = ["Colour: red", "the cat sat on the mat", "what is the colour of the sky", "it is blue"]


def make_model(name, **changes):
    """Weights large enough, biases and norms too, that a missing term shows."""
    torch.manual_seed(0)
    fields = copy.deepcopy((CONFIGS | FAMILIES | CURRENT_FAMILIES)[name] | changes)
    config = AutoConfig.for_model(**fields)
    model = model_class(config).from_config(config)
    with torch.no_grad():
        for key, weight in model.named_parameters():
            is_norm = weight.dim() == 1 and key.endswith("weight")
            weight.normal_(1 if is_norm else 0, 0.15)
        if name in CURRENT_FAMILIES:
            for key, tensor in model.state_dict().items():
                bring_out(key, tensor, config.model_type)
    return model


def bring_out(key, tensor, family):
    """Values with which a part matters, that would otherwise hardly change the loss."""
    if key.endswith("A_log"):  # From forgetting within a few tokens to remembering an example.
        tensor.copy_(torch.linspace(-5, 0, len(tensor)))
    elif key.endswith(("conv1d.weight", "conv.conv.weight", "sinks")):
        tensor.mul_(4)
    elif key.endswith(("layer_scalar", "router.scale", "per_expert_scale")):
        tensor.normal_(1, 0.15)
    elif key.endswith("e_score_correction_bias"):
        tensor.normal_(0, 0.1)
    elif key.endswith("gate_up_proj_bias"):  # Some values reach gpt-oss's clamp.
        tensor.mul_(25)
    elif family == "gpt_oss" and key.endswith("experts.down_proj"):
        tensor.mul_(0.1)
    elif key.endswith("q_norm.weight") and family.startswith(("gemma4", "qwen3_5", "qwen3_next")):
        # Sharp attention would magnify rounding. Qwen's norms add 1 to their weight.
        tensor.mul_(0.25) if family.startswith("gemma4") else tensor.sub_(1)


def save_model(folder, name, **changes):
    make_model(name, **changes).save_pretrained(folder)
    return folder


def save_tokenizer(folder, template=TEMPLATE):
    """It adds BOS by itself, and its template writes one too."""
    tokenizer = Tokenizer(models.BPE())
    tokenizer.pre_tokenizer = pre_tokenizers.ByteLevel(add_prefix_space=False)
    tokenizer.decoder = decoders.ByteLevel()
    special = ["<unk>", "<s>", "</s>", "<|end|>", "<|system|>", "<|user|>", "<|assistant|>"]
    trainer = trainers.BpeTrainer(
        vocab_size=VOCABULARY,
        special_tokens=special,
        initial_alphabet=pre_tokenizers.ByteLevel.alphabet(),
        show_progress=False,
    )
    tokenizer.train_from_iterator(CORPUS, trainer)
    tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=[("<s>", 1)])
    wrapped = PreTrainedTokenizerFast(
        tokenizer_object=tokenizer, bos_token="<s>", eos_token="</s>", chat_template=template
    )
    wrapped.save_pretrained(folder)
    return folder


def save_letters(folder):
    """A tokenizer with one letter for each token, so that a text shows its ids."""
    tokenizer = Tokenizer(models.BPE({letters([token]): token for token in range(VOCABULARY)}, []))
    tokenizer.decoder = decoders.Fuse()
    tokenizer.save(str(folder / "tokenizer.json"))
    return folder


def letters(ids):
    return "".join(chr(0x4E00 + token) for token in ids)


def edit_config(folder, **changes):
    path = folder / "config.json"
    path.write_text(json.dumps(json.loads(path.read_text()) | changes))


def random_examples(count, seed=0, longest=70, vocabulary=VOCABULARY):
    """Of uneven lengths, with prompts of uneven lengths, and with the padding token inside."""
    draw = random.Random(seed)
    examples = []
    for _ in range(count):
        length = draw.randint(2, longest)
        ids = [2 if draw.random() < 0.1 else draw.randrange(vocabulary) for _ in range(length)]
        prompt = draw.randrange(length)
        examples.append({"input_ids": ids, "labels": [-100] * prompt + ids[prompt:]})
    return examples


def random_prompts(lengths, seed=0):
    """All start with the same 40 tokens, as far as they are that long."""
    draw = random.Random(seed)
    start = draw.choices(range(VOCABULARY), k=40)
    return [{"input_ids": (start + draw.choices(range(VOCABULARY), k=n))[:n]} for n in lengths]


def save_endless(folder, name, **changes):
    """A model without stop tokens. With a tied head, a random Gemma would only repeat itself."""
    save_model(folder, name, **{"tie_word_embeddings": False} | changes)
    (folder / "generation_config.json").unlink()
    config = json.loads((folder / "config.json").read_text())
    if "text_config" in config:
        config["text_config"]["eos_token_id"] = None
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": None}))
    return folder


def chat(*turns):
    roles = ["user", "assistant"] * len(turns)
    return [{"role": role, "content": text} for role, text in zip(roles, turns, strict=False)]
