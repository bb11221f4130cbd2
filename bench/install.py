"""Install weft with pip in both ways, and time the README's job from each beside the checkout.

Each install is made from a clone of the last commit, in a bare venv and with no conda on the PATH.
The clone and all that the builds fetched are moved away before anything runs.
"""

import argparse
import json
import os
import shutil
import statistics
import subprocess
import sys
import time
import zipfile
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from tempfile import TemporaryDirectory

import pyarrow.json
import pyarrow.parquet
from measuring import BENCH, CORES, WARM_UP, WEFT, cpu_field, take_turns

ROOT = BENCH.parent
JOB = "examples/chat.yaml"
FROM_PYTHON = """
import sys, weft
run = weft.train(sys.argv[1], output_dir=sys.argv[2], max_steps=int(sys.argv[3]))
assert run.metrics[-1]["loss"] < run.metrics[0]["loss"], run.metrics
"""
# Names that would lead pip, or what it installs, to this checkout or to a conda.
HIDDEN = ("CONDA", "MAMBA", "WEFT_", "PYTHON", "LD_LIBRARY_PATH")

Command = list[str | Path]


@dataclass
class Timing:
    tokens_per_second: float
    seconds: float
    last_loss: float

    def __str__(self) -> str:
        return f"{self.tokens_per_second:.0f} tokens/s, {self.seconds:.1f} s"


class Trial:
    def __init__(self, scratch: Path, python: str) -> None:
        self.scratch, self.python = scratch, python
        self.clone, self.cache, self.work = scratch / "clone", scratch / "cache", scratch / "work"
        for name in ("clone", "work", "dist", "from-wheel", "from-git"):
            shutil.rmtree(scratch / name, ignore_errors=True)
        shutil.copytree(ROOT / "examples", self.work / "examples")
        self.run(["git", "clone", "--quiet", ROOT, self.clone])

    def run(self, command: Command, **variables: str) -> str:
        kept = {name: value for name, value in os.environ.items() if not name.startswith(HIDDEN)}
        environment = kept | {"PATH": "/usr/bin:/bin"} | variables
        result = subprocess.run(
            command, cwd=self.work, env=environment, capture_output=True, text=True, check=False
        )
        if result.returncode != 0:
            sys.exit(f"{result.stdout}{result.stderr}\nerror: {command[0]} failed.")
        return result.stdout

    def build(self, what: str, command: Command, venv: Path) -> None:
        start = time.monotonic()
        self.run(command, PATH=f"{venv}/bin:/usr/bin:/bin", XDG_CACHE_HOME=str(self.cache))
        print(f"{what}: {time.monotonic() - start:.0f} s", flush=True)

    def install_both(self) -> dict[str, Path]:
        venvs = {way: self.scratch / f"from-{way}" for way in ("git", "wheel")}
        for venv in venvs.values():
            self.run([self.python, "-m", "venv", venv])
        url = f"git+{self.clone.as_uri()}"
        self.build("pip install git+URL", ["pip", "install", url], venvs["git"])
        dist = self.scratch / "dist"
        self.build("./run wheel", [self.clone / "run", "wheel", dist], venvs["wheel"])
        (wheel,) = dist.iterdir()
        self.build("pip install WHEEL", ["pip", "install", wheel], venvs["wheel"])
        print(f"{wheel.name}: {wheel.stat().st_size / 1e6:.0f} MB")
        check_same_files(wheel, venvs["git"])
        if litter := self.run(["git", "-C", self.clone, "status", "--short", "--ignored"]):
            sys.exit(f"error: the builds left files in the checkout:\n{litter}")
        return venvs

    @contextmanager
    def without_sources(self) -> Iterator[None]:
        with TemporaryDirectory(dir=self.scratch) as away:
            for folder in (self.clone, self.cache):
                folder.rename(Path(away, folder.name))
            try:
                yield
            finally:
                Path(away, self.cache.name).rename(self.cache)  # for the next trial

    def check_program(self, weft: Path) -> None:
        if (version := self.run([weft, "--version"])) != self.run([WEFT, "--version"]):
            sys.exit(f"error: {weft} says {version.strip()}, unlike the checkout. Commit first.")
        # Arrow's libraries are loaded only for its formats.
        chats = pyarrow.json.read_json(self.work / "examples/chats.jsonl")
        pyarrow.parquet.write_table(chats, self.work / "chats.parquet")
        with TemporaryDirectory() as cache:
            flags = ["--json", "--dataset=chats.parquet", f"--cache_dir={cache}"]
            rows = self.run([weft, "data", JOB, *flags])
        if rows != self.run([WEFT, "data", JOB, "--json"]):
            sys.exit(f"error: {weft} reads Parquet differently from the checkout's JSON.")
        self.run([weft.with_name("python"), ROOT / "tests/installed.py", "examples"])

    def time_job(self, program: Path, updates: int) -> Timing:
        output = self.work / "output"
        command: Command = [program, "train", JOB, "--output_dir", output, f"--max_steps={updates}"]
        if program.name == "python":
            command = [program, "-c", FROM_PYTHON, JOB, output, str(updates)]
        start = time.monotonic()
        self.run(command)
        seconds = time.monotonic() - start
        lines = list(map(json.loads, (output / "metrics.jsonl").read_text().splitlines()))
        shutil.rmtree(output)
        rate = statistics.median(line["tokens_per_second"] for line in lines[WARM_UP:])
        return Timing(rate, seconds, lines[-1]["loss"])


