"""Weights and moments that are kept in bfloat16."""

import json
import re

import oracle
import pytest
import torch
from measures import assert_identical_runs
from program import contents
from pytest import approx
from safetensors.torch import load_file
from tiny_models import random_examples

NARROW = {"param_dtype": "bfloat16"}


def weights_in(folder):
    return load_file(folder / "model.safetensors")


def moves(before, after):
    """Of all matrices, end to end."""
    old, new = weights_in(before), weights_in(after)
    matrices = [key for key in old if old[key].dim() == 2]
    return torch.cat([(new[key].float() - old[key].float()).flatten() for key in matrices])


def share_kept(found, exact):
    return (found.dot(exact) / exact.dot(exact)).item()


@pytest.mark.parametrize("optimizer", ["adamw", "lion", "adafactor"])
def test_updates_far_below_a_step_of_bfloat16_are_kept(weft, three_epochs, optimizer):
    settings = three_epochs | {"optimizer": optimizer, "learning_rate": 5e-5}
    wide, narrow = weft.train(**settings), weft.train(**settings, **NARROW)
    assert "float32 over bfloat16 weights" in narrow.stderr
    assert narrow.series("loss")[0] == wide.series("loss")[0]
    exact, found = (moves(settings["model"], run.folder / "checkpoint-9") for run in (wide, narrow))
    assert share_kept(found, exact) == approx(1, abs=0.03)


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "adamw", "dtype": "bfloat16"},
        {"optimizer": "lion", "nproc": 2, "mesh": "2,1,1,1"},
        {"optimizer": "adafactor", "dtype": "bfloat16", "nproc": 2},
    ],
)
@pytest.mark.slow_after(1)
def test_a_resume_keeps_the_rate_the_moments_and_the_weights(weft, three_epochs, settings):
    settings = three_epochs | NARROW | settings | {"max_steps": 6, "warmup_steps": 0}
    unbroken = weft.train(**settings, save_steps=3)
    resumed = weft.train(**settings, resume=unbroken.folder / "checkpoint-3")
    assert_identical_runs(resumed, unbroken)
    last = resumed.folder / "checkpoint-6"
    assert contents(last / "optimizer") == contents(unbroken.folder / "checkpoint-6/optimizer")
    files = list(last.rglob("*.safetensors"))
    for tensor in (tensor for file in files for tensor in load_file(file).values()):
        assert tensor.dtype == (torch.bfloat16 if tensor.dim() == 2 else torch.float32)
    announced = float(re.search(r"a checkpoint of ([\d.]+) kB", resumed.stderr, re.I)[1]) * 1000
    assert announced == approx(sum(file.stat().st_size for file in files), rel=0.05)


def test_from_scratch_the_rounding_does_not_depend_on_the_mesh(weft, llama):
    settings = NARROW | {"model": llama / "config.json", "max_steps": 2}
    settings["dataset"] = weft.rows(random_examples(4))
    alone = weft.train(**settings)
    cut = weft.train(**settings, nproc=4, mesh="1,2,2,1", partition_rules="[[proj, [tp, fsdp]]]")
    assert cut.series("loss") == approx(alone.series("loss"), rel=1e-5)
    assert moves(alone.folder, cut.folder).ne(0).float().mean() < 0.01


@pytest.mark.parametrize("save_dtype", ["auto", "float16", "float32"])
@pytest.mark.slow_after(1)
def test_an_export_is_the_final_model_and_transformers_reads_both(weft, three_epochs, save_dtype):
    dataset = three_epochs["dataset"]
    run = weft.train(**three_epochs, **NARROW, save_dtype=save_dtype, eval_dataset=dataset)
    weft.run("export", run.folder / "checkpoint-9", "exported", save_dtype=save_dtype)
    assert (weft.folder / "exported/model.safetensors").read_bytes() in run.weights.values()
    assert moves(run.folder / "checkpoint-9", run.folder).abs().max() < 1e-7
    loss = oracle.mean_loss(oracle.load(run.folder), random_examples(8))
    assert run.series("eval_loss")[-1] == approx(loss, rel=1e-5)
    oracle.load(run.folder / "checkpoint-9", strict=True)


def test_a_float32_run_goes_on_in_bfloat16_without_losing_its_updates(weft, three_epochs):
    settings = three_epochs | {"learning_rate": 5e-5}
    wide = weft.train(**settings, save_steps=8)
    checkpoint = wide.folder / "checkpoint-8"
    narrow = weft.train("--resume_with_changes", **settings, **NARROW, resume=checkpoint)
    exact, found = (moves(settings["model"], run.folder / "checkpoint-9") for run in (wide, narrow))
    assert share_kept(found, exact) == approx(1, abs=0.03)


@pytest.mark.parametrize(
    ("settings", "size"),
    [
        (NARROW, 10),
        ({"optimizer": "lion"}, 12),
        ({"optimizer": "adafactor"} | NARROW, 6),
        ({"frozen_weights": "proj"} | NARROW, 2),
    ],
)
def test_the_memory_check_counts_what_is_kept(weft, tmp_path, settings, size):
    model = tmp_path / "huge.json"
    sizes = {"hidden_size": 2**17, "intermediate_size": 2**20, "vocab_size": 331}
    model.write_text(json.dumps({"model_type": "llama"} | sizes))
    dataset = weft.rows(random_examples(2))
    assert f"at {size} bytes a" in weft.refusal("train", model=model, dataset=dataset, **settings)
