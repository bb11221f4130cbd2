"""A run keeps what it has made, and ends with the model that was asked for or with a failure."""

import fcntl
import json
import os
import shutil
import signal
import subprocess

import pytest
import torch
from hub_uploads import WritableHub
from processes import wait_for_step
from program import Trained, checkpoint_steps, contents, status_of, write_rows
from test_checkpoints import sign
from tiny_models import chat, random_examples
from transformers import get_scheduler

ONE_UPDATE = {"training_time": "1s"}


@pytest.fixture
def job(weft, llama):
    rows = weft.rows(random_examples(8))
    settings = {"model": llama, "dataset": rows, "total_batch_size": 1, "output_dir": "out"}
    return settings | {"dtype": "float32", "shuffle": False}


def test_the_checkpoint_limit_is_remembered_and_each_removal_logged(weft, job):
    weft.train(**job, max_steps=5, save_steps=1, save_total_limit=0)
    run = weft.train(**job, max_steps=6)
    assert checkpoint_steps(run.folder) == [1, 2, 3, 4, 5, 6]
    log = weft.train(**job, max_steps=7, save_total_limit=4).stderr
    assert [step for step in range(8) if f"Removed out/checkpoint-{step} " in log] == [1, 2, 3]


@pytest.mark.parametrize("takes_best", [False, True])
def test_a_finished_model_can_still_be_had_after_the_run_is_extended(weft, job, takes_best):
    job |= {"save_steps": 1, "save_total_limit": 1, "learning_rate": 1e-3, "total_batch_size": 8}
    if takes_best:
        job |= {"eval_dataset": job["dataset"], "eval_steps": 2, "load_best_model_at_end": True}
    finished = weft.train(**job, max_steps=3, **{"greater_is_better": True} if takes_best else {})
    weights, kept = finished.weights, "checkpoint-2" if takes_best else "checkpoint-3"
    log = weft.train(**job, **ONE_UPDATE, max_steps=7).stderr
    assert weft.train(**job, max_steps=7).weights != weights
    weft.run("export", f"out/{kept}", "again")
    assert Trained(weft.folder / "again", "").weights == weights
    assert f"{kept} stays" in log


def test_a_longer_run_does_not_silently_keep_a_trials_warm_up(weft, job):
    job |= {"learning_rate": 1e-3, "scheduler": "linear"}
    weft.train(**job, warmup_ratio=0.5, max_steps=4)
    message = weft.refusal("train", **job, warmup_ratio=0.5)
    assert "warmup_steps was 2 steps, and is 4" in message
    assert "--warmup_steps 2 in place of the fraction" in message
    schedule = get_scheduler("linear", torch.optim.SGD([torch.zeros(1)], 1e-3), 2, 8)
    expected = [1e-3 * schedule.lr_lambdas[0](step) for step in range(4, 8)]
    assert weft.train(**job, warmup_steps=2).series("learning_rate")[4:] == pytest.approx(expected)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"max_steps": 1, "weight_decay": 1e10, "nproc": 2}, "not finite, so no model was saved"),
        ({"max_steps": 2}, "1 step in a row had a loss or a gradient that is not finite"),
    ],
)
def test_weights_that_training_has_broken_are_a_failure(weft, job, settings, cause):
    job |= {"learning_rate": 1e37, "scheduler": "constant"}
    assert cause in weft.run("train", **job, **settings, status=1).stderr
    assert status_of(weft.folder / "out") == "failed"
    assert not (weft.folder / "out/model.safetensors").exists()


def as_the_first_release_saved_it(folder, **settings):
    """Leaves one checkpoint, whose record has no `truncation`."""
    (checkpoint,) = folder.glob("checkpoint-*")
    shutil.move(checkpoint, folder.parent)
    shutil.rmtree(folder)
    folder.mkdir()
    path = shutil.move(folder.parent / checkpoint.name, checkpoint) / "checkpoint.json"
    manifest = json.loads(path.read_text())
    manifest["state"]["settings"].pop("truncation", None)
    manifest["state"]["settings"] |= settings
    path.write_text(sign(manifest))
    return path


