"""A run's length, its order of rows, what it shows and what it leaves."""

import json
import math
import os
import pty
import shutil

import oracle
import pytest
import yaml
from program import contents
from pytest import approx
from tiny_models import make_model, random_examples


@pytest.fixture
def job(weft, llama):
    return {"model": llama, "dataset": weft.rows(random_examples(5))}


@pytest.mark.slow
def test_the_schedule_spans_the_updates(weft, job):
    settings = job | {"total_batch_size": 1, "gradient_accumulation_steps": 2}
    assert weft.train(**settings, num_train_epochs=4).series("step") == list(range(1, 13))
    assert weft.train(**settings, num_train_epochs=0.5, max_steps=-1).series("step") == [1, 2]
    run = weft.train(**settings, num_train_epochs=4, max_steps=4, learning_rate=1)
    assert run.series("learning_rate") == [1, 0.75, 0.5, 0.25]
    run = weft.train(**settings, max_steps=4, learning_rate=1, learning_rate_end=0.5)
    assert run.series("learning_rate") == [1, 0.875, 0.75, 0.625]


def test_each_epoch_sees_every_row_once_in_an_order_of_its_own(weft, llama):
    dataset = weft.rows({"input_ids": [5] * length} for length in range(2, 12))
    settings = {"model": llama, "dataset": dataset, "total_batch_size": 1, "num_train_epochs": 2}
    lengths = weft.train(**settings, shuffle=True).series("tokens")
    assert sorted(lengths[:10]) == sorted(lengths[10:]) == list(range(2, 12))
    assert lengths[:10] != lengths[10:]
    assert weft.train(**settings, shuffle=True, seed=1).series("tokens") != lengths


def test_a_run_reports_as_documented(weft, job):
    run = weft.train(**job, eval_dataset=job["dataset"], total_batch_size=3)
    first, second, evaluation = run.metrics
    assert " ".join(first) == (
        "step epoch loss accuracy perplexity grad_norm learning_rate tokens step_time "
        "tokens_per_second mfu peak_memory_bytes mean_loss mean_accuracy"
    )
    assert (first["epoch"], second["epoch"]) == (0.5, 1)
    assert first["tokens"] == sum(len(row["input_ids"]) for row in random_examples(5)[:3])
    assert first["perplexity"] == approx(math.exp(first["loss"]))
    assert first["tokens_per_second"] == approx(first["tokens"] / first["step_time"])
    assert first["mfu"] > 0
    assert first["peak_memory_bytes"] > 10**7
    assert list(evaluation) == ["step", "eval_loss", "eval_perplexity", "eval_accuracy"]
    assert evaluation["eval_loss"] == approx(
        oracle.mean_loss(oracle.load(run.folder), random_examples(5)), rel=1e-5
    )
    assert json.loads((run.folder / "status.json").read_text()) == {"status": "finished"}
    assert not list(run.folder.glob(".*"))
    for part in (
        "llama",
        "5 rows",
        "1 process",
        "2, with a batch size of 3 rows",
        "step 1/2",
        "tokens/s",
    ):
        assert part in run.stderr
    assert f"weft generate --model {run.folder}" in run.stderr
    assert not {"\x1b", "\r", "█"} & set(run.stderr)


def test_a_terminal_gets_a_bar(weft, job):
    screen, terminal = pty.openpty()
    weft.environment["TERM"] = "xterm"
    process = weft.start("train", **job, max_steps=10**6, stderr=terminal)
    os.close(terminal)
    shown = b""
    try:
        while b"left\r\x1b[K" not in shown:
            shown += os.read(screen, 4096)
    finally:
        process.kill()
        process.wait()
        os.close(screen)
    assert "\r\x1b[K░░░░".encode() in shown


def test_run_yaml_repeats_the_run_bit_for_bit(weft, job):
    run = weft.train(**job, shuffle=True, per_device_train_batch_size=2, warmup_ratio=0.3)
    assert yaml.safe_load((run.folder / "run.yaml").read_text())["adam_epsilon"] == 1e-8
    weft.run("train", run.folder / "run.yaml", output_dir="again")
    again = contents(weft.folder / "again")
    assert again["model.safetensors"] == contents(run.folder)["model.safetensors"]


def test_the_default_folder_is_named_by_what_decides_the_maths(weft, job, tmp_path):
    weft.run("train", **job)
    [folder] = (tmp_path / "runs").iterdir()
    assert folder.name.startswith(job["model"].name + "-")
    same = {"nproc": 2, "total_batch_size": 4, "gradient_accumulation_steps": 2}
    assert "This run has finished" in weft.run("train", **job, **same).stderr
    weft.run("train", **job, learning_rate=1e-4)
    assert len(list((tmp_path / "runs").iterdir())) == 2


