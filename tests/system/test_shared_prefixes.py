"""Rows that begin alike compute that prefix once, and give transformers' results."""

import math
import random
import re

import oracle
import pytest
from measures import assert_gradients_agree, assert_same_run, first_gradients, their_gradients
from pytest import approx
from test_dpo import RECIPE, assert_logs_agree, train_with_trl
from tiny_models import FAMILIES, VOCABULARY, save_model


def branching_examples(count, seed=0):
    """Each continues some earlier one from a random point. That gives prefixes of prefixes, rows
    that are a whole other row or part of one, and targets inside the prefixes."""
    draw = random.Random(seed)
    rows = [draw.choices(range(VOCABULARY), k=length) for length in (23, 45)]
    while len(rows) < count:
        earlier = draw.choice(rows)
        kept = earlier[: draw.choice([len(earlier), draw.randint(16, len(earlier))])]
        rows.append(kept + draw.choices(range(VOCABULARY), k=draw.choice([0, 1, 2, 9])))
    draw.shuffle(rows)
    prompts = [draw.choice([0, draw.randrange(len(ids))]) for ids in rows]
    return [
        {"input_ids": ids, "labels": [-100] * prompt + ids[prompt:]}
        for ids, prompt in zip(rows, prompts, strict=True)
    ]


EXAMPLES = branching_examples(17)


def percent_saved(run):
    found = re.search(r"shared prefixes are computed once, which saves about (\d+)%", run.stderr)
    return int(found[1]) if found else 0


@pytest.mark.parametrize(
    "name", sorted(FAMILIES, key=lambda name: name not in ("llama", "mixtral"))
)
@pytest.mark.slow_after(2)
def test_each_familys_gradients_are_transformers(weft, tmp_path, name):
    model = save_model(tmp_path / name, name)
    assert_gradients_agree(first_gradients(weft, model, EXAMPLES), their_gradients(model, EXAMPLES))


@pytest.mark.parametrize(
    ("name", "mesh", "settings"),
    [
        ("mixtral", "1,1,1,3", {}),
        ("falcon_alibi", "1,1,2,2", {"gradient_checkpointing": True}),
        ("gemma2", "2,1,1,2", {"micro_batch_size": 3}),
        ("qwen3", "1,3,1,1", {"attn_mechanism": "vanilla", "loss_chunk": 7}),
        ("llama", "1,1,4,1", {}),
    ],
)
@pytest.mark.slow_after(1)
def test_a_mesh_changes_no_gradient(weft, tmp_path, name, mesh, settings):
    model = save_model(tmp_path / name, name)
    ranks = math.prod(map(int, mesh.split(",")))
    found = first_gradients(weft, model, EXAMPLES, mesh=mesh, nproc=ranks, **settings)
    assert_gradients_agree(found, their_gradients(model, EXAMPLES))


@pytest.mark.parametrize("settings", [{}, {"packing": True, "max_length": 256}])
def test_losses_and_evaluations_are_transformers(weft, llama, settings):
    rows = weft.rows(EXAMPLES)
    job = {"total_batch_size": len(EXAMPLES), "num_train_epochs": 3, "learning_rate": 3e-3}
    run = weft.train(model=llama, dataset=rows, eval_dataset=rows, **job, **settings)
    assert percent_saved(run) > 50
    assert run.series("tokens")[0] == sum(len(example["input_ids"]) for example in EXAMPLES)
    model = oracle.load(llama)
    for metric, values in oracle.train(model, EXAMPLES, len(EXAMPLES), 3, 3e-3).items():
        assert run.series(metric) == approx(values, rel=1e-4), metric
    assert run.series("eval_loss")[-1] == approx(oracle.mean_loss(model, EXAMPLES), rel=1e-4)


