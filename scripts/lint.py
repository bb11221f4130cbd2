"""Run every linter, with warnings as errors.

clang-tidy is slow, so it takes files in the build's batches, which share the time for their
headers. A batch that has passed is skipped until one of its files, a project header that they
include, or the configuration changes. So is nvcc, which compiles the .cu files.
"""

import argparse
import hashlib
import json
import os
import re
import shlex
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
BUILD = Path(os.environ.get("WEFT_BUILD", ROOT / "build"))
TOOLKIT = Path(os.environ.get("WEFT_TOOLKIT", ROOT / ".conda/toolkit"))
NATIVE = ROOT / "src/weft/kernels/cuda/native"
PASSED = BUILD / "lint-passed"
INCLUDE = re.compile(r'^#include "(.+?)"', re.MULTILINE)
CONFIGURATION = [ROOT / ".clang-tidy", *sorted(ROOT.glob("env/environment*.yml"))]


def cpp_files(*suffixes: str) -> list[Path]:
    folders = (ROOT / "src", ROOT / "tests", ROOT / "bench")
    return sorted(path for top in folders for path in top.rglob("*") if path.suffix in suffixes)


def with_headers(file: Path, found: set[Path]) -> set[Path]:
    found.add(file)
    for name in INCLUDE.findall(file.read_text()):
        for folder in (file.parent, ROOT / "src", ROOT / "tests/unit", ROOT / "tests/gpu"):
            if (header := folder / name).exists() and header not in found:
                with_headers(header, found)
    return found


def clang_flags(command: str) -> list[str]:
    """The flags of a GCC command that matter to clang, which must be told where that compiler
    keeps its own headers."""
    compiler, *flags = shlex.split(command)
    kept = [flag for flag in flags if flag.startswith(("-D", "-I", "-std"))]
    prefix = Path(compiler).parent.parent
    target = Path(compiler).name.removesuffix("-g++")
    return [
        *kept,
        f"--target={target}",
        f"--gcc-toolchain={prefix}",
        f"--sysroot={prefix / target / 'sysroot'}",
        f"-isystem{prefix / 'include'}",
        f"-isystem{prefix / 'include/torch/csrc/api/include'}",
        "-fopenmp",
    ]


def stamp_of(file: Path, flags: list[str]) -> Path:
    inputs = [*CONFIGURATION, *sorted(with_headers(file, set()))]
    content = b"".join(path.read_bytes() for path in inputs) + repr(flags).encode()
    return PASSED / hashlib.sha256(content).hexdigest()


def precompiled_header(command: str) -> Path | None:
    found = re.search(r"-include (\S+cmake_pch\.hxx)", command)
    return Path(found[1]) if found else None


def precompile(header: Path, command: str) -> None:
    """Clang's own form of one of the build's precompiled headers halves clang-tidy's time."""
    clang = next(Path(sys.prefix, "bin").glob("clang++-*"))
    flags = [*clang_flags(command), "-w", "-fpch-instantiate-templates", "-xc++-header"]
    subprocess.run([clang, *flags, header, "-o", header.with_suffix(".clang")], check=True)


def tidy(file: Path, command: str) -> bool:
    flags = clang_flags(command)
    stamp = stamp_of(file, flags)
    if header := precompiled_header(command):
        flags += ["-include-pch", str(header.with_suffix(".clang"))]
    tool = ["clang-tidy", "--quiet", f"--config-file={CONFIGURATION[0]}"]
    result = subprocess.run(
        [*tool, file, "--", *flags], capture_output=True, text=True, check=False
    )
    print("clang-tidy", *(each.relative_to(ROOT) for each in files_of(file)), flush=True)
    if result.returncode == 0:
        stamp.touch()
    else:
        print(result.stdout, result.stderr, flush=True)
    return result.returncode == 0


def files_of(unit: Path) -> list[Path]:
    if unit.parent.name != "Unity":
        return [unit]
    return [Path(name).resolve() for name in INCLUDE.findall(unit.read_text())]


def compile_commands() -> dict[Path, str]:
    subprocess.run(["ninja", "--quiet", "-C", BUILD, "build.ninja"], check=True)
    entries = json.loads((BUILD / "compile_commands.json").read_text())
    commands = {Path(entry["file"]).resolve(): entry["command"] for entry in entries}
    return commands | native_batch(commands)


