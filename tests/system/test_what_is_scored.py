"""`eval` scores the model that was trained, on data that it was not trained on."""

import json
import math
import shutil

import oracle
import pytest
from measures import ids_of
from program import write_rows
from pytest import approx
from test_dpo import make_pairs
from tiny_models import random_examples

TRAIN, VALIDATION, TEST = (random_examples(4, seed, longest=20) for seed in range(3))


def loss_of(model, examples):
    return approx(oracle.mean_loss(oracle.load(model), examples), rel=1e-5)


def write_splits(folder, **splits):
    folder.mkdir()
    for name, examples in splits.items():
        write_rows(folder / f"{name}.jsonl", examples)
    return folder


@pytest.mark.parametrize(
    ("splits", "scored"),
    [
        ({"train": TRAIN, "validation": VALIDATION, "test": TEST}, TEST),
        ({"train": TRAIN, "validation": VALIDATION}, VALIDATION),
        ({"train": TRAIN}, TRAIN),
    ],
    ids=["test", "validation", "train"],
)
def test_eval_takes_the_test_split_or_else_validation(weft, llama, tmp_path, splits, scored):
    settings = {"model": llama, "dataset": write_splits(tmp_path / "data", **splits)}
    assert weft.eval(**settings)["loss"] == loss_of(llama, scored)
    for key in ("dataset_test_split", "dataset_train_split"):
        assert weft.eval(**settings, **{key: "train"})["loss"] == loss_of(llama, TRAIN)


def test_a_file_without_splits_is_its_own_training_split(weft, llama):
    settings = {"model": llama, "dataset": weft.rows(TRAIN), "dataset_train_split": "train"}
    assert weft.eval(**settings)["loss"] == loss_of(llama, TRAIN)
    assert weft.eval(**settings, max_train_samples=2)["loss"] == loss_of(llama, TRAIN[:2])
    assert "has no splits" in weft.refusal("eval", **settings | {"dataset_train_split": "dev"})
    assert "has no splits" in weft.refusal("train", **settings, dataset_test_split="train")


def test_a_jobs_training_split_and_its_limit_do_not_reach_eval(weft, llama, tmp_path):
    write_splits(tmp_path / "data", train=TRAIN, test=TEST)
    job = {"model": str(llama), "dataset": "data", "dataset_train_split": "train"}
    (tmp_path / "job.yaml").write_text(json.dumps(job | {"max_train_samples": 1}))
    result = weft.run("eval", "job.yaml", dtype="float32")
    assert json.loads(result.stdout)["loss"] == loss_of(llama, TEST)


def test_eval_split_keeps_all_copies_of_a_row_on_one_side(weft, llama):
    rows = random_examples(5)
    settings = {"model": llama, "dataset": weft.rows(rows * 10), "eval_split": 0.1}
    trained = weft.examples(**settings)
    (held,) = [row for row in rows if row["input_ids"] not in ids_of(trained)]
    assert len(trained) == 40
    assert weft.eval(**settings)["loss"] == loss_of(llama, [held])
    assert "leaves none" in weft.refusal("train", **settings | {"dataset": weft.rows([held] * 9)})


@pytest.mark.parametrize("dataset", ["data", "data/*.jsonl", "data/a.jsonl,data/holdout.jsonl"])
def test_a_file_that_is_evaluated_on_is_not_trained_on(weft, llama, tmp_path, dataset):
    write_splits(tmp_path / "data", a=TRAIN, holdout=TEST)
    settings = {"model": llama, "dataset": dataset, "eval_dataset": "./data/holdout.jsonl"}
    if "," in dataset:
        assert "all of data/holdout.jsonl is also among" in weft.refusal("train", **settings)
        return
    assert ids_of(weft.examples(**settings)) == ids_of(TRAIN)
    run = weft.train(**settings, learning_rate=0)
    assert run.series("loss") == [loss_of(llama, TRAIN)]
    assert run.series("eval_loss") == [loss_of(llama, TEST)]
    assert "holdout.jsonl is evaluated on, and so not trained on" in run.stderr


def test_a_run_that_trained_on_its_evaluation_file_says_why_it_cannot_just_go_on(
    weft, llama, tmp_path
):
    write_splits(tmp_path / "data", a=TRAIN, holdout=TEST)
    settings = {"model": llama, "dataset": "data", "output_dir": "out", "dtype": "float32"}
    weft.run("train", **settings, max_steps=1)
    settings |= {"eval_dataset": "data/holdout.jsonl", "max_steps": 2}
    message = weft.refusal("train", **settings)
    assert "holdout.jsonl is evaluated on, and so not trained on" in message
    assert "--resume_with_changes" in message


