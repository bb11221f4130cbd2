"""The wheel's choices and messages. bench/install.py builds and installs real wheels."""

import importlib.util
import os
import shutil
import subprocess
import venv
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet
import pytest
from program import Weft

ROOT = Path(__file__).parents[2]
CUDA_13 = "nvidia-nccl-cu13==2.28.9"
CHOOSE = """
import sys, variant
print(variant.choose_variant(dict(pair.split("=") for pair in sys.argv[1:])).local_version)
"""
# As pip isolates a build.
HIDE_SITE = "import sys; sys.path = [each for each in sys.path if 'site-packages' not in each]"


def run(*command, **options):
    return subprocess.run(command, capture_output=True, text=True, check=False, **options)


def add_torch(site, version, requirement=CUDA_13):
    info = site / f"torch-{version}.dist-info"
    info.mkdir(parents=True)
    fields = f"Name: torch\nVersion: {version}\nRequires-Dist: {requirement}\n"
    (info / "METADATA").write_text(f"Metadata-Version: 2.1\n{fields}")
    for library in ("torch/lib/libtorch_cuda.so", "nvidia/cu13/lib/libcudart.so.13"):
        (site / library).parent.mkdir(parents=True)
        (site / library).touch()


class Venv:
    def __init__(self, folder):
        venv.create(folder, symlinks=True)
        self.folder, self.python = folder, folder / "bin/python"
        (self.site,) = {each.resolve() for each in folder.glob("lib/python*[0-9]/site-packages")}

    def choose(self, *settings):
        (self.folder / "sitecustomize.py").write_text(HIDE_SITE)
        variables = {"PYTHONPATH": f"{self.folder}:{ROOT / 'scripts/wheel'}"}
        return run(self.python, "-B", "-c", CHOOSE, *settings, env=variables)


@pytest.fixture
def target(tmp_path):
    return Venv(tmp_path / "venv")


@pytest.mark.parametrize(
    ("installed", "settings", "chosen"),
    [
        (None, [], "torch2.14.1"),
        ("2.11.0", [], "torch2.11.0"),
        ("2.12.1+cu130", [], "torch2.12.1"),
        ("2.13.0", ["minimal=true"], "torch2.13.0.minimal"),
        ("2.10.0", ["torch=2.14.0"], "torch2.14.0"),
    ],
)
def test_the_build_is_for_the_named_or_else_the_installed_torch(
    target, installed, settings, chosen
):
    if installed:
        add_torch(target.site, installed)
    assert target.choose(*settings).stdout == f"{chosen}\n"


@pytest.mark.parametrize(
    ("installed", "requirement", "cause"),
    [
        ("2.10.0", "nvidia-nccl-cu12", "that release is not supported"),
        ("2.15.0", CUDA_13, "that release is not supported"),
        ("2.11.0a0+eb65b36914.nv26.2", "sympy", "pre-release"),
        ("2.14.0.dev20260701+cu130", CUDA_13, "pre-release"),
        ("2.11.0+cpu", "sympy", "built without CUDA"),
        ("2.11.0+cu128", "nvidia-nccl-cu12", "CUDA 12, not 13"),
        ("2.11.0+rocm7.2", "sympy", "not PyTorch's own build for CUDA 13"),
        ("2.11.0", "sympy", "not PyTorch's own build for CUDA 13"),
    ],
)
def test_an_unsupported_torch_is_not_replaced(target, installed, requirement, cause):
    add_torch(target.site, installed, requirement)
    result = target.choose()
    assert result.returncode == 1
    assert result.stderr.startswith(f"error: torch {installed} is installed")
    assert cause in result.stderr
    assert "--config-settings torch=2.14.1" in result.stderr


@pytest.mark.parametrize("folder", ["uv/builds-v0/.tmpAb12Cd", "pip-build-env-ab12cd"])
def test_a_build_that_cannot_see_the_environment_must_be_told_the_release(tmp_path, folder):
    isolated = Venv(tmp_path / folder)
    assert "cannot see which torch" in isolated.choose().stderr
    assert isolated.choose("torch=2.11.0").stdout == "torch2.11.0\n"


