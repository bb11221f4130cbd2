"""Copy the program, and beside it every library that neither glibc nor PyPI's torch brings.

CMake's GET_RUNTIME_DEPENDENCIES also looks among the host's libraries, which must not be taken.

Usage: gather.py PREFIX BUILD NATIVE
"""

import re
import shutil
import subprocess
import sys
from pathlib import Path

OF_GLIBC = re.compile(r"ld-linux|lib(c|dl|m|pthread|resolv|rt|util)\.so")
# Not libgomp.so.1: the environment's, which is LLVM's runtime, loads first and serves torch too.
# torch's own spins as it waits, and is under half as fast where other programs want the cores.
OF_TORCH = re.compile(r"lib(c10|torch|cudart|cublas|nccl)")
LOADED_ON_DEMAND = ["libggml-base.so.0"]


def main(prefix: Path, build: Path, native: Path) -> None:
    native.mkdir()
    own = ["weft", *(library.name for library in build.glob("libweft*.so"))]
    wanted = [*own, *LOADED_ON_DEMAND]
    while wanted:
        name = wanted.pop()
        if (native / name).exists() or OF_GLIBC.match(name) or OF_TORCH.match(name):
            continue
        origin = (build if name in own else prefix / "lib") / name
        if not origin.exists():
            sys.exit(f"error: {name} is not in {prefix}. Add its package to environment.yml.")
        # A wheel holds no links, so each is copied under the name that it is asked for by.
        shutil.copyfile(origin, native / name)
        (native / name).chmod(0o755)
        needed = subprocess.check_output(["patchelf", "--print-needed", origin], text=True)
        wanted += needed.split()


if __name__ == "__main__":
    main(*map(Path, sys.argv[1:]))
