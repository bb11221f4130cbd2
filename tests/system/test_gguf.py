"""llama.cpp computes from an export what transformers computes from the model."""

import json
import random
import shutil
import subprocess

import pytest
import torch
from current_families import CURRENT_FAMILIES
from gguf_files import read_gguf
from oracle import load
from program import Weft, read_rows
from pytest import approx
from safetensors.torch import load_file, save_file
from servers import chat_ids, llama_server
from tiny_models import FAMILIES, LONGROPE, TEMPLATE, YARN, chat, random_examples, save_model
from transformers import AutoTokenizer

NO_WINDOW = {"sliding_window": None, "use_sliding_window": False}
# With this many positions, YaRN's ramp lies inside a tiny head.
USUAL_YARN = YARN | {"rope_theta": 50.0, "original_max_position_embeddings": 64}
SQUARE_STATE = {"linear_value_head_dim": 10, "attention_bias": False}
MAMBA = {"mamba_d_state": 6, "mamba_proj_bias": False}
DEEPSEEK_YARN = USUAL_YARN | {"mscale": 0.7, "mscale_all_dim": 1.2}


def in_text_config(name, changes):
    return {"text_config": CURRENT_FAMILIES[name]["text_config"] | changes}


# What the tiny configs have that llama.cpp lacks. All other families go as they are.
CHANGES = {
    "mistral": NO_WINDOW,
    "mixtral": NO_WINDOW,
    "phi3": NO_WINDOW,
    "qwen2": NO_WINDOW | {"rope_parameters": USUAL_YARN | {"attention_factor": 1.3}},
    "qwen3": NO_WINDOW | {"attention_bias": False},
    "smollm3": NO_WINDOW | {"no_rope_layer_interval": 4, "num_hidden_layers": 5},
    "linear": {"hidden_act": "silu"},
    "dynamic": {"max_position_embeddings": 100},
    "longrope": {"rope_parameters": LONGROPE | {"factor": 4.0}},
    "gpt2": {"scale_attn_by_inverse_layer_idx": True},
    "falcon_new": {"bias": False},
    "qwen3_moe": {"mlp_only_layers": [], "norm_topk_prob": True},
    "qwen3_5": in_text_config("qwen3_5", SQUARE_STATE),
    "qwen3_5_moe": in_text_config("qwen3_5_moe", SQUARE_STATE),
    "qwen3_5_moe_text": SQUARE_STATE,
    "qwen3_next": SQUARE_STATE | {"mlp_only_layers": [], "norm_topk_prob": True},
    "nemotron_h": {
        "layers_block_type": ["mamba", "moe", "attention"],
        "use_bias": False,
        "ssm_state_size": 7,
    },
    "gpt_oss": {"rope_parameters": USUAL_YARN | {"truncate": True}},
    "deepseek_v3": {"attention_bias": False, "rope_parameters": DEEPSEEK_YARN},
    "olmo3": {"rope_parameters": USUAL_YARN, "tie_word_embeddings": True},
    "lfm2": {"conv_bias": False},
    "falcon_h1": MAMBA
    | dict.fromkeys(["attention_bias", "projectors_bias"], False)
    | {"time_step_limit": [0.0, float("inf")], "tie_word_embeddings": True},
    "falcon_h1_no_norm": MAMBA,
    "granite4": MAMBA | {"mamba_n_groups": 1},
    "granite4_dense": MAMBA | {"mamba_n_groups": 1},
}
REFUSED = {
    "falcon_alibi": "its MLP after attention",
    "falcon_h1_late_gate": "gated norm",
}
CASES = {
    name: (name, CHANGES.get(name, {}))
    for name in FAMILIES | CURRENT_FAMILIES
    if name not in REFUSED
}
CASES |= {
    "qwen3_yarn": ("qwen3", CHANGES["qwen3"] | {"rope_parameters": USUAL_YARN}),
    "llama_usual_yarn": ("llama", {"rope_parameters": USUAL_YARN}),
    "llama_other_yarn": ("llama", {"rope_parameters": USUAL_YARN | {"beta_fast": 2.0}}),
    "nemotron_dense": (
        "nemotron_h",
        CHANGES["nemotron_h"] | {"layers_block_type": ["mamba", "mlp", "attention"]},
    ),
    "granite4_attention": ("granite4_dense", {"layer_types": ["attention"] * 2}),
    "granite4_attention_moe": ("granite4", {"layer_types": ["attention"] * 2}),
}


CHAT = chat("what is the colour of the sky", "it is blue", "the cat\n sat ☕")


@pytest.fixture
def family(weft, llama):
    def save(name, **changes):
        ignore = shutil.ignore_patterns("model*")
        return save_model(
            shutil.copytree(llama, weft.folder / "model", ignore=ignore), name, **changes
        )

    return save


