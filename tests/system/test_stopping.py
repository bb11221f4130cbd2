"""Signals, a time limit and SIGKILL, and going on after each."""

import os
import random
import signal
import subprocess
import time

import oracle
import pytest
from hosts import Hosts
from measures import assert_identical_runs
from processes import children_of, has_ended, wait_for_step, wait_until
from program import Trained, checkpoint_steps, status_of

KILLED_RUNS = int(os.environ.get("WEFT_KILLS", "4"))
ENDLESS = {"max_steps": 10**6, "output_dir": "out"}


def assert_stopped(folder):
    assert status_of(folder) == "stopped"
    assert checkpoint_steps(folder) == Trained(folder, "").series("step")[-1:]
    assert not list(folder.glob(".*"))


@pytest.mark.parametrize("stop", [signal.SIGTERM, signal.SIGUSR1, signal.SIGINT, signal.SIGHUP])
@pytest.mark.slow_after(1)
def test_a_signal_saves_and_the_same_command_ends_as_if_unbroken(weft, three_epochs, stop):
    settings = three_epochs | {"max_steps": 250}
    process = weft.start("train", **settings, output_dir="out")
    wait_for_step(weft.folder / "out", 1)
    process.send_signal(stop)
    assert "The same command resumes" in process.communicate(timeout=30)[1]
    assert process.returncode == 75
    assert_stopped(weft.folder / "out")
    assert_identical_runs(weft.train(**settings, output_dir="out"), weft.train(**settings))


@pytest.mark.parametrize(("rank", "stop"), [(1, signal.SIGTERM), (2, signal.SIGUSR1)])
def test_a_signal_to_any_one_rank_stops_all(weft, three_epochs, rank, stop):
    with Hosts(weft, 2, **three_epochs, **ENDLESS, nproc=2) as hosts:
        hosts.start_all()
        os.kill(hosts.wait_for_an_update()[rank], stop)
        run = hosts.finish(75)
    assert run.stderr.count("Stopped by a signal") == 1
    assert_stopped(run.folder)


@pytest.fixture
def held(weft, three_epochs):
    """A run that cannot end its update until the test lets its second rank go on."""
    process = weft.start("train", **three_epochs, **ENDLESS, nproc=2)
    wait_for_step(weft.folder / "out", 1)
    (worker,) = children_of(process.pid)
    os.kill(worker, signal.SIGSTOP)
    yield process, worker
    process.kill()
    process.communicate()


def test_a_second_ctrl_c_quits_at_once(weft, held):
    process, worker = held
    process.send_signal(signal.SIGINT)
    next(line for line in process.stderr if "A second Ctrl-C" in line)
    time.sleep(0.2)
    process.send_signal(signal.SIGINT)
    assert process.wait(10) == 130
    wait_until(lambda: has_ended(worker), 10)
    assert status_of(weft.folder / "out") == "failed"


def test_a_forwarded_signal_counts_once(weft, held):
    process, worker = held
    process.send_signal(signal.SIGINT)
    next(line for line in process.stderr if "A second Ctrl-C" in line)
    time.sleep(0.2)
    subprocess.run(["sh", "-c", f"kill -INT {process.pid}; kill {process.pid}"], check=True)
    os.kill(worker, signal.SIGCONT)
    assert process.wait(30) == 75
    assert_stopped(weft.folder / "out")


def test_ctrl_c_that_ends_the_reader_of_the_log_too_still_saves(weft, three_epochs):
    process = weft.start("train", **three_epochs, **ENDLESS)
    wait_for_step(weft.folder / "out", 1)
    process.stderr.close()
    process.send_signal(signal.SIGINT)
    assert process.wait(30) == 75
    assert_stopped(weft.folder / "out")


@pytest.mark.measures
@pytest.mark.slow
def test_training_time_ends_the_run_with_a_model(weft, three_epochs):
    run = weft.train(**three_epochs, **ENDLESS, training_time="6s", nproc=2)
    assert run.stderr.count("before its schedule does") == 1
    assert len(run.metrics) > 2
    assert_stopped(run.folder)
    oracle.load(run.folder, strict=True)


@pytest.mark.slow
def test_runs_that_are_killed_at_random_end_as_if_unbroken(weft, three_epochs):
    settings = three_epochs | {"save_steps": 1, "max_shard_size": "60KB"}
    settings["eval_dataset"] = settings["dataset"]
    unbroken = {nproc: weft.train(**settings, nproc=nproc) for nproc in (1, 2)}
    kills, while_saving = 0, 0
    for seed in range(KILLED_RUNS):
        draw = random.Random(seed)
        nproc, folder = 1 + seed % 2, weft.folder / f"killed{seed}"
        for step in sorted(draw.choices([0, *range(10), 9, 9], k=draw.randint(1, 2))):
            process = weft.start("train", **settings, nproc=nproc, output_dir=folder)
            if step > 0:
                wait_for_step(folder, step, process)
            time.sleep(draw.uniform(0, 0.03 if step > 0 else 0.6))
            process.kill()
            process.communicate()
            kills += process.returncode == -signal.SIGKILL
            while_saving += any([*folder.glob(".checkpoint*"), *folder.glob(".model*")])
            if (folder / "config.json").exists():
                oracle.load(folder, strict=True)
        run = weft.train(**settings, nproc=nproc, output_dir=folder)
        assert "warning" not in run.stderr
        assert_identical_runs(run, unbroken[nproc])
        assert not list(folder.glob(".*"))
    print(f"{KILLED_RUNS} runs, {kills} kills, {while_saving} of them during a save")
    assert kills > 0
