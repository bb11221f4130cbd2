"""What a build without PyTorch/XLA does about TPUs. The tests in xla/ have the rest."""

import json

import pytest
from pytest import approx

GEMMA_2B = {
    "model_type": "gemma",
    "vocab_size": 256000,
    "hidden_size": 2048,
    "intermediate_size": 16384,
    "num_hidden_layers": 18,
    "num_attention_heads": 8,
    "num_key_value_heads": 1,
    "head_dim": 256,
    "max_position_embeddings": 8192,
}
WEIGHTS = 2_506_172_416  # as transformers counts them


def test_a_plan_refuses_recurrent_layers(weft):
    (weft.folder / "config.json").write_text('{"model_type": "qwen3_next"}')
    assert "does not run on TPUs" in weft.refusal("plan", model="config.json", tpu="v4-8")


@pytest.fixture
def gemma(weft):
    path = weft.folder / "config.json"
    path.write_text(json.dumps(GEMMA_2B))
    return path


# From Google's pages on each generation. A v4's name counts cores, of which a device has two.
@pytest.mark.parametrize(
    ("tpu", "devices", "gibibytes", "rate"),
    [("v3-8", 8, 16, 123e12 / 2), ("v4-32", 16, 32, 275e12), ("v5litepod-16", 16, 16, 197e12)],
)
def test_a_plan_knows_a_slice(weft, gemma, tpu, devices, gibibytes, rate):
    rows = 4 * devices  # with fewer, the weights' traffic would set the time
    settings = {"tpu": tpu, "mesh": "1,-1,1,1", "max_length": 1024, "total_batch_size": rows}
    plan = json.loads(weft.run("plan", "--json", model=gemma, **settings).stdout)
    assert plan["dtype"] == "bfloat16"
    assert plan["memory_limit_bytes"] == approx(gibibytes * 2**30, rel=0.01)
    assert plan["memory_bytes"]["optimizer"] == approx(8 * WEIGHTS / devices, rel=0.01)
    least = 6 * WEIGHTS * rows * 1024 / (devices * rate)
    assert least < plan["seconds_at_peak_rate"] < 2 * least


def test_a_file_for_four_processes_takes_the_whole_slice(weft, gemma):
    done = weft.run("plan", model=gemma, tpu="v3-8", nproc=4, mesh="1,1,1,-1")
    assert "nproc has no effect" in done.stderr
    assert "8 devices on mesh 1,1,1,8" in done.stdout


def test_gemma_2b_at_8192_fits_a_v3_8(weft, gemma):
    plan = json.loads(weft.run("plan", "--json", model=gemma, tpu="v3-8", max_length=8192).stdout)
    assert 16 * WEIGHTS / 8 < plan["peak_memory_bytes"] < 16 * 2**30


@pytest.mark.parametrize(
    ("settings", "words"),
    [
        ({"tpu": "v9-8"}, "such as v3-8"),
        ({"tpu": "v4-7"}, "such as v3-8"),
        ({"tpu": "v3"}, "such as v3-8"),
        ({"tpu": "v3-8", "devices": 4}, "a v3-8 has 8"),
        ({"tpu": "v3-8", "gpu": "h100"}, "one of the two"),
        ({"tpu": "v3-8", "load_in_4bit": True, "lora_rank": 4}, "does not work on TPUs"),
    ],
)
def test_a_wrong_slice_is_refused(weft, gemma, settings, words):
    assert words in weft.refusal("plan", model=gemma, **settings)


def test_a_job_for_tpus_names_the_build_that_it_needs(weft, three_epochs):
    assert "./run in a checkout on a TPU host" in weft.refusal(
        "train", **three_epochs, backend="tpu"
    )
