"""LoRA against PEFT."""

import json
import re
import shutil

import oracle
import pytest
import torch
from adapters import ATTENTION, edit_adapter, load_adapter, save_adapter, tensors_of
from hub_server import Hub
from measures import assert_identical_runs
from program import Trained, contents
from pytest import approx
from safetensors.torch import load_file
from tiny_models import letters, make_model, random_examples, save_letters, save_model
from transformers import AutoModelForCausalLM

EXAMPLES = random_examples(6, longest=30)
RECIPE = {"total_batch_size": 3, "max_steps": 5, "learning_rate": 3e-3, "weight_decay": 0.1}
TP = {"nproc": 2, "mesh": "1,1,2,1"}


def assert_trains_as_peft(weft, adapter, base, **layout):
    model = load_adapter(adapter, base)
    expected = oracle.train(model, EXAMPLES, 3, 5, 3e-3, decay=0.1)
    run = weft.train(model=adapter, dataset=weft.rows(EXAMPLES), **RECIPE, **layout)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric
    loss = oracle.mean_loss(load_adapter(run.folder, base), EXAMPLES)
    assert loss == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-4)
    weft.run("export", run.folder, "merged", "--merge", "--overwrite_output_dir")
    merged = oracle.load(weft.folder / "merged", strict=True)
    assert oracle.mean_loss(merged, EXAMPLES) == approx(loss, rel=1e-5)
    return run


@pytest.mark.parametrize(
    ("name", "fields", "layout"),
    [
        ("llama", {}, {}),
        ("qwen2", {"use_dora": True}, {"nproc": 4, "mesh": "1,2,2,1"}),
        ("llama", {"use_rslora": True}, {"nproc": 4, "mesh": "1,1,2,2"}),
        ("llama", {"modules_to_save": ["embed_tokens", "input_layernorm"]}, {"nproc": 2}),
        ("linear", {"target_modules": ["down_proj"], "layers_to_transform": [1]}, TP),
        ("gpt2", {"fan_in_fan_out": True}, {"nproc": 4, "mesh": "1,1,4,1"}),
        ("gemma3", {"rank_pattern": {"v_proj": 7}, "alpha_pattern": {"up_proj": 2}}, {}),
        ("qwen2", {"target_modules": r".*\.[kv]_proj"}, {"gradient_checkpointing": True}),
        ("phi3", {"modules_to_save": ["lm_head"]}, TP),
        ("falcon_new", {}, TP | {"micro_batch_size": 1}),
        ("gpt_neox", {}, {"nproc": 2, "mesh": "2,1,1,1"}),
        ("mixtral", {"target_modules": ATTENTION}, {}),
        ("olmo2", {}, TP),
        ("olmo2", {"target_modules": ["down_proj"], "modules_to_save": ["k_norm"]}, {}),
        ("granite", {}, {}),
        ("gpt2", {"use_dora": True, "fan_in_fan_out": True}, TP | {"gradient_checkpointing": True}),
    ],
)
@pytest.mark.slow_after(3)
def test_five_updates_are_pefts_and_it_loads_the_result(weft, tmp_path, name, fields, layout):
    base = save_model(tmp_path / name, name)
    adapter = save_adapter(tmp_path / "adapter", base, **fields)
    run = assert_trains_as_peft(weft, adapter, base, **layout)
    assert tensors_of(run.folder).keys() == tensors_of(adapter).keys()


@pytest.mark.parametrize(
    ("name", "targets"), [("qwen3_moe", "all-linear"), ("mixtral", "w1,w2,w3,gate")]
)
@pytest.mark.slow_after(1)
def test_a_mixture_of_experts_trains_as_in_peft(weft, tmp_path, name, targets):
    base = save_model(tmp_path / name, name)
    settings = {"lora_rank": 2, "lora_targets": targets, "learning_rate": 0.03, "max_steps": 2}
    adapter = weft.train(model=base, dataset=weft.rows(EXAMPLES), **settings).folder
    loss = weft.eval(model=adapter, dataset=weft.rows(EXAMPLES))["loss"]
    assert loss == approx(oracle.mean_loss(load_adapter(adapter, base), EXAMPLES), rel=1e-5)
    if targets == "all-linear":
        assert_trains_as_peft(weft, adapter, base, **TP)
        return
    # PEFT joins w1 and w3, and so trains more. The gradients follow from the merged model's.
    weft.run("export", adapter, "merged", "--merge")
    model = oracle.load(tmp_path / "merged")
    assert oracle.backward(model, EXAMPLES) == approx(loss, rel=1e-5)
    for weight in model.parameters():
        weight.data = weight.grad
    model.save_pretrained(tmp_path / "gradients")
    whole, factors = load_file(tmp_path / "gradients/model.safetensors"), tensors_of(adapter)
    squares = 0
    for key, down in factors.items():
        if "lora_A" in key:
            gradient = 2 * whole[key.removeprefix("base_model.model.").replace(".lora_A", "")]
            up = factors[key.replace("lora_A", "lora_B")]
            squares += (up.T @ gradient).square().sum() + (gradient @ down.T).square().sum()
    run = weft.train(model=adapter, dataset=weft.rows(EXAMPLES), **TP)
    assert run.series("grad_norm") == approx([squares.sqrt().item()], rel=1e-4)


