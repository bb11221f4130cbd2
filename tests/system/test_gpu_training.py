"""Training on simulated GPUs gives what it gives on the CPU."""

import itertools
from ast import literal_eval

import pytest
import torch
from measures import assert_identical_runs, assert_same_run
from pytest import approx
from tiny_models import random_examples, save_model, save_tokenizer

TRAINING = {"total_batch_size": 4, "micro_batch_size": 2, "max_steps": 3, "learning_rate": 3e-3}
TYPES = {"Float": torch.float32, "BFloat16": torch.bfloat16, "Int": torch.int32}
TYPES |= {"Long": torch.int64, "UInt64": torch.uint64}


@pytest.fixture
def job(weft, llama):
    dataset = weft.rows(random_examples(9))
    return TRAINING | {"model": llama, "dataset": dataset, "eval_dataset": dataset}


def pairs():
    rows = [example["input_ids"] for example in random_examples(12, longest=20)]
    return [
        {"prompt": " ".join(map(str, row[:1])), "chosen": str(row[1:]), "rejected": str(other)}
        for row, other in zip(rows[::2], rows[1::2], strict=True)
    ]


@pytest.mark.parametrize(
    ("family", "mesh"),
    [
        ("gpt2", "1,1,1,1"),
        ("gemma2", "1,1,1,2"),
        ("falcon_alibi", "1,1,2,1"),
        ("mixtral", "2,1,1,1"),
        ("qwen3", "1,2,2,1"),
        ("longrope", "1,1,1,3"),
    ],
)
@pytest.mark.slow_after(1)
def test_a_family_on_a_mesh_gives_the_cpus_losses(weft, gpus, job, family, mesh):
    job["model"] = save_model(weft.folder / "model", family)
    assert_same_run(gpus.install(4).train(**job, mesh=mesh), weft.train(**job))


@pytest.mark.parametrize(
    "settings",
    [
        {"optimizer": "adafactor", "gradient_checkpointing": True},
        {"optimizer": "lion", "learning_rate": 1e-4, "packing": True, "max_length": 80},
        {"lora_rank": 3, "lora_dropout": 0.2, "load_in_4bit": True},
    ],
    ids=["adafactor", "lion", "qlora"],
)
@pytest.mark.slow_after(1)
def test_other_ways_to_train_give_the_cpus_losses(weft, gpus, job, settings):
    assert_same_run(gpus.install(2).train(**job | settings), weft.train(**job | settings))


def test_dpo_gives_the_cpus_losses(weft, gpus, job):
    job["dataset"] = job["eval_dataset"] = weft.rows(pairs())
    job["learning_rate"] = 1e-4
    assert_same_run(gpus.install(2).train(**job), weft.train(**job))


@pytest.mark.parametrize(
    "settings",
    [
        {"mesh": "1,1,1,1", "dtype": "bfloat16", "param_dtype": "bfloat16"},
        {"mesh": "2,2,1,1", "save_steps": 1},
        {"mesh": "2,1,1,1", "optimizer": "adafactor"},
    ],
    ids=["alone", "hybrid", "adafactor"],
)
@pytest.mark.slow
def test_offload_leaves_the_run_as_it_is(gpus, job, settings):
    gpus.install(4)
    runs = [gpus.train(**job, **settings, offload=level) for level in ("none", "optimizer", "all")]
    for run in runs[1:]:
        assert_identical_runs(run, runs[0])
    assert "of weights and optimizer state to the host" in runs[2].stderr
    fetched = {line[1] for line in gpus.trace() if line[0] == "upload"}
    returned = {line[1] for line in gpus.trace() if line[0] == "download"}
    assert len(fetched - {"0"}) == 2, "the weights and the optimizer each have a stream"
    assert returned
    assert not returned & fetched


@pytest.mark.parametrize(
    "settings",
    [
        {"mesh": "1,1,1,1", "dtype": "bfloat16", "lora_rank": 2, "lora_dropout": 0.1},
        {"mesh": "1,2,2,1", "offload": "all"},
        {"mesh": "2,1,1,2", "dtype": "bfloat16", "gradient_checkpointing": True},
    ],
    ids=["lora", "offload", "ring"],
)
@pytest.mark.slow_after(1)
def test_the_host_waits_only_once_a_step_is_queued_with_the_next_batch(gpus, job, settings):
    del job["eval_dataset"]
    gpus.install(4).train(**job, **settings, save_strategy="no")
    trace = gpus.trace()
    kinds = [line[0] for line in trace if line[0] in ("program", "update", "wait")]
    stages = [kind for kind, _ in itertools.groupby(kinds)]
    assert stages[-9:] == ["program", "update", "wait"] * 3
    events = [(index, line[0]) for index, line in enumerate(trace) if line[0] in ("update", "wait")]
    steps = [
        (a[0], b[0]) for a, b in itertools.pairwise(events) if (a[1], b[1]) == ("update", "wait")
    ]
    before_wait = trace[slice(*steps[-2])]
    assert ["upload", "0"] in [line[:2] for line in before_wait]
    assert all(line[1] != "0" for line in trace if line[0] == "exchange")


