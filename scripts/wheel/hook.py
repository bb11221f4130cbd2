"""Hatchling's hook, which adds the native program and its libraries to the wheel."""

import os
import platform
import subprocess
import sys
from pathlib import Path
from tempfile import TemporaryDirectory
from typing import Any

from hatchling.builders.hooks.plugin.interface import BuildHookInterface

BUILD = """
set -euo pipefail
root=$PWD
source scripts/environment.sh
source scripts/wheel/building.sh
exclusively build_native "$@"
echo "$glibc" >"$1/glibc"
"""


class NativeHook(BuildHookInterface):  # type: ignore[misc]
    def initialize(self, version: str, build_data: dict[str, Any]) -> None:
        self.scratch = TemporaryDirectory(prefix="weft-wheel-")
        if (host := f"{platform.system()} {platform.machine()}") != "Linux x86_64":
            sys.exit(
                f"error: weft needs x86-64 Linux, and this is {host}. Use such a host or container."
            )
        folder = Path(self.scratch.name)
        environment = os.environ | {"WEFT_RATTLER_PYTHON": sys.executable}
        minimal = "ON" if self.config["minimal"] else "OFF"
        command = ["bash", "-c", BUILD, "bash", str(folder), self.config["torch"], minimal]
        if subprocess.run(command, cwd=self.root, env=environment, check=False).returncode != 0:
            sys.exit("error: weft's program could not be built, for the reason above.")
        glibc = (folder / "glibc").read_text().strip().replace(".", "_")
        build_data["pure_python"] = False
        build_data["tag"] = f"py3-none-manylinux_{glibc}_x86_64"
        build_data["force_include"][str(folder / "native")] = "weft/_native"
        build_data["force_include"][str(folder / "licenses")] = "weft/_native/licenses"

    def finalize(self, version: str, build_data: dict[str, Any], artifact_path: str) -> None:
        self.scratch.cleanup()