def test_a_model_is_overwritten_only_when_asked(weft, job, tmp_path):
    folder = tmp_path / "out"
    make_model("gpt2").save_pretrained(folder, max_shard_size="50KB")
    (folder / "notes.txt").write_text("mine")
    before = contents(folder)
    assert "--overwrite_output_dir" in weft.refusal("train", **job, output_dir=folder)
    assert contents(folder) == before

    weft.refusal("train", **job, output_dir=folder, overwrite_output_dir=True, max_steps=0)
    assert contents(folder) == before

    (folder / ".model.0123456789abcdef.tmp").mkdir()  # as a run leaves it that is killed saving
    weft.train(**job, output_dir=folder, overwrite_output_dir=True)
    assert not list(folder.glob(".*"))
    assert [path.name for path in folder.glob("model*")] == ["model.safetensors"]
    assert contents(folder)["notes.txt"] == b"mine"
    assert oracle.load(folder).config.model_type == "llama"
    assert "nothing is changed" in weft.run("train", folder / "run.yaml").stderr


def test_a_failed_run_keeps_the_model_that_it_was_to_replace_with_its_records(weft, job):
    folder = weft.train(**job).folder
    before = contents(folder)
    settings = job | {"output_dir": folder, "overwrite_output_dir": True}
    for _ in range(2):
        result = weft.run("train", **settings, learning_rate=1e6, save_dtype="float16", status=1)
        assert "is not finite in the dtype to save" in result.stderr
    after = contents(folder)
    assert after["model.safetensors"] == before["model.safetensors"]
    assert after["previous.run.yaml"] == before["run.yaml"]
    assert after["previous.metrics.jsonl"] == before["metrics.jsonl"]
    weft.train(**settings)
    assert {name for name in contents(folder) if "superseded" not in name} == before.keys()


def test_a_live_run_keeps_others_out_of_its_folder_and_a_killed_one_does_not(weft, job):
    process = weft.start("train", **job, max_steps=10**6, output_dir="out")
    try:
        next(line for line in process.stderr if line.startswith("step "))
        assert "another run is using" in weft.refusal("train", **job, output_dir="out")
    finally:
        process.kill()
        process.communicate()
    assert weft.train(**job, output_dir="out").series("step") == [1]


def test_the_users_own_run_yaml_is_not_replaced(weft, job, tmp_path):
    (tmp_path / "run.yaml").write_text("output_dir: .  # mine")
    assert "already holds run.yaml" in weft.refusal("train", "run.yaml", **job)


def test_a_tilde_is_the_home_folder(weft, job, tmp_path):
    weft.environment["HOME"] = str(tmp_path)
    shutil.copytree(job["model"], tmp_path / "model")
    weft.run("train", model="~/model", dataset=f"~/{job['dataset'].name}", output_dir="~/out")
    assert (tmp_path / "out/model.safetensors").exists()


def test_a_model_can_be_trained_in_its_own_folder(weft, job, tmp_path):
    folder = shutil.copytree(job["model"], tmp_path / "model")
    elsewhere = weft.train(**job)
    weft.train(**job | {"model": folder}, output_dir=folder, overwrite_output_dir=True)
    for name in ("model.safetensors", "tokenizer.json", "chat_template.jinja"):
        assert contents(folder)[name] == contents(elsewhere.folder)[name]


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_steps": 0}, "max_steps is 0, so the run would have no steps"),
        ({"num_train_epochs": 0}, "num_train_epochs is 0"),
        ({"learning_rate_end": 1}, "above the learning_rate"),
        ({"epochs": 1}, "The nearest is --num_train_epochs"),
        ({"output_dir": "rows0.jsonl/out"}, "rows0.jsonl is a file"),
        ({"model": "./absent"}, "./absent"),
        ({"eval_dataset": "absent.jsonl"}, "absent.jsonl"),
        ({"chat_template": "absent.jinja"}, "absent.jinja"),
        ({"learning_rte": 1}, "--learning_rte is not a setting. The nearest is --learning_rate"),
    ],
)
def test_a_run_that_cannot_work_does_not_start(weft, job, tmp_path, settings, cause):
    assert cause in weft.refusal("train", **job | settings)
    assert not (tmp_path / "runs").exists()
