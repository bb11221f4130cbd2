"""Updates that are not finite are skipped, and they and spikes are reported with their rows."""

import math

import oracle
import pytest
import torch
from program import Trained, checkpoint_steps, status_of
from pytest import approx
from tiny_models import VOCABULARY, make_model, random_examples

POISON = VOCABULARY - 1
BAD = {"input_ids": [1, POISON, 4], "labels": [1, POISON, 4]}


@pytest.fixture
def poisoned(tmp_path):
    """Settings for a model with one token whose embedding is not a number."""
    model = make_model("llama_untied")
    with torch.no_grad():
        model.model.embed_tokens.weight[POISON] = math.nan
    model.save_pretrained(tmp_path / "poisoned")
    return {"model": tmp_path / "poisoned", "scheduler": "constant", "learning_rate": 1e-3}


@pytest.mark.parametrize("layout", [{}, {"nproc": 4, "mesh": "2,1,2,1"}, {"nproc": 2}])
def test_a_bad_update_changes_nothing_and_names_its_rows(weft, poisoned, layout):
    good = random_examples(7, vocabulary=POISON)
    first, second = weft.rows(good[:3]), weft.rows([BAD, *good[3:]])
    run = weft.train(**poisoned, **layout, dataset=f"{first},{second}", total_batch_size=2)
    assert run.stderr.count("is skipped") == 1
    assert "step 2 is skipped" in run.stderr
    assert f"{first}, line 3; {second}, line 1" in run.stderr
    skipped = run.metrics[1]
    assert (skipped["loss"], skipped["skipped"]) == (None, True)
    assert skipped["rows"] == {str(first): [3], str(second): [1]}
    others = good[:2] + good[3:]
    theirs = oracle.train(oracle.load(poisoned["model"]), others, 2, 3, 1e-3, schedule="constant")
    assert [loss for loss in run.series("loss") if loss] == approx(theirs["loss"], rel=1e-4)
    assert "embed_tokens.weight has values that are not finite" in run.stderr


@pytest.mark.parametrize("nproc", [1, 2])
def test_several_in_a_row_stop_the_run_with_the_last_good_weights(weft, poisoned, nproc):
    good = random_examples(3, vocabulary=POISON)
    settings = poisoned | {"dataset": weft.rows([*good, BAD, BAD, BAD, good[0]]), "nproc": nproc}
    settings |= {"total_batch_size": 1, "shuffle": False, "dtype": "float32", "output_dir": "out"}
    message = weft.run("train", **settings, save_steps=2, save_total_limit=1, status=1).stderr
    assert message.count("error:") == 1
    assert "3 steps in a row" in message
    assert "out/checkpoint-3" in message[message.index("error:") :]
    folder = weft.folder / "out"
    assert (status_of(folder), checkpoint_steps(folder)) == ("failed", [2, 3])
    model = oracle.load(poisoned["model"])
    oracle.train(model, good, 1, 3, 1e-3, schedule="constant")
    saved = oracle.load(folder / "checkpoint-3")
    assert oracle.mean_loss(saved, good) == approx(oracle.mean_loss(model, good), rel=1e-4)

    weft.run("train", **settings, max_skipped_updates=4)
    assert Trained(folder, "").series("step") == list(range(1, 8))


def test_stopping_among_bad_updates_keeps_the_checkpoints_from_before(weft, poisoned):
    dataset = weft.rows([*random_examples(1, vocabulary=POISON), BAD, BAD])
    settings = poisoned | {"dataset": dataset, "total_batch_size": 1, "save_total_limit": 1}
    for _ in range(2):
        run = weft.train(**settings, output_dir="out", training_time="1s")
    assert "ends on 1 step skipped" in run.stderr
    assert checkpoint_steps(run.folder) == [1, 2]


def test_a_run_without_one_good_update_is_no_success(weft, poisoned):
    result = weft.run("train", **poisoned, dataset=weft.rows([BAD]), output_dir="out", status=1)
    assert "Check the model's weights" in result.stderr
    assert not list(weft.folder.glob("out/**/*.safetensors"))


def test_a_spike_is_reported_with_its_rows_and_trained_on(weft, llama):
    usual = {"input_ids": [5, 6, 7, 8] * 4}
    dataset = weft.rows([usual] * 70 + [{"input_ids": list(range(100, 116))}] + [usual] * 3)
    run = weft.train(model=llama, dataset=dataset, total_batch_size=1, learning_rate=0.01)
    assert [line["step"] for line in run.metrics if line.get("spike")] == [71]
    assert f"{dataset}, line 71" in run.stderr[run.stderr.index("the loss spikes") :]
