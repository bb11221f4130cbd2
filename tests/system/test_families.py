"""Each family and each rotary scaling against transformers, on tiny random models."""

import json

import oracle
import pytest
import torch
from measures import assert_gradients_agree, first_gradients, their_gradients
from pytest import approx
from safetensors.torch import load_file
from tiny_models import (
    FAMILIES,
    edit_config,
    make_model,
    random_examples,
    save_model,
)
from transformers import AutoConfig, AutoModelForCausalLM

EXAMPLES = random_examples(9)
TP_AND_SP = {"nproc": 4, "mesh": "1,1,2,2"}


@pytest.mark.parametrize("layout", [{}, pytest.param(TP_AND_SP, marks=pytest.mark.slow)])
@pytest.mark.parametrize("name", FAMILIES)
def test_three_steps_are_transformers(weft, tmp_path, name, layout):
    folder = save_model(tmp_path / name, name)
    model = oracle.load(folder)
    expected = oracle.train(model, EXAMPLES, 3, 3, 3e-3, decay=0.1)
    settings = {"model": folder, "dataset": weft.rows(EXAMPLES), "max_length": 70}
    run = weft.train(**settings, **layout, total_batch_size=3, learning_rate=3e-3, weight_decay=0.1)
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric

    saved = oracle.mean_loss(oracle.load(run.folder, strict=True), EXAMPLES)
    assert saved == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-4)
    names = load_file(folder / "model.safetensors").keys()
    assert load_file(run.folder / "model.safetensors").keys() == names

    # transformers 4 passes over rope_parameters, so the other fields must say the same.
    edit_config(run.folder, rope_parameters=None)
    assert oracle.mean_loss(oracle.load(run.folder), EXAMPLES) == saved
    loss = weft.eval(**settings | {"model": run.folder})["loss"]
    assert loss == approx(saved, rel=1e-5)


@pytest.mark.parametrize(
    ("name", "layout"),
    [
        ("gemma2", {"attn_mechanism": "vanilla", "loss_chunk": 7}),
        ("gemma3", {"gradient_checkpointing": "everything_saveable"}),
        ("qwen3", {"nproc": 4, "mesh": "1,1,4,1"}),
        ("olmo2", {"nproc": 4, "mesh": "1,1,4,1", "gradient_checkpointing": True}),
        ("olmo2", {"nproc": 7, "mesh": "1,1,7,1"}),
        ("granite", {"nproc": 2, "gradient_checkpointing": True}),
        ("falcon_new", {"nproc": 4, "mesh": "1,1,4,1", "gradient_checkpointing": True}),
        ("falcon_alibi", {"nproc": 3, "mesh": "1,1,1,3", "attn_mechanism": "vanilla"}),
        ("gpt_neox", {"nproc": 2, "gradient_checkpointing": "checkpoint_dots"}),
        ("mixtral", {"nproc": 4, "mesh": "1,2,1,2", "gradient_checkpointing": "nothing_saveable"}),
        ("qwen3_moe", {"nproc": 3, "mesh": "1,1,3,1", "micro_batch_size": 2}),
    ],
)
@pytest.mark.slow_after(3)
def test_each_tensors_gradient_is_transformers(weft, tmp_path, name, layout):
    folder = save_model(tmp_path / name, name)
    found = first_gradients(weft, folder, EXAMPLES, **layout)
    assert_gradients_agree(found, their_gradients(folder, EXAMPLES))


@pytest.mark.parametrize("name", ["gemma3", "falcon", "qwen3_moe", "olmo2", "granite"])
def test_bfloat16_stays_near_float32(weft, tmp_path, name):
    folder = save_model(tmp_path / name, name)
    expected = oracle.train(oracle.load(folder), EXAMPLES, 9, 1, 0)
    run = weft.train(
        model=folder, dataset=weft.rows(EXAMPLES), total_batch_size=9, dtype="bfloat16"
    )
    assert run.series("loss") == approx(expected["loss"], rel=2**-8)
    assert run.series("grad_norm") == approx(expected["grad_norm"], rel=2**-5)


@pytest.mark.parametrize(
    ("name", "without"),
    [
        *[(name, {"sliding_window": 999}) for name in ("gemma2", "gemma3", "qwen2", "phi3")],
        ("gemma2", {"attn_logit_softcapping": None}),
        ("gemma2", {"final_logit_softcapping": None}),
        ("falcon_new", {"bias": False}),
        ("smollm3", {"no_rope_layers": [1, 1]}),
        ("smollm3", {"sliding_window": 999}),
        *[("granite", {name: 1.0}) for name in ("residual_multiplier", "logits_scaling")],
        ("mixtral", {"output_router_logits": False}),
        ("qwen3_moe", {"norm_topk_prob": True}),
        ("dynamic", {"max_position_embeddings": 99}),
        ("longrope", {"original_max_position_embeddings": 99}),
        ("yarn", {"rope_parameters": {"rope_type": "default", "rope_theta": 50.0}}),
    ],
)
def test_the_tiny_models_would_show_a_missing_part(tmp_path, name, without):
    folder = save_model(tmp_path / name, name)
    whole = oracle.train(oracle.load(folder), EXAMPLES, 3, 1, 0)
    edit_config(folder, **without)
    lacking = oracle.train(oracle.load(folder), EXAMPLES, 3, 1, 0)
    assert lacking["loss"] + lacking["grad_norm"] != approx(
        whole["loss"] + whole["grad_norm"], rel=1e-3
    )


def test_fields_that_are_left_out_have_transformers_defaults(weft, tmp_path):
    for family in sorted({config["model_type"] for config in FAMILIES.values()}):
        (tmp_path / "bare.json").write_text(json.dumps({"model_type": family}))
        with torch.device("meta"):
            model = AutoModelForCausalLM.from_config(AutoConfig.for_model(family))
        result = weft.run("export", "bare.json", "out", status=2)
        assert f"{model.num_parameters():,} parameters" in result.stderr, family


@pytest.mark.parametrize("name", ["gemma3", "mixtral"])
def test_a_bare_config_starts_as_transformers_would_on_any_mesh(weft, tmp_path, name):
    config = AutoConfig.for_model(**FAMILIES[name])
    config.save_pretrained(tmp_path / "bare")
    settings = {"model": "bare", "dataset": weft.rows(EXAMPLES[:2]), "learning_rate": 0}
    run = weft.train(**settings)
    assert weft.train(**settings, nproc=4, mesh="1,2,2,1").weights == run.weights
    torch.manual_seed(0)
    theirs = AutoModelForCausalLM.from_config(config).state_dict()
    for key, weight in oracle.load(run.folder).state_dict().items():
        assert weight.mean().item() == approx(theirs[key].mean().item(), abs=5e-3), key
        assert weight.std().item() == approx(theirs[key].std().item(), rel=0.2), key


def test_experts_that_were_saved_as_one_tensor_are_named(weft, tmp_path):
    make_model("mixtral").save_pretrained(tmp_path / "fused", save_original_format=False)
    message = weft.refusal("train", model="fused", dataset=weft.rows(EXAMPLES))
    assert "without save_original_format=False" in message
