"""Install in a folder a release of torch, and those of its CUDA libraries that weft links,
which is under half of what it depends on.

Usage: fetch_torch.py FOLDER RELEASE
"""

import re
import shutil
import subprocess
import sys
from importlib import metadata
from pathlib import Path


def install(folder: Path, *arguments: str) -> None:
    # `--no-user` overrules a pip.conf that would contradict `--target`.
    pip = [sys.executable, "-m", "pip", "install", "--no-user", "--no-compile"]
    subprocess.run([*pip, "--target", folder, *arguments], check=True)


def cuda_requirements(folder: Path) -> list[str]:
    (torch,) = metadata.distributions(name="torch", path=[str(folder)])
    listed = "\n".join(torch.requires or [])
    toolkit = re.search(r"^cuda-toolkit\[.*\](==[\d.]+)", listed, re.MULTILINE)
    nccl = re.search(r"^nvidia-nccl-cu13==[\d.]+", listed, re.MULTILINE)
    if not toolkit or not nccl:
        sys.exit(
            f"error: pip found torch {torch.version}, which is not for CUDA 13. "
            "Let pip use PyPI, and no index of PyTorch's own."
        )
    return [f"cuda-toolkit[cublas,cudart]{toolkit[1]}", nccl[0]]


def main(folder: Path, release: str) -> None:
    requirement = f"torch=={release}"
    stamp = folder / requirement
    if stamp.exists():
        return
    shutil.rmtree(folder, ignore_errors=True)
    install(folder, "--no-deps", requirement)
    install(folder, *cuda_requirements(folder))
    stamp.touch()


if __name__ == "__main__":
    main(Path(sys.argv[1]), sys.argv[2])
