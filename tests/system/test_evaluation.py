"""Evaluating in a run, and keeping the best checkpoint."""

import json
import re
import shutil
import signal
from types import SimpleNamespace

import oracle
import pytest
from measures import assert_identical_runs
from processes import wait_for_step
from program import Trained, checkpoint_steps, status_of, write_rows
from pytest import approx
from tiny_models import random_examples
from transformers import EarlyStoppingCallback

HELD_OUT = random_examples(5, seed=1)


def evaluations(run, field="eval_loss"):
    return {line["step"]: line[field] for line in run.metrics if field in line}


def best_step(run):
    losses = evaluations(run)
    return min(sorted(losses.keys() - {0}), key=losses.get)


@pytest.fixture
def job(weft, three_epochs):
    return three_epochs | {"eval_dataset": weft.rows(HELD_OUT)}


@pytest.fixture
def overfitting(weft, narrow_llama):
    """The first updates learn which tokens occur, and the later ones an order that is wrong."""
    return {
        "model": narrow_llama,
        "dataset": weft.rows([{"input_ids": [5, 6, 7, 8] * 4}]),
        "eval_dataset": weft.rows([{"input_ids": [5, 6, 7, 8, 7, 6, 5, 8, 5, 6]}]),
        "learning_rate": 1e-2,
        "scheduler": "constant",
        "max_steps": 8,
        "eval_steps": 1,
        "save_total_limit": 1,
    }


@pytest.mark.parametrize(
    "layout", [{}, {"nproc": 4, "mesh": "2,1,2,1"}, {"nproc": 4, "mesh": "1,2,1,2"}]
)
@pytest.mark.slow_after(1)
def test_evaluations_are_transformers_and_leave_training_alone(weft, job, layout):
    job |= layout | {"micro_batch_size": 1, "save_total_limit": 0}
    run = weft.train(**job, eval_steps=0.4, eval_on_start=True, save_steps=4)
    assert run.series("step") == [0, 1, 2, 3, 4, 4, 5, 6, 7, 8, 8, 9, 9]
    folders = [job["model"], run.folder / "checkpoint-4", run.folder / "checkpoint-8", run.folder]
    theirs = [oracle.mean_loss(oracle.load(folder), HELD_OUT) for folder in folders]
    assert run.series("eval_loss") == approx(theirs, rel=1e-5)
    plain = weft.train(**job, do_eval=False)
    assert plain.series("eval_loss") == []
    assert (run.series("loss"), run.weights) == (plain.series("loss"), plain.weights)


def test_no_evaluation_loses_a_batch(weft, job):
    job |= {"learning_rate": 0, "micro_batch_size": 2}
    run = weft.train(**job, evaluation_strategy="epoch")
    assert evaluations(run) == dict.fromkeys([3, 6, 9], run.series("eval_loss")[0])
    targets = str(sum(map(oracle.targets, HELD_OUT)))
    assert re.findall(r"on (\d+) target tokens at step", run.stderr) == [targets] * 3
    assert best_step(run) == checkpoint_steps(run.folder)[0] == 3


@pytest.mark.slow
def test_a_signal_cuts_an_evaluation_short_and_its_time_is_no_updates(weft, job):
    job |= {"eval_dataset": weft.rows(HELD_OUT * 300), "micro_batch_size": 1, "output_dir": "out"}
    job |= {"max_steps": 3, "eval_steps": 2}
    process = weft.start("train", **job)
    wait_for_step(weft.folder / "out", 2)
    process.send_signal(signal.SIGTERM)
    stopped = Trained(weft.folder / "out", process.communicate(timeout=30)[1])
    assert process.returncode == 75
    assert (stopped.series("step"), checkpoint_steps(stopped.folder)) == ([1, 2], [2])
    assert weft.train(**job).series("step") == [1, 2, 2, 3, 3]


def test_the_best_checkpoint_is_saved_and_outlasts_the_limit(weft, overfitting):
    run = weft.train(**overfitting)
    assert 1 < best_step(run) < 7
    assert checkpoint_steps(run.folder) == [best_step(run), 8]
    assert f"Its weights are in {run.folder}/checkpoint-{best_step(run)}" in run.stderr
    assert checkpoint_steps(weft.train(**overfitting, save_strategy="no").folder) == []

    accuracies = evaluations(run, "eval_accuracy")
    for settings, choose in [({}, max), ({"greater_is_better": False}, min)]:
        other = weft.train(**overfitting, **settings, metric_for_best_model="eval_accuracy")
        assert set(checkpoint_steps(other.folder)) == {choose(accuracies, key=accuracies.get), 8}


def stop_of_transformers(losses, patience, threshold):
    """The number of evaluations after which its callback ends the run."""
    callback = EarlyStoppingCallback(patience, threshold)
    state = SimpleNamespace(best_metric=None)
    for count, loss in enumerate(losses, 1):
        callback.check_metric_value(SimpleNamespace(greater_is_better=False), state, None, loss)
        if callback.early_stopping_patience_counter >= patience:
            return count
        state.best_metric = min(loss, state.best_metric or loss)
    return len(losses)