def native_batch(commands: dict[Path, str]) -> dict[Path, str]:
    """The CPU's build leaves these files out, but its libtorch has the headers for them."""
    unit = BUILD / "native/Unity/batch.cxx"
    unit.parent.mkdir(parents=True, exist_ok=True)
    files = sorted(NATIVE.glob("*.cpp"))
    unit.write_text("".join(f'#include "{file}"  // NOLINT(*-include)\n' for file in files))
    like = next(commands[u] for u in commands if NATIVE.parent / "gpu.cpp" in files_of(u))
    folders = [TOOLKIT / "include", *TOOLKIT.glob("targets/*/include")]
    flags = ["-DC10_CUDA_NO_CMAKE_CONFIGURE_FILE", *(f"-I{folder}" for folder in folders)]
    return {unit: f"{like} {shlex.join(flags)}"}


def tidy_all(selected: list[Path]) -> bool:
    commands = compile_commands()
    wanted = {file for file in cpp_files(".cpp") if any(map(file.is_relative_to, selected))}
    if unbuilt := wanted.difference(*map(files_of, commands)):
        sys.exit(f"error: no target builds {min(unbuilt)}. Add it to a CMakeLists.txt.")
    units = [
        unit
        for unit, command in commands.items()
        if wanted.intersection(files_of(unit)) and not stamp_of(unit, clang_flags(command)).exists()
    ]
    headers = [h for h in {precompiled_header(commands[unit]) for unit in units} if h is not None]
    with ThreadPoolExecutor(int(os.environ.get("WEFT_JOBS", "2"))) as pool:
        list(pool.map(lambda h: precompile(h, commands[Path(f"{h}.cxx").resolve()]), headers))
        return all(list(pool.map(lambda unit: tidy(unit, commands[unit]), units)))


def passes(*command: str | Path) -> bool:
    return subprocess.run(command, cwd=ROOT, check=False).returncode == 0


def compiles_for_gpus(file: Path) -> bool:
    """For the cards that cmake/cuda.cmake names."""
    listed = re.findall(r'ARCHITECTURES "(.+?)"', (ROOT / "cmake/cuda.cmake").read_text())[0]
    flags = ["-std=c++20", f"-I{ROOT / 'src'}", "-Werror=all-warnings", "--threads=0"]
    for card in listed.split(";"):
        number = card.removesuffix("-real")
        codes = f"sm_{number}" if number != card else f"[sm_{number},compute_{number}]"
        flags.append(f"-gencode=arch=compute_{number},code={codes}")
    if (stamp := stamp_of(file, flags)).exists():
        return True
    print("nvcc", file.relative_to(ROOT), flush=True)
    compiler = next(Path(sys.prefix, "bin").glob("*-linux-gnu-g++"))
    output = BUILD / f"{file.name}.o"
    if not passes(TOOLKIT / "bin/nvcc", *flags, "-ccbin", compiler, "-c", file, "-o", output):
        return False
    stamp.touch()
    return True


def changed_since(commit: str) -> list[Path]:
    """The .cpp files that differ from that commit, or that include a header which does."""
    commands = (["diff", "--name-only", commit], ["ls-files", "--others", "--exclude-standard"])
    listed = [subprocess.check_output(["git", *each], cwd=ROOT, text=True) for each in commands]
    changed = {ROOT / name for name in "".join(listed).splitlines()}
    if changed.intersection(CONFIGURATION):
        return [ROOT]
    return [file for file in cpp_files(".cpp") if changed.intersection(with_headers(file, set()))]


def files_to_tidy() -> list[Path]:
    parser = argparse.ArgumentParser(prog="./run lint", description=__doc__)
    parser.add_argument("paths", nargs="*", type=Path, help="limit clang-tidy to these")
    parser.add_argument("--since", metavar="COMMIT", help="or to what has changed since then")
    options = parser.parse_args()
    if options.since:
        return changed_since(options.since)
    return [path.resolve() for path in options.paths] or [ROOT]


def main() -> int:
    selected = files_to_tidy()
    PASSED.mkdir(exist_ok=True)
    sources = cpp_files(".cpp", ".cu", ".h")
    results = {
        "include order": passes(sys.executable, "scripts/check_includes.py"),
        "private names": passes(sys.executable, "scripts/check_names.py"),
        "clang-format": passes("clang-format", "--dry-run", "--Werror", *sources),
        "ruff format": passes("ruff", "format", "--check", "--quiet"),
        "ruff": passes("ruff", "check", "--quiet"),
        "mypy": passes("mypy"),
        "nvcc": all(map(compiles_for_gpus, cpp_files(".cu"))),
        "clang-tidy": tidy_all(selected),
    }
    for name, passed in results.items():
        print(f"{name}: {'ok' if passed else 'FAILED'}")
    return 0 if all(results.values()) else 1


if __name__ == "__main__":
    sys.exit(main())
