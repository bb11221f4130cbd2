"""The ways to start a job of several processes."""

import json
import os
import pty
import socket
import subprocess
import sys

import pytest
from hosts import Hosts
from hub_server import Hub
from measures import assert_same_run
from processes import free_port, listening_addresses, wait_until
from program import Trained, Weft, flags
from tiny_models import random_examples


@pytest.fixture(scope="module")
def job(build, llama, tmp_path_factory):
    """Settings, and what one process makes of them."""
    weft = Weft(build / "weft", tmp_path_factory.mktemp("job"))
    settings = {"model": llama, "dataset": weft.rows(random_examples(9)), "total_batch_size": 4}
    return settings, weft.train(**settings)


@pytest.mark.slow
def test_hosts_start_in_any_order_and_say_whom_they_wait_for(weft, job):
    settings, single = job
    with Hosts(weft, 3, **settings, nproc=2, mesh="-1,1,2,1") as hosts:
        hosts.start(2)
        wait_until(lambda: f"Waiting for process 0 at 127.0.0.1:{hosts.port}" in hosts.log(2))
        first = hosts.start(0)
        wait_until(lambda: "aiting for process" in hosts.log(0))
        assert listening_addresses([first.pid]) == {"0100007F"}
        with socket.create_connection(("127.0.0.1", hosts.port)) as stranger:
            stranger.sendall(b"GET / HTTP/1.1\r\n\r\n")
            assert stranger.recv(1) == b""
        wait_until(lambda: "aiting for process 1" in hosts.log(2))
        hosts.start(1)
        run = hosts.finish()
    assert_same_run(run, single)
    assert "process_id" not in (run.folder / "run.yaml").read_text()
    for host in (1, 2):
        assert all(
            "aiting for" in line or "starting" in line for line in hosts.log(host).splitlines()
        )
        assert [path.name for path in hosts.folders[host].iterdir()] == ["log"]


@pytest.mark.parametrize(("present", "absent"), [(0, "process 1 did not"), (1, "process 0 at")])
def test_a_host_that_never_comes_is_named(weft, job, present, absent):
    with Hosts(weft, 2, **job[0], timeout="1s") as hosts:
        hosts.start(present)
        assert absent in hosts.error(1)


def test_a_port_in_use_is_named(weft, job):
    with Hosts(weft, 2, **job[0]) as hosts, socket.create_server(("127.0.0.1", hosts.port)):
        hosts.start(0)
        assert f"cannot listen on 127.0.0.1:{hosts.port}" in hosts.error(2)


def torchrun(weft, *arguments, **settings):
    launcher = [sys.executable, "-m", "torch.distributed.run", "--no-python", *arguments]
    settings = {"dtype": "float32", "shuffle": False, "output_dir": "out"} | settings
    return subprocess.Popen(
        [*launcher, weft.program, "train", *flags(settings)],
        cwd=weft.folder,
        env=weft.environment,
        stderr=subprocess.PIPE,
        text=True,
    )


@pytest.mark.slow
def test_torchrun_starts_a_job_on_one_node(weft, job):
    settings, single = job
    process = torchrun(
        weft,
        "--standalone",
        "--local-addr=127.0.0.1",
        "--nproc-per-node=3",
        **settings,
        mesh="1,1,1,3",
    )
    _, stderr = process.communicate(timeout=120)
    assert process.returncode == 0, stderr
    assert stderr.count("Done in") == 1
    assert "sp over 3 processes" in stderr
    assert_same_run(Trained(weft.folder / "out", stderr), single)


