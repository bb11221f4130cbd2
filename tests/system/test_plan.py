"""`weft plan` knows beforehand what a job takes, and `auto` keeps it within its limit."""

import json
import random
import re
import resource
import subprocess

import pytest
from hub_server import Hub
from program import flags
from pytest import approx

# Small enough to train in a second, and large enough that its tensors outweigh the program.
SMALL = {
    "model_type": "llama",
    "vocab_size": 8192,
    "hidden_size": 128,
    "intermediate_size": 1024,
    "num_hidden_layers": 6,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
}
DELTA_NET = {"linear_num_value_heads": 4}
SHARED_KEYS = {"layer_types": ["full_attention"] * 6, "num_kv_shared_layers": 3}
LATENT = {"q_lora_rank": 96, "n_routed_experts": 16, "moe_intermediate_size": 64}
LLAMA_8B = {
    "model_type": "llama",
    "vocab_size": 128256,
    "hidden_size": 4096,
    "intermediate_size": 14336,
    "num_hidden_layers": 32,
    "num_attention_heads": 32,
    "num_key_value_heads": 8,
    "max_position_embeddings": 8192,
    "torch_dtype": "bfloat16",
}
WEIGHTS_8B = 8_030_261_248  # as its model card says


def config(weft, fields):
    path = weft.folder / f"config{next(weft.numbers)}.json"
    path.write_text(json.dumps(fields))
    return path


def plan(weft, *arguments, **settings):
    return json.loads(weft.run("plan", *arguments, "--json", **settings).stdout)


def job(weft, lengths, fields=SMALL, **settings):
    draw = random.Random(0)
    rows = [{"input_ids": draw.choices(range(fields["vocab_size"]), k=n)} for n in lengths]
    return {
        "model": config(weft, fields),
        "dataset": weft.rows(rows),
        "max_length": max(lengths),
        "total_batch_size": len(lengths),
        "dtype": "float32",
        "max_steps": 2,
    } | settings


def peak_of(run):
    return max(run.series("peak_memory_bytes"))


@pytest.fixture
def idle_peak(weft):
    """What the program takes by itself, which is most of a small job and varies with the kernel's
    way of mapping libraries."""
    fields = SMALL | {"vocab_size": 8, "intermediate_size": 8, "num_hidden_layers": 1}
    return peak_of(weft.train(**job(weft, [4], fields)))


@pytest.mark.parametrize(
    ("settings", "weights", "gradients", "optimizer"),
    [
        ({}, 4, 4, 8),
        ({"param_dtype": "bfloat16", "optimizer": "lion"}, 2, 4, 2),
        ({"mesh": "1,4,2,1"}, 4 / 8, 4 / 8, 8 / 8),
        ({"mesh": "4,2,1,1"}, 4 / 2, 4 / 2, 8 / 8),
        ({"mesh": "1,8,1,1", "partition_rules": '[[".*", [null]]]'}, 4, 4, 8 / 8),
    ],
)
def test_a_plan_counts_bytes_by_category(weft, settings, weights, gradients, optimizer):
    found = plan(weft, model=config(weft, LLAMA_8B), memory_limit="1TB", **settings)
    memory = found["memory_bytes"]
    sizes = [memory[name] / WEIGHTS_8B for name in ("weights", "gradients", "optimizer")]
    assert sizes == approx([weights, gradients, optimizer], rel=1e-3)
    assert found["peak_memory_bytes"] == approx(sum(memory.values()), abs=6)
    assert found["disk_bytes"]["model"] == 2 * WEIGHTS_8B
    assert found["fits"]


