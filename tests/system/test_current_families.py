"""The families of current_families.py against transformers and PEFT."""

import json

import oracle
import pytest
import torch
from adapters import load_adapter
from current_families import CURRENT_FAMILIES, RECURRENT
from measures import assert_gradients_agree, assert_same_run, first_gradients, their_gradients
from pytest import approx
from safetensors.torch import load_file
from tiny_models import (
    chat,
    edit_config,
    random_examples,
    save_model,
    save_tokenizer,
)
from transformers import Adafactor, AutoConfig

# Some examples span several of the recurrence's chunks.
EXAMPLES = random_examples(9, longest=150)
TP = {"nproc": 2, "mesh": "1,1,2,1"}
SP = {"nproc": 3, "mesh": "1,1,1,3"}
slow = pytest.mark.slow


def weights_of(model):
    return {name: weight.detach().clone() for name, weight in model.state_dict().items()}


@pytest.mark.parametrize(
    "layout", [{}, pytest.param(TP, marks=slow), pytest.param(SP, marks=slow)], ids=["", "tp", "sp"]
)
@pytest.mark.parametrize("name", CURRENT_FAMILIES)
def test_three_steps_and_each_update_are_transformers(weft, tmp_path, name, layout):
    folder = save_model(tmp_path / name, name)
    model = oracle.load(folder)
    before = weights_of(model)
    # A small epsilon would turn the rounding error of a gradient near 0 into a whole step.
    expected = oracle.train(model, EXAMPLES, 3, 3, 3e-3, decay=0.1, epsilon=1e-4)
    settings = {"model": folder, "dataset": weft.rows(EXAMPLES), "max_length": 150}
    settings |= {"total_batch_size": 3, "learning_rate": 3e-3, "weight_decay": 0.1}
    run = weft.train(**settings, **layout, adam_epsilon=1e-4)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric

    saved = oracle.load(run.folder, strict=True)
    theirs = weights_of(model)
    for key, weight in weights_of(saved).items():
        if not torch.equal(weight, theirs[key]):
            rounding = 2**-23 * weight.norm()
            error = (weight - theirs[key]).norm()
            assert error <= 1e-3 * (theirs[key] - before[key]).norm() + rounding, key
    assert oracle.mean_loss(saved, EXAMPLES) == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-4)
    files = [load_file(each / "model.safetensors") for each in (folder, run.folder)]
    assert files[0].keys() == files[1].keys()


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("qwen3_5", {"nproc": 4, "mesh": "1,1,2,2", "gradient_checkpointing": True}),
        ("gemma4", {"nproc": 2, "mesh": "1,1,2,1", "gradient_checkpointing": True}),
        ("granite4", {"nproc": 2, "packing": True, "max_length": 256}),
        ("qwen3_next", {"nproc": 4, "mesh": "1,1,4,1"}),
        ("qwen3_5_moe", {"nproc": 7, "mesh": "1,1,7,1"}),
        ("qwen3_5", {"nproc": 5, "mesh": "1,1,1,5", "micro_batch_size": 1}),
        ("nemotron_h", {"nproc": 5, "mesh": "1,1,1,5", "micro_batch_size": 1}),
        ("nemotron_h", {"nproc": 7, "mesh": "1,1,7,1"}),
        ("falcon_h1", {"nproc": 4, "mesh": "1,2,1,2", "gradient_checkpointing": True}),
        ("falcon_h1_late_gate", {"nproc": 3, "mesh": "1,1,3,1"}),
        ("falcon_h1_no_norm", {"nproc": 4, "mesh": "1,1,1,4", "micro_batch_size": 1}),
        ("lfm2", {"nproc": 4, "mesh": "2,1,1,2", "gradient_checkpointing": "everything_saveable"}),
        ("gemma4", {"nproc": 7, "mesh": "1,1,7,1"}),
        ("gemma4", {"nproc": 4, "mesh": "1,2,1,2"}),
        ("gemma4_moe", {"nproc": 4, "mesh": "1,2,2,1", "gradient_checkpointing": True}),
        ("gpt_oss", {"nproc": 4, "mesh": "1,2,1,2", "attn_mechanism": "vanilla"}),
        ("gpt_oss", {"nproc": 4, "mesh": "1,1,4,1", "gradient_checkpointing": True}),
        ("deepseek_v3", {"nproc": 4, "mesh": "1,1,4,1", "gradient_checkpointing": True}),
        ("glm4_moe", {"nproc": 2}),
    ],
)
@pytest.mark.slow_after(3)
def test_each_tensors_gradient_is_transformers(weft, tmp_path, name, layout):
    """The shortest examples leave some sp ranks without a token."""
    folder = save_model(tmp_path / name, name)
    examples = EXAMPLES + random_examples(3, seed=1, longest=4)
    found = first_gradients(weft, folder, examples, **layout)
    assert_gradients_agree(found, their_gradients(folder, examples))


