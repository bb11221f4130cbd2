"""How a job finds its GPUs, fits them, and says what is wrong with them."""

import json
import re

import pytest
from measures import assert_same_run
from processes import free_port
from program import Trained
from pytest import approx
from tiny_models import LLAMA, random_examples, save_model


@pytest.fixture
def job(weft, llama):
    return {"model": llama, "dataset": weft.rows(random_examples(8)), "total_batch_size": 4}


def test_device_cuda_says_whether_the_build_or_the_host_lacks_it(weft, has_cuda, job):
    for command in ("train", "generate", "doctor"):
        message = weft.refusal(command, model=job["model"], prompt="a", device="gpu")
        assert ("has CUDA, but" if has_cuda else "built without CUDA") in message
        assert "--device cpu" in message
    weft.run("train", **job, device="cuda", prepare_only=True)


@pytest.mark.parametrize("command", ["train", "eval", "generate", "plan", "doctor"])
@pytest.mark.slow_after(1)
def test_every_command_says_why_an_old_driver_leaves_it_on_the_cpu(gpus, job, command):
    gpus.install(WEFT_SIMULATED_DRIVER="old")
    settings = job | {"prompt": "a", "max_new_tokens": 1, "max_steps": 1}
    stderr = gpus.run(command, **settings).stderr
    assert "warning: the GPUs stay unused, and the CPU computes: the driver is too old" in stderr
    assert stderr.count("the driver is too old") == 1
    assert "driver" not in gpus.run(command, **settings, device="cpu").stderr


def test_the_tf32_override_of_nvidias_containers_has_no_effect(weft, gpus, job):
    # A soft cap takes attention to libtorch's own matmuls.
    job["model"] = save_model(weft.folder / "model", "gemma2")
    run = gpus.install(TORCH_ALLOW_TF32_CUBLAS_OVERRIDE="1").train(**job)
    assert_same_run(run, weft.train(**job))


def test_ranks_that_nccl_takes_for_different_hosts_share_a_gpu_and_its_memory(weft, gpus, job):
    settings = {"dtype": "float32", "shuffle": False, "output_dir": "out", "num_processes": 2}
    settings["coordinator_address"] = f"127.0.0.1:{free_port()}"
    ranks = [
        gpus.install(NCCL_HOSTID=f"host{rank}").start("train", **job, **settings, process_id=rank)
        for rank in range(2)
    ]
    logs = [rank.communicate(timeout=60)[1] for rank in ranks]
    assert [rank.returncode for rank in ranks] == [0, 0], logs
    assert "within the 4 GB that is free" in logs[0]
    assert "warning" not in logs[0]
    assert_same_run(Trained(gpus.folder / "out", ""), weft.train(**job))


@pytest.mark.slow
def test_a_job_takes_all_gpus_or_says_why_not(gpus, job):
    job["max_steps"] = 1
    run = gpus.install(2).train(**job, dtype="auto")
    assert "fsdp over 2 processes, on 2 GPUs (NVIDIA H100 80GB HBM3); bfloat16" in run.stderr
    assert "nproc: 2" in (run.folder / "run.yaml").read_text()
    assert "1 more GPU visible but unused" in gpus.train(**job, nproc=1).stderr
    assert "no GPU is left for rank 2" in gpus.refusal("train", **job, nproc=3)
    assert "on the CPU" in gpus.run("eval", **job, use_cpu=True).stderr
    assert "but finds no GPU" in gpus.install(CUDA_VISIBLE_DEVICES="").run("eval", **job).stderr


@pytest.mark.parametrize("sight", ["all", "its own", "fenced"])
@pytest.mark.slow_after(1)
def test_each_slurm_task_gets_its_own_gpu(weft, gpus, job, sight):
    slurm = {"SLURM_JOB_ID": "7", "SLURM_STEP_ID": "0", "SLURM_NTASKS": "2"}
    slurm |= {"SLURM_STEP_NUM_NODES": "1", "SLURM_STEP_NODELIST": "localhost"}
    settings = {"dtype": "float32", "shuffle": False, "output_dir": "out"}
    settings["coordinator_address"] = f"127.0.0.1:{free_port()}"
    tasks = []
    for task in range(2):
        cards = {"all": "0,1", "its own": str(1 - task), "fenced": "0"}[sight]
        fence = {"WEFT_SIMULATED_FENCE": str(task)} if sight == "fenced" else {}
        gpus.install(2, **slurm, **fence, SLURM_PROCID=str(task), CUDA_VISIBLE_DEVICES=cards)
        tasks.append(gpus.start("train", **job, **settings))
    logs = [task.communicate(timeout=60)[1] for task in tasks]
    assert [task.returncode for task in tasks] == [0, 0], logs
    assert "on 2 GPUs" in logs[0]
    assert ("--gpus-per-node" in logs[0]) == (sight == "fenced")
    assert_same_run(Trained(gpus.folder / "out", ""), weft.train(**job))


def test_an_old_card_computes_in_float32_and_says_so(gpus, job):
    gpus.install(capability=75, name="Tesla T4")
    assert "float32, since bfloat16 needs GPUs of" in gpus.train(**job, dtype="auto").stderr
    run = gpus.train(**job, dtype="bfloat16")
    assert "warning: bfloat16 needs GPUs" in run.stderr
    assert 'dtype: "float32"' in (run.folder / "run.yaml").read_text()