@pytest.mark.parametrize("optimizer", ["adamw_8bit", "muon"])
@pytest.mark.slow
def test_lighter_optimizers_give_the_cpus_run(weft, gpus, job, optimizer):
    settings = job | {"optimizer": optimizer}
    run = gpus.install(4).train(**settings, mesh="2,1,2,1", offload="optimizer")
    assert run.series("loss") == approx(weft.train(**settings).series("loss"), rel=1e-4)


@pytest.mark.slow
def test_a_micro_batchs_nccl_calls_do_not_grow_with_the_ranks(gpus, tmp_path):
    sizes = {"hidden_size": 64, "intermediate_size": 32, "num_attention_heads": 4}
    model = save_model(tmp_path / "model", "llama_tied", **sizes, num_hidden_layers=3)
    settings = {"model": model, "dataset": gpus.rows(random_examples(64)), "max_steps": 1}
    settings |= {"micro_batch_size": 1, "save_strategy": "no", "dtype": "bfloat16"}

    def calls(ranks, micro_batches):
        gpus.install(ranks, CUDA_VISIBLE_DEVICES=",".join(map(str, range(ranks))))
        gpus.train(**settings, per_device_train_batch_size=micro_batches)
        return sum(int(line[2]) for line in gpus.trace() if line[0] == "exchange")

    # Two all-gathers and a reduce-scatter for each block, and one of each for embedding and head.
    assert [calls(ranks, 2) - calls(ranks, 1) for ranks in (2, 16)] == [3 * 3 + 2 * 2] * 2


def test_a_checkpoint_goes_from_gpus_to_the_cpu_and_back(weft, gpus, job):
    whole = weft.train(**job)
    first = gpus.install(2).train(**job, save_steps=1, save_total_limit=0, offload="optimizer")
    second = weft.train(**job, save_steps=1, resume=first.folder / "checkpoint-1")
    third = gpus.train(**job, mesh="1,1,2,1", offload="all", resume=second.folder / "checkpoint-2")
    assert third.series("loss")[-1] == approx(whole.series("loss")[-1], rel=1e-4)
    assert third.series("eval_loss") == approx(whole.series("eval_loss"), rel=1e-4)


def test_eval_and_generate_run_on_a_gpu(weft, gpus, job):
    settings = {"model": job["model"], "dataset": job["dataset"]}
    assert gpus.eval(**settings, offload="all") == approx(weft.eval(**settings), rel=1e-5)
    settings = {"model": job["model"], "prompt": "the cat", "max_new_tokens": 8, "dtype": "float32"}
    assert gpus.run("generate", **settings).stdout == weft.run("generate", **settings).stdout
    assert ["program"] in gpus.trace()


def on_meta(value):
    if not isinstance(value, tuple):
        return value
    kind, shape, strides = value
    return torch.empty_strided(shape, strides, dtype=TYPES[kind], device="meta")


@pytest.mark.parametrize(
    ("dtype", "kernel"), [("bfloat16", "flash"), ("float32", "efficient"), ("bfloat16", "cudnn")]
)
def test_attention_gets_the_shapes_that_pytorchs_meta_kernels_give(weft, gpus, job, dtype, kernel):
    model = save_model(weft.folder / "model", "mistral")
    if kernel == "cudnn":
        model = save_model(weft.folder / "model", "llama_untied")
        job["dataset"] = weft.rows({"input_ids": list(range(row, row + 128))} for row in range(4))
    gpus.train(**job | {"model": model, "max_steps": 1}, dtype=dtype)
    calls = [literal_eval(" ".join(line[1:])) for line in gpus.trace() if line[0] == "attention"]
    calls = [call for call in calls if kernel in call[0]]
    assert {name.endswith("backward") for name, _, _ in calls} == {False, True}
    for name, operands, results in calls[-8:]:
        operator = getattr(torch.ops.aten, name.removeprefix("aten::")).default
        names = [argument.name for argument in operator._schema.arguments]
        given = dict(zip(names, map(on_meta, operands), strict=False))
        if name.endswith("efficient_attention_backward"):
            del given["scale"], given["window_size"]  # Its meta kernel does not take these.
        count = 3 if name.endswith("backward") else 2
        for theirs, ours in zip(operator(**given)[:count], results[:count], strict=True):
            assert (theirs.dtype, list(theirs.shape)) == (TYPES[ours[0]], ours[1]), name


@pytest.mark.slow
@pytest.mark.parametrize("objective", ["grpo", "distill", "kto", "reward"])
def test_the_other_methods_give_the_cpus_steps(gpus, weft, llama, objective):
    rows = [
        {"prompt": "the" + " cat" * count, "chosen": " sat", "rejected": " is blue" * count}
        for count in range(1, 5)
    ]
    own = {
        "grpo": {"reward_funcs": "regex:[a-m]", "beta": 0.1, "lora_rank": 2, "max_new_tokens": 4},
        "distill": {"max_new_tokens": 4},
    }
    job = {"model": llama, "dataset": weft.rows(rows), "objective": objective, "max_steps": 2}
    job |= own.get(objective, {})
    if objective == "distill":
        job["teacher_model"] = save_tokenizer(save_model(weft.folder / "teacher", "gemma2"))
    run, single = gpus.train(**job), weft.train(**job)
    for metric in ("loss", "grad_norm"):
        assert run.series(metric) == approx(single.series(metric), rel=1e-3, abs=1e-6), metric
    assert min(run.series("grad_norm")) > 0