@pytest.mark.parametrize("name", CURRENT_FAMILIES)
@pytest.mark.slow_after(3)
def test_bfloat16_stays_near_float32(weft, tmp_path, name):
    folder = save_model(tmp_path / name, name)
    if name == "falcon_h1_late_gate":
        # Its norms magnify rounding so much that transformers in bfloat16 is off by up to 5%.
        edit_config(folder, rms_norm_eps=1.0)
    expected = oracle.train(oracle.load(folder), EXAMPLES, 9, 1, 0)
    run = weft.train(
        model=folder, dataset=weft.rows(EXAMPLES), total_batch_size=9, dtype="bfloat16"
    )
    assert run.series("loss") == approx(expected["loss"], rel=2**-8)
    assert run.series("grad_norm") == approx(expected["grad_norm"], rel=2**-5)


@pytest.mark.parametrize("name", CURRENT_FAMILIES)
@pytest.mark.slow_after(4)
def test_peft_loads_the_adapter_and_a_merge_keeps_its_loss(weft, tmp_path, name, recwarn):
    folder = save_model(tmp_path / name, name)
    data = {"dataset": weft.rows(EXAMPLES[:4])}
    run = weft.train(model=folder, **data, lora_rank=3, max_steps=2, learning_rate=2e-2)
    loss = weft.eval(model=run.folder, **data)["loss"]
    assert loss < run.series("loss")[0] - 0.02
    adapted = load_adapter(run.folder, folder)
    assert not [each for each in recwarn if "missing adapter keys" in str(each.message)]
    assert oracle.mean_loss(adapted, EXAMPLES[:4]) == approx(loss, rel=1e-5)

    weft.run("export", run.folder, "merged", merge=True)
    merged = oracle.load(weft.folder / "merged", strict=True)
    assert oracle.mean_loss(merged, EXAMPLES[:4]) == approx(loss, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "mesh"), [("gemma4", "1,1,2,1"), ("deepseek_v3", "1,1,2,1"), ("qwen3_next", "1,1,2,2")]
)
@pytest.mark.slow_after(1)
def test_lora_trains_as_in_peft_on_a_mesh(weft, tmp_path, name, mesh):
    folder = save_model(tmp_path / name, name)
    settings = {"dataset": weft.rows(EXAMPLES), "total_batch_size": 3, "learning_rate": 1e-2}
    start = weft.train(model=folder, **settings, lora_rank=3, max_steps=2).folder
    expected = oracle.train(load_adapter(start, folder), EXAMPLES, 3, 3, 1e-2, epsilon=1e-4)
    ranks = 2 * int(mesh[-1])
    run = weft.train(model=start, **settings, adam_epsilon=1e-4, nproc=ranks, mesh=mesh)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric


