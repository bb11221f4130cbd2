"""Checkpoints that hold more than the text model, or hold it under other names."""

import json
import shutil

import datasets
import oracle
import peft
import pytest
import torch
from adapters import load_adapter, save_adapter
from hub_server import Hub
from program import contents
from pytest import approx
from safetensors.torch import load_file, save_file
from tiny_models import (
    TEMPLATE,
    chat,
    edit_config,
    make_model,
    random_examples,
    save_model,
    save_tokenizer,
)
from transformers import AutoModelForCausalLM, AutoTokenizer

EXAMPLES = random_examples(4, longest=30)
LAYERS = "model.language_model.layers"


def add_tensors(folder, *names):
    """Of any dtype and rank."""
    kinds = [torch.randn(3, 5).half(), torch.tensor(float("inf")), torch.arange(4)]
    added = {name: kinds[index % 3].clone() for index, name in enumerate(names)}
    path = folder / "model.safetensors"
    save_file(load_file(path) | added, path, {"format": "pt"})
    return added


def assert_same_loss(weft, folder, model, **settings):
    loss = weft.eval(model=folder, dataset=weft.rows(EXAMPLES), **settings)["loss"]
    assert loss == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-5)


@pytest.mark.parametrize(
    ("name", "extra"),
    [
        ("qwen3_5", ["mtp.fc.weight", "mtp.limit", "model.visual.steps"]),
        ("gemma4", [f"{LAYERS}.4.self_attn.k_proj.weight", "model.audio_tower.clip"]),
        ("glm4_moe", ["model.layers.2.eh_proj.weight", "model.layers.2.enorm.weight"]),
        ("nemotron_h", ["mtp.layers.0.eh_proj.weight"]),
    ],
)
def test_what_does_not_train_is_in_every_output_unchanged(weft, tmp_path, name, extra):
    folder = save_model(tmp_path / name, name)
    added = add_tensors(folder, *extra)
    source = load_file(folder / "model.safetensors")
    kept = [key for key in source if key in added or "vis" in key or "correction_bias" in key]
    (folder / "preprocessor_config.json").write_text('{"size": 7}')
    settings = {"model": folder, "dataset": weft.rows(EXAMPLES), "total_batch_size": 2}
    run = weft.train(**settings, save_steps=1, save_total_limit=2, save_dtype="bfloat16")
    assert "warning" not in run.stderr
    weft.run("export", weft.train(**settings, lora_rank=2).folder, "merged", merge=True)
    weft.run("export", run.folder / "checkpoint-1", "exported")

    for output in (run.folder, run.folder / "checkpoint-1", "merged", "exported"):
        saved = load_file(weft.folder / output / "model.safetensors")
        assert saved.keys() == source.keys()
        for key in kept:
            assert saved[key].dtype == source[key].dtype, key
            assert torch.equal(saved[key], source[key]), key
        if name in ("qwen3_5", "gemma4"):
            assert (weft.folder / output / "preprocessor_config.json").read_text() == '{"size": 7}'


@pytest.mark.parametrize("name", ["gemma3_wrapped", "qwen3_5_moe", "nemotron_h", "qwen3_moe"])
def test_transformers_names_in_memory_load_and_are_kept(weft, tmp_path, name):
    """Its experts are stacked there."""
    model = make_model(name)
    model.save_pretrained(tmp_path / name, save_original_format=False)
    run = weft.train(model=name, dataset=weft.rows(EXAMPLES), learning_rate=0, nproc=2)
    assert run.series("loss") == approx([oracle.mean_loss(oracle.load(run.folder), EXAMPLES)])
    source, saved = (
        load_file(each / "model.safetensors") for each in (tmp_path / name, run.folder)
    )
    assert saved.keys() == source.keys()
    assert all(torch.equal(saved[key], source[key]) for key in source)


