"""TensorBoard, Weights & Biases and report.html show what metrics.jsonl has, and stop no run."""

import json
import os
import shutil
import socket
import struct
from html.parser import HTMLParser

import numpy
import pytest
from program import status_of
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator
from tiny_models import random_examples
from wandb_server import WandbServer


@pytest.fixture
def job(weft, llama):
    rows = weft.rows(random_examples(8))
    settings = {"model": llama, "dataset": rows, "eval_dataset": rows, "total_batch_size": 2}
    return settings | {"eval_steps": 2, "save_steps": 2, "output_dir": "out"}


def named(line):
    return {
        f"eval/{name[5:]}" if name.startswith("eval_") else f"train/{name}": value
        for name, value in line.items()
        if name != "step"
    }


def test_tensorboard_reads_each_value_once_after_updates_are_taken_back(weft, job):
    run = weft.train(**job, report_to="tensorboard")
    running = EventAccumulator(str(run.folder / "tensorboard")).Reload()
    run = weft.train(**job, report_to="tensorboard", resume="out/checkpoint-2", max_steps=6)
    expected = {}
    for line in run.metrics:
        for tag, value in named(line).items():
            expected.setdefault(tag, []).append((line["step"], numpy.float32(value)))
    assert [step for step, _ in expected["eval/loss"]] == [2, 4, 6]
    for reader in (running, EventAccumulator(str(run.folder / "tensorboard"))):
        tags = reader.Reload().Tags()["scalars"]
        assert {tag: [(x.step, x.value) for x in reader.Scalars(tag)] for tag in tags} == expected
    weft.train(**job, resume="never", max_steps=1)
    assert not EventAccumulator(str(run.folder / "tensorboard")).Reload().Tags()["scalars"]


def wandb_records(path):
    """A .wandb file is a header of 7 bytes and then LevelDB's log, in blocks of 32 kB."""
    from wandb.proto.wandb_internal_pb2 import Record

    data, at, record = path.read_bytes(), 7, b""
    while at + 7 <= len(data):
        if (left := 32768 - at % 32768) < 7:
            at += left
            continue
        _, length, kind = struct.unpack_from("<IHB", data, at)
        record += data[at + 7 : at + 7 + length]
        at += 7 + length
        if kind in (1, 4):
            yield Record.FromString(record)
            record = b""


def as_dict(items):
    return {item.key or item.nested_key[0]: json.loads(item.value_json) for item in items}


def test_wandb_gets_one_run_from_two_ranks_and_goes_on_with_it(weft, job):
    weft.environment["WANDB_MODE"] = "offline"
    job |= {"use_wandb": True, "wandb_project": "trials", "run_name": "mine"}
    weft.train(**job, nproc=2)
    assert len(list(weft.folder.glob("out/wandb/offline-run-*"))) == 1
    run = weft.train(**job, max_steps=6)
    assert "warning" not in run.stderr
    parts = sorted(run.folder.glob("wandb/offline-run-*/*.wandb"))
    records = [record for part in parts for record in wandb_records(part)]
    runs = [record.run for record in records if record.HasField("run")]
    assert len({(each.run_id, each.project, each.display_name) for each in runs}) == 1
    assert (runs[0].project, runs[0].display_name) == ("trials", "mine")
    config = as_dict(item for record in records for item in record.config.update)
    assert (config["total_batch_size"], config["max_steps"]) == (2, 6)
    rows = [as_dict(record.history.item) for record in records if record.HasField("history")]
    assert [row["_step"] for row in rows] == [2, 4, 5, 6, 8, 9, 10, 12, 13]
    for row, line in zip(rows, run.metrics, strict=True):
        assert row.items() >= (named(line) | {"step": line["step"]}).items()
    assert [record.exit.exit_code for record in records if record.HasField("exit")] == [0, 0]


def go_online(weft, url, **variables):
    own = {"HOME": str(weft.folder), "WANDB_MODE": "online", "WANDB_API_KEY": "a" * 40}
    weft.environment |= own | {"WANDB_BASE_URL": url} | variables


