"""The optimizers besides plain AdamW, and what any optimizer's state is in a checkpoint."""

import json
import subprocess

import optimizer_oracle
import oracle
import pytest
import torch
from measures import assert_identical_runs, assert_same_run
from pytest import approx
from safetensors.torch import load_file
from tiny_models import random_examples, save_model

EXAMPLES = random_examples(4, longest=30)
RECIPE = {"max_steps": 4, "learning_rate": 2e-3, "weight_decay": 0.5}
# Rows and columns are both cut, and unevenly.
CUT_BOTH_WAYS = {
    "nproc": 4,
    "mesh": "1,2,2,1",
    "partition_rules": "[[mlp, [tp, fsdp]], [embed|wte, [null, [fsdp, tp]]], [attn, []]]",
}


@pytest.mark.parametrize("kernels", ["cpu", "reference"])
@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "adafactor", "max_grad_norm": 0},
        {"optimizer": "adafactor", "max_grad_norm": 1},
        {"optimizer": "lion", "max_grad_norm": 1, "adam_beta1": 0.8, "adam_beta2": 0.95},
    ],
)
def test_given_the_same_gradients_the_weights_are_the_oracles(build, tmp_path, kernels, settings):
    torch.manual_seed(0)
    settings = settings | {"learning_rate": 0.01, "weight_decay": 0.3}
    weights = [torch.randn(shape) for shape in [(37, 21), (21,), (1, 5), (5, 1), (3, 4)]]
    request = {
        "kernels": kernels,
        "settings": settings,
        "weights": [{"shape": w.shape, "values": w.flatten().tolist()} for w in weights],
        "updates": [],
    }
    optimizer = optimizer_oracle.make_optimizer(weights, settings)
    for size in [1e-3, 1, 1e-6, 30, 0.01, 0.01, 0, 1]:
        for weight in weights:
            weight.grad = size * torch.randn_like(weight) * torch.randn_like(weight).exp()
        # A token that is never seen, an idle unit, and an expert that is never chosen.
        weights[0].grad[3] = weights[0].grad[:, 5] = weights[-1].grad[:] = 0
        gradients = [weight.grad.flatten().tolist() for weight in weights]
        request["updates"].append({"rate": 0.01, "gradients": gradients})
        torch.nn.utils.clip_grad_norm_(weights, settings["max_grad_norm"] or float("inf"))
        optimizer.step()
    (tmp_path / "request.json").write_text(json.dumps(request))
    found = subprocess.check_output([build / "optimizer_probe", tmp_path / "request.json"])
    for values, weight in zip(json.loads(found), weights, strict=True):
        assert values == approx(weight.flatten().tolist(), abs=2e-6)


@pytest.mark.parametrize("optimizer", ["lion", "adafactor"])
@pytest.mark.parametrize(("name", "layout"), [("gpt2", {}), ("llama_untied", CUT_BOTH_WAYS)])
def test_a_run_and_its_saved_state_are_transformers(weft, tmp_path, optimizer, name, layout):
    folder, settings = save_model(tmp_path / name, name), RECIPE | {"optimizer": optimizer}
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), **settings, **layout)
    assert f"{optimizer.title()} at 0.002" in run.stderr
    model = oracle.load(folder)
    expected, theirs = optimizer_oracle.train(model, EXAMPLES, settings)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric

    saved = {
        (kind.name, key): tensor
        for kind in (run.folder / "checkpoint-4/optimizer").iterdir()
        for key, tensor in load_file(kind / "model.safetensors").items()
    }
    state = {
        (kind, key): tensor
        for key, weight in model.named_parameters()
        for kind, tensor in theirs.state[weight].items()
        if kind.startswith("exp_avg")
    }
    assert saved.keys() == state.keys()
    for key, tensor in state.items():
        assert (saved[key] - tensor).norm() < 1e-3 * tensor.norm(), key


@pytest.mark.parametrize(
    "settings", [{}, {"muon_adjust_lr": "match_rms_adamw", "muon_momentum": 0.8} | CUT_BOTH_WAYS]
)
@pytest.mark.slow_after(1)
def test_muon_is_pytorchs(weft, tmp_path, settings):
    folder = save_model(tmp_path / "model", "llama_untied")
    settings = RECIPE | {"optimizer": "muon"} | settings
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), **settings)
    model, start = oracle.load(folder), load_file(folder / "model.safetensors")
    expected, _ = optimizer_oracle.train(model, EXAMPLES, settings)
    assert run.series("loss") == approx(expected["loss"], rel=1e-3)
    found = load_file(run.folder / "model.safetensors")
    for name, weight in model.named_parameters():
        error = (found[name] - weight).norm()
        assert error < 1e-3 * weight.norm(), name
        # PyTorch orthogonalizes in bfloat16.
        assert error < 0.05 * (weight - start[name]).norm(), name


