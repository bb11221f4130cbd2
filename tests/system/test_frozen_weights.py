"""Weights that a regex keeps out of training."""

import re

import optimizer_oracle
import oracle
import pytest
import torch
import yaml
from measures import assert_identical_runs
from pytest import approx
from safetensors.torch import load_file
from tiny_models import random_examples, save_model

EXAMPLES = random_examples(4, longest=30)


def unchanged(before, after):
    old, new = (load_file(folder / "model.safetensors") for folder in (before, after))
    return {name for name in old if torch.equal(old[name], new[name])}


@pytest.mark.parametrize(
    ("name", "frozen", "settings"),
    [
        ("llama_tied", ["embed", "k_proj", r"layers\.0\."], {"optimizer": "adamw"}),
        ("gpt2", ["wpe", "bias", r"ln_.\.weight"], {"optimizer": "lion", "nproc": 2}),
        (
            "llama_untied",
            ["lm_head", "up_proj", "norm", "o_proj"],
            {"optimizer": "adafactor", "nproc": 4, "mesh": "2,1,2,1"},
        ),
        ("llama_biased", [r"(gate|up|down)_proj\.weight"], {"optimizer": "adamw"}),
        ("llama_tied", ["^(?!.*(q_proj|norm))"], {"optimizer": "adamw"}),
    ],
)
@pytest.mark.slow_after(2)
def test_frozen_weights_stay_and_the_rest_train_as_in_transformers(
    weft, tmp_path, name, frozen, settings
):
    folder = save_model(tmp_path / name, name)
    settings = settings | {"max_steps": 3, "learning_rate": 2e-3, "weight_decay": 0.5}
    regexes = ",".join(frozen)
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), frozen_weights=regexes, **settings)
    model = oracle.load(folder)
    for metric, values in optimizer_oracle.train(model, EXAMPLES, settings, frozen)[0].items():
        assert run.series(metric) == approx(values, rel=1e-4), metric

    weights = dict(model.named_parameters())
    trained = {key for key, weight in weights.items() if weight.requires_grad}
    assert unchanged(folder, run.folder) == weights.keys() - trained
    files = (run.folder / "checkpoint-3/optimizer").rglob("*.safetensors")
    assert {key for file in files for key in load_file(file)} == trained
    count = sum(weights[key].numel() for key in trained)
    assert f"{count:,} of {model.num_parameters():,} parameters are trainable" in run.stderr


def test_a_regex_may_hold_a_comma_or_be_for_easydels_names(weft, narrow_llama):
    regexes = [r"layers\.[0,1]{1,2}\.self_attn.q", "h/1/feed_forward/w2", "embed_tokens/embedding"]
    run = weft.train(
        model=narrow_llama,
        dataset=weft.rows(EXAMPLES),
        frozen_weights=",".join(regexes),
        param_dtype="bfloat16",
        learning_rate=0.05,
    )
    assert unchanged(narrow_llama, run.folder) == {
        "model.layers.0.self_attn.q_proj.weight",
        "model.layers.1.self_attn.q_proj.weight",
        "model.layers.1.mlp.down_proj.weight",
        "model.embed_tokens.weight",
    }
    assert yaml.safe_load((run.folder / "run.yaml").read_text())["frozen_weights"] == regexes


@pytest.mark.parametrize(
    ("regexes", "fault"),
    [
        ("norm,qproj", "'qproj' in frozen_weights matches no weight"),
        ("lm_head", "the head is tied.*Name model.embed_tokens.weight"),
        ("(q|k_proj", r"bad regex '\(q\|k_proj'"),
        ("proj,embed,norm", "every weight"),
    ],
)
def test_wrong_regexes_are_refused_before_the_data_is_read(weft, llama, regexes, fault):
    for switches in ([], ["--prepare_only"]):
        message = weft.refusal(
            "train", *switches, model=llama, dataset="absent.jsonl", frozen_weights=regexes
        )
        assert re.search(fault, message, re.DOTALL)


def test_a_resume_keeps_the_state_unless_weights_thaw(weft, three_epochs):
    unbroken = weft.train(**three_epochs, frozen_weights="embed,k_proj", save_steps=5)
    checkpoint = unbroken.folder / "checkpoint-5"
    settings = three_epochs | {"resume": checkpoint}
    assert_identical_runs(weft.train(**settings, frozen_weights="embed,k_proj"), unbroken)

    colder = weft.train("--resume_with_changes", **settings, frozen_weights="embed,k_proj,mlp")
    assert "optimizer starts from scratch" not in colder.stderr
    assert "model.layers.0.mlp.up_proj.weight" in unchanged(
        checkpoint, colder.folder / "checkpoint-9"
    )

    warmer = weft.train("--resume_with_changes", **settings, frozen_weights="embed")
    assert "the weights that 'k_proj' froze, so the optimizer starts from scratch" in warmer.stderr
    assert unchanged(checkpoint, warmer.folder / "checkpoint-9") == {"model.embed_tokens.weight"}