@pytest.mark.parametrize(
    ("fields", "settings"),
    [
        ({}, {}),
        ({}, {"dtype": "bfloat16", "gradient_checkpointing": "everything_saveable"}),
        ({}, {"gradient_checkpointing": True, "loss_chunk": 2048}),
        ({}, {"lora_rank": 8, "load_in_4bit": True}),
        ({"vocab_size": 65536}, {"nproc": 2, "loss_chunk": 64}),
        ({}, {"nproc": 4, "mesh": "1,1,2,2"}),
        ({"model_type": "mixtral", "num_local_experts": 4, "intermediate_size": 512}, {}),
        ({"model_type": "olmo2"}, {}),
        ({"model_type": "qwen3_5_text", "head_dim": 32, "linear_num_key_heads": 2} | DELTA_NET, {}),
        ({"model_type": "falcon_h1", "mamba_n_heads": 16, "mamba_rms_norm": True}, {}),
        ({"model_type": "lfm2", "full_attn_idxs": [2], "hidden_size": 512}, {}),
        ({"model_type": "gemma4_text", "vocab_size_per_layer_input": 8192} | SHARED_KEYS, {}),
        ({"model_type": "gpt_oss", "num_local_experts": 8, "intermediate_size": 256}, {}),
        ({"model_type": "deepseek_v3", "num_key_value_heads": 4} | LATENT, {}),
    ],
)
@pytest.mark.measures
@pytest.mark.slow_after(1)
def test_the_planned_peak_is_within_a_tenth_of_the_measured(weft, idle_peak, fields, settings):
    settings = job(weft, [512] * 4, SMALL | fields, **settings)
    planned = plan(weft, **settings)
    tensors = planned["peak_memory_bytes"] - planned["memory_bytes"]["program"]
    assert tensors + idle_peak == approx(peak_of(weft.train(**settings)), rel=0.1)
    assert planned["memory_bytes"]["program"] == approx(idle_peak, rel=0.3)


