"""The checkout itself: docs that come from code, the include order, and the choice of a build."""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


def test_the_settings_page_has_the_declared_table(weft):
    table = weft.run("--help-markdown").stdout
    assert table in (ROOT / "docs/settings.md").read_text(), "paste in `./run --help-markdown`"


def test_help_lists_only_the_commands_own_settings(weft):
    text = weft.run("generate", "--help").stdout
    assert "--top_p" in text
    assert "--learning_rate" not in text
    assert "The nearest is train" in weft.refusal("trian")


def test_help_leads_with_the_common_settings(weft):
    common, other = weft.run("train", "--help").stdout.split("Other settings:")
    flags = [re.findall(r"^  --(\w+)", part, re.MULTILINE) for part in (common, other)]
    assert {"model", "dataset", "learning_rate"} < set(flags[0])
    assert "adam_beta1" in flags[1]
    assert not set(flags[0]) & set(flags[1])


def test_an_include_against_the_order_is_found(tmp_path):
    (tmp_path / "CMakeLists.txt").write_text("weft_folder(base)\nweft_folder(cli)\n")
    for folder, header in [("base", "weft/cli/cli.h"), ("cli", "weft/base/log.h")]:
        (tmp_path / "src/weft" / folder).mkdir(parents=True)
        (tmp_path / "src/weft" / folder / "a.cpp").write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_includes.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True, check=False)
    assert result.returncode == 1
    assert [line.split(":")[0] for line in result.stderr.splitlines()] == ["src/weft/base/a.cpp"]


@pytest.mark.parametrize(
    ("drivers", "forced", "backend", "remark"),
    [
        ("580.65.06\n580.65.06", "", "cuda", ""),
        ("550.54.15", "", "cpu", "the NVIDIA driver is 550, and weft needs 580"),
        ("550.54.15", "cuda", "cuda", ""),
        ("590.44", "cpu", "cpu", ""),
        ("590.44", "rocm", "", "expected cpu, cuda or tpu"),
        ("590.44", "tpu", "tpu", ""),
    ],
)
def test_the_nvidia_driver_picks_the_build(tmp_path, drivers, forced, backend, remark):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\necho '{drivers}'\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    script = "set -euo pipefail; root=$PWD; source scripts/environment.sh; choose_backend"
    variables = {"PATH": f"{tmp_path}:{os.environ['PATH']}", "WEFT_BACKEND": forced}
    result = subprocess.run(
        ["bash", "-c", script], cwd=ROOT, env=variables, capture_output=True, text=True, check=False
    )
    assert result.stdout.strip() == backend
    assert remark in result.stderr if remark else not result.stderr
