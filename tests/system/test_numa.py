"""A host with two NUMA nodes, made by mounting a folder over the kernel's list of them."""

import os
import subprocess
from pathlib import Path

import pytest
from measures import assert_same_run
from program import Weft
from tiny_models import random_examples

CORES = sorted(os.sched_getaffinity(0))[:2]
UNSHARE = ["unshare", "--map-root-user", "--mount"]


class OnTwoNodes(Weft):
    def command(self, *arguments, **settings):
        script = 'mount --bind "$0" /sys/devices/system/node && exec "$@"'
        cores = ["taskset", "--cpu-list", ",".join(map(str, CORES))]
        mount = [*UNSHARE, "sh", "-c", script, str(self.folder / "nodes")]
        return [*cores, *mount, *super().command(*arguments, **settings)]


@pytest.fixture
def host(build, tmp_path):
    for node, core in enumerate(CORES):
        (tmp_path / "host" / "nodes" / f"node{node}" / f"cpu{core}").mkdir(parents=True)
    (tmp_path / "host" / "nodes" / "node2").mkdir()  # only memory
    host = OnTwoNodes(build / "weft", tmp_path / "host")
    host.environment.pop("OMP_NUM_THREADS", None)
    probe = subprocess.run(host.command("--version"), capture_output=True, check=False)
    if len(CORES) < 2 or probe.returncode != 0:
        pytest.skip("needs two cores and a mount namespace")
    return host


@pytest.fixture
def job(weft, llama):
    return {"model": llama, "dataset": weft.rows(random_examples(16))}


def test_each_node_gets_a_process_and_the_result_stays(weft, host, job):
    run = host.train(**job)
    assert "2 processes" in run.stderr
    assert "each process is bound to a NUMA node" in run.stderr
    assert_same_run(run, weft.train(**job))


def test_each_process_computes_on_its_own_nodes_cores(host, job):
    process = host.start("train", **job, num_train_epochs=10**6, output_dir="out")
    try:
        next(line for line in process.stderr if line.startswith("step "))
        [worker] = Path(f"/proc/{process.pid}/task/{process.pid}/children").read_text().split()
        assert [os.sched_getaffinity(pid) for pid in (process.pid, int(worker))] == [
            {core} for core in CORES
        ]
    finally:
        process.kill()
        process.communicate()


@pytest.mark.parametrize(
    "settings", [{"nproc": 1}, {"total_batch_size": 1, "max_steps": 1}, {"mesh": "1,1,1,1"}]
)
def test_a_job_that_asks_for_one_process_or_cannot_use_two_gets_one(host, job, settings):
    log = host.train(**job, **settings).stderr
    assert "1 process with 2 threads" in log
    assert "NUMA" not in log


@pytest.mark.parametrize("settings", [{"per_device_train_batch_size": 8}, {"memory_limit": "1GB"}])
def test_a_setting_for_each_process_does_not_double_with_the_nodes(host, job, settings):
    run = host.train(**job, **settings)
    assert "1 process with 2 threads" in run.stderr
    assert "--nproc 2 would be faster" in run.stderr
    assert run.series("step") == [1, 2]
