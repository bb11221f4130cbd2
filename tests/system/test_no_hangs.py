"""Whatever goes wrong on one rank ends all of them, with one message that names it."""

import os
import shutil
import signal
import subprocess

import pytest
from hosts import Hosts
from processes import has_ended, listening_addresses, wait_until
from safetensors.torch import load_file, save_file
from tiny_models import edit_config, random_examples

HOST = os.uname().nodename


@pytest.fixture
def settings(weft, llama):
    """Of a job that would go on for long."""
    return {"model": llama, "dataset": weft.rows(random_examples(6)), "max_steps": 10**6}


def other_rate(weft, settings):
    return {"learning_rate": 0.5}, "learning_rate differs between the ranks.\n       It is 0.5 here"


def other_nproc(weft, settings):
    return {"nproc": 2}, "has nproc 2, and process 0"


def other_label(weft, settings):
    examples = random_examples(6)
    examples[3]["labels"][-1] += 1
    return {"dataset": weft.rows(examples)}, "dataset, once tokenized, differs"


def other_config(weft, settings):
    model = shutil.copytree(settings["model"], weft.folder / "copy")
    edit_config(model, rms_norm_eps=0.25)
    return {"model": model}, "rms_norm_eps in the model's config.json differs"


def other_weight(weft, settings):
    model = shutil.copytree(settings["model"], weft.folder / "copy")
    weights = load_file(model / "model.safetensors")
    weights["model.layers.1.mlp.up_proj.weight"][77, 7] += 1e-3
    save_file(weights, model / "model.safetensors")
    return {"model": model}, "model.layers.1.mlp.up_proj.weight in the model's weights differs"


def no_data(weft, settings):
    return {"dataset": "absent.jsonl"}, "absent.jsonl"


@pytest.mark.parametrize(
    "change",
    [other_rate, other_nproc, other_label, other_config, other_weight, no_data],
)
@pytest.mark.slow_after(2)
def test_a_host_that_differs_is_named_before_any_training(weft, settings, change):
    changes, expected = change(weft, settings)
    with Hosts(weft, 2, **settings) as hosts:
        hosts.start(0)
        wait_until(lambda: "Waiting for process 1" in hosts.log(0))
        hosts.start(1, **changes)
        message = hosts.error(2)
    assert expected in message
    assert f"1 on {HOST}" in message
    assert not (hosts.folders[0] / "out").exists()


def test_the_same_files_may_lie_elsewhere(weft, settings):
    copies = {
        "model": shutil.copytree(settings["model"], weft.folder / "copy"),
        "dataset": shutil.copy(settings["dataset"], weft.folder / "copy.jsonl"),
    }
    with Hosts(weft, 2, **settings | {"max_steps": 2}) as hosts:
        hosts.start(0)
        hosts.start(1, **copies)
        assert hosts.finish().series("step") == [1, 2]


@pytest.mark.slow
def test_a_process_id_that_is_given_twice_is_named(weft, settings):
    with Hosts(weft, 3, **settings, timeout=5) as hosts:
        for host, process_id in enumerate([0, 1, 1]):
            hosts.start(host, process_id=process_id)
        assert f"process 1 on {HOST} has the same process_id" in hosts.error(2)


def test_another_version_is_named(weft, settings):
    version = weft.run("doctor").stdout.split()[2].rstrip(",")
    library = weft.program.with_name("libweft.so").read_bytes()
    other = version[:-1] + "x"
    (weft.folder / "libweft.so").write_bytes(library.replace(version.encode(), other.encode()))
    with Hosts(weft, 2, **settings) as hosts:
        hosts.start(0)
        hosts.start(1, weft.environment | {"LD_LIBRARY_PATH": str(weft.folder)})
        assert f'process 1 on {HOST} has version "{other}", and process 0' in hosts.error(2)


def test_nproc_listens_on_loopback_only(weft, settings):
    with Hosts(weft, 1, **settings, nproc=3, mesh="1,1,3,1", coordinator_address="") as hosts:
        hosts.start(0)
        assert listening_addresses(hosts.wait_for_an_update()) == {"0100007F"}


@pytest.mark.parametrize(
    ("victim", "expected"),
    [(1, "was ended by signal 9"), (2, "ended unexpectedly"), (3, "was ended by signal 9")],
)
def test_a_killed_rank_ends_the_rest_within_ten_seconds(weft, settings, victim, expected):
    with Hosts(weft, 2, **settings, nproc=2) as hosts:
        hosts.start_all()
        ranks = hosts.wait_for_an_update()
        os.kill(ranks[victim], signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, ranks)), 10)
        message = hosts.error(1, hosts=[0] if victim == 2 else None)
    assert f"rank {victim} on {HOST} {expected}" in message
    assert "failed" in (hosts.folders[0] / "out/status.json").read_text()


def test_no_rank_outlives_the_first(weft, settings):
    with Hosts(weft, 2, **settings, nproc=2) as hosts:
        hosts.start_all()
        ranks = hosts.wait_for_an_update()
        os.kill(ranks[0], signal.SIGKILL)
        wait_until(lambda: all(map(has_ended, ranks)), 10)
        hosts.finish(1, hosts=[1])
    assert f"rank 0 on {HOST} ended" in hosts.log(1)


@pytest.mark.parametrize(("victim", "survivors"), [(0, [1]), (2, [0]), (3, [0, 1])])
@pytest.mark.slow
def test_a_frozen_rank_is_named_after_the_timeout(weft, settings, victim, survivors):
    with Hosts(weft, 2, **settings, nproc=2, timeout=5) as hosts:
        hosts.start_all()
        ranks = hosts.wait_for_an_update()
        os.kill(ranks[victim], signal.SIGSTOP)
        message = hosts.error(1, 20, survivors)
        assert f"rank {victim} on {HOST} has not answered for 5" in message
        assert victim != 3 or has_ended(ranks[3])


@pytest.mark.slow
def test_a_job_that_is_suspended_as_a_whole_goes_on(weft, settings):
    with Hosts(weft, 2, **settings, timeout=4) as hosts:
        hosts.start_all()
        ranks = hosts.wait_for_an_update()
        metrics = hosts.folders[0] / "out/metrics.jsonl"
        for pid in ranks:
            os.kill(pid, signal.SIGSTOP)
        with pytest.raises(subprocess.TimeoutExpired):
            hosts.processes[0].wait(6)
        before = metrics.stat().st_size
        for pid in ranks:
            os.kill(pid, signal.SIGCONT)
        wait_until(lambda: metrics.stat().st_size > before + 20_000)
        assert "error" not in hosts.log(0)


def test_tokenizing_one_long_document_is_no_time_out(weft, settings):
    (text := weft.folder / "long.txt").write_text("the cat sat on the mat\n" * 1_500_000)
    weft.environment["OMP_NUM_THREADS"] = "8"
    run = weft.train("--timeout=3", **settings | {"dataset": text, "max_steps": 1}, nproc=2)
    assert run.series("step") == [1]


@pytest.mark.slow
def test_a_rank_that_answers_but_is_stuck_is_named(weft, settings):
    os.mkfifo(pipe := weft.folder / "never.jsonl")
    with Hosts(weft, 2, **settings, timeout=4) as hosts:
        hosts.start(0)
        hosts.start(1, dataset=pipe)
        assert f"rank 1 on {HOST} has made no progress for 4" in hosts.error(1)