@pytest.mark.parametrize("name", ["qwen3_5", "gemma4", "falcon_h1", "gpt_oss"])
@pytest.mark.slow_after(1)
def test_dpo_starts_with_transformers_gradient(weft, tmp_path, name):
    changes = {"output_router_logits": False} if name == "gpt_oss" else {}
    folder = save_tokenizer(save_model(tmp_path / name, name, **changes))
    pairs = [
        {
            "prompt": chat("the cat sat on the mat " * (3 + number)),
            "chosen": chat("", "it is blue " * (1 + number))[1:],
            "rejected": chat("", "red " * (3 - number))[1:],
        }
        for number in range(3)
    ]
    data = {"model": folder, "dataset": weft.rows(pairs)}
    model, sides = oracle.load(folder), weft.examples(**data)
    for side, sign in zip(sides, [1, -1] * len(pairs), strict=True):
        # At the start the loss's slope is beta / 2.
        [loss] = oracle.losses(model, [side])
        (loss * oracle.targets(side) * sign * 0.05 / len(pairs)).backward()
    norm = torch.nn.utils.clip_grad_norm_(model.parameters(), float("inf")).item()
    run = weft.train(**data, total_batch_size=3, beta=0.1, nproc=2, mesh="1,1,1,2")
    assert run.series("grad_norm") == approx([norm], rel=1e-4)


@pytest.mark.parametrize("name", ["gpt_oss", "granite4", "gemma4", "qwen3_5_moe", "nemotron_h"])
@pytest.mark.slow_after(1)
def test_a_run_resumes_on_another_mesh(weft, tmp_path, name):
    folder = save_model(tmp_path / name, name)
    settings = {"model": folder, "dataset": weft.rows(EXAMPLES), "total_batch_size": 3}
    settings |= {"learning_rate": 3e-3, "save_steps": 1, "save_total_limit": 3}
    settings |= {"optimizer": "adafactor"} if name == "granite4" else {"adam_epsilon": 1e-4}
    unbroken = weft.train(**settings)
    checkpoint = unbroken.folder / "checkpoint-1"
    oracle.load(checkpoint, strict=True)
    resumed = weft.train(**settings, resume=checkpoint, **TP)
    assert_same_run(resumed, unbroken)
    names = load_file(folder / "model.safetensors").keys()
    assert load_file(resumed.folder / "model.safetensors").keys() == names


@pytest.mark.parametrize("name", [*RECURRENT[:2], "gemma4", "gpt_oss", "deepseek_v3", "lfm2"])
@pytest.mark.slow_after(1)
def test_simulated_gpus_give_the_cpus_run(weft, gpus, tmp_path, name):
    folder = save_model(tmp_path / name, name)
    settings = {"model": folder, "dataset": weft.rows(EXAMPLES), "total_batch_size": 3}
    settings |= {"learning_rate": 3e-3, "adam_epsilon": 1e-4}
    assert_same_run(gpus.install(count=3).train(**settings, **SP), weft.train(**settings))


@pytest.mark.parametrize("name", ["gpt_oss", "gemma4_moe", "falcon_h1"])
@pytest.mark.slow_after(1)
def test_a_merge_over_nf4_has_the_loss_that_was_trained(weft, tmp_path, name):
    data = {"dataset": weft.rows(EXAMPLES[:4])}
    base = save_model(tmp_path / name, name)
    run = weft.train(model=base, **data, lora_rank=3, load_in_4bit=True, learning_rate=2e-2, **TP)
    weft.run("export", run.folder, "merged", merge=True)
    merged = oracle.mean_loss(oracle.load(weft.folder / "merged", strict=True), EXAMPLES[:4])
    assert weft.eval(model=run.folder, **data)["loss"] == approx(merged, rel=1e-5)
    # transformers would leave the experts unquantized.
    weft.run("export", run.folder, "adapter")
    assert ("--merge" in (weft.folder / "adapter/README.md").read_text()) == (name != "falcon_h1")


