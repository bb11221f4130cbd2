"""Overrides of config.json, and lengths past the model's positions."""

import json

import oracle
import pytest
from pytest import approx
from tiny_models import YARN, edit_config, random_examples, save_model
from transformers import AutoConfig, GenerationConfig

EXAMPLES = random_examples(4)
PLAIN = {"rope_type": "default", "rope_theta": 10000.0}


def first_loss_and_output(weft, folder, **settings):
    run = weft.train(model=folder, dataset=weft.rows(EXAMPLES), learning_rate=0, **settings)
    return run.series("loss")[0], run


@pytest.mark.parametrize(
    ("name", "fields", "theirs"),
    [
        ("llama", "rope_theta=1e2", {"rope_parameters": PLAIN | {"rope_theta": 100.0}}),
        ("llama", f"rope_scaling={json.dumps(YARN)}", {"rope_parameters": PLAIN | YARN}),
        (
            "qwen2",
            "rope_parameters.type=linear,rope_parameters.factor=2",
            {"rope_parameters": {"rope_type": "linear", "factor": 2.0, "rope_theta": 300.0}},
        ),
        ("llama3", "rope_scaling=null", {"rope_parameters": PLAIN | {"rope_theta": 500.0}}),
        ("gpt_neox", "rope_theta=20", {"rotary_emb_base": 20}),
        ("mistral", "sliding_window=null", {"sliding_window": None}),
        ("qwen2", "max_window_layers=0", {"max_window_layers": 0}),
        ("qwen2", "sliding_window=null", {"sliding_window": None}),
        ("smollm3", "sliding_window=null", {"sliding_window": None}),
        ("smollm3", "no_rope_layer_interval=1", {"no_rope_layer_interval": 1}),
        ("qwen3_moe", "num_experts_per_tok=1", {"num_experts_per_tok": 1}),
        ("gemma2", "final_logit_softcapping=1", {"final_logit_softcapping": 1.0}),
        (
            "mixtral",
            f"rope_scaling={json.dumps(YARN)}",
            {"head_dim": 10, "rope_parameters": YARN | {"rope_theta": 1e6}},
        ),
        (
            "longrope",
            "rope_scaling.original_max_position_embeddings=99",
            {"original_max_position_embeddings": 99},
        ),
    ],
)
@pytest.mark.slow_after(3)
def test_an_override_is_used_and_the_output_carries_it(weft, tmp_path, name, fields, theirs):
    folder = save_model(tmp_path / "model", name)
    expected = oracle.mean_loss(
        oracle.load(save_model(tmp_path / "same", name, **theirs)), EXAMPLES
    )
    assert expected != approx(oracle.mean_loss(oracle.load(folder), EXAMPLES), rel=1e-4)
    loss, run = first_loss_and_output(weft, folder, model_config=fields)
    assert loss == approx(expected, rel=1e-5)
    assert oracle.mean_loss(oracle.load(run.folder), EXAMPLES) == approx(expected, rel=1e-6)
    assert "warning" not in run.stderr


@pytest.mark.parametrize(
    ("fields", "cause"),
    [
        ("rope_thta=1e6", "The nearest is rope_theta."),
        ("rope_scaling.factor=2", "Add rope_scaling.rope_type"),
        ("rope_scaling=yarn", "expected an object"),
        (
            'rope_scaling={"type": "yarn", "factor": 2, "beta_fst": 8}',
            "nearest is rope_scaling.beta_fast",
        ),
        ("rope_scaling.type=linear", '"factor" is missing'),
        ("rope_scaling.type=yarn", "Add rope_scaling.factor"),
        ("attention_dropout=0.1", "without dropout"),
        ("hidden_size=-1", 'with model_config: "hidden_size" is -1'),
    ],
)
def test_an_override_that_cannot_work_is_refused(weft, llama, fields, cause):
    settings = {"model": llama, "dataset": weft.rows(EXAMPLES), "model_config": fields}
    assert cause in weft.refusal("train", **settings)


@pytest.mark.parametrize(
    ("name", "fields", "remedy"),
    [
        ("gemma2", "sliding_window=null", "at least max_length"),
        ("qwen3_moe", "use_sliding_window=true", "Set sliding_window"),
        ("phi3", "rope_scaling.type=linear,rope_scaling.factor=2", "only longrope"),
    ],
)
def test_an_override_that_a_family_cannot_take_is_refused(weft, tmp_path, name, fields, remedy):
    settings = {"model": save_model(tmp_path / name, name), "dataset": weft.rows(EXAMPLES)}
    assert remedy in weft.refusal("train", **settings, model_config=fields)