def test_wandb_online_gets_each_update_once_or_there_is_a_warning(weft, job):
    job |= {"report_to": "wandb", "eval_steps": 100}
    with WandbServer() as server:
        go_online(weft, server.url)
        first = weft.train(**job, max_steps=2)
        # As on a new machine, which has the checkpoint without the evaluation that came after it.
        shutil.copytree(first.folder / "checkpoint-2", weft.folder / "new/checkpoint-2")
        run = weft.train(**job | {"output_dir": "new"}, max_steps=4)
        assert "warning" not in run.stderr
        assert len(set(server.ids)) == 1
        assert [row["train/loss"] for row in server.history if "train/loss" in row] == run.series(
            "loss"
        )
        assert [row["step"] for row in server.history if "eval/loss" in row] == [2, 4]
        server.refuses_history = True
        assert "refused the run's history" in weft.train(**job, max_steps=5).stderr


@pytest.mark.parametrize("fault", ["no client", "no key", "no answer"])
@pytest.mark.slow_after(1)
def test_a_fault_of_wandb_is_a_warning(weft, job, fault):
    (weft.folder / "wandb.py").write_text("raise ImportError('gone')")
    variables = {"no client": {"PYTHONPATH": str(weft.folder)}, "no key": {"WANDB_API_KEY": ""}}
    if fault == "no answer":
        job["training_time"] = "8s"
    with socket.create_server(("127.0.0.1", 0)) as silent:
        go_online(weft, f"http://127.0.0.1:{silent.getsockname()[1]}", **variables.get(fault, {}))
        log = weft.train(**job, report_to="wandb,mlflow").stderr
    expected = {
        "no client": "pip install wandb",
        "no key": "wandb login",
        "no answer": "stopped waiting",
    }
    assert expected[fault] in log
    # A long wait also prints progress lines that name it.
    warnings = [line for line in log.splitlines() if line.startswith("warning")]
    assert sum("Weights & Biases" in line for line in warnings) == 1
    assert 'report_to "mlflow" has no effect' in log
    assert (weft.folder / "out/model.safetensors").exists()


def test_files_in_the_way_are_a_warning_and_stay(weft, job):
    folder = weft.folder / "out"
    folder.mkdir()
    for name in ("tensorboard", "report.html"):
        (folder / name).write_text("mine")
    log = weft.train(**job, report_to="tensorboard").stderr
    assert log.count("warning: the run continues without") == 2
    assert (folder / "report.html").read_text() == "mine"


@pytest.mark.slow
def test_a_stalled_file_does_not_hold_training_up(weft, job):
    (weft.folder / "out").mkdir()
    os.mkfifo(weft.folder / "out/report.html")
    run = weft.train(**job)
    assert "report.html" in run.stderr[run.stderr.index("warning:") :]
    assert run.stderr.index("step 4/4") < run.stderr.index("warning:")
    assert status_of(run.folder) == "finished"


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(path.read_text())

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


def test_the_report_draws_the_loss_and_keeps_the_users_text_as_text(weft, job):
    markup = "<script>alert(1)</script> <img src=x> &amp; \"'"
    rows = [row | {markup: 1} for row in random_examples(8)]
    job["dataset"] = shutil.move(weft.rows(rows), weft.folder / "<b>.jsonl")
    run = weft.train(**job, run_name=markup, learning_rate=1e-2)
    page = Page(run.folder / "report.html")
    assert page.text.count(markup) == 4  # the title, the heading, the column and the setting
    assert not {"script", "img", "link", "a"} & {tag for tag, _ in page.tags}
    assert "finished at step 4 of 4" in page.text
    assert f"<b>.jsonl: 8 rows, {sum(len(row['input_ids']) for row in rows)} tokens" in page.text
    points = next(found["points"] for tag, found in page.tags if tag == "polyline").split()
    heights = [float(point.split(",")[1]) for point in points]
    assert numpy.corrcoef(heights, run.series("loss"))[0, 1] < -0.9999


def test_a_loss_that_falls_far_gets_a_logarithmic_axis(weft, llama):
    job = {"model": llama, "dataset": weft.rows(random_examples(1)), "scheduler": "constant"}
    run = weft.train(**job, learning_rate=3e-2, max_steps=40)
    losses = run.series("loss")
    assert max(losses) > 100 * min(losses)
    tags = Page(run.folder / "report.html").tags
    points = next(found["points"] for tag, found in tags if tag == "polyline").split()
    heights = [float(point.split(",")[1]) for point in points]
    assert numpy.corrcoef(heights, numpy.log(losses))[0, 1] < -0.9999