@pytest.mark.parametrize(
    ("setting", "message"),
    [("torch=2.11", "expected 2.11.0, 2.12.0"), ("minimal=yes", "expected true or false")],
)
def test_a_bad_config_setting_is_refused(target, setting, message):
    assert message in target.choose(setting).stderr


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (["--torch"], "--torch needs a release"),
        (["--torch", "--minimal"], "--torch needs a release"),
        (["--torch", "2.10.0"], 'torch "2.10.0"; expected 2.11.0, 2.12.0'),
        (["--torch=2.11"], "2.14.0 or 2.14.1"),
        (["--torch", "2.11.0+cpu"], "for CUDA 13"),
        (["--small"], "no option --small. Usage:"),
        (["a", "b"], "takes one folder"),
        (["/dev/null/dist", "--torch", "2.11.0+cu130", "--minimal"], "cannot write the wheel"),
    ],
)
def test_bad_options_are_refused_before_anything_is_installed(tmp_path, arguments, message):
    result = run(ROOT / "run", "wheel", *arguments, cwd=tmp_path)
    assert result.returncode == 2
    assert message in result.stderr
    assert not any(Path(os.environ["XDG_CACHE_HOME"]).iterdir())


def test_a_minimal_wheel_over_45_mib_fails_the_build(tmp_path):
    spec = importlib.util.spec_from_file_location("variant", ROOT / "scripts/wheel/variant.py")
    variant = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(variant)
    minimal, full = (variant.Variant("2.11.0", minimal=each) for each in (True, False))
    wheel = tmp_path / "a.whl"
    wheel.touch()
    os.truncate(wheel, 45 << 20)
    variant.check_size(wheel, minimal)
    os.truncate(wheel, 46 << 20)
    variant.check_size(wheel, full)
    with pytest.raises(SystemExit, match=r"46\.00 MiB, over its limit of 45 MiB"):
        variant.check_size(wheel, minimal)
    assert not wheel.exists()


@pytest.fixture
def unzipped(tmp_path):
    """A wheel for torch 2.11.0 as zipfile unpacks it, whose program prints its library path."""
    site = tmp_path / "unzipped"
    shutil.copytree(ROOT / "python/weft", site / "weft")
    (site / "weft/_native").mkdir()
    (site / "weft/_native/weft").write_text('#!/bin/sh\necho "$LD_LIBRARY_PATH"\n')
    (site / "weft/_native/torch-release.txt").write_text("2.11.0\n")
    return site


def test_an_unzipped_wheel_runs_with_torchs_libraries_first(target, unzipped):
    add_torch(target.site, "2.11.0+cu130")
    for site in (target.site, unzipped):
        (site / "nvidia/cudnn/lib").mkdir(parents=True)
    variables = {"PYTHONPATH": str(unzipped), "LD_LIBRARY_PATH": "/usr/local/cuda/lib64"}
    result = run(target.python, "-m", "weft", env=variables)
    assert result.stdout.strip().split(":") == [
        f"{target.site}/torch/lib",
        f"{target.site}/nvidia/cu13/lib",
        f"{target.site}/nvidia/cudnn/lib",
        f"{unzipped}/nvidia/cudnn/lib",
        "/usr/local/cuda/lib64",
    ]


@pytest.mark.parametrize("installed", [None, "2.14.1", "2.11.0+cu128"])
def test_the_command_names_the_torch_that_it_needs(target, unzipped, installed):
    if installed:
        add_torch(target.site, installed)
    result = run(target.python, "-m", "weft", env={"PYTHONPATH": str(unzipped)})
    assert result.returncode == 1
    assert f"torch==2.11.0, but {installed or 'none'} is installed" in result.stderr


def test_a_minimal_build_says_that_it_cannot_read_parquet_or_arrow(build, tmp_path, narrow_llama):
    for name in ("weft", "libweft.so"):
        shutil.copy(build / name, tmp_path)
    weft = Weft(tmp_path / "weft", tmp_path)
    # The program's RPATH would lead to the build's own library, which has the module beside it.
    weft.environment["LD_PRELOAD"] = str(tmp_path / "libweft.so")
    weft.environment["ASAN_OPTIONS"] = "verify_asan_link_order=0"
    table = pa.table({"text": ["one", "two"]})
    pyarrow.parquet.write_table(table, tmp_path / "rows.parquet")
    with pa.ipc.new_file(tmp_path / "rows.arrow", table.schema) as writer:
        writer.write(table)
    for name, kind in [("rows.parquet", "a Parquet"), ("rows.arrow", "an Arrow")]:
        message = weft.refusal("data", model=narrow_llama, dataset=name)
        assert f"{name} is {kind} file, and this minimal build of weft lacks" in message
        assert "Convert the file to JSONL, or install the full wheel" in message
    assert len(weft.examples(model=narrow_llama, dataset=weft.rows(table.to_pylist()))) == 2