def test_a_new_adapter_starts_as_pefts_and_leaves_its_base_alone(weft, narrow_llama):
    before = contents(narrow_llama)
    settings = {"model": narrow_llama, "dataset": weft.rows(EXAMPLES), "use_peft": True}
    run = weft.train(**settings, max_steps=1)
    base_loss = oracle.mean_loss(oracle.load(narrow_llama), EXAMPLES)
    assert run.series("loss") == approx([base_loss], rel=1e-5)
    assert run.series("learning_rate") == [2e-4]
    config = json.loads((run.folder / "adapter_config.json").read_text())
    assert (config["r"], config["lora_alpha"], len(config["target_modules"])) == (16, 32, 7)
    down = tensors_of(run.folder)["base_model.model.model.layers.0.mlp.down_proj.lora_A.weight"]
    assert down.abs().max().item() == approx(130**-0.5, rel=0.01)
    assert down.std().item() == approx((3 * 130) ** -0.5, rel=0.05)
    files = (run.folder / "checkpoint-1").rglob("*.safetensors")
    assert {key for file in files for key in load_file(file)} == tensors_of(run.folder).keys()
    loaded = AutoModelForCausalLM.from_pretrained(run.folder, dtype=torch.float32)
    loss = weft.eval(model=run.folder, dataset=settings["dataset"])["loss"]
    assert oracle.mean_loss(loaded, EXAMPLES) == approx(loss, rel=1e-5)
    flags = ["--overwrite_output_dir", f"--output_dir={narrow_llama}"]
    assert "holds the base model" in weft.refusal("train", *flags, **settings)
    assert contents(narrow_llama) == before


@pytest.mark.slow
def test_dropout_is_the_same_on_any_mesh_and_after_a_resume(weft, three_epochs):
    settings = three_epochs | {"lora_rank": 4, "lora_dropout": 0.3, "save_steps": 5}
    unbroken = weft.train(**settings)
    checkpoint = unbroken.folder / "checkpoint-5"
    assert_identical_runs(weft.train(**settings, resume=checkpoint), unbroken)
    layout = {"nproc": 4, "mesh": "1,2,2,1", "gradient_checkpointing": True}
    moved = weft.train(**settings, **layout, resume=checkpoint)
    assert moved.series("grad_norm") == approx(unbroken.series("grad_norm"), rel=1e-4)
    striped = weft.train(**settings, nproc=2, mesh="1,1,1,2", micro_batch_size=1)
    assert striped.series("grad_norm") == approx(unbroken.series("grad_norm"), rel=1e-4)
    plain = weft.train(**settings | {"lora_dropout": 0})
    assert plain.series("grad_norm")[0] != approx(unbroken.series("grad_norm")[0], rel=1e-3)

    weft.run("export", unbroken.folder / "checkpoint-9", "alone")
    assert Trained(weft.folder / "alone", "").weights == unbroken.weights
    for other in ({"lora_rank": 5}, {"lora_rank": 0}):
        message = weft.refusal(
            "train", "--resume_with_changes", **settings | other, resume=checkpoint
        )
        assert "it trains other tensors" in message


@pytest.mark.parametrize(("rslora", "value"), [(False, 3.0), (True, 6.0)])
@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
def test_the_scale_is_alpha_over_the_rank_or_its_root(weft, tmp_path, rslora, value, dtype):
    model = make_model("llama").to(dtype)
    model.model.layers[0].self_attn.q_proj.weight.data.zero_()
    model.save_pretrained(tmp_path / "base")
    fields = {"r": 4, "lora_alpha": 12, "use_rslora": rslora}
    adapter = save_adapter(tmp_path / "adapter", tmp_path / "base", ["q_proj"], **fields)
    edit_adapter(adapter, lambda tensor: torch.full_like(tensor, 0.5, dtype=dtype))
    weft.run("export", adapter, "merged", "--merge")
    merged = load_file(tmp_path / "merged/model.safetensors")[
        "model.layers.0.self_attn.q_proj.weight"
    ]
    assert (merged.dtype, merged.unique().tolist()) == (dtype, [value])


def test_an_adapter_keeps_new_tokens_and_changes_to_the_config(weft, llama, tokenizer):
    tokens = [f"<new{number}>" for number in range(333 - len(tokenizer))]
    rows = [{"input_ids": [5, 331, 332, 7, 332], "labels": [5, 331, 332, 7, 332]}]
    settings = {"dataset": weft.rows(rows), "lora_rank": 2, "learning_rate": 0.01}
    settings |= {
        "add_tokens": ",".join(tokens),
        "model_config": "rope_theta=20",
        "output_dir": "out",
    }
    weft.train(model=llama, **settings, max_steps=1)
    run = weft.train(model=llama, **settings, max_steps=2)
    assert run.series("step") == [1, 2]
    base = oracle.load(llama, rope_parameters={"rope_type": "default", "rope_theta": 20.0})
    base.resize_token_embeddings(333, mean_resizing=False)
    loss = oracle.mean_loss(load_adapter(run.folder, base), rows)
    assert loss < run.series("loss")[1]
    assert weft.eval(model="out", dataset=settings["dataset"])["loss"] == approx(loss, rel=1e-5)
    weft.run("export", "out", "merged", "--merge")
    assert oracle.mean_loss(oracle.load(weft.folder / "merged"), rows) == approx(loss, rel=1e-5)