@pytest.mark.parametrize(
    ("name", "target"), [("gpt_oss", "router"), ("qwen3_5_moe", "gate"), ("falcon_h1", "out_proj")]
)
def test_a_target_that_peft_cannot_load_is_refused(weft, tmp_path, name, target):
    AutoConfig.for_model(**CURRENT_FAMILIES[name]).save_pretrained(tmp_path / "bare")
    assert "can have LoRA" in weft.refusal("plan", model="bare", lora_rank=2, lora_targets=target)


def test_adafactor_treats_a_convolutions_kernel_as_transformers_does(weft, tmp_path):
    folder = save_model(tmp_path / "lfm2", "lfm2")
    model = oracle.load(folder)
    optimizer = Adafactor(model.parameters(), 1e-2, scale_parameter=False, relative_step=False)
    for rows in (EXAMPLES[:3], EXAMPLES[3:6]):
        oracle.backward(model, rows)
        optimizer.step()
        optimizer.zero_grad()
    settings = {"optimizer": "adafactor", "learning_rate": 1e-2, "scheduler": "constant"}
    settings |= {"total_batch_size": 3, "max_grad_norm": 0}
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES[:6]), **settings, **TP)
    key = "model.layers.0.conv.conv.weight"
    saved = load_file(run.folder / "model.safetensors")[key]
    assert torch.allclose(saved, model.state_dict()[key], rtol=0, atol=1e-5)


def test_fields_that_are_left_out_have_transformers_defaults(weft, tmp_path):
    types = {config["model_type"] for config in CURRENT_FAMILIES.values()}
    # transformers' own defaults for GLM give an odd head size, which it cannot run.
    for family in sorted(types - {"mistral3"} | {"ministral3", "qwen3_5_text"}):
        fields = {"model_type": family} | ({"head_dim": 128} if family == "glm4_moe" else {})
        (tmp_path / "bare.json").write_text(json.dumps(fields))
        config = AutoConfig.for_model(**fields)
        with torch.device("meta"):
            model = oracle.model_class(config).from_config(config)
        count = sum(
            weight.numel()
            for key, weight in model.named_parameters()
            if not hasattr(config, "vision_config") or "language_model" in key or "lm_head" in key
        )
        result = weft.run("export", "bare.json", "out", status=2)
        assert f"{count:,} parameters" in result.stderr, family


@pytest.mark.parametrize("name", ["gpt_oss", "gemma4_moe", "nemotron_h", "qwen3_next", "granite4"])
@pytest.mark.slow_after(1)
def test_a_model_from_scratch_loads_in_transformers(weft, tmp_path, name):
    AutoConfig.for_model(**CURRENT_FAMILIES[name]).save_pretrained(tmp_path / "bare")
    run = weft.train(model="bare", dataset=weft.rows(EXAMPLES[:3]), learning_rate=0)
    model = oracle.load(run.folder, strict=True)
    assert run.series("loss") == approx([oracle.mean_loss(model, EXAMPLES[:3])], rel=1e-5)


@pytest.mark.parametrize(
    ("name", "field"),
    [
        ("deepseek_v3", {"scoring_func": "softmax"}),
        ("deepseek_v3", {"n_group": 5}),
        ("gpt_oss", {"swiglu_limit": 10.0}),
        ("gemma4_moe", {"use_bidirectional_attention": "all"}),
        ("qwen3_next", {"attn_output_gate": False}),
        ("nemotron_h", {"mamba_hidden_act": "gelu"}),
        ("falcon_h1", {"attn_layer_indices": [0]}),
        ("granite4", {"position_embedding_type": "alibi"}),
        ("lfm2", {"layer_types": ["conv", "sliding_attention"]}),
    ],
)
def test_a_field_that_would_change_the_result_is_refused(weft, tmp_path, name, field):
    AutoConfig.for_model(**CURRENT_FAMILIES[name]).save_pretrained(tmp_path / "bare")
    edit_config(tmp_path / "bare", **field)
    assert f'"{next(iter(field))}"' in weft.refusal("plan", model="bare")