@pytest.mark.parametrize(("threshold", "layout"), [(0, {}), (0.5, {"nproc": 2})])
@pytest.mark.slow_after(1)
def test_early_stopping_finishes_the_run_where_transformers_would(
    weft, overfitting, threshold, layout
):
    settings = overfitting | layout | {"eval_steps": 1, "early_stopping_threshold": threshold}
    whole = weft.train(**settings)
    losses = whole.series("eval_loss")
    settings["output_dir"] = "early"
    for patience in (1, 2):
        run = weft.train(**settings, early_stopping_patience=patience)
        count = stop_of_transformers(losses, patience, threshold)
        assert run.series("eval_loss") == losses[:count] != losses
        assert run.series("loss") == whole.series("loss")[:count]
        assert status_of(run.folder) == "finished"
        assert "finished early" in (run.folder / "report.html").read_text()
    again = weft.train(**settings, early_stopping_patience=2)
    assert f"stopped early, after step {count}; nothing is changed" in again.stderr
    assert_identical_runs(weft.train(**settings), whole)


def test_the_final_model_can_be_the_best_one(weft, overfitting):
    run = weft.train(**overfitting, load_best_model_at_end=True, nproc=2, mesh="1,1,2,1")
    best = best_step(run)
    assert checkpoint_steps(run.folder) == [best, 8]
    weft.run("export", run.folder / f"checkpoint-{best}", "best")
    assert run.weights == Trained(weft.folder / "best", "").weights
    assert f"after step {best} of 8" in weft.run("export", run.folder, "final").stderr

    # As if it was killed once the model was in place.
    killed = shutil.copytree(run.folder, weft.folder / "killed")
    (killed / "status.json").write_text(json.dumps({"status": "running"}))
    assert_identical_runs(
        weft.train(**overfitting, load_best_model_at_end=True, output_dir=killed), run
    )


@pytest.mark.parametrize("takes_best", [False, True])
@pytest.mark.slow
def test_a_run_that_stops_before_each_evaluation_has_each_line_once(weft, overfitting, takes_best):
    settings = overfitting | {"max_steps": 6, "eval_steps": 2, "eval_on_start": True}
    settings["load_best_model_at_end"] = takes_best
    for launch in range(7):
        run = weft.train(**settings, training_time="1s", output_dir="out")
        assert status_of(run.folder) == ("stopped" if launch < 6 else "finished")
    unbroken = weft.train(**settings)
    assert_identical_runs(run, unbroken)
    assert run.series("mean_loss") == unbroken.series("mean_loss")
    assert checkpoint_steps(run.folder) == checkpoint_steps(unbroken.folder) == [best_step(run), 6]


def test_only_evaluations_with_a_checkpoint_and_on_the_same_data_compete(weft, overfitting):
    settings = overfitting | {"load_best_model_at_end": True, "output_dir": "out"}
    first = weft.train(**settings)
    best = best_step(first)
    fork = weft.train(**settings | {"max_steps": 10, "output_dir": "fork"}, resume="out")
    assert f"of step {best}, has no checkpoint in fork" in fork.stderr
    harder = {"eval_dataset": weft.rows(HELD_OUT), "max_steps": 10}
    run = weft.train(**settings | harder)
    assert best_step(run) == best
    assert re.search(r"has the weights of out/checkpoint-(9|10)", run.stderr)
    assert f"checkpoint-{best} no longer counts as the best" in run.stderr
    assert best in checkpoint_steps(run.folder)

    heavier = harder | {"max_steps": 12, "z_loss": 1}
    run = weft.train("--resume_with_changes", **settings | heavier)
    assert re.search(r"has the weights of out/checkpoint-(11|12)", run.stderr)


@pytest.mark.parametrize(("limit", "kept"), [(0, [3, 6, 8]), (2, [6, 8])])
def test_checkpoints_that_were_once_the_best_neither_stay_nor_count(weft, overfitting, limit, kept):
    settings = {"eval_dataset": overfitting["dataset"], "save_steps": 3, "save_total_limit": limit}
    run = weft.train(**overfitting | settings)
    assert "checkpoint-7" in run.stderr
    assert checkpoint_steps(run.folder) == kept


def test_evaluation_needs_data_and_finds_a_test_split(weft, three_epochs, tmp_path):
    for asks in ({"do_eval": True}, {"eval_steps": 2}, {"eval_strategy": "epoch"}):
        message = weft.refusal("train", **three_epochs, **asks)
        assert "there is no data for it" in message
        assert "--eval_split" in message
    assert not (tmp_path / "runs").exists()

    (tmp_path / "splits").mkdir()
    shutil.copy(three_epochs["dataset"], tmp_path / "splits/train.jsonl")
    settings = three_epochs | {"dataset": "splits", "do_eval": True}
    assert "there is no data for it" in weft.refusal("train", **settings)
    write_rows(tmp_path / "splits/test.jsonl", HELD_OUT)
    run = weft.train(**settings)
    theirs = oracle.mean_loss(oracle.load(run.folder), HELD_OUT)
    assert evaluations(run) == approx({9: theirs}, rel=1e-5)
    again = weft.run("eval", run.folder / "run.yaml", model=run.folder).stdout
    assert json.loads(again)["loss"] == approx(theirs, rel=1e-5)
