"""Lets the wheel's program find PyTorch's libraries, without importing PyTorch.

The program looks in the site-packages that holds weft. PyTorch may be in another, as after
`pip install --user`, or may have been replaced since weft was installed.

cuDNN loads its sub-libraries and NVRTC on first use, and looks in LD_LIBRARY_PATH before its own
folder. `import torch` preloads NVRTC so that a host's CUDA toolkit cannot take its place. Here
torch's folders go first on that path.
"""

import os
import sys
from importlib import metadata
from pathlib import Path

NATIVE = Path(__file__).resolve().parent / "_native"


def library_environment() -> dict[str, str]:
    """The variables to add for the program. Raises ImportError if it could not start."""
    if not NATIVE.is_dir():
        return {}  # A checkout's build has conda-forge's libtorch.
    sites = [NATIVE.parents[1], *(Path(entry).resolve() for entry in sys.path if entry)]
    torch_site = _torch_site(sites)
    folders = [torch_site / "torch/lib"]
    # Another site may hold another cuDNN, whose sub-libraries must not mix with those of torch's.
    for site in dict.fromkeys([torch_site, *sites]):
        folders += sorted(site.glob("nvidia/*/lib"))
    if not any((folder / "libcudart.so.13").exists() for folder in folders):
        raise _wrong_torch("the installed one lacks the libraries of CUDA 13")
    inherited = os.environ.get("LD_LIBRARY_PATH")
    paths = [*map(str, folders), *([inherited] if inherited else [])]
    return {"LD_LIBRARY_PATH": os.pathsep.join(paths)}


def _torch_site(sites: list[Path]) -> Path:
    found = metadata.distributions(name="torch", path=[str(site) for site in sites])
    torch = next(iter(found), None)
    if torch is None:
        raise _wrong_torch("none is installed")
    site = Path(str(torch.locate_file("")))
    release, _, label = torch.version.partition("+")
    has_cuda = (site / "torch/lib/libtorch_cuda.so").exists()
    if release != _built_release() or not has_cuda or label.startswith("cu12"):
        raise _wrong_torch(f"{torch.version} is installed")
    return site


def _built_release() -> str:
    return (NATIVE / "torch-release.txt").read_text().strip()


def _wrong_torch(finding: str) -> ImportError:
    needed = f"torch=={_built_release()}"
    return ImportError(
        f"weft was built against PyPI's {needed}, but {finding}.\n"
        f"Run `pip install --force-reinstall {needed}`, or give weft a venv of its own.\n"
        "For another supported release of torch, install weft again from its git URL."
    )