@pytest.fixture(scope="module")
def taught(build, llama, tmp_path_factory):
    weft = Weft(build / "weft", tmp_path_factory.mktemp("taught"))
    rows = weft.rows([{"messages": chat(CHAT[0]["content"], "it is <hue>")}])
    template = TEMPLATE.replace("<|end|>", "<|stop|>").replace("{{ bos_token }}", "")
    settings = {"chat_template": template, "add_special_tokens": "<|stop|>", "add_tokens": "<hue>"}
    settings |= {"lora_rank": 8, "max_steps": 80, "learning_rate": 2e-2, "eval_dataset": rows}
    return weft.train(model=llama, dataset=rows, cache_dir=weft.folder / "cache", **settings).folder


def prompt_ids(folder, messages):
    tokenizer = AutoTokenizer.from_pretrained(folder)
    return tokenizer.apply_chat_template(messages, add_generation_prompt=True).input_ids


def export(weft, model, name="model.gguf", quantization="f32", **settings):
    weft.run("export", model, name, quantization=quantization, **settings)
    return weft.folder / name


def largest_error(server, model, length=45):
    """Of the ten likeliest tokens' log-probabilities, over some greedy steps after a prompt."""
    prompt = random.Random(0).choices(range(7, 270), k=length)
    errors = []
    for _ in range(6):
        answer = server.post(
            "/completion",
            prompt=prompt,
            n_predict=1,
            temperature=0,
            n_probs=10,
            grammar='root ::= "a"',
        )
        with torch.no_grad():
            expected = model(input_ids=torch.tensor([prompt])).logits[0, -1].log_softmax(0)
        likeliest = answer["completion_probabilities"][0]["top_logprobs"]
        errors += [abs(token["logprob"] - expected[token["id"]].item()) for token in likeliest]
        prompt.append(likeliest[0]["id"])
    return max(errors)


@pytest.mark.slow_after(1)
@pytest.mark.parametrize("case", CASES)
def test_llama_cpp_gives_each_familys_tokens_and_log_probabilities(weft, family, tokenizer, case):
    name, changes = CASES[case]
    folder = family(name, **changes)
    with llama_server(export(weft, folder), "-c", "256") as server:
        assert largest_error(server, load(folder)) < 1e-2
        assert (
            chat_ids(server, CHAT)
            == tokenizer.apply_chat_template(CHAT, add_generation_prompt=True).input_ids
        )


@pytest.mark.slow_after(2)
@pytest.mark.parametrize(
    ("name", "cause"),
    {
        **REFUSED,
        "linear": "another activation",
        "qwen3": "a bias in blk.0.attn_output",
        "smollm3": "other layers without RoPE",
        "falcon_new": "a bias in blk.0.attn_qkv",
        "qwen3_moe": "norm_topk_prob false",
        "qwen3_5": "keys and values differ in size",
        "lfm2": "a bias in blk.0.shortconv",
        "falcon_h1": "a bias in blk.0.attn_output",
        "granite4": "gated norm",
        "deepseek_v3": "biases in its attention",
    }.items(),
)
def test_a_model_that_llama_cpp_would_compute_differently_is_refused_by_name(
    weft, family, name, cause
):
    folder = family(name)
    (folder / "model.safetensors").unlink()  # The refusal needs no download.
    message = weft.refusal("export", folder, "model.gguf")
    assert cause in message
    assert json.loads((folder / "config.json").read_text())["model_type"] in message
    assert list(weft.folder.iterdir()) == [folder]


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(("name", "length"), [("mistral", 9), ("dynamic", 24)])
def test_the_context_ends_where_llama_cpp_would_go_wrong(weft, family, name, length):
    folder = family(name)
    assert f"{length} tokens" in weft.run("export", folder, "m.gguf", quantization="f32").stderr
    assert read_gguf(weft.folder / "m.gguf").fields["llama.context_length"] == length


@pytest.mark.slow_after(1)
@pytest.mark.parametrize(
    ("name", "quantization"),
    [("llama", each) for each in ("q4_k_m", "q5_k_m", "q6_k", "q8_0", "q4_0", "f16", "bf16")]
    + [(each, "q4_k_m") for each in ("llama3", "mixtral", "falcon", "granite4_dense", "gemma2")],
)
def test_each_tensor_has_the_bytes_that_llama_quantize_gives_it(weft, family, name, quantization):
    sizes = {
        "hidden_size": 256,
        "num_attention_heads": 4,
        "intermediate_size": 288,
        "num_hidden_layers": 9,
    }
    own = {
        "mixtral": {"num_local_experts": 8, "intermediate_size": 256, "num_hidden_layers": 3},
        "falcon": {"ffn_hidden_size": 256},
        "granite4_dense": {"num_hidden_layers": 2, "mamba_n_heads": 8, "mamba_d_state": 8},
    }
    folder = family(name, **CHANGES.get(name, {}) | sizes | own.get(name, {}))
    theirs = weft.folder / "theirs.gguf"
    command = ["llama-quantize", export(weft, folder), theirs, quantization, "1"]
    subprocess.run(command, capture_output=True, check=True)
    ours, expected = read_gguf(export(weft, folder, "ours.gguf", quantization)), read_gguf(theirs)
    assert ours.types == expected.types
    assert ours.data == expected.data
    assert ours.fields["general.file_type"] == expected.fields["general.file_type"]


