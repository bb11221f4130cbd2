"""The work that a step asks of a GPU, counted on a simulated one, and that saving it changes no
result."""

import json
import random
import subprocess
from collections import Counter
from itertools import pairwise

import oracle
import pytest
from measures import assert_identical_runs
from pytest import approx
from tiny_models import LLAMA, VOCABULARY, save_model

# No two of these, or of the sizes that follow from them, are equal.
HIDDEN, MLP, LENGTH, RANK = 48, 136, 128, 8
STEP = {"dtype": "bfloat16", "total_batch_size": 4, "save_strategy": "no"}


@pytest.fixture
def examples():
    rows = [random.Random(row).choices(range(VOCABULARY), k=LENGTH) for row in range(12)]
    return [{"input_ids": ids, "labels": ids} for ids in rows]


@pytest.fixture
def job(weft, examples):
    return STEP | {"model": model_with(weft, layers=2), "dataset": weft.rows(examples)}


def model_with(weft, layers):
    sizes = {"hidden_size": HIDDEN, "intermediate_size": MLP, "head_dim": 16}
    return save_model(weft.folder / f"model{layers}", "llama", **sizes, num_hidden_layers=layers)


def last_step(gpus):
    """The trace from the end of one optimizer step to the end of the next."""
    trace = gpus.trace()
    kinds = [(index, line[0]) for index, line in enumerate(trace) if line[0] in ("update", "wait")]
    ends = [
        end for (_, before), (end, kind) in pairwise(kinds) if (before, kind) == ("update", "wait")
    ]
    return trace[ends[-2] : ends[-1]]


def matmuls(gpus):
    """Each as the type of its factors, that of its result, and m, n and k."""
    return [(*line[1:3], *map(int, line[3:])) for line in last_step(gpus) if line[0] == "matmul"]


def test_rows_of_one_length_take_cudnn_where_pytorch_would_and_give_transformers_losses(
    gpus, job, examples
):
    expected = oracle.train(oracle.load(job["model"]), examples, 4, 3, 1e-3)
    for capability, asked, kernel in [
        (90, "auto", "cudnn"),
        (90, "flash", "flash"),
        (80, "auto", "flash"),
    ]:
        run = gpus.install(capability=capability).train(
            **job, learning_rate=1e-3, attn_mechanism=asked
        )
        assert ("or cuDNN's" in run.stderr) == (kernel == "cudnn")
        calls = [line[1] for line in last_step(gpus) if line[0] == "attention"]
        assert [kernel in call for call in calls] == [True] * 4
        assert run.series("loss") == approx(expected["loss"], rel=2**-8)
        assert run.series("grad_norm") == approx(expected["grad_norm"], rel=2**-5)


def test_cudnn_is_checked_at_the_models_head_size_and_its_error_is_shown(gpus, job):
    run = gpus.install(name="H100 with a faulty cuDNN", WEFT_SIMULATED_CUDNN_FAULT="16").train(
        **job
    )
    assert "the kernel for cuDNN attention fails: cuDNN has no engine for this." in run.stderr
    assert "replaced by flash attention" in run.stderr
    calls = [line[1] for line in last_step(gpus) if line[0] == "attention"]
    assert ["flash" in call for call in calls] == [True] * 4


@pytest.mark.parametrize("dropout", [0, 0.1])
@pytest.mark.slow_after(1)
def test_lora_runs_in_bfloat16_and_computes_no_gradient_of_a_frozen_weight(
    weft, gpus, job, dropout
):
    job |= {"lora_rank": RANK, "lora_dropout": dropout, "learning_rate": 1e-2}
    run = gpus.train(**job)
    assert {factors for factors, *_ in matmuls(gpus)} == {"BFloat16"}
    # Seven modules in each of two blocks, with an A and a B.
    gradients = [
        (m, n) for _, result, m, n, k in matmuls(gpus) if result == "Float" and k == 4 * LENGTH
    ]
    assert [RANK in shape for shape in gradients] == [True] * 28
    on_cpu = weft.train(**job | {"dtype": "float32"})
    assert run.series("loss") == approx(on_cpu.series("loss"), rel=2**-8)
    assert run.series("grad_norm") == approx(on_cpu.series("grad_norm"), rel=2**-5)


def test_logits_are_written_in_bfloat16(gpus, job):
    gpus.train(**job)
    targets = 4 * (LENGTH - 1)
    types = [result for _, result, m, n, _ in matmuls(gpus) if (m, n) == (VOCABULARY, targets)]
    assert types == ["BFloat16"]


