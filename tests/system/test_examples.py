"""Each file in examples/, with a tiny model and a few rows in place of large ones."""

import math
import os
import subprocess
from pathlib import Path

import oracle
import pytest
from program import status_of
from tiny_models import random_examples, save_model, save_tokenizer
from transformers import AutoTokenizer

ROOT = Path(__file__).parents[2]
EXAMPLES = ROOT / "examples"
SMALL = {"chat.yaml": "chats", "lora.yaml": "chats", "qlora.yaml": "chats", "dpo.yaml": "pairs"}
LARGE = {
    "llama2-13b.yaml": {"nproc": 2},
    "gemma-2b-chat.yaml": {"dataset": EXAMPLES / "chats.jsonl", "dataset_train_split": "train"},
    "mistral-7b.yaml": {"nproc": 4},
}
SAMPLING = ["grpo.yaml", "distill.yaml", "tools.yaml"]


def test_every_example_is_tested_here():
    assert {path.name for path in EXAMPLES.glob("*.yaml")} == {
        *LARGE,
        *SMALL,
        *SAMPLING,
        "pretrain.yaml",
    }


@pytest.mark.parametrize(("name", "rows"), SMALL.items())
def test_an_example_with_its_own_rows_runs_on_a_tiny_model(weft, llama, name, rows):
    run = weft.train(
        EXAMPLES / name, model=llama, dataset=EXAMPLES / f"{rows}.jsonl", max_length=256
    )
    assert "warning" not in run.stderr
    assert run.series("loss")[-1] < run.series("loss")[3]


@pytest.mark.parametrize("name", LARGE)
@pytest.mark.slow_after(1)
def test_a_large_example_runs_on_a_tiny_model(weft, llama, name):
    small = {"model": llama, "dataset": weft.rows(random_examples(12)), "max_steps": 2}
    run = weft.train(EXAMPLES / name, **small | LARGE[name], eval_split=2)
    assert "note:" not in run.stderr
    assert status_of(run.folder) == "finished"
    assert len(run.series("loss")) == 2
    assert all(map(math.isfinite, run.series("loss") + run.series("eval_loss")))
    oracle.load(run.folder, strict=True)


@pytest.mark.parametrize("name", SAMPLING)
def test_an_example_that_samples_runs_on_a_tiny_model(weft, tmp_path, name):
    (tmp_path / "examples").symlink_to(EXAMPLES)
    model = save_tokenizer(
        save_model(tmp_path / "model", "llama_tied", max_position_embeddings=2048)
    )
    small = {"model": model, "max_steps": 2, "max_eval_samples": 2, "max_new_tokens": 4}
    own = {"distill.yaml": {"teacher_model": model}, "tools.yaml": {"chat_template": "chatml"}}
    run = weft.train(f"examples/{name}", **small, **own.get(name, {}))
    assert "note:" not in run.stderr
    assert run.series("completions/mean_length") == [pytest.approx(4, abs=0.3)] * 2
    assert len(run.series("eval_reward")) == 2


def test_the_pretraining_example_starts_from_the_checkout_alone(weft, tmp_path):
    for folder in ("examples", "src", "docs"):
        (tmp_path / folder).symlink_to(ROOT / folder)
    short = {"max_steps": 6, "warmup_steps": 1, "total_batch_size": 2, "max_eval_samples": 4}
    run = weft.train("examples/pretrain.yaml", **short)
    assert "warning" not in run.stderr
    assert run.series("loss")[0] == pytest.approx(math.log(257), abs=0.2)
    assert run.series("eval_loss")[0] < math.log(257) - 1
    oracle.load(run.folder, strict=True)
    assert AutoTokenizer.from_pretrained(run.folder).encode("é {\n") == list("é {\n".encode())


def test_the_slurm_script_requeues_by_another_files_output_dir(tmp_path):
    stand_ins = {
        "srun": 'echo "$@"; mkdir -p runs/llama2-13b; echo stopped > runs/llama2-13b/status.json',
        "squeue": "echo RUNNING",
        "scontrol": 'echo "$@"',
    }
    for name, script in stand_ins.items():
        (tmp_path / name).write_text(f"#!/bin/sh\n{script}\n")
        (tmp_path / name).chmod(0o755)
    job = EXAMPLES / "llama2-13b.yaml"
    printed = subprocess.check_output(
        ["bash", EXAMPLES / "train.slurm", job, "--seed", "1"],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path}:{os.environ['PATH']}", "SLURM_JOB_ID": "7"},
        text=True,
    )
    assert printed == f"--kill-on-bad-exit build/weft train {job} --seed 1\nrequeue 7\n"