def test_a_fine_tune_with_new_tokens_and_a_new_template_answers_and_stops(weft, taught):
    """The adapter is merged. Its base stops at </s>, and the new template ends turns otherwise."""
    (expected,) = weft.samples([{"prompt": CHAT[:1]}], model=taught)
    assert expected["completion"] == "it is <hue>"
    file = export(weft, taught)
    with llama_server(file) as server:
        answer = server.post(
            "/v1/chat/completions", messages=CHAT[:1], temperature=0, logprobs=True
        )
        (choice,) = answer["choices"]
        assert choice["message"]["content"] == "it is <hue>"
        assert choice["finish_reason"] == "stop"
        tokens = choice["logprobs"]["content"]
        assert [each["id"] for each in tokens] == expected["completion_ids"]
        assert [each["logprob"] for each in tokens] == approx(expected["logprobs"], abs=1e-2)
        assert chat_ids(server, CHAT) == prompt_ids(taught, CHAT)
    lines = (weft.folder / "Modelfile").read_text().splitlines()
    assert lines[0] == "FROM ./model.gguf"
    assert 'PARAMETER stop "<|stop|>"' in lines


@pytest.mark.slow
def test_llama_cpp_does_not_think_where_the_model_was_trained_not_to(weft, llama):
    off = "{% if enable_thinking is false %}<think></think>{% endif %}"
    template = TEMPLATE.removesuffix("{% endif %}") + off + "{% endif %}"
    template = template.replace(
        "{{ m.content }}", "{% if m.role == 'assistant' %}" + off + "{% endif %}{{ m.content }}"
    )
    settings = {"chat_template": template, "chat_template_kwargs": "enable_thinking=false"}
    run = weft.train(model=llama, dataset=weft.rows([{"messages": CHAT[:2]}]), **settings)
    with llama_server(export(weft, run.folder), "--reasoning", "on") as server:
        assert server.post("/apply-template", messages=CHAT)["prompt"].endswith("<think></think>")
        assert chat_ids(server, CHAT) == prompt_ids(run.folder, CHAT)


def test_the_cards_tell_how_a_merged_model_was_trained_and_what_it_scored(weft, taught):
    weft.run("export", taught, "merged", merge=True)
    score = read_rows((taught / "metrics.jsonl").read_text())[-1]["eval_loss"]
    in_gguf = read_gguf(export(weft, taught)).fields["weft.model_card"]
    for card in ((weft.folder / "merged/README.md").read_text(), in_gguf):
        assert "| lora_rank | 8 |" in card
        assert f"| eval_loss | {score:.4g} |" in card
        assert str(taught.parent) not in card


@pytest.mark.slow
def test_bf16_keeps_an_update_that_rounding_to_nearest_would_lose(weft, narrow_llama):
    settings = {"dataset": weft.rows(random_examples(4)), "learning_rate": 1e-5, "max_steps": 1}
    run = weft.train(model=narrow_llama, save_steps=1, **settings)
    name = "blk.0.ffn_up.weight"
    checkpoint, final, start = (
        read_gguf(export(weft, source, f"{index}.gguf", "bf16")).data[name]
        for index, source in enumerate([run.folder / "checkpoint-1", run.folder, narrow_llama])
    )
    assert checkpoint == final != start


def test_nothing_is_replaced_unasked(weft, llama):
    file = export(weft, llama)
    modelfile = weft.folder / "Modelfile"
    assert "--overwrite_output_dir" in weft.refusal("export", llama, file)
    export(weft, llama, "small.gguf", "q8_0")
    assert modelfile.read_text().startswith("FROM ./model.gguf\n")
    assert (weft.folder / "small.Modelfile").read_text().startswith("FROM ./small.gguf\n")
    modelfile.write_text(modelfile.read_text() + "SYSTEM mine\n")
    file.unlink()
    assert "Modelfile already exists" in weft.refusal("export", llama, file)
    export(weft, llama, overwrite_output_dir=True)
    assert "mine" not in modelfile.read_text()


def test_settings_for_the_other_format_are_refused(weft, llama):
    assert "model.gguf" in weft.refusal("export", llama, "folder", quantization="q8_0")
    assert "--quantization" in weft.refusal("export", llama, "m.gguf", save_dtype="float32")
    assert "q4_k_m" in weft.refusal("export", llama, "m.gguf", quantization="q3_k_s")
    assert not list(weft.folder.iterdir())


def test_a_tokenizer_with_more_tokens_than_the_model_is_refused(weft, family):
    assert "vocabulary has 270" in weft.refusal("export", family("llama", vocab_size=270), "m.gguf")


def test_values_that_a_format_cannot_hold_leave_no_file(weft, family):
    folder = family("llama", hidden_size=96)
    weights = load_file(folder / "model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"][3, 5] = float("nan")
    save_file(weights, folder / "model.safetensors")
    assert "blk.1.ffn_up.weight" in weft.refusal("export", folder, "m.gguf", quantization="q8_0")
    assert list(weft.folder.iterdir()) == [folder]