def test_blocks_neither_add_nor_convert_the_residual_stream_in_passes_of_their_own(weft, gpus, job):
    def passes(layers):
        gpus.train(**job | {"model": model_with(weft, layers)})
        return Counter(
            line[0] for line in last_step(gpus) if line[1:] == [str(4 * LENGTH * HIDDEN)]
        )

    assert passes(1)["add"] == 1
    assert passes(4) == passes(1)


@pytest.mark.parametrize("mesh", ["1,1,1,1", "2,2,1,1"])
@pytest.mark.slow_after(1)
def test_weights_are_converted_once_a_step_with_the_same_results(gpus, job, mesh):
    def converted(rows_at_once):
        run = gpus.install(4).train(
            **job | {"total_batch_size": 8}, max_steps=3, micro_batch_size=rows_at_once, mesh=mesh
        )
        # Each block's gate and up, of which fsdp gives a rank half.
        size = 2 * MLP * HIDDEN // int(mesh.split(",")[1])
        return run, last_step(gpus).count(["convert", str(size)])

    run, count = converted(1)
    assert "keeps the weights in bfloat16 too" in run.stderr
    assert count == converted(2)[1] == 2
    # Weights that are offloaded have no such copy.
    assert_identical_runs(
        run,
        gpus.train(
            **job | {"total_batch_size": 8},
            max_steps=3,
            micro_batch_size=1,
            mesh=mesh,
            offload="all",
        ),
    )


def wide_config(weft, **changes):
    config = LLAMA | {"hidden_size": 128, "intermediate_size": 768, "num_attention_heads": 4}
    (weft.folder / "config.json").write_text(json.dumps(config | changes))
    return weft.folder / "config.json"


def plan_and_train(weft, gpus, memory, **settings):
    """Returns the plan, which the allocator's peak must bear out."""
    settings |= STEP | {"max_length": 256, "micro_batch_size": 4}
    plan = json.loads(gpus.install(memory=memory).run("plan", **settings, json=True).stdout)
    rows = weft.rows({"input_ids": list(range(row, row + 256))} for row in range(8))
    run = gpus.train(**settings, dataset=rows)
    planned = plan["peak_memory_bytes"] - plan["memory_bytes"]["program"]
    assert 0.8 <= run.series("peak_memory_bytes")[-1] / planned <= 1.02
    return plan


@pytest.mark.slow
def test_activations_are_computed_again_only_where_memory_needs_it(weft, gpus):
    model = wide_config(weft, num_hidden_layers=6)
    plans = [plan_and_train(weft, gpus, 8e9, model=model)]
    launches = last_step(gpus).count(["program"])
    # The plan leaves 5% free.
    plans.append(
        plan_and_train(weft, gpus, (plans[0]["peak_memory_bytes"] - 8e6) / 0.95, model=model)
    )
    # Two norms and an activation in each block.
    assert last_step(gpus).count(["program"]) == launches + 3 * 6
    plans.append(
        plan_and_train(weft, gpus, (plans[0]["peak_memory_bytes"] - 30e6) / 0.95, model=model)
    )
    assert [plan["keeps_matmul_inputs"] for plan in plans[:2]] == [True, False]
    assert [plan["recomputed_blocks"] > 0 for plan in plans] == [False, False, True]


@pytest.mark.parametrize("quantized", [False, True])
def test_the_plan_counts_loras_dropout(weft, gpus, quantized):
    settings = {"lora_rank": RANK, "lora_dropout": 0.1, "load_in_4bit": quantized}
    plan = plan_and_train(weft, gpus, 8e9, model=wide_config(weft), **settings)
    assert plan["recomputed_blocks"] == 0


@pytest.mark.slow
def test_the_kernels_own_launch_code_is_right_and_has_no_race_on_threads_of_the_host(build):
    result = subprocess.run(
        [build / "kernels_on_threads"], capture_output=True, text=True, timeout=300, check=False
    )
    assert result.returncode == 0, result.stdout + result.stderr
    assert "cross-entropy, BFloat16: ok" in result.stdout


def test_the_host_does_not_wait_for_the_routing_where_the_grouped_matmul_runs(
    weft, gpus, job, examples
):
    job["model"] = save_model(weft.folder / "moe", "mixtral", hidden_size=48, intermediate_size=40)
    expected = oracle.train(oracle.load(job["model"]), examples, 4, 3, 1e-3)

    def waits_in_passes(capability):
        run = gpus.install(capability=capability).train(**job, learning_rate=1e-3)
        assert run.series("loss") == approx(expected["loss"], rel=2**-8)
        assert run.series("grad_norm") == approx(expected["grad_norm"], rel=2**-5)
        kinds = [line[0] for line in last_step(gpus)]
        return kinds[kinds.index("attention") : kinds.index("update")].count("wait")

    assert waits_in_passes(90) == 0
    assert waits_in_passes(80) == LLAMA["num_hidden_layers"]
