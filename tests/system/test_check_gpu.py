"""scripts/check_gpu, on a simulated GPU."""

import importlib
import json
import subprocess
import sys
import zipfile
from pathlib import Path

import oracle
import pytest
import torch
from current_families import CURRENT_FAMILIES, RECURRENT
from pytest import approx
from test_dpo import make_pairs, train_with_trl
from test_qlora import save_rounded
from tiny_models import FAMILIES, save_model

SCRIPT = Path(__file__).parents[2] / "scripts/check_gpu"
pytestmark = pytest.mark.slow


@pytest.fixture
def module(monkeypatch):
    monkeypatch.syspath_prepend(SCRIPT)
    return importlib.import_module


def run_script(gpus, *arguments, status):
    command = [sys.executable, SCRIPT, "--out", gpus.folder / "results", *arguments]
    environment = gpus.environment | {"WEFT_BUILD": str(gpus.program.parent)}
    result = subprocess.run(
        command, env=environment, capture_output=True, text=True, timeout=500, check=False
    )
    assert result.returncode == status, result.stdout + result.stderr
    return result


def check(gpus, *arguments, status):
    """Returns each case's entry in report.json, by stage."""
    result = run_script(gpus, "--simulate", "--no-compile", *arguments, status=status)
    assert (gpus.folder / "results/summary.txt").read_text() == result.stdout
    report = json.loads((gpus.folder / "results/report.json").read_text())
    assert report["passed"] == (status == 0)
    return report["stages"]


def statuses(stages):
    return {stage: [case["status"] for case in cases.values()] for stage, cases in stages.items()}


def test_each_stage_passes(gpus):
    cases = "kernels|^QLoRA, float32|^DPO, float32|^offloaded|offload all, bfloat16|tight|^fsdp"
    cases += "|long rows|^lfm2, bfloat16|^samples|^batch size 1$"
    stages = check(gpus, "--cases", cases + "|^(weft|PyTorch|profile), bfloat16", status=0)
    counts = {"doctor": 1, "parity": 2, "resume": 1, "offload": 1, "memory": 1, "nccl": 1}
    counts |= {"recurrent": 3, "generation": 3, "speed": 3, "decoding": 1}
    assert statuses(stages) == {stage: ["ok"] * count for stage, count in counts.items()}
    ours, theirs = (stages["speed"][f"{side}, bfloat16 weights"] for side in ("weft", "PyTorch"))
    (eager,) = theirs["figures"]["runs"]
    ratio = ours["figures"]["tokens_per_second"] / eager["tokens_per_second"]
    assert f"weft is {ratio:.2f} ×" in theirs["text"]
    log = (gpus.folder / "results/log.txt").read_text()
    assert f"qwen2, {eager['trained_weights']:,} parameters" in log


def test_a_wrong_kernel_fails_even_where_weft_replaces_it(gpus):
    gpus.install(WEFT_SIMULATED_FAULT="0")
    stages = check(gpus, "--cases", "kernels|weft, LoRA$", status=1)
    assert statuses(stages) == {"doctor": ["FAILED"], "speed": ["FAILED"]}
    for case in (stages["doctor"]["kernels"], stages["speed"]["weft, LoRA"]):
        assert "the kernel for RoPE" in case["text"]


def test_a_hang_ends_at_the_deadline_with_its_output_kept(gpus):
    gpus.install(2, WEFT_SIMULATED_HANG="0")
    stages = check(gpus, "--cases", "^fsdp|weft, LoRA$", "--minutes", "0.04", status=1)
    assert statuses(stages) == {"nccl": ["CUT OFF"], "speed": ["NOT RUN"]}
    assert "--process_id=1" in (gpus.folder / "results/log.txt").read_text()


def test_a_wheels_program_is_run_and_must_say_that_it_used_a_gpu(gpus, tmp_path):
    (tmp_path / "nvidia-smi").write_text("#!/bin/sh\necho 'NVIDIA H100, 81559, 9.0'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    gpus.install(PATH=f"{tmp_path}:{gpus.environment['PATH']}")
    wheel = tmp_path / "weft_trainer-0-py3-none-any.whl"
    assert "./run wheel dist --torch" in run_script(gpus, "--wheel", wheel, status=1).stderr

    program = zipfile.ZipInfo("weft/native")
    program.external_attr = 0o755 << 16
    with zipfile.ZipFile(wheel, "w") as archive:
        archive.writestr(program, "#!/bin/sh\necho 'mesh  1 process, on the CPU (AVX2)' >&2\n")
        archive.writestr("weft/__init__.py", "")
        launcher = "import os, weft\nos.execv(weft.__path__[0] + '/native', ['weft'])"
        archive.writestr("weft/__main__.py", launcher)
    result = run_script(gpus, "--wheel", wheel, "--cases", "kernels|all, float32", status=1)
    assert result.stdout.count("FAILED  ") == 2
    assert "on the CPU (AVX2)" in result.stdout


@pytest.mark.parametrize(
    ("losses", "status"),
    [([2, 1.00009], "ok"), ([2, 1.00011], "FAILED"), ([2, None], "FAILED"), ([2], "FAILED")],
)
def test_a_loss_that_is_off_missing_or_not_finite_fails(module, losses, status):
    expected = {"loss": [2, 1], "grad_norm": [3, 4]}
    finding = module("comparison").compare(expected | {"loss": losses}, expected, "float32")
    assert finding.status == status


def test_every_family_is_checked(module):
    parity = module("stages.parity")
    assert set(parity.FAMILIES) == set(FAMILIES)
    assert set(module("stages.recurrent").FAMILIES) == set(RECURRENT)
    assert set(parity.CURRENT_FAMILIES) == set(CURRENT_FAMILIES) - set(RECURRENT)


def test_the_nf4_reference_is_bitsandbytes(module, tmp_path):
    found = module("references").load(save_model(tmp_path / "base", "linear"), None, in_nf4=True)
    expected = oracle.load(save_rounded(tmp_path / "rounded", "linear")).state_dict()
    for name, weight in found.state_dict().items():
        assert torch.equal(weight, expected[name]), name


def test_the_dpo_reference_is_trls(module, weft, llama, tmp_path):
    pairs = make_pairs("text", 3)
    sides = weft.examples(model=llama, dataset=weft.rows(pairs), max_length=40)
    found = module("references").train_dpo(oracle.load(llama), sides, 5, 1e-4)
    theirs = train_with_trl(oracle.load(llama), llama, pairs, tmp_path)
    for metric, values in found.items():
        assert values == approx([line[metric] for line in theirs], rel=1e-4), metric