@pytest.mark.parametrize("mesh", ["2,1,1,1", "1,2,1,1", "1,1,2,1", "1,1,1,2"])
@pytest.mark.slow
def test_the_planned_traffic_is_what_the_ranks_write(weft, mesh):
    fields = SMALL | {"vocab_size": 1024, "intermediate_size": 256}
    settings = job(
        weft, [128] * 4, fields, nproc=2, mesh=mesh, micro_batch_size=1, save_strategy="no"
    )

    def written(updates):
        """Linux adds what a process has written to its parent's count."""
        command = weft.command("train", **settings | {"max_steps": updates})
        shell = ["sh", "-c", '"$@" && cat /proc/$$/io', "sh", *command]
        text = subprocess.check_output(shell, cwd=weft.folder, env=weft.environment, text=True)
        return int(re.search(r"wchar: (\d+)", text)[1])

    written(1)  # for the cache of tokens
    traffic = plan(weft, **settings)["traffic_bytes"]
    assert [axis for axis, size in traffic.items() if size] == [list(traffic)[mesh.index("2") // 2]]
    assert sum(traffic.values()) == approx((written(4) - written(2)) / 2 / 2, rel=0.03)


def test_meshes_are_ranked_and_the_flags_give_the_best(weft):
    model = config(weft, LLAMA_8B)
    found = plan(weft, model=model, devices=32, memory_limit="80GB", total_batch_size=256)
    meshes = found["meshes"]
    assert len({tuple(each["mesh"]) for each in meshes}) == 56  # 2⁵ in four factors
    assert found["mesh"] == meshes[0]["mesh"]
    fitting = [each["relative_time"] for each in meshes if each["peak_memory_bytes"] <= 80e9]
    assert fitting == sorted(fitting) == [each["relative_time"] for each in meshes[: len(fitting)]]
    again = plan(weft, *found["flags"].split(), model=model, devices=32)
    assert (again["mesh"], again["peak_memory_bytes"]) == (
        found["mesh"],
        found["peak_memory_bytes"],
    )
    assert plan(weft, model=model, devices=32, mesh="1,-1,1,1")["mesh"] == [1, 32, 1, 1]
    assert "needs 6 processes" in weft.refusal("plan", model=model, devices=32, mesh="1,2,3,1")


def test_a_single_row_is_not_left_to_one_device(weft):
    settings = {"devices": 8, "memory_limit": "80GB", "total_batch_size": 1, "max_length": 8192}
    assert plan(weft, model=config(weft, LLAMA_8B), **settings)["mesh"][:2] == [1, 1]


@pytest.mark.parametrize("more", [{}, {"devices": 2}])
@pytest.mark.slow_after(1)
def test_each_remedy_makes_the_job_fit(weft, more):
    settings = [*flags({"model": config(weft, LLAMA_8B), "memory_limit": "60GB"} | more)]
    found = plan(weft, *settings)
    assert not found["fits"]
    assert len(found["remedies"]) >= 3
    for remedy in found["remedies"]:
        mended = plan(weft, *settings, *remedy["flags"].split())
        assert mended["fits"]
        if not more:  # which would choose the mesh afresh
            assert mended["peak_memory_bytes"] == approx(remedy["peak_memory_bytes"], rel=0.01)
    assert "--lora_rank 16" in weft.run("plan", *settings).stdout


def test_auto_gives_up_speed_only_as_memory_runs_short(weft):
    settings = {"model": config(weft, LLAMA_8B), "max_length": 1024, "lora_rank": 8}
    settings |= {"nproc": 2, "mesh": "2,1,1,1"}
    plans = [plan(weft, **settings, memory_limit=f"{size}GB") for size in [32, *range(26, 16, -1)]]
    assert (plans[0]["micro_batch_tokens"], plans[0]["recomputed_blocks"]) == (2048, 0)
    assert any(
        each["micro_batch_tokens"] == 1024 and not each["recomputed_blocks"] for each in plans
    )
    blocks = [each["recomputed_blocks"] for each in plans]
    assert blocks == sorted(blocks)
    assert any(0 < count < 32 for count in blocks)
    for each in plans:
        assert each["fits"] == (each["peak_memory_bytes"] <= each["memory_limit_bytes"])


@pytest.mark.parametrize("nproc", [1, 2])
@pytest.mark.measures
@pytest.mark.slow
def test_a_limited_run_stays_within_its_limit_and_has_the_same_losses(weft, nproc):
    lengths = [1500, 650, 300, 20]
    settings = job(weft, lengths, save_steps=1, nproc=nproc, eval_split=0)
    free = weft.train(**settings)
    limit = (int(re.search(r"(?m)^memory +(\d+) MB", free.stderr)[1]) - 70) * 10**6
    held = weft.train(**settings, memory_limit=limit)
    assert re.search(r"recomputes [1-5] of 6 blocks", held.stderr), held.stderr
    assert peak_of(held) <= min(limit, peak_of(free) - 20e6)
    for name in ("loss", "grad_norm"):
        assert held.series(name) == approx(free.series(name), rel=1e-5)


def test_a_run_that_resumes_on_fewer_ranks_is_planned_for_its_own_updates(weft):
    fields = SMALL | {"vocab_size": 8, "intermediate_size": 8}
    settings = job(weft, [16] * 8, fields, per_device_train_batch_size=2, output_dir="out")
    del settings["total_batch_size"]
    weft.run("train", **settings, nproc=2)
    assert (
        "at most 64 tokens per micro-batch"
        in weft.run("train", **settings | {"max_steps": 3}).stderr
    )


@pytest.mark.parametrize(
    ("word", "size"), [("2G", 2**31), ("2GB", 2e9), ("512m", 2**29), ("0", None), ("off", None)]
)
def test_the_ways_to_write_a_limit(weft, word, size):
    found = plan(weft, model=config(weft, SMALL), memory_limit=word)
    assert found["memory_limit_bytes"] == size if size else "memory_limit" not in found["flags"]


def test_a_file_named_like_a_lack_of_memory_is_not_taken_for_one(weft):
    message = weft.refusal("train", model=config(weft, SMALL), dataset="out_of_memory.jsonl")
    assert "out_of_memory.jsonl" in message


@pytest.mark.measures
def test_settings_that_are_given_hold_and_the_refusal_names_them(weft):
    settings = job(weft, [512] * 8, micro_batch_size=8, gradient_checkpointing=False)
    message = weft.refusal("train", **settings, memory_limit="400MB")
    assert "memory_limit is 400 MB" in message
    assert "--micro_batch_size auto --gradient_checkpointing auto" in message
    assert not (weft.folder / "runs").exists()


def test_planning_and_refusing_download_no_weights(weft):
    files = {"config.json": json.dumps(LLAMA_8B).encode(), "model.safetensors": bytes(100)}
    with Hub() as hub:
        hub.publish("owner/large", files)
        weft.environment = hub.environment(weft.folder / "hf")
        settings = job(weft, [8], model="owner/large", memory_limit="1GB")
        assert not plan(weft, **settings)["fits"]
        assert "It would fit with" in weft.refusal("train", **settings)
        assert {name for name, _ in hub.downloads} == {"config.json"}


def test_ranks_on_one_host_share_its_memory(weft):
    def limit(nproc):
        log = weft.train(**job(weft, [4, 4], SMALL | {"vocab_size": 8}, nproc=nproc)).stderr
        size, unit = re.search(r"within the ([\d.]+) (\w)B that is free", log).groups()
        return float(size) * {"M": 1e6, "G": 1e9, "T": 1e12}[unit]

    assert limit(3) == approx(limit(1) / 3, rel=0.3)  # Other tests come and go.


@pytest.mark.measures
@pytest.mark.slow
def test_running_out_of_memory_all_the_same_gives_advice(weft, has_cuda):
    addresses = 2_900_000_000 + has_cuda * 2_300_000_000  # CUDA's libraries take those
    settings = job(weft, [2048] * 2, SMALL | {"vocab_size": 2**18}, loss_chunk=2048)
    result = subprocess.run(
        weft.command("train", **settings),
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_AS, (addresses, addresses)),
        cwd=weft.folder,
        env=weft.environment | {"OMP_NUM_THREADS": "2"},
        capture_output=True,
        text=True,
        check=False,
    )
    assert result.returncode == 1, result.stderr
    assert "error: out of memory" in result.stderr
    assert "--loss_chunk auto" in result.stderr
    assert "frame" not in result.stderr


def test_the_profile_adds_up_by_kernel_and_by_collective(weft):
    settings = job(weft, [64] * 4, nproc=4, mesh="1,2,2,1", max_steps=3, output_dir="out")
    table = weft.run("train", "--profile", **settings).stdout
    found = re.findall(r"(?m)^(\S.*?) {2,}([\d,]*) +([\d.]+) +[\d.]+%$", table)
    lines = {name: (calls, float(ms)) for name, calls, ms in found}
    _, whole = lines.pop("step")
    assert sum(ms for _, ms in lines.values()) == approx(whole, abs=2)
    metrics = (weft.folder / "out/metrics.jsonl").read_text().splitlines()
    assert whole <= 500 * sum(json.loads(line)["step_time"] for line in metrics[1:]) + 100
    assert lines["attention, backward"][0] == "6"
    assert lines["matmul, weight gradient"][0] == "24"
    # Two a block each way, the embedding's, and the head's.
    assert lines["summing activations"][0] == "26"
    assert {"gathering weights", "reducing gradients", "AdamW"} < set(lines)


def test_dtype_auto_is_float32_for_a_model_whose_gradient_bfloat16_would_lose(weft):
    neox = {"model_type": "gpt_neox", "hidden_size": 64, "num_attention_heads": 2}
    neox |= {"num_hidden_layers": 1, "intermediate_size": 64, "vocab_size": 64}
    for stored, computed in {"float16": "float32", "bfloat16": "bfloat16"}.items():
        model = config(weft, neox | {"torch_dtype": stored})
        assert f"--dtype {computed}" in weft.run("plan", model=model, devices=1, gpu="h100").stdout