def test_qwen3_5_loads_as_trl_leaves_it(weft, tmp_path):
    """AutoModelForCausalLM takes the text model out of the wrapper."""
    folder = save_model(tmp_path / "whole", "qwen3_5", tie_word_embeddings=False)
    stripped = AutoModelForCausalLM.from_pretrained(folder)
    stripped.save_pretrained(tmp_path / "stripped")
    assert_same_loss(weft, "stripped", stripped)
    config = peft.LoraConfig(target_modules="all-linear", init_lora_weights=False)
    adapted = peft.get_peft_model(stripped, config)
    adapted.save_pretrained(tmp_path / "adapter")
    assert_same_loss(weft, "adapter", adapted, base_model=folder)


def test_qwen2_5_vls_published_config_has_its_fields_at_the_top(weft, tmp_path):
    folder = save_model(tmp_path / "flat", "qwen2_5_vl")
    model = oracle.load(folder)
    config = json.loads((folder / "config.json").read_text())
    text = config.pop("text_config")
    rope = text.pop("rope_parameters")
    text |= {"rope_theta": 300.0, "rope_scaling": {"type": "mrope"}}
    text["rope_scaling"]["mrope_section"] = rope["mrope_section"]
    (folder / "config.json").write_text(json.dumps(text | config))
    assert_same_loss(weft, folder, model)
    weft.run("export", folder, "out", model_config="rope_theta=20")
    assert_same_loss(weft, folder, oracle.load(tmp_path / "out"), model_config="rope_theta=20")


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("qwen3_5", "rope_scaling.rope_type=yarn,rope_scaling.factor=4"),
        ("gemma3_wrapped", "text_config.sliding_window=3"),
        ("gemma4", "rope_scaling.factor=4,rope_theta=20"),
        ("mistral3", "rope_scaling.factor=2"),
    ],
)
def test_model_config_changes_the_text_model(weft, tmp_path, name, change):
    folder = save_model(tmp_path / name, name)
    weft.run("export", folder, "out", model_config=change)
    changed = oracle.load(tmp_path / "out")
    assert_same_loss(weft, folder, changed, model_config=change)
    before = oracle.mean_loss(oracle.load(folder), EXAMPLES)
    assert oracle.mean_loss(changed, EXAMPLES) != approx(before, rel=2e-5)


def test_mistrals_stored_head_counts_though_the_default_ties_it(weft, tmp_path):
    folder = save_model(tmp_path / "small", "mistral3")
    model = oracle.load(folder)
    config = json.loads((folder / "config.json").read_text())
    del config["tie_word_embeddings"]
    (folder / "config.json").write_text(json.dumps(config))
    assert_same_loss(weft, folder, model)


@pytest.mark.parametrize("name", ["gemma4", "qwen3_5"])
def test_new_tokens_grow_the_text_model(weft, tmp_path, name):
    folder = save_tokenizer(save_model(tmp_path / name, name))
    tokens = ",".join(f"<new{number}>" for number in range(60))
    data = {"dataset": weft.rows([{"text": "the <new59> cat"}])}
    run = weft.train(model=folder, **data, add_tokens=tokens, max_length=300)
    model, examples = oracle.load(run.folder, strict=True), weft.examples(model=run.folder, **data)
    assert model.get_input_embeddings().num_embeddings > max(examples[0]["input_ids"]) > 331
    loss = weft.eval(model=run.folder, **data)["loss"]
    assert loss == approx(oracle.mean_loss(model, examples), rel=1e-5)


def test_new_tokens_grow_the_layer_for_multi_token_prediction(weft, tmp_path):
    folder = save_tokenizer(save_model(tmp_path / "base", "glm4_moe", num_nextn_predict_layers=1))
    path, head = folder / "model.safetensors", "model.layers.2.shared_head.head.weight"
    added = {"model.layers.2.eh_proj.weight": torch.ones(2, 2), head: torch.randn(331, 60)}
    save_file(load_file(path) | added, path)
    tokens = ",".join(f"<new{number}>" for number in range(60))
    run = weft.train(model=folder, dataset=weft.rows([{"text": "the cat"}]), add_tokens=tokens)
    saved = load_file(run.folder / "model.safetensors")
    assert saved[head].shape == saved["lm_head.weight"].shape != added[head].shape
    assert torch.equal(saved[head][:331], added[head])
    weft.run("export", folder, "cut", model_config="num_hidden_layers=1")
    assert json.loads((tmp_path / "cut/config.json").read_text())["num_nextn_predict_layers"] == 0


