"""Which wheel to build: for which release of torch, and whether a minimal one."""

import re
import subprocess
import sys
from collections.abc import Mapping
from dataclasses import dataclass
from importlib import metadata
from pathlib import Path

LISTING = Path(__file__).with_name("torch-releases.txt").read_text()
RELEASES = [line for line in LISTING.splitlines() if line[:1].isdigit()]
DEFAULT = RELEASES[-1]
LISTED = f"{', '.join(RELEASES[:-1])} or {DEFAULT}"
MOST_MINIMAL_MIB = 45

# A frontend's `--config-settings`. A key that is given twice has a list.
Settings = Mapping[str, str | list[str]]


@dataclass(frozen=True)
class Variant:
    torch: str
    minimal: bool

    @property
    def local_version(self) -> str:
        """Tells wheels apart, for people and for pip, which skips a version that is installed."""
        return f"torch{self.torch}" + ".minimal" * self.minimal


def choose_variant(settings: Settings) -> Variant:
    minimal = settings.get("minimal", "false")
    if minimal not in ("true", "false"):
        sys.exit(f'error: the setting minimal is "{minimal}"; expected true or false.')
    named = settings["torch"] if "torch" in settings else release_for_this_environment()
    # torch.__version__ has this label, though the version on PyPI does not.
    torch = re.sub(r"\+cu13\d$", "", str(named))
    if torch not in RELEASES:
        sys.exit(f'error: weft cannot be built for torch "{torch}"; expected {LISTED}.')
    return Variant(torch, minimal == "true")


def release_for_this_environment() -> str:
    # uv, and pip with venv-isolation, build in a venv of their own, and do not name the user's.
    if re.search(r"/(builds-v\d+/\.tmp|pip-build-env-)", sys.prefix):
        sys.exit(
            "error: this installer hides your environment from the build, so weft cannot see "
            "which torch to build for.\n"
            "       Name the installed release, as in `--config-settings torch=2.11.0`. "
            f"If there is none, name {DEFAULT}."
        )
    torch = installed_torch()
    if torch is None:
        return DEFAULT
    if fault := why_unsupported(torch):
        sys.exit(
            f"error: torch {torch.version} is installed, and weft cannot use it: {fault}.\n"
            f"       Install PyPI's torch {LISTED} first, or give weft a venv of its own.\n"
            f"       To skip this check, pass `--config-settings torch={DEFAULT}`; "
            "pip then replaces a torch of another release."
        )
    return str(torch.version)


def installed_torch() -> metadata.Distribution | None:
    # pip hides site-packages from a build by PYTHONPATH and PYTHONNOUSERSITE, which -E ignores.
    ask = [sys.executable, "-E", "-c", "import sys; print(*sys.path[1:], sep='\\n')"]
    hidden = subprocess.check_output(ask, text=True).splitlines()
    return next(iter(metadata.distributions(name="torch", path=[*sys.path, *hidden])), None)


def why_unsupported(torch: metadata.Distribution) -> str | None:
    """The program is compiled against PyPI's build, so the installed one must have the same ABI.
    The builds for CUDA 13 on PyTorch's own index, such as 2.11.0+cu130, do."""
    release, _, label = torch.version.partition("+")
    if re.search(r"(a|b|rc|dev)\d", release):
        return "it is a pre-release, as in nightly builds and NVIDIA's containers"
    if release not in RELEASES:
        return "that release is not supported"
    if label == "cpu":
        return "it is built without CUDA, whose libraries weft links even to train on the CPU"
    if re.fullmatch(r"cu12\d", label):
        return "it is built for CUDA 12, not 13"
    # Builds by conda-forge or from source have no label either, but do not depend on this.
    is_official = any(each.startswith("nvidia-nccl-cu13") for each in torch.requires or [])
    if not is_official or not re.fullmatch(r"(cu13\d)?", label):
        return "it is not PyTorch's own build for CUDA 13"
    return None


def check_size(wheel: Path, variant: Variant) -> None:
    mib = wheel.stat().st_size / 2**20
    if variant.minimal and mib > MOST_MINIMAL_MIB:
        wheel.unlink()
        sys.exit(
            f"error: the minimal wheel came to {mib:.2f} MiB, over its limit of "
            f"{MOST_MINIMAL_MIB} MiB, and was removed.\n"
            "       Move a library into a part that loads on demand, or build the full wheel."
        )