def test_a_wrong_kernel_is_replaced_loudly_and_a_right_one_is_checked_once(weft, gpus, job):
    # A card that is not an H100 by its name would be timed at each start.
    gpus.install(name="New H100").train(**job)
    checked = len(gpus.trace())
    gpus.train(**job)
    assert len(gpus.trace()) < checked / 2

    gpus.install(name="Bad H100", WEFT_SIMULATED_FAULT="0")
    gpus.train(**job, max_steps=1)
    run = gpus.train(**job)
    assert "warning: on the GPU of rank 0, the kernel for RoPE differs" in run.stderr
    assert run.stderr.count("replaced by the reference") == 1
    assert_same_run(run, weft.train(**job))


@pytest.mark.slow
def test_doctor_checks_cudnn_and_nccl_on_a_single_gpu(gpus):
    report = gpus.run("doctor").stdout
    assert re.search("cuDNN attention +bfloat16 ok", report)
    assert "ok from the GPU to itself" in report
    assert ["connect", "1"] in gpus.trace()


@pytest.mark.slow
def test_doctor_checks_each_gpu_and_the_links_between_them(gpus):
    result = gpus.install(2, WEFT_SIMULATED_FAULT="1").run("doctor", status=1)
    assert result.stdout.count("NVIDIA H100 80GB HBM3 (compute capability 9.0)") == 2
    assert result.stdout.count("WRONG") == 2
    assert "ok between all 2 ranks" in result.stdout
    assert "the kernel for RoPE in bfloat16 on rank 1" in result.stderr


@pytest.mark.parametrize("stuck", ["0", "9"], ids=["connecting", "an exchange"])
@pytest.mark.slow
def test_a_wait_for_gpus_that_never_ends_ends_the_job(gpus, job, stuck):
    gpus.install(2, WEFT_SIMULATED_HANG=stuck)
    result = gpus.run("train", "--timeout=3s", status=1, **job)
    assert result.stderr.count("error:") == 1
    assert "progress" in result.stderr


def test_tp_has_a_group_of_its_own_and_nccls_log_stays_out_of_the_results(weft, gpus, job):
    result = gpus.install(4, NCCL_DEBUG="INFO").run("eval", **job, mesh="2,1,2,1", dtype="float32")
    assert json.loads(result.stdout) == approx(weft.eval(**job), rel=1e-5)
    assert "NCCL INFO" in result.stderr
    assert [line[1] for line in gpus.trace(3) if line[0] == "connect"] == [
        "4",
        "2",
        "2",
    ]  # all, dp and tp


def test_mfu_is_of_the_cards_published_rate(gpus, job):
    def flops_by(name, peak):
        update = gpus.install(name=name).train(**job, max_steps=1).metrics[0]
        return update["mfu"] * update["step_time"] * peak

    assert flops_by("Tesla T4", 8.1e12) == approx(flops_by("NVIDIA H100 80GB HBM3", 66.9e12), 1e-2)


@pytest.fixture
def wide_job(weft):
    """Its weights and the optimizer's state take 147 MB."""
    config = LLAMA | {"hidden_size": 256, "intermediate_size": 768, "num_hidden_layers": 10}
    config |= {"num_attention_heads": 4, "vocab_size": 2500}
    (weft.folder / "config.json").write_text(json.dumps(config))
    dataset = weft.rows({"input_ids": list(range(row, row + 128))} for row in range(4))
    return {"model": weft.folder / "config.json", "dataset": dataset, "total_batch_size": 4}


@pytest.mark.slow
def test_the_plan_follows_the_gpus_memory_and_offloads_last(gpus, wide_job):
    program, peaks = 1e9, []
    for room, offloaded in [(400e6, ""), (130e6, "optimizer state"), (75e6, "weights and")]:
        gpus.install(memory=program + room)
        plan = json.loads(
            gpus.run("plan", **wide_job, max_length=128, dtype="float32", json=True).stdout
        )
        run = gpus.train(**wide_job, save_strategy="no")
        assert (f"of {offloaded}" in run.stderr) if offloaded else ("offloads" not in run.stderr)
        peaks.append(run.series("peak_memory_bytes")[-1])
        assert 0.8 <= peaks[-1] / (plan["peak_memory_bytes"] - program) <= 1.02
    assert peaks == sorted(peaks, reverse=True)
    message = gpus.refusal("train", **wide_job, offload="none")
    assert "and the GPU has" in message
    assert "--offload all" in message


def test_a_plan_for_a_card_that_is_not_here(weft, wide_job):
    plan = json.loads(weft.run("plan", model=wide_job["model"], gpu="t4", json=True).stdout)
    assert (plan["dtype"], plan["memory_limit_bytes"]) == ("float32", 15e9)
    weights = plan["memory_bytes"]["weights"] / 4
    assert plan["seconds_at_peak_rate"] == approx(6 * weights * 8 * 256 / 8.1e12, rel=0.2)
    assert "h100" in weft.refusal("plan", model=wide_job["model"], gpu="h1000")


def test_a_plan_for_lora_counts_no_gradients_of_frozen_weights(weft, wide_job):
    def seconds(**settings):
        plan = weft.run("plan", model=wide_job["model"], gpu="t4", json=True, **settings)
        return json.loads(plan.stdout)["seconds_at_peak_rate"]

    assert seconds(lora_rank=2) / seconds() == approx(2 / 3, abs=0.04)


def test_a_plan_leaves_room_for_nccls_channels(weft, wide_job):
    def program(gpu, mesh):
        plan = weft.run("plan", model=wide_job["model"], gpu=gpu, devices=8, mesh=mesh, json=True)
        return json.loads(plan.stdout)["memory_bytes"]["program"]

    # As reported in github.com/NVIDIA/nccl/issues/1685 for all pairs of eight H100s.
    assert program("h100", "1,8,1,1") == approx(4.34e9, rel=0.02)
    assert program("h100", "1,4,2,1") > program("h100", "1,8,1,1")
    assert program("l4", "1,8,1,1") < 1.5e9
