"""Checkpoints, hosts and the other commands on XLA's devices."""

import signal
import subprocess
import sys
from pathlib import Path

import pytest
from hosts import Hosts
from measures import assert_same_run
from program import Trained, checkpoint_steps, status_of
from pytest import approx
from safetensors.torch import load_file
from stand_in import StandIn
from tiny_models import random_examples

EVERY_THIRD = {"save_steps": 3, "save_total_limit": 0}


def assert_same_weights(run, single):
    found, expected = (load_file(one.folder / "model.safetensors") for one in (run, single))
    assert found.keys() == expected.keys()
    for name, weight in expected.items():
        assert (found[name].float() - weight.float()).norm() <= 1e-3 * weight.float().norm(), name


@pytest.mark.parametrize(
    ("optimizer", "rate"), [("adamw", 3e-3), ("adafactor", 3e-3), ("lion", 3e-4)]
)
def test_a_checkpoint_goes_to_the_cpu_and_back(weft, three_epochs, optimizer, rate):
    settings = three_epochs | EVERY_THIRD | {"optimizer": optimizer, "learning_rate": rate}
    unbroken = weft.train(**settings)
    first = StandIn(weft).train(**settings, mesh="2,2,2,1")
    second = weft.train(**settings, resume=first.folder / "checkpoint-3")
    third = StandIn(weft).train(**settings, mesh="1,2,2,2", resume=second.folder / "checkpoint-6")
    assert "step 4/9" in second.stderr
    assert "step 7/9" in third.stderr
    for run in (first, second, third):
        assert_same_run(run, unbroken)
        assert_same_weights(run, unbroken)


@pytest.mark.parametrize("are_all_new", [True, False])
def test_new_weights_are_those_of_the_cpu(weft, llama, are_all_new):
    settings = {"model": llama, "dataset": weft.rows(random_examples(16)), "total_batch_size": 8}
    settings |= {"model": llama / "config.json"} if are_all_new else {"add_tokens": "weft,warp"}
    run, single = StandIn(weft).train(**settings, mesh="2,2,2,1"), weft.train(**settings)
    assert_same_run(run, single)
    assert_same_weights(run, single)


def test_bfloat16_stays_near_the_cpus(weft, three_epochs):
    settings = three_epochs | {"dtype": "bfloat16", "param_dtype": "bfloat16"}
    xla = StandIn(weft)
    run = xla.train(**settings, mesh="1,4,2,1")
    assert run.series("loss") == approx(weft.train(**settings).series("loss"), rel=2**-7)
    assert xla.seen()[-1]["on_host"] == []


def test_eval_gives_the_cpus_loss(weft, llama):
    """A job's file may name processes, for other devices."""
    settings = {"model": llama, "dataset": weft.rows(random_examples(21))}
    found = StandIn(weft).eval(**settings, mesh="1,2,2,2", nproc=4)
    assert found == approx(weft.eval(**settings), rel=1e-4)


def test_python_trains_there_too(weft, three_epochs):
    settings = {key: str(value) for key, value in three_epochs.items()}
    code = f"import weft; weft.train(**{settings}, device='tpu', output_dir='out')"
    xla = StandIn(weft)
    package = Path(__file__).parents[3] / "python"
    xla.environment["PYTHONPATH"] += f":{package}"
    subprocess.run([sys.executable, "-c", code], env=xla.environment, cwd=weft.folder, check=True)
    assert xla.seen()[-1]["compiled"] > 0
    assert_same_run(Trained(weft.folder / "out", ""), weft.train(**three_epochs))


def test_hosts_agree_on_when_to_stop_and_the_first_alone_writes(weft, three_epochs):
    """The CPU plugin joins no hosts, so each of the two drives eight devices of its own.

    Only the first can trace Pallas' kernel, so neither may use it.
    """
    settings = three_epochs | {"num_train_epochs": 1000, "scheduler": "constant"}
    settings["attn_mechanism"] = "flash"
    with Hosts(weft, 2, **settings, device="tpu", mesh="2,2,2,1") as hosts:
        del hosts.settings["num_processes"]
        for host in range(2):
            pod = {"TPU_WORKER_HOSTNAMES": "127.0.0.1,127.0.0.1", "TPU_WORKER_ID": str(host)}
            pod["SPY_PALLAS"] = "right" if host == 0 else ""
            hosts.start(host, StandIn(weft, **pod).environment)
        hosts.wait_for_an_update()
        hosts.processes[1].send_signal(signal.SIGTERM)
        run = hosts.finish(75)
    assert status_of(run.folder) == "stopped"
    assert checkpoint_steps(run.folder) == run.series("step")[-1:]
    assert "replaced by the blockwise reference" in hosts.log(0)
    assert "step" not in hosts.log(1)
    assert not (hosts.folders[1] / "out").exists()


def test_a_job_on_a_v3_8_knows_its_memory_rate_and_kernel(weft, three_epochs):
    settings = three_epochs | {"dtype": "auto", "max_steps": 2, "warmup_steps": 0}
    del settings["num_train_epochs"]
    run = StandIn(weft, SPY_TPU="v3-8", SPY_PALLAS="right").train(**settings)
    for words in ("on a TPU v3-8; bfloat16", "Pallas' flash attention", "within the 17.2 GB"):
        assert words in run.stderr
    assert "warning" not in run.stderr
    single = weft.train(**settings | {"dtype": "bfloat16"})
    assert run.series("loss") == approx(single.series("loss"), rel=2**-7)
    assert 0 < run.series("mfu")[-1] < 1e-3


def test_a_plan_is_for_the_whole_slice_and_opens_no_device(weft, llama, cache):
    plan = StandIn(weft, SPY_TPU="v4-32").run("plan", model=llama).stdout
    assert "16 devices" in plan
    assert "fits in the device's 34.4 GB" in plan
    assert not cache.with_name("xla").exists()


def test_doctor_names_the_stand_in(weft):
    report = StandIn(weft).run("doctor").stdout
    assert "8 of the 8 devices of XLA's CPU plugin, a stand-in" in report
    assert "PyTorch/XLA 2." in report


@pytest.mark.parametrize(
    ("settings", "variables", "words"),
    [
        ({"mesh": "1,3,1,1"}, {}, "8 devices"),
        ({"load_in_4bit": True, "lora_rank": 4}, {}, "load_in_4bit does not work on TPUs"),
        ({}, {"SPY_TPU": "v9-8"}, "as in --memory_limit 32GB"),
        ({}, {"PJRT_DEVICE": ""}, "this host has none"),
    ],
)
def test_what_cannot_run_there_is_refused(weft, three_epochs, settings, variables, words):
    assert words in StandIn(weft, **variables).refusal("train", **three_epochs, **settings)
