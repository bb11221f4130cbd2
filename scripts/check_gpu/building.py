"""Builds the probe, with the kernels, the model and the step, against the installed PyTorch."""

import os
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import torch

ROOT = Path(__file__).resolve().parents[2]
WEFT = ROOT / "src/weft"
TORCH = Path(torch.__file__).parent
NATIVE = WEFT / "kernels/cuda/native"
FOLDERS = ["base", "kernels", "kernels/reference", "kernels/cuda", "mesh", "model", "step"]
# These need JSON, Gloo's headers or the whole program's version.
LEFT_OUT = {"json", "config_reader", "config_edits", "gloo_link", "link_check", "vetting"}
FILES_IN_A_BATCH = 4


def find_nvcc() -> Path:
    home = Path(os.environ.get("CUDA_HOME", "/usr/local/cuda"))
    found = shutil.which("nvcc") or shutil.which(home / "bin/nvcc")
    if not found:
        sys.exit("error: there is no nvcc. Put CUDA's toolkit on the PATH, or set CUDA_HOME.")
    return Path(found).resolve()


def cuda_homes() -> list[Path]:
    """PyTorch's own copies of NVIDIA's libraries come before the toolkit's."""
    toolkit = find_nvcc().parents[1]
    return [*sorted(TORCH.parent.glob("nvidia/*")), *toolkit.glob("targets/*"), toolkit]


def find_file(homes: list[Path], pattern: str) -> Path:
    for home in [*homes, Path(sys.prefix), Path("/usr")]:
        if found := sorted(home.glob(pattern)):
            return found[0]
    sys.exit(f"error: there is no {pattern}. Install a PyTorch for CUDA, or pass --simulate.")


def batches(folders: list[Path], build: Path) -> list[Path]:
    """A folder's private names are unique, so its files can share the time for the headers."""
    units = []
    for folder in folders:
        files = [file for file in sorted(folder.glob("*.cpp")) if file.stem not in LEFT_OUT]
        for first in range(0, len(files), FILES_IN_A_BATCH):
            units.append(build / f"{folder.name}_{first}.cpp")
            some = files[first : first + FILES_IN_A_BATCH]
            units[-1].write_text("".join(f'#include "{file}"\n' for file in some))
    return units


def build_probe(build: Path, simulates: bool) -> Path:
    compiler = os.environ.get("CXX", "g++")
    common = ["-std=c++20", f"-I{ROOT / 'src'}", "-DNDEBUG"]
    flags = [*common, "-O2", "-w", "-DFMT_HEADER_ONLY", f"-I{ROOT / 'tests/gpu'}"]
    flags += [f"-D_GLIBCXX_USE_CXX11_ABI={int(torch.compiled_with_cxx11_abi())}"]
    flags += [f"-I{TORCH / 'include'}"]
    folders = [*(WEFT / name for name in FOLDERS), ROOT / "tests/gpu/probe"]
    libraries = [TORCH / "lib" / f"lib{name}.so" for name in ("torch_cpu", "c10")]
    commands: list[list[str | Path]] = []
    if simulates:
        folders += [ROOT / "tests/gpu/host", ROOT / "tests/gpu/simulated"]
    else:
        homes = cuda_homes()
        folders += [NATIVE]
        flags += ["-DWEFT_REAL_GPU"]
        # Only the toolkit has the last, and its other headers may be of another CUDA.
        for header in ("cuda_runtime_api.h", "cublas_v2.h", "nccl.h", "crt/host_defines.h"):
            flags += [f"-I{find_file(homes, f'include/{header}').parents[header.count('/')]}"]
        libraries += [find_file([TORCH], f"lib/lib{name}_cuda.so") for name in ("torch", "c10")]
        libraries += [
            find_file(homes, f"lib*/lib{name}.so*") for name in ("cudart", "cublas", "nccl")
        ]
        major, minor = torch.cuda.get_device_capability() if torch.cuda.is_available() else (9, 0)
        target = [f"-arch=sm_{major}{minor}", "-ccbin", compiler]
        commands += [[find_nvcc(), *common, *target, "-c", NATIVE / "run_program.cu"]]
    commands += [[compiler, *flags, "-c", unit] for unit in batches(folders, build)]
    with ThreadPoolExecutor(len(os.sched_getaffinity(0))) as pool:
        list(pool.map(lambda command: subprocess.run(command, cwd=build, check=True), commands))

    paths = [f"-Wl,-rpath,{folder}" for folder in {library.parent for library in libraries}]
    link = [compiler, "-pthread", "-Wl,--no-as-needed,--allow-shlib-undefined", *paths]
    subprocess.run([*link, *build.glob("*.o"), *libraries, "-o", build / "probe"], check=True)
    return build / "probe"