def test_a_token_id_is_also_set_for_generating(weft, llama):
    run = first_loss_and_output(weft, llama, model_config="eos_token_id=5")[1]
    assert GenerationConfig.from_pretrained(run.folder).eos_token_id == 5


@pytest.mark.parametrize(
    ("scaling", "advice"),
    [
        (None, "--model_config rope_scaling.rope_type=yarn,rope_scaling.factor=4.38"),
        ({"type": "yarn", "factor": 2.0}, "--model_config rope_scaling.factor=4.38"),
        ({"type": "linear", "factor": 5.0}, None),
    ],
)
def test_a_length_past_the_positions_trains_and_the_output_says_so(weft, tmp_path, scaling, advice):
    folder = save_model(tmp_path / "model", "llama", max_position_embeddings=16)
    edit_config(folder, rope_parameters=None, rope_scaling=scaling)
    expected = oracle.mean_loss(oracle.load(folder), EXAMPLES)
    loss, run = first_loss_and_output(weft, folder, max_length=70)
    assert loss == approx(expected, rel=1e-5)
    assert advice in run.stderr if advice else "warning" not in run.stderr
    # The linear scaling stretches its 16 positions far enough.
    assert AutoConfig.from_pretrained(run.folder).max_position_embeddings == (70 if advice else 16)
    assert oracle.mean_loss(oracle.load(run.folder), EXAMPLES) == approx(expected, rel=1e-6)
    if advice:
        _, run = first_loss_and_output(weft, folder, max_length=70, model_config=advice.split()[1])
        assert "warning" not in run.stderr


def test_a_run_with_overrides_resumes_and_notices_a_change(weft, tmp_path):
    folder = save_model(tmp_path / "model", "gemma3", max_position_embeddings=16)
    settings = {
        "model": folder,
        "dataset": weft.rows(EXAMPLES),
        "max_length": 200,
        "model_config": "rope_theta=99,rope_scaling.factor=2",
        "output_dir": "out",
        "save_steps": 1,
    }
    weft.train(**settings, max_steps=1)
    assert weft.train(**settings, max_steps=2).series("step") == [1, 2]
    changed = settings | {"model_config": "rope_theta=98,rope_scaling.factor=2", "shuffle": False}
    assert "rope_theta" in weft.refusal("train", **changed, max_steps=3, dtype="float32")


def test_the_summary_shows_how_attention_and_the_loss_are_computed(weft, tmp_path):
    settings = {"model": save_model(tmp_path / "model", "gemma3"), "dataset": weft.rows(EXAMPLES)}
    ring = weft.train(**settings, attn_mechanism="ring", nproc=2, mesh="1,1,1,2", loss_chunk=7)
    assert "in a ring of 2 along sp; a window of 9 in 1 of 2 layers" in ring.stderr
    assert "chunks of 7 tokens" in ring.stderr
    assert "a ring needs sp above 1" in weft.train(**settings, attn_mechanism="ring").stderr


@pytest.mark.measures
@pytest.mark.slow
def test_the_settings_for_memory_do_what_they_say(weft, tmp_path):
    config = {
        "model_type": "llama",
        "vocab_size": 8,
        "hidden_size": 64,
        "intermediate_size": 512,
        "num_hidden_layers": 12,
        "num_attention_heads": 2,
    }
    (tmp_path / "deep.json").write_text(json.dumps(config))
    dataset = weft.rows([{"input_ids": [3] * 2048}])

    def peak(**settings):
        run = weft.train(model="deep.json", dataset=dataset, **settings)
        return run.series("peak_memory_bytes")[0]

    activation = 12 * 2048 * 512 * 4  # of all layers, in bytes
    usual = peak(gradient_checkpointing="checkpoint_dots")
    assert peak(gradient_checkpointing="everything_saveable") > usual + activation / 2
    assert peak(gradient_checkpointing="nothing_saveable") < usual - activation
    assert peak(attn_mechanism="vanilla") > usual + 2 * 2048 * 2048 * 4
    wide = {"model_config": "vocab_size=16384,num_hidden_layers=1"}
    assert peak(**wide, loss_chunk=2048) > peak(**wide, loss_chunk=64) + 1024 * 16384 * 4
