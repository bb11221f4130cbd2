"""Ranks that share a disk each write and read their own bytes of a checkpoint."""

import json
import os
import random
import re
import signal
import time
from pathlib import Path

import pytest
from hosts import Hosts
from measures import assert_identical_runs, manifest_entry
from processes import children_of, has_ended, wait_for_step, wait_until
from program import contents, on_mesh
from tiny_models import make_model, random_examples, save_model

KILLS = int(os.environ.get("WEFT_KILLS", "4"))


def manifest_of(folder):
    return json.loads((folder / "checkpoint.json").read_text())


def tensor_files(folder):
    return {name: data for name, data in contents(folder).items() if name.endswith(".safetensors")}


@pytest.mark.parametrize("name", ["llama_tied", "gpt_oss", "gemma3_wrapped"])
@pytest.mark.slow_after(1)
def test_the_files_are_those_that_rank_0_writes_alone(weft, tmp_path, name):
    settings = {
        "model": save_model(tmp_path / name, name),
        "dataset": weft.rows(random_examples(4)),
    }
    settings |= {"mesh": "1,1,2,1", "max_shard_size": "60KB", "max_steps": 2, "save_steps": 1}
    run = weft.train(**settings, nproc=2)
    with Hosts(weft, 2, **settings) as hosts:
        hosts.start_all()
        apart = hosts.finish().folder / "checkpoint-2"
    folder = run.folder / "checkpoint-2"
    assert tensor_files(folder) == tensor_files(apart)
    assert (manifest_of(apart)["version"], manifest_of(folder)["version"]) == (1, 2)
    for file, data in tensor_files(folder).items():
        assert manifest_of(folder)["files"][file] == manifest_entry(data, in_parallel=True)
    resumed = weft.train(**settings, nproc=2, resume=run.folder / "checkpoint-1")
    assert resumed.stderr.count("checkpoint-1, after step 1") == 1
    assert_identical_runs(resumed, run)


@pytest.mark.parametrize(
    ("file", "offset", "nproc"),
    [
        ("optimizer/exp_avg/model.safetensors", -1, 2),
        ("model.safetensors", 40, 2),
        ("model.safetensors", -9, 1),
    ],
)
@pytest.mark.slow_after(1)
def test_one_wrong_bit_sends_all_ranks_to_the_checkpoint_before(
    weft, three_epochs, file, offset, nproc
):
    unbroken = weft.train(**three_epochs, nproc=2, save_steps=4, save_total_limit=0)
    expected = unbroken.series("loss")
    damaged = unbroken.folder / "checkpoint-8"
    data = bytearray((damaged / file).read_bytes())
    data[offset] ^= 1
    (damaged / file).write_bytes(data)
    before = contents(unbroken.folder)
    settings = three_epochs | {"nproc": nproc, "output_dir": unbroken.folder}
    assert f"{file} does not match" in weft.refusal("train", **settings, resume=damaged)
    if not file.startswith("optimizer"):
        assert "does not match" in weft.refusal("eval", model=damaged, dataset=settings["dataset"])
    assert before.items() <= contents(unbroken.folder).items()

    (unbroken.folder / "training_state.json").unlink()
    (unbroken.folder / "checkpoint-9").rename(weft.folder / "elsewhere")
    run = weft.train(**settings)
    assert f"checkpoint-8 is damaged: {file} does not match" in run.stderr
    assert "checkpoint-4, after step 4" in run.stderr
    assert run.series("loss") == pytest.approx(expected, rel=1e-5)


def io_bytes(process, field):
    """By rank. Gloo's traffic counts in neither rchar nor write_bytes."""
    files = [Path(f"/proc/{pid}/io") for pid in [process.pid, *children_of(process.pid)]]
    return [
        int(re.search(rf"^{field}: (\d+)", file.read_text(), re.MULTILINE)[1]) for file in files
    ]


@pytest.mark.slow
@pytest.mark.measures
def test_none_of_eight_ranks_writes_or_reads_more_than_a_fifth(weft, tmp_path):
    sizes = {
        "hidden_size": 768,
        "intermediate_size": 6144,
        "num_attention_heads": 8,
        "num_key_value_heads": 8,
    }
    make_model("llama_tied", **sizes).config.save_pretrained(tmp_path / "model")
    settings = {"model": tmp_path / "model/config.json", "dataset": weft.rows(random_examples(4))}
    settings |= {"output_dir": "out", "max_steps": 999, "save_in_background": False}
    settings |= on_mesh("2,2,2,1")
    shares = {}
    for field, steps, save_steps in [("write_bytes", 3, 2), ("rchar", 4, 999)]:
        process = weft.start("train", **settings, save_steps=save_steps)
        try:
            wait_for_step(tmp_path / "out", steps, process)
            shares[field] = io_bytes(process, field)
        finally:
            process.kill()
            process.communicate()
    size = sum(
        file["bytes"] for file in manifest_of(tmp_path / "out/checkpoint-2")["files"].values()
    )
    print(
        {field: [round(own / size, 3) for own in all_ranks] for field, all_ranks in shares.items()}
    )
    for all_ranks in shares.values():
        assert len(all_ranks) == 8
        assert size / 10 < min(all_ranks) <= max(all_ranks) < size / 5


@pytest.mark.slow
def test_a_run_survives_kills_of_any_rank_during_saves(weft, three_epochs):
    settings = three_epochs | on_mesh("1,2,2,1") | {"save_steps": 1, "max_shard_size": "60KB"}
    settings["num_train_epochs"] = 4
    unbroken = weft.train(**settings)
    draw, kills, runs = random.Random(0), 0, 0
    while kills < KILLS:
        folder = weft.folder / f"killed{(runs := runs + 1)}"
        for step in sorted(draw.sample(range(1, 11), 4)):
            process = weft.start("train", **settings, output_dir=folder)
            wait_for_step(folder, step, process)
            ranks = [process.pid, *children_of(process.pid)]
            time.sleep(draw.uniform(0, 0.05))
            wait_until(
                lambda f=folder, p=process: any(f.glob(".checkpoint*")) or p.poll() is not None,
                pause=0.001,
            )
            if process.poll() is None:
                os.kill(draw.choice(ranks), signal.SIGKILL)
            process.communicate()
            wait_until(lambda pids=ranks: all(map(has_ended, pids)))
            kills += any(folder.glob(".checkpoint*"))
        run = weft.train(**settings, output_dir=folder)
        assert "warning" not in run.stderr
        assert_identical_runs(run, unbroken)
        assert not list(folder.glob(".*"))
    print(f"{kills} kills that left a checkpoint half written, in {runs} runs")