def check_same_files(wheel: Path, venv: Path) -> None:
    (site,) = venv.glob("lib/python*/site-packages")
    with zipfile.ZipFile(wheel) as archive:
        for name in archive.namelist():
            if name.startswith("weft/") and archive.read(name) != (site / name).read_bytes():
                sys.exit(f"error: the two installs differ in {name}.")


def host_python() -> str | None:
    """This script's own Python is of the checkout's environment."""
    folders = [each for each in os.get_exec_path() if Path(each) != Path(sys.prefix, "bin")]
    found = shutil.which("python3", path=os.pathsep.join(folders))
    # It may be a version manager's shim, which needs the whole PATH.
    ask = ["-c", "import sys; print(sys.executable, end='')"]
    return found and subprocess.check_output([found, *ask], text=True)


def report(runs: dict[str, list[Timing]], tolerance: float) -> None:
    best = {side: max(each, key=lambda run: run.tokens_per_second) for side, each in runs.items()}
    shares = {side: run.tokens_per_second for side, run in best.items()}
    shares = {side: rate / shares["checkout"] for side, rate in shares.items()}
    print(f"\n{cpu_field('model name')}, {CORES} cores; the best of {len(runs['checkout'])} each\n")
    print("| from | tokens/s | of the checkout's | whole job, s | last loss |")
    print("|---|---|---|---|---|")
    for side, run in best.items():
        speed = f"{run.tokens_per_second:.0f} | {shares[side]:.2f} | {run.seconds:.1f}"
        print(f"| {side} | {speed} | {run.last_loss:.4f} |")
    if slow := [side for side, share in shares.items() if share < 1 - tolerance]:
        sys.exit(f"error: slower than the checkout by over {tolerance:.0%}: {'; '.join(slow)}.")


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--python", default=host_python(), help="makes the venvs")
    add("--scratch", type=Path, help="a folder to work in, which keeps the toolchain for next time")
    add("--updates", type=int, default=-1, help="cuts the job short")
    add("--rounds", type=int, default=2, help="runs of each side")
    add("--tolerance", type=float, default=0.1, help="an install that is this much slower fails")
    options = parser.parse_args()
    if not options.python:
        parser.error("there is no python3 on the PATH. Pass --python.")
    with TemporaryDirectory() as temporary:
        trial = Trial((options.scratch or Path(temporary)).resolve(), options.python)
        venvs = trial.install_both()
        programs = {"checkout": WEFT}
        with trial.without_sources():
            for way, venv in venvs.items():
                trial.check_program(venv / "bin/weft")
                programs[f"{way}, command"] = venv / "bin/weft"
                programs[f"{way}, Python"] = venv / "bin/python"
            sides = {
                side: partial(trial.time_job, program, options.updates)
                for side, program in programs.items()
            }
            report(take_turns(sides, options.rounds), options.tolerance)


if __name__ == "__main__":
    main()