@pytest.mark.parametrize(("name", "module"), [("qwen3_5", "norm"), ("lfm2", "conv")])
def test_peft_loads_fully_trained_modules_whose_names_recur(weft, tmp_path, name, module):
    folder = save_model(tmp_path / name, name)
    settings = {"lora_rank": 2, "lora_targets": "q_proj", "lora_modules_to_save": module}
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), **settings, learning_rate=2e-2)
    assert_same_loss(weft, run.folder, load_adapter(run.folder, folder))


def test_an_adapter_on_the_towers_is_not_lost_silently(weft, tmp_path):
    folder = save_model(tmp_path / "base", "gemma3_wrapped")
    adapter = save_adapter(tmp_path / "adapter", folder)
    assert_same_loss(weft, adapter, load_adapter(adapter, folder))
    assert "also changes a tower" in weft.refusal("export", adapter, "out", merge=True)

    # Training on text leaves the towers' B at 0.
    path = adapter / "adapter_model.safetensors"
    tensors = load_file(path)
    for key, tensor in tensors.items():
        if "vision" in key and "lora_B" in key:
            tensor.zero_()
    save_file(tensors, path)
    weft.run("export", adapter, "out", merge=True)
    assert_same_loss(weft, adapter, oracle.load(tmp_path / "out", strict=True))


def test_rows_with_images_are_refused(weft, tmp_path):
    folder = save_tokenizer(save_model(tmp_path / "base", "qwen3_vl"))
    messages = chat("what is the colour", "blue")
    in_content = [{"role": "user", "content": [{"type": "image"}]}, messages[1]]
    columns = {"messages": [messages], "images": [[{"bytes": b"\x89PNG", "path": "a.png"}]]}
    datasets.Dataset.from_dict(columns).to_parquet(tmp_path / "rows.parquet")
    for data in (
        weft.rows([{"messages": in_content}]),
        weft.rows([{"messages": messages}, {"messages": messages, "image": "a.png"}]),
        "rows.parquet",
    ):
        assert "image" in weft.refusal("train", model=folder, dataset=data)
    assert weft.examples(model=folder, dataset=weft.rows([{"messages": messages, "images": []}]))


def test_a_processors_chat_template_is_used_and_kept_in_step(weft, tmp_path):
    folder = save_tokenizer(save_model(tmp_path / "base", "gemma3_wrapped"))
    data = {"dataset": weft.rows([{"messages": chat("the cat", "sat")}])}
    expected = weft.examples(model=folder, **data)
    shutil.move(folder / "chat_template.jinja", tmp_path / "old.jinja")
    (folder / "chat_template.json").write_text(json.dumps({"chat_template": TEMPLATE}))
    assert weft.examples(model=folder, **data) == expected

    (tmp_path / "new.jinja").write_text("the" + TEMPLATE)
    run = weft.train(model=folder, **data, chat_template="new.jinja")
    saved = json.loads((run.folder / "chat_template.json").read_text())["chat_template"]
    assert saved == AutoTokenizer.from_pretrained(run.folder).chat_template == "the" + TEMPLATE


def test_the_hub_gives_the_processors_files_and_no_weights_of_an_unknown_family(weft, tmp_path):
    folder = save_model(tmp_path / "base", "qwen3_vl")
    files = contents(folder) | {"preprocessor_config.json": b"{}"}
    with Hub() as hub:
        hub.publish("owner/known", files)
        hub.publish("owner/new", files | {"config.json": b'{"model_type": "qwen9"}'})
        weft.environment = hub.environment(tmp_path / "hf")
        assert "model_type" in weft.refusal("export", "owner/new", "out")
        assert not list((tmp_path / "hf").rglob("*.safetensors"))
        weft.run("export", "owner/known", "out")
    assert (tmp_path / "out/preprocessor_config.json").exists()


def test_transformers_4s_infinity_is_read(weft, tmp_path):
    folder = save_model(tmp_path / "base", "granite4")
    model = oracle.load(folder)
    edit_config(folder, time_step_limit=[0.0, float("inf")])
    assert_same_loss(weft, folder, model)