def test_a_run_from_before_truncation_was_a_setting_keeps_its_cut(weft, job):
    rows = [{"messages": chat("the cat", "sat on the mat " * count)} for count in (9, 10, 11)]
    job["dataset"] = weft.rows(rows)
    as_the_first_release_saved_it(weft.train(**job, **ONE_UPDATE, max_length=24).folder)
    weft.train(**job, **ONE_UPDATE, nproc=2)
    assert weft.train(**job).series("tokens") == [24, 24, 24]
    assert min(weft.train(**job, overwrite_output_dir=True).series("tokens")) > 24


def test_other_tokens_than_an_earlier_release_made_are_explained(weft, job):
    """That release learnt both answers, whatever their marks."""
    rows = [{"messages": chat("the cat", "sat", "on", "the mat")} for _ in range(2)]
    job["dataset"] = weft.rows(rows)
    as_the_first_release_saved_it(weft.train(**job, **ONE_UPDATE).folder)
    rows[0]["messages"][1]["loss"] = False
    write_rows(job["dataset"], rows)
    message = weft.refusal("train", **job, overwrite_output_dir=True)
    assert "tokenizes some rows differently" in message
    assert "tokenizes some rows" not in weft.refusal("train", **job, max_train_samples=1)
    assert weft.train(**job, resume_with_changes=True).series("step") == [1, 2]


def test_a_run_of_the_first_release_goes_on_training_on_prompts(weft, job):
    job["dataset"] = weft.rows([{"prompt": "the cat", "completion": " sat"}] * 2)
    as_the_first_release_saved_it(
        weft.train(**job, **ONE_UPDATE, completion_only_loss=False).folder
    )
    assert weft.train(**job, assistant_only_loss=False).series("step") == [1, 2]


def test_a_derived_name_never_takes_another_projects_repository(weft, job):
    job |= {"push_to_hub": True, "max_steps": 1}
    with WritableHub() as hub:
        weft.environment = hub.environment(weft.folder / "hf")
        assert "typo.jsonl" in weft.refusal("train", **job | {"dataset": "typo.jsonl"})
        assert not hub.repos
        weft.train(**job | {"output_dir": "first/outputs"})
        pushed = hub.files("me/outputs")
        message = weft.refusal("train", **job | {"output_dir": "second/outputs"}, seed=1)
        assert "--hub_model_id me/outputs" in message
        assert hub.files("me/outputs") == pushed
        run = weft.train(**job | {"output_dir": "first/outputs", "max_steps": 2})
        assert hub.files("me/outputs").items() >= run.weights.items()


def test_closed_standard_streams_are_not_reused_for_the_runs_files(weft, job):
    command = ["sh", "-c", '"$@" >&- 2>&-', "sh", *weft.command("train", **job)]
    subprocess.run(command, cwd=weft.folder, env=weft.environment, check=True, timeout=60)
    assert Trained(weft.folder / "out", "").series("step") == list(range(1, 9))
    assert not [name for name, data in contents(weft.folder / "out").items() if b"Done in" in data]


def test_a_signal_saves_though_nobody_reads_the_log(weft, job):
    reader, writer = os.pipe()
    fcntl.fcntl(writer, fcntl.F_SETPIPE_SZ, 4096)
    process = weft.start("train", **job, max_steps=10**6, logging_steps=1, stderr=writer)
    try:
        wait_for_step(weft.folder / "out", 1, process)
        os.set_blocking(filler := os.open(f"/proc/self/fd/{writer}", os.O_WRONLY), False)
        with os.fdopen(filler, "wb", buffering=0) as pipe:
            while pipe.write(b"."):
                pass
        process.send_signal(signal.SIGTERM)
        assert process.wait(20) == 75
    finally:
        process.kill()
        os.close(reader)
        os.close(writer)
    run = Trained(weft.folder / "out", "")
    assert checkpoint_steps(run.folder) == run.series("step")[-1:]
