"""Lets the wheel's program find PyTorch's libraries, without importing PyTorch.

The program looks in the site-packages that holds weft. PyTorch may be in another, as after
`pip install --user`, or may have been replaced since weft was installed.
"""

import os
import sys
from importlib import metadata
from pathlib import Path

SITE = Path(__file__).resolve().parent.parent


def library_environment() -> dict[str, str]:
    """The variables to add for the program. Raises ImportError if it could not start."""
    if not (SITE / "weft/_native").is_dir():
        return {}  # A checkout's build has conda-forge's libtorch.
    sites = list(dict.fromkeys([SITE, *(Path(entry).resolve() for entry in sys.path if entry)]))
    folders = [_torch_libraries(sites)]
    folders += [folder for site in sites for folder in sorted(site.glob("nvidia/*/lib"))]
    if not any((folder / "libcudart.so.13").exists() for folder in folders):
        raise _wrong_torch("the installed one is not for CUDA 13")
    elsewhere = [str(folder) for folder in folders if not folder.is_relative_to(SITE)]
    if not elsewhere:
        return {}
    inherited = os.environ.get("LD_LIBRARY_PATH")
    return {"LD_LIBRARY_PATH": os.pathsep.join([*elsewhere, inherited] if inherited else elsewhere)}


def _torch_libraries(sites: list[Path]) -> Path:
    found = metadata.distributions(name="torch", path=[str(site) for site in sites])
    torch = next(iter(found), None)
    if torch is None:
        raise _wrong_torch("none is installed")
    folder = Path(str(torch.locate_file("torch/lib")))
    is_same_release = f"torch=={torch.version.partition('+')[0]}" == _torch_requirement()
    if not is_same_release or not (folder / "libtorch_cuda.so").exists():
        raise _wrong_torch(f"{torch.version} is installed")
    return folder


def _torch_requirement() -> str:
    return next(each for each in metadata.requires("weft") or [] if each.startswith("torch=="))


def _wrong_torch(finding: str) -> ImportError:
    needed = _torch_requirement()
    return ImportError(
        f"weft was built against PyPI's {needed}, but {finding}.\n"
        f"Run `pip install --force-reinstall {needed}`, or give weft a venv of its own."
    )
