"""Finds the native program."""

import os
import sys
from contextlib import suppress
from pathlib import Path

from weft._libraries import library_environment

PACKAGE = Path(__file__).resolve().parent
BUILDS = ("build", "build-cuda", "build-tpu")


def find_program() -> Path:
    """The wheel's own; in a checkout, that of $WEFT_BUILD or else the newest of ./run's."""
    if (own := PACKAGE / "_native/weft").exists():
        make_executable(own)
        return own
    root = PACKAGE.parents[1]
    named = os.environ.get("WEFT_BUILD")
    builds = [Path(named)] if named else [root / name for name in BUILDS]
    if built := [build / "weft" for build in builds if (build / "weft").exists()]:
        return max(built, key=lambda program: program.stat().st_mtime)
    raise ImportError(f"{builds[0] / 'weft'} is not built. Run {root / 'run'} --version.")


def make_executable(program: Path) -> None:
    """Python's zipfile, unlike pip and unzip, drops the permissions as it unpacks a wheel."""
    if os.access(program, os.X_OK):
        return
    with suppress(OSError):
        program.chmod(program.stat().st_mode | 0o111)
    if not os.access(program, os.X_OK):
        raise ImportError(
            f"{program} is not executable.\n"
            "Run `chmod +x` on it, or install weft on a file system that is not mounted noexec."
        )


def program_environment() -> dict[str, str]:
    return {"WEFT_PYTHON": sys.executable, **os.environ, **library_environment()}