@pytest.mark.parametrize("naming", [{"output_dir": "out"}, {"run_name": "mine"}, {}], ids=str)
@pytest.mark.slow_after(1)
def test_eval_and_generate_of_a_jobs_file_take_the_trained_model(weft, llama, tmp_path, naming):
    job = {"model": str(llama), "dataset": str(weft.rows(TRAIN)), "dtype": "float32"}
    job |= {"learning_rate": 1e-2, "max_steps": 3, "prompt": "the cat", "max_new_tokens": 8}
    (tmp_path / "job.yaml").write_text(json.dumps(job | naming))

    def loss(**flags):
        return json.loads(weft.run("eval", "job.yaml", **flags).stdout)["loss"]

    assert "holds no run" in weft.run("eval", "job.yaml").stderr
    assert loss() == loss_of(llama, TRAIN)
    weft.run("train", "job.yaml")
    (folder,) = (path.parent for path in tmp_path.rglob("run.yaml"))
    assert loss() == loss_of(folder, TRAIN)
    assert loss(dataset=weft.rows(TEST)) == loss_of(folder, TEST)
    assert loss(model=llama) == loss_of(llama, TRAIN)
    default, trained, base = (
        weft.run("generate", "job.yaml", **flags).stdout
        for flags in ({}, {"model": folder}, {"model": llama})
    )
    assert default == trained != base


def test_every_command_takes_a_checkpoint_that_is_newer_than_the_model(weft, llama, tmp_path):
    settings = {"model": llama, "dataset": weft.rows(TRAIN), "learning_rate": 1e-2}
    old = weft.train(**settings, max_steps=1).folder
    new = weft.train(**settings, max_steps=3).folder
    # As when a longer run in that folder has been killed.
    shutil.copytree(new / "checkpoint-3", old / "checkpoint-3")
    settings["model"] = old
    assert weft.eval(model=old, dataset=settings["dataset"])["loss"] == loss_of(new, TRAIN)
    prompt = {"prompt": "the cat", "max_new_tokens": 8, "dtype": "float32"}
    assert (
        weft.run("generate", model=old, **prompt).stdout
        == weft.run("generate", model=new, **prompt).stdout
    )
    assert "older than its checkpoint checkpoint-3" in weft.refusal("train", **settings)


def test_an_sft_run_has_no_reference_to_recall(weft, llama):
    run = weft.train(model=llama, dataset=weft.rows(TRAIN), learning_rate=1e-2, loss_type="nll")
    scores = weft.eval(model=run.folder, dataset=weft.rows(make_pairs("text")))
    assert not [key for key in scores if key.startswith(("loss", "rewards/"))]
    with_itself = weft.eval(
        model=run.folder, dataset=weft.rows(make_pairs("text")), ref_model=run.folder
    )
    assert with_itself["loss"] == approx(math.log(2))
    assert {"logps/chosen", "logps/rejected"} <= scores.keys()
    assert scores.items() <= with_itself.items()


def test_a_dpo_run_finds_its_reference_from_any_folder_and_refuses_another(weft, llama, tmp_path):
    shutil.copytree(llama, tmp_path / "models/base")
    pairs = weft.rows(make_pairs("text"))
    run = weft.train(model="models/base", dataset=pairs, output_dir="runs/dpo", learning_rate=1e-3)
    expected = weft.eval(model=run.folder, dataset=pairs, ref_model=llama)
    assert expected["loss"] < 0.6

    weft.folder = tmp_path / "elsewhere"
    weft.folder.mkdir()
    for model in (run.folder, "../runs/dpo/checkpoint-1"):
        assert weft.eval(model=model, dataset=pairs) == approx(expected)

    # The first release recorded neither the objective nor the working folder.
    weft.folder = tmp_path
    record = json.loads((run.folder / "training_state.json").read_text())
    del record["state"]["has_pairs"], record["state"]["working_folder"]
    (run.folder / "training_state.json").write_text(json.dumps(record))
    assert weft.eval(model=run.folder, dataset=pairs) == approx(expected)

    shutil.copy(run.folder / "model.safetensors", tmp_path / "models/base")
    assert "has changed since" in weft.refusal("eval", model=run.folder, dataset=pairs)


def test_a_moved_runs_file_scores_its_model_on_the_data_that_a_flag_names(weft, llama, tmp_path):
    run = weft.train(
        model=llama, dataset=weft.rows(TRAIN), eval_dataset=weft.rows(TEST), learning_rate=1e-2
    )
    moved = run.folder.rename(tmp_path / "moved")
    result = weft.run("eval", moved / "run.yaml", dataset=weft.rows(VALIDATION))
    assert json.loads(result.stdout)["loss"] == loss_of(moved, VALIDATION)


def test_a_run_that_trains_on_the_test_split_evaluates_on_validation(weft, llama, tmp_path):
    dataset = write_splits(tmp_path / "data", train=TRAIN, validation=VALIDATION, test=TEST)
    run = weft.train(model=llama, dataset=dataset, dataset_train_split="test", do_eval=True)
    assert run.series("eval_loss") == [loss_of(run.folder, VALIDATION)]