def test_generation_gives_pefts_tokens_on_a_base_that_has_moved(weft, tmp_path):
    base = save_letters(save_model(tmp_path / "base", "llama3", eos_token_id=None))
    adapter = save_adapter(tmp_path / "adapter", base)
    prompt = list(range(20, 33))
    model = load_adapter(adapter, base)
    expected = model.generate(torch.tensor([prompt]), max_new_tokens=20, do_sample=False)[0, 13:]
    shutil.move(base, tmp_path / "moved")
    settings = {
        "model": adapter,
        "prompt": letters(prompt),
        "max_new_tokens": 20,
        "dtype": "float32",
    }
    assert "--base_model" in weft.refusal("generate", **settings)
    assert weft.run("generate", **settings, base_model="moved").stdout == letters(expected) + "\n"


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ({"lora_bias": True}, '"lora_bias" is true, which weft does not implement'),
        ({"from_the_future": 3}, '"from_the_future" is 3'),
        ({"bias": "all"}, '"bias"'),
        ({"peft_type": "IA3"}, '"peft_type"'),
        ({"init_lora_weights": "pissa"}, '"init_lora_weights"'),
        ({"r": 4}, "with the shape"),
        ({"target_modules": ["q_proj", "k_proj", "v_proj"]}, "lacks .*k_proj.lora_A"),
        ({"target_modules": ["q_proj"]}, "v_proj.* does not use"),
        ({"target_modules": [3]}, "module names"),
        ({"base_model_name_or_path": None}, "--base_model"),
    ],
)
def test_an_adapter_that_would_be_misread_is_refused(weft, llama, tmp_path, fields, cause):
    adapter = save_adapter(tmp_path / "adapter", llama, ["q_proj", "v_proj"])
    edit_adapter(adapter, **fields)
    assert re.search(cause, weft.refusal("eval", model=adapter, dataset=weft.rows(EXAMPLES)))


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"lora_rank": 2, "lora_targets": "q_proj,vproj"}, "'vproj'.*\n.*q_proj, k_proj, v_proj"),
        ({"lora_rank": 2, "lora_targets": "lm_head"}, "--lora_modules_to_save lm_head"),
        ({"lora_rank": 2, "lora_modules_to_save": "head"}, "'head'.* matches no module"),
        ({"load_in_4bit": True}, "--lora_rank"),
        ({"model": "adapter", "lora_rank": 2}, "lora_rank differs .* which is 3"),
        ({"model": "adapter", "lora_targets": "q_proj"}, "lora_targets differs"),
    ],
)
def test_settings_that_cannot_work_are_refused(weft, llama, tmp_path, settings, cause):
    save_adapter(tmp_path / "adapter", llama)
    settings = {"model": llama, "dataset": weft.rows(EXAMPLES)} | settings
    assert re.search(cause, weft.refusal("train", **settings))


def test_an_adapter_and_its_base_come_from_the_hub(weft, llama, tmp_path):
    adapter = save_adapter(tmp_path / "adapter", llama)
    expected = oracle.mean_loss(load_adapter(adapter, llama), EXAMPLES)
    edit_adapter(adapter, base_model_name_or_path="owner/base")
    settings = {"model": "owner/adapter", "dataset": weft.rows(EXAMPLES)}
    with Hub() as hub:
        commit = hub.publish_folder("owner/base", llama)
        hub.publish_folder("owner/adapter", adapter)
        weft.environment = hub.environment(tmp_path / "hf")
        run = weft.train(**settings)
    assert run.series("loss") == approx([expected], rel=1e-5)
    config = json.loads((run.folder / "adapter_config.json").read_text())
    assert (config["base_model_name_or_path"], config["revision"]) == ("owner/base", commit)
    weft.environment |= {"HF_HUB_OFFLINE": "1"}
    assert weft.eval(**settings)["loss"] == approx(expected, rel=1e-5)


def test_a_merge_replaces_no_input_and_a_changed_base_is_refused(weft, tmp_path):
    base, rows = save_model(tmp_path / "base", "llama"), weft.rows(EXAMPLES)
    adapter = weft.train(model=base, dataset=rows, lora_rank=2).folder
    for folder, cause in ((base, "holds the base model"), (adapter, "replace the adapter")):
        assert cause in weft.refusal("export", adapter, folder, "--merge", "--overwrite_output_dir")
    assert "warning" not in weft.run("eval", model=adapter, dataset=rows).stderr
    save_model(base, "llama", attention_bias=True)
    assert "has other weights" in weft.refusal("eval", model=adapter, dataset=rows)
    shutil.copy(adapter / "adapter_config.json", base)
    assert "adapter beside its full weights" in weft.run("eval", model=base, dataset=rows).stderr
