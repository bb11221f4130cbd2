"""Any shape on any mesh: the same losses and gradients as one process, and as transformers."""

import json
import math
import os
import random

import oracle
import pytest
from measures import assert_gradients_agree, assert_same_run, first_gradients, their_gradients
from program import Weft, on_mesh
from pytest import approx
from safetensors.torch import load_file
from tiny_models import random_examples, save_model

EXAMPLES = random_examples(13, vocabulary=1003)
TRAINING = {
    "total_batch_size": 3,
    "gradient_accumulation_steps": 2,
    "micro_batch_size": 1,
    "max_steps": 5,  # the third has one row
    "learning_rate": 3e-3,
    "weight_decay": 0.1,
}
AXES = ["dp", "fsdp", "tp", "sp", "ep"]


def on(mesh, rules=None):
    settings = on_mesh(mesh)
    return settings | ({"partition_rules": json.dumps(rules)} if rules else {})


@pytest.fixture(scope="module")
def awkward(build, tmp_path_factory):
    """Vocabulary 1003, 6 heads, 2 key-value heads, width 130; and what one process makes of it."""
    folder = tmp_path_factory.mktemp("awkward")
    weft = Weft(build / "weft", folder)
    model = save_model(folder / "model", "llama_tied", vocab_size=1003)
    dataset = weft.rows(EXAMPLES)
    settings = {"model": model, "dataset": dataset, "eval_dataset": dataset} | TRAINING
    single = weft.train(**settings)
    assert min(single.series("grad_norm")) > 1, "clipping should be active"
    return settings, single, first_gradients(weft, model, EXAMPLES)


@pytest.mark.parametrize(
    ("mesh", "rules"),
    [
        ("3,1,1,1", None),
        ("1,3,1,1", None),
        ("1,1,4,1", None),
        ("1,1,1,3", None),
        ("2,2,1,1", None),
        ("1,2,2,2", None),
        ("1,2,2,1", [[".*", [None]]]),
        ("2,1,2,1", [["norm", ["tp"]], ["kernel", ["dp", "tp"]], [".*", [None, ["tp", "dp"]]]]),
    ],
)
@pytest.mark.slow_after(2)
def test_a_mesh_gives_one_processs_losses_and_gradients(weft, awkward, mesh, rules):
    settings, single, gradients = awkward
    run = weft.train(**settings, **on(mesh, rules))
    assert_same_run(run, single)
    found = first_gradients(
        weft, settings["model"], EXAMPLES, micro_batch_size=2, **on(mesh, rules)
    )
    assert_gradients_agree(found, gradients)


def draw_model(draw, has_experts):
    """A name in tiny_models.CONFIGS, and changes to it."""
    vocabulary = draw.choice([3, 5, 101])
    if draw.random() < 0.25 and not has_experts:
        heads = draw.randint(1, 5)
        sizes = {
            "n_head": heads,
            "n_embd": heads * draw.randint(3, 5),
            "n_inner": draw.randint(1, 9),
        }
        return draw.choice(["gpt2", "gpt2_untied"]), sizes | {"vocab_size": vocabulary}
    kv_heads = draw.randint(1, 4)
    heads = kv_heads * draw.randint(1, 3)
    sizes = {"vocab_size": vocabulary, "num_attention_heads": heads}
    name = draw.choice(
        ["llama_tied", "llama_biased", "mistral", "falcon_new", "gemma3", "mixtral", "qwen3"]
    )
    if has_experts:
        name, experts = "mixtral", draw.randint(2, 7)
        sizes |= {
            "num_local_experts": experts,
            "num_experts_per_tok": draw.randint(2, min(3, experts)),
        }
    if name == "falcon_new":
        return name, sizes | {"num_kv_heads": kv_heads, "hidden_size": heads * draw.choice([4, 6])}
    return name, sizes | {
        "num_key_value_heads": kv_heads,
        "hidden_size": heads * draw.randint(3, 5),
        "head_dim": draw.choice([6] if name in ("gemma3", "qwen3") else [2, 6]),
        "intermediate_size": draw.choice([2 if name == "mixtral" else 1, 2, 7, 30]),
    } | ({"sliding_window": draw.randint(2, 9)} if name == "mistral" else {})


def with_a_choice(example):
    """Its last target is predicted from two different tokens. Were none, the true gradient of q and
    k would be 0, and AdamW would blow the rounding errors up, in PyTorch as in weft."""
    return {key: [*values[:-2], 0, 1, values[-1]] for key, values in example.items()}


def draw_mesh(draw, has_ep):
    while True:
        sizes = {axis: draw.choice([1, 1, 2, 2, 3, 4, 5]) for axis in AXES}
        if 2 <= math.prod(sizes.values()) <= 6 and (sizes["ep"] > 1) == has_ep:
            return ",".join(f"{axis}={size}" for axis, size in sizes.items())


def draw_rules(draw):
    patterns = ["embed|wte", "[kv]_proj|c_attn", "mlp.*kernel", "bias", "norm|ln_", "0", "."]
    rules = []
    for pattern in draw.sample(patterns, draw.randint(0, 4)):
        spec = [[], []]
        for axis in draw.sample(AXES, draw.randint(0, 4)):
            draw.choice(spec).append(axis)
        rules.append([pattern, spec])
    return rules