def test_8_bit_adamw_and_its_state_are_bitsandbytes(weft, tmp_path):
    sizes = {"hidden_size": 256, "intermediate_size": 512, "num_attention_heads": 4}
    folder = save_model(tmp_path / "model", "llama_untied", **sizes, num_hidden_layers=1)
    settings = RECIPE | {"optimizer": "adamw_8bit", "learning_rate": 2e-4}
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), **settings)
    model = oracle.load(folder)
    expected, theirs = optimizer_oracle.train(model, EXAMPLES, settings)
    assert run.series("loss") == approx(expected["loss"], rel=1e-3)
    name = "model.layers.0.mlp.down_proj.weight"
    state = theirs.state[model.get_parameter(name)]
    for kind in "12":
        codes, absmax = (
            load_file(run.folder / f"checkpoint-4/optimizer/{part}{kind}/model.safetensors")[name]
            for part in ("state", "absmax")
        )
        levels = state[f"qmap{kind}"]
        ours = levels[codes.long()].view(-1, 256) * absmax.view(-1, 1)
        exact = levels[state[f"state{kind}"].long()].view(-1, 256) * state[f"absmax{kind}"][:, None]
        assert (ours - exact).norm() < 0.02 * exact.norm()


@pytest.mark.parametrize("optimizer", ["lion", "adafactor", "adamw_8bit", "muon"])
@pytest.mark.slow
def test_the_state_resumes_exactly_and_on_another_mesh(weft, three_epochs, optimizer):
    settings = three_epochs | {"optimizer": optimizer}
    layout = {"nproc": 2, "mesh": "1,1,2,1"}
    unbroken = weft.train(**settings, **layout, save_steps=5)
    checkpoint = unbroken.folder / "checkpoint-5"
    assert_identical_runs(weft.train(**settings, **layout, resume=checkpoint), unbroken)
    assert_same_run(weft.train(**settings, resume=checkpoint), unbroken)


def test_the_embeddings_can_have_their_own_rate(weft, tmp_path):
    folder = save_model(tmp_path / "model", "llama_untied")
    settings = {"learning_rate": 1e-3, "embedding_learning_rate": 1e-4, "adam_epsilon": 1e-30}
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), **settings)
    before, after = (load_file(each / "model.safetensors") for each in (folder, run.folder))
    # AdamW's first step moves each weight that has a gradient by the rate.
    for name, weight in before.items():
        rate = 1e-4 if "embed" in name or "lm_head" in name else 1e-3
        assert (after[name] - weight).abs().max().item() == approx(rate, rel=1e-2), name


def test_another_optimizer_starts_afresh_and_says_so(weft, three_epochs):
    settings = three_epochs | {"save_steps": 5}
    whole = weft.train(**settings).folder / "checkpoint-5"
    bare = weft.train(**settings, save_optimizer_state=False).folder / "checkpoint-5"
    settings["optimizer"] = "lion"
    assert "optimizer was adamw, and is lion" in weft.refusal("train", **settings, resume=whole)
    run = weft.train("--resume_with_changes", **settings, resume=whole)
    assert "holds the state of AdamW, so the optimizer starts from scratch" in run.stderr
    assert_identical_runs(run, weft.train("--resume_with_changes", **settings, resume=bare))


@pytest.mark.parametrize(
    ("optimizer", "unused"),
    [("adamw", []), ("lion", ["adam_epsilon"]), ("adafactor", ["adam_beta2", "adam_epsilon"])],
)
def test_a_setting_that_the_optimizer_does_not_use_is_named(weft, llama, optimizer, unused):
    settings = {"optimizer": optimizer, "adam_beta2": 0.95, "adam_epsilon": 1e-6}
    log = weft.train(model=llama, dataset=weft.rows(EXAMPLES), **settings).stderr
    assert [key for key in ("adam_beta1", *settings) if f"does not use {key}" in log] == unused