@pytest.mark.slow
def test_torchrun_starts_a_job_on_two_nodes(weft, job):
    settings, single = job
    both = ["--nnodes=2", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    both.append(f"--master-port={free_port()}")
    nodes = [torchrun(weft, *both, f"--node-rank={node}", **settings) for node in range(2)]
    logs = [node.communicate(timeout=120)[1] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], logs
    assert "fsdp over 4 processes" in logs[0]
    assert "step" not in logs[1]
    assert_same_run(Trained(weft.folder / "out", logs[0]), single)


def as_slurm_tasks(weft, tasks, **settings):
    """Starts them with the variables that srun sets, and returns their statuses and output."""
    step = {
        "SLURM_JOB_ID": str(os.getpid()),
        "SLURM_STEP_ID": str(free_port()),
        "SLURM_STEP_NODELIST": "localhost,other[1-2]",
        "SLURM_NTASKS": str(tasks),
    }
    processes = [
        subprocess.Popen(
            weft.command("train", dtype="float32", shuffle=False, output_dir="out", **settings),
            cwd=weft.folder,
            env=weft.environment | step | {"SLURM_PROCID": str(task)},
            stdin=subprocess.DEVNULL,
            stderr=subprocess.PIPE,
            text=True,
        )
        for task in range(tasks)
    ]
    output = "".join(process.communicate(timeout=60)[1] for process in processes)
    return {process.returncode for process in processes}, output


def test_slurms_tasks_on_one_host_read_the_data_once(weft, job):
    settings, single = job
    os.mkfifo(pipe := weft.folder / "pipe.jsonl")
    with subprocess.Popen(["cp", settings["dataset"], pipe]):
        statuses, output = as_slurm_tasks(weft, 3, **settings | {"dataset": pipe})
    assert statuses == {0}, output
    assert_same_run(Trained(weft.folder / "out", output), single)


@pytest.mark.parametrize("wrong", [{"lerning_rate": 1}, {"mesh": "1,2,1,1"}, {"dataset": "none"}])
def test_wrong_input_for_all_of_slurms_tasks_is_reported_once(weft, job, wrong):
    statuses, output = as_slurm_tasks(weft, 3, **job[0] | wrong)
    assert statuses == {2}
    assert output.count("error:") == 1, output


def test_tasks_that_are_started_from_an_interactive_shell_train_together(weft, job):
    weft.environment |= {"SLURM_PTY_PORT": "4000"}
    statuses, output = as_slurm_tasks(weft, 2, **job[0])
    assert statuses == {0}, output
    assert "fsdp over 2 processes" in output


def test_a_command_in_the_shell_of_srun_pty_trains_alone(weft, job):
    step = {
        "SLURM_PTY_PORT": "4000",
        "SLURM_STEP_ID": "0",
        "SLURM_NTASKS": "2",
        "SLURM_PROCID": "0",
    }
    # As Slurm starts it: the leader of a session with a terminal, which bash needs on stderr too.
    script = 'SLURM_TASK_PID=$$ "$@" 2>&1 & wait $!'
    shell = ["setsid", "--ctty", "--wait", "bash", "-mc", script, "bash"]
    controller, terminal = pty.openpty()
    with os.fdopen(controller), os.fdopen(terminal) as stdin:
        command = [*shell, *weft.command("train", **job[0])]
        options = {"cwd": weft.folder, "env": weft.environment | step, "timeout": 60}
        log = subprocess.check_output(command, stdin=stdin, stderr=stdin, **options)
    assert b"1 process" in log


def test_a_node_that_replaces_another_under_torchrun_joins_the_job(weft, job):
    common = {"WORLD_SIZE": "2", "MASTER_ADDR": "127.0.0.1", "MASTER_PORT": str(free_port())}
    weft.environment |= common | {"TORCHELASTIC_RUN_ID": "job"}
    nodes = []
    for rank, restarts in enumerate("10"):
        weft.environment |= {"RANK": str(rank), "TORCHELASTIC_RESTART_COUNT": restarts}
        nodes.append(weft.start("train", **job[0], timeout=10))
    logs = [node.communicate(timeout=60)[1] for node in nodes]
    assert [node.returncode for node in nodes] == [0, 0], logs
    assert "fsdp over 2 processes" in logs[0]


def test_a_batch_script_without_srun_trains_alone_and_says_so(weft, job):
    weft.environment |= {"SLURM_PROCID": "0", "SLURM_NTASKS": "4", "SLURM_JOB_NODELIST": "n[1-4]"}
    assert "Put srun before the command" in weft.train(**job[0]).stderr


def test_threads_are_divided_among_a_hosts_ranks(weft, job):
    weft.environment["OMP_NUM_THREADS"] = "6"
    assert "with 3 threads each" in weft.train(**job[0], nproc=2).stderr
    del weft.environment["OMP_NUM_THREADS"]
    alone = int(weft.train(**job[0]).stderr.split("1 process with ")[1].split()[0])
    _, output = as_slurm_tasks(weft, 2, **job[0])
    assert f"with {max(1, alone // 2)} thread" in output


@pytest.mark.slow
def test_hosts_with_one_home_download_once_and_a_slow_download_is_no_time_out(weft, job, tmp_path):
    settings, single = job
    with Hub() as hub, Hosts(weft, 2, **settings | {"model": "a/b"}, nproc=2, timeout=4) as hosts:
        hub.publish_folder("a/b", settings["model"])
        hub.faults["model.safetensors"] = ["stall"]
        environment = hub.environment(tmp_path / "home", HF_HUB_DOWNLOAD_TIMEOUT=60)
        first, _ = (hosts.start(host, environment) for host in range(2))
        assert hub.stalled.wait(60)
        with pytest.raises(subprocess.TimeoutExpired):
            first.wait(9)
        hub.release.set()
        assert_same_run(hosts.finish(), single)
        assert hub.downloads.count(("model.safetensors", 0)) == 1


def test_prepare_only_fills_the_cache_for_an_offline_job(weft, job, tmp_path):
    settings, single = job[0] | {"model": "a/b", "mesh": "1,1,2,1"}, job[1]
    with Hub() as hub:
        hub.publish_folder("a/b", job[0]["model"])
        weft.environment = hub.environment(tmp_path / "home")
        assert "no steps" in weft.refusal("train", "--prepare_only", **settings, max_steps=0)
        assert "Prepared." in weft.run("train", "--prepare_only", **settings).stderr
    assert not (weft.folder / "runs").exists()
    weft.environment["HF_HUB_OFFLINE"] = "1"
    assert_same_run(weft.train(**settings, nproc=2), single)


def test_doctor_checks_the_kernels_and_the_links(weft):
    report = weft.run("doctor", nproc=3).stdout
    assert report.count("float32 ok") == report.count("bfloat16 ok") == 18
    assert "ok between all 3 ranks" in report
    assert report.count("B/s") == 3
    assert "none to check" in weft.run("doctor").stdout


@pytest.mark.parametrize(("high", "shared"), [(2 * 10**9, 0), ("max", 2 * 10**9)])
def test_the_memory_of_a_cgroup_counts_its_throttle_and_its_shared_memory(weft, job, high, shared):
    if subprocess.run(["unshare", "-rm", "true"], check=False).returncode != 0:
        pytest.skip("needs a mount namespace")
    (group := weft.folder / "cgroup").mkdir()
    (group / "memory.max").write_text(f"{4 * 10**9}\n")
    (group / "memory.high").write_text(f"{high}\n")
    (group / "memory.stat").write_text(f"anon {10**9}\nfile {3 * 10**9}\nshmem {shared}\n")
    mounted = ["unshare", "-rm", "sh", "-c", 'mount --bind "$0" /sys/fs/cgroup && exec "$@"', group]
    command = [*mounted, *weft.command("plan", "--json", model=job[0]["model"])]
    plan = json.loads(subprocess.check_output(command, env=weft.environment))
    assert plan["memory_limit_bytes"] < 1.5e9