@pytest.mark.parametrize("seed", range(int(os.environ.get("WEFT_DRAWS", "8"))))
@pytest.mark.slow_after(1)
def test_random_shapes_meshes_and_rules_are_transformers(weft, tmp_path, seed):
    draw = random.Random(seed)
    has_ep, optimizer = seed % 2 == 0, ["muon", "adamw_8bit", "adamw"][seed % 3]
    name, sizes = draw_model(draw, has_ep)
    if optimizer == "adamw_8bit":  # Small matrices would keep 32 bits.
        sizes["n_inner" if "n_inner" in sizes else "intermediate_size"] = 1400
    model = save_model(tmp_path / "model", name, **sizes)
    examples = random_examples(draw.randint(1, 6), seed, draw.choice([4, 40]), sizes["vocab_size"])
    examples = list(map(with_a_choice, examples))
    layout = on(draw_mesh(draw, has_ep), draw_rules(draw)) | {
        "micro_batch_size": draw.choice(["auto", 1, 2]),
        "gradient_checkpointing": draw.random() < 0.3,
        "loss_chunk": draw.choice([3, 512]),
    }
    found = first_gradients(weft, model, examples, **layout)
    assert_gradients_agree(found, their_gradients(model, examples))

    rows = draw.randint(1, 4)
    settings = {"model": model, "dataset": weft.rows(examples), "total_batch_size": rows}
    settings |= {"max_steps": 3, "learning_rate": 1e-3, "optimizer": optimizer}
    run = weft.train(**settings, **layout)
    if optimizer != "adamw":  # test_optimizers.py compares one process with PyTorch.
        assert_same_run(run, weft.train(**settings))
        return
    for metric, values in oracle.train(oracle.load(model), examples, rows, 3, 1e-3).items():
        assert run.series(metric) == approx(values, rel=1e-4), metric


@pytest.mark.parametrize(("mesh", "length"), [("1,1,2,1", 40), ("4,1,1,1", 40), ("1,1,1,3", 1001)])
@pytest.mark.slow_after(1)
def test_nine_heads_one_row_and_a_long_window(weft, tmp_path, mesh, length):
    model = save_model(
        tmp_path / "model",
        "mistral",
        num_attention_heads=9,
        num_key_value_heads=3,
        hidden_size=54,
        sliding_window=300,
        max_position_embeddings=1024,
    )
    ids = random.Random(0).choices(range(300), k=length)
    examples = [{"input_ids": ids, "labels": ids}]
    found = first_gradients(weft, model, examples, **on(mesh))
    assert_gradients_agree(found, their_gradients(model, examples))


@pytest.mark.slow
def test_initial_and_rounded_weights_do_not_depend_on_the_mesh(weft, tmp_path):
    folder = save_model(tmp_path / "model", "llama_tied")
    oracle.load(folder).bfloat16().save_pretrained(tmp_path / "narrow")
    columns = on("2,1,2,1", [["proj|embed", [None, "tp"]]])
    for model, rate in [(folder / "config.json", 0), (tmp_path / "narrow", 2.0**-12)]:
        # With so small an epsilon, the one update moves each weight by the rate, up or down.
        settings = {"model": model, "dataset": weft.rows(random_examples(4)), "learning_rate": rate}
        runs = [weft.train(**settings, adam_epsilon=1e-30, **mesh) for mesh in ({}, columns)]
        single, split = (load_file(run.folder / "model.safetensors") for run in runs)
        for name, weight in single.items():
            assert (split[name] != weight).float().mean() <= 1e-3, name


@pytest.mark.slow
def test_bfloat16_trains_alike_on_all_axes(weft, awkward):
    settings, single, _ = awkward
    for mesh in ("2,1,2,1", "1,2,1,2"):
        run = weft.train(**settings, **on(mesh), dtype="bfloat16")
        assert run.series("loss") == approx(single.series("loss"), rel=2**-7)


@pytest.mark.slow
def test_gradients_in_bfloat16_are_rounded_and_no_more(weft, awkward):
    settings, _, exact = awkward
    layout = on("2,2,1,1") | {"reduce_dtype": "bfloat16"}
    found = first_gradients(weft, settings["model"], EXAMPLES, **layout)
    errors = [(found[name] - exact[name]).norm() / exact[name].norm() for name in exact]
    assert 1e-4 < max(errors) < 2**-7


def test_evaluation_counts_each_target_once(weft, awkward):
    model, dataset = awkward[0]["model"], awkward[0]["dataset"]
    expected = oracle.mean_loss(oracle.load(model), EXAMPLES)
    found = weft.eval(model=model, dataset=dataset, **on("1,1,2,2"))
    assert found["loss"] == approx(expected, rel=1e-5)
    assert found["tokens"] == sum(map(oracle.targets, EXAMPLES))


def test_rows_per_device_count_the_data_ranks_alone(weft, llama):
    examples = random_examples(8)
    settings = {"model": llama, "dataset": weft.rows(examples), "max_steps": 1}
    run = weft.train(**settings, per_device_train_batch_size=3, nproc=4, sharding_array="1,-1,2")
    assert run.series("tokens") == [sum(len(example["input_ids"]) for example in examples[:6])]
    assert "fsdp 2 × tp 2 over 4 processes" in run.stderr


def test_a_mesh_that_does_not_fit_the_processes_suggests_one(weft, llama):
    settings = {"model": llama, "dataset": weft.rows(random_examples(2))}
    message = weft.refusal("train", **settings, mesh="2,2,2,1", nproc=6)
    assert "mesh 2,2,2,1 needs 8 processes, and 6 were started. Try --mesh 1,-1,2,1." in message
