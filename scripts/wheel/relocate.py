"""Free the wheel's binaries of the place where they were built, and check that they run elsewhere.

Usage: relocate.py BUILD_FOLDER NATIVE GLIBC_VERSION
"""

import os
import re
import subprocess
import sys
from pathlib import Path

TORCH_FOLDERS = ["torch/lib", "nvidia/cu13/lib", "nvidia/nccl/lib"]


def binutil(name: str, *arguments: str | Path) -> str:
    command = [f"x86_64-conda-linux-gnu-{name}", *arguments]
    return subprocess.check_output(command, text=True, env=os.environ | {"LC_ALL": "C"})


def is_own(binary: Path) -> bool:
    return binary.name.startswith(("weft", "libweft"))


def strip(binary: Path) -> None:
    """weft's own symbols stay, for backtraces and profiles."""
    binutil("strip", "--strip-debug" if is_own(binary) else "--strip-unneeded", binary)


def forget_folder(binary: Path, folder: bytes) -> None:
    """conda writes its prefix into OpenSSL, libcurl and others, which would read settings and load
    modules from whatever a user's host has there. Nothing can be below /dev/null."""
    content = binary.read_bytes()
    if folder in content:
        binary.write_bytes(content.replace(folder, b"/dev/null".ljust(len(folder), b"/")))


def set_search_path(binary: Path) -> None:
    """An RPATH, unlike a RUNPATH, wins over what a cluster's modules put on LD_LIBRARY_PATH."""
    if is_own(binary):
        paths = ":".join(["$ORIGIN", *(f"$ORIGIN/../../{folder}" for folder in TORCH_FOLDERS)])
        subprocess.run(["patchelf", "--force-rpath", "--set-rpath", paths, binary], check=True)
    paths = subprocess.check_output(["patchelf", "--print-rpath", binary], text=True).strip()
    if paths and not all(path.startswith("$ORIGIN") for path in paths.split(":")):
        sys.exit(
            f"error: {binary.name} looks for libraries outside the wheel, in {paths}. "
            "Pin another build of it in environment-wheel.yml."
        )


def check_glibc(binary: Path, promised: str) -> None:
    for needed in re.findall(r"Name: GLIBC_(\d+\.\d+)", binutil("readelf", "-V", binary)):
        if list(map(int, needed.split("."))) > list(map(int, promised.split("."))):
            sys.exit(
                f"error: {binary.name} needs glibc {needed}, and the wheel promises {promised}. "
                "Pin an older build of it in environment-wheel.yml."
            )


def main(build_folder: str, native: Path, glibc: str) -> None:
    for binary in sorted(native.iterdir()):
        strip(binary)
        set_search_path(binary)
        check_glibc(binary, glibc)
        forget_folder(binary, os.fsencode(build_folder))


if __name__ == "__main__":
    main(sys.argv[1], Path(sys.argv[2]), sys.argv[3])