def test_a_pairs_prompt_is_shared_even_with_lora_dropout_set(weft, llama, tmp_path):
    prompts = ["what is the colour of the sky, and of the cat on the mat? " * n for n in (1, 2)]
    answers = [("it is blue", "red"), ("the cat", "the mat"), ("blue", "it sat")]
    rows = [{"prompt": p, "chosen": c, "rejected": r} for p in prompts for c, r in answers]
    job = RECIPE | {"model": llama, "dataset": weft.rows(rows), "max_length": 120}
    run = weft.train(**job)
    assert percent_saved(run) > 50
    theirs = train_with_trl(oracle.load(llama), llama, rows, tmp_path, max_length=120)
    assert_logs_agree(run, theirs)
    with_lora = weft.train(**job, lora_rank=2, lora_dropout=0.5)
    assert percent_saved(with_lora) > 50
    assert with_lora.series("loss")[0] == approx(math.log(2), rel=1e-12)


def test_lora_dropout_gives_each_row_its_own_prefix(weft, llama):
    job = {"model": llama, "dataset": weft.rows(EXAMPLES), "lora_rank": 2, "learning_rate": 1e-2}
    assert percent_saved(weft.train(**job)) > 30
    together = weft.train(**job, lora_dropout=0.5)
    assert percent_saved(together) == 0
    assert_same_run(together, weft.train(**job, lora_dropout=0.5, micro_batch_size=1))


def test_a_long_prefix_gets_a_micro_batch_that_holds_all_its_rows(weft, tmp_path):
    model = save_model(tmp_path / "long", "llama", max_position_embeddings=4096)
    draw = random.Random(0)
    prefix = draw.choices(range(VOCABULARY), k=2000)
    rows = [{"input_ids": [*prefix, row, *prefix[:99]]} for row in range(8)]
    run = weft.train(model=model, dataset=weft.rows(rows), max_length=4096)
    assert "at most 2,800 tokens per micro-batch" in run.stderr
    assert percent_saved(run) == round(100 * (1 - 2800 / (8 * 2100)))


@pytest.mark.measures
def test_thousands_of_rows_under_one_prefix_stay_within_the_plan(weft, tmp_path):
    model = save_model(tmp_path / "long", "llama", max_position_embeddings=4096)
    rows = [{"input_ids": random.Random(0).choices(range(VOCABULARY), k=1000)}] * 2000
    run = weft.train(model=model, dataset=weft.rows(rows), total_batch_size=2000)
    assert 90 < percent_saved(run) < 100
    assert run.series("peak_memory_bytes")[0] < 1e6 * int(
        re.search(r"memory +(\d+) MB", run.stderr)[1]
    )


def test_a_job_that_fits_only_without_sharing_runs_without(weft, tmp_path):
    model = save_model(tmp_path / "long", "llama", max_position_embeddings=4096)
    prefix = random.Random(0).choices(range(VOCABULARY), k=1500)
    rows = weft.rows({"input_ids": [*prefix, row]} for row in range(2))
    job = {"model": model, "dataset": rows, "attn_mechanism": "vanilla"}
    alone = weft.train(**job, micro_batch_size=1)
    needed = int(re.search(r"memory +(\d+) MB", alone.stderr)[1])
    run = weft.train(**job, memory_limit=f"{needed + 50}MB")
    assert percent_saved(run) == 0
    assert_same_run(run, alone)


@pytest.mark.parametrize(("name", "mesh"), [("mistral", "1,1,1,2"), ("llama", "2,1,1,1")])
@pytest.mark.slow_after(1)
def test_gpus_give_transformers_losses_in_libtorchs_attention(weft, gpus, name, mesh):
    model = save_model(weft.folder / name, name)
    job = {"model": model, "dataset": weft.rows(EXAMPLES), "max_steps": 3, "learning_rate": 1e-3}
    expected = oracle.train(oracle.load(model), EXAMPLES, 8, 3, 1e-3)
    run = gpus.install(2).train(**job, mesh=mesh)
    assert percent_saved(run) > 20
    for metric, values in expected.items():
        assert run.series(metric) == approx(values, rel=1e-4), metric
    run = gpus.train(**job, mesh=mesh, dtype="bfloat16")
    assert run.series("loss") == approx(expected["loss"], rel=2**-8)
    assert any("flash" in line[1] for line in gpus.trace() if line[0] == "attention")
