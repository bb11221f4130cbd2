"""What the benchmarks share: running a trainer, and reading its speed and memory."""

import argparse
import json
import os
import random
import shutil
import statistics
import subprocess
import sys
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from pathlib import Path
from typing import TypeVar

BENCH = Path(__file__).resolve().parent
WEFT = Path(os.environ.get("WEFT_BUILD", BENCH.parent / "build")) / "weft"
CORES = len(os.sched_getaffinity(0))
# The first update allocates, and the second is the first with the optimizer's state in place.
WARM_UP = 2

Result = TypeVar("Result")


@dataclass
class Run:
    losses: list[float]
    tokens_per_second: float
    peak_bytes: int

    def __str__(self) -> str:
        return f"{self.tokens_per_second:.0f} tokens/s, {self.peak_bytes / 1e9:.2f} GB"

    @staticmethod
    def from_lines(lines: str, peak_bytes: int) -> "Run":
        updates = [json.loads(line) for line in lines.splitlines()]
        timed = updates[WARM_UP:] or updates[-1:]
        rate = statistics.median(update["tokens_per_second"] for update in timed)
        return Run([update["loss"] for update in updates], rate, peak_bytes)


def measure(command: list[str], scratch: Path, threads: int = CORES) -> tuple[str, int]:
    """The command's output and, from the kernel, the peak resident memory of its whole life:
    the largest of its own and its children's."""
    output, errors = scratch / "stdout", scratch / "stderr"
    environment = os.environ | {"OMP_NUM_THREADS": str(threads)}
    with output.open("w") as stdout, errors.open("w") as stderr:
        process = subprocess.Popen(command, stdout=stdout, stderr=stderr, env=environment)
        _, process.returncode, usage = os.wait4(process.pid, 0)
    if process.returncode != 0:
        sys.exit(f"{errors.read_text()}\nerror: {command[0]} failed.")
    return output.read_text(), usage.ru_maxrss * 1024


def run_weft(flags: list[str], length: int, scratch: Path, checkpoint: bool = False) -> Run:
    folder = scratch / "weft"
    shutil.rmtree(folder, ignore_errors=True)
    extra = ["--shuffle=false", "--scheduler=constant", f"--max_length={length}"]
    output = [f"--output_dir={folder}"]
    if not checkpoint:
        output.append("--save_strategy=no")
    _, peak = measure([str(WEFT), "train", *flags, *extra, *output], scratch)
    return Run.from_lines((folder / "metrics.jsonl").read_text(), peak)


def cpu_field(name: str) -> str:
    lines = Path("/proc/cpuinfo").read_text().splitlines()
    return next((line.split(":", 1)[1].strip() for line in lines if line.startswith(name)), "")


def native_dtype() -> str:
    native = {"avx512_bf16", "amx_bf16"} & set(cpu_field("flags").split())
    return "bfloat16" if native else "float32"


def make_parser(description: str | None, rows: int) -> argparse.ArgumentParser:
    parser = argparse.ArgumentParser(
        description=description, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct", help="Hub id or folder")
    add("--rows", type=int, default=rows, help="rows per update")
    add("--length", type=int, default=512, help="tokens per row")
    add("--token_ids", type=int, default=49152, help="tokens are drawn below this")
    add("--updates", type=int, default=3, help=f"timed updates, after {WARM_UP} that are not")
    add("--rounds", type=int, default=3, help="runs of each side")
    add("--dtype", default=native_dtype(), help="or the other of the two")
    return parser


def write_rows(path: Path, options: argparse.Namespace) -> None:
    draw = random.Random(0)
    with path.open("w") as file:
        for _ in range(options.rows * (WARM_UP + options.updates)):
            ids = [draw.randrange(options.token_ids) for _ in range(options.length)]
            print(json.dumps({"input_ids": ids}), file=file)


def common_flags(options: argparse.Namespace, scratch: Path) -> list[str]:
    """Writes the rows, and returns the flags that weft and its peer both take."""
    write_rows(scratch / "rows.jsonl", options)
    return [
        f"--model={options.model}",
        f"--dataset={scratch / 'rows.jsonl'}",
        f"--total_batch_size={options.rows}",
        f"--dtype={options.dtype}",
        "--learning_rate=2e-5",
    ]


def take_turns(sides: Mapping[str, Callable[[], Result]], rounds: int) -> dict[str, list[Result]]:
    runs: dict[str, list[Result]] = {side: [] for side in sides}
    for turn in range(1, rounds + 1):
        for side, start in sides.items():
            print(f"round {turn}, {side}: ", end="", file=sys.stderr, flush=True)
            runs[side].append(run := start())
            print(run, file=sys.stderr)
    return runs


def print_heading(options: argparse.Namespace) -> None:
    print(f"{options.model}, {options.rows} × {options.length} tokens, {options.dtype}")
    print(f"{cpu_field('model name')}, {CORES} cores; the best of {options.rounds} runs each\n")


def loss_gap(run: Run, other: Run) -> float:
    pairs = zip(run.losses, other.losses, strict=True)
    return max(abs(ours - theirs) / theirs for ours, theirs in pairs)
