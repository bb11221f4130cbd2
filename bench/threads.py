"""Show how a training step would scale to many cores, from each thread's CPU time.

With a core for each thread, a step takes its serial time plus, in each parallel region, the time
of the busiest thread. That leaves out what only such a machine shows: the barriers' own cost,
shared caches and memory bandwidth."""

import argparse
import os
import shutil
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from measuring import WEFT, common_flags, make_parser


@dataclass
class Regions:
    """The parallel regions that one function starts in a step. Times are in seconds."""

    function: str
    count: int
    work: float  # of all threads
    longest: float  # of the busiest thread in each region
    serial: float  # just before the regions


def record_step(options: argparse.Namespace, threads: int, scratch: Path) -> list[Regions]:
    subprocess.run(["ninja", "--quiet", "-C", WEFT.parent, "bench_threads"], check=True, stdout=2)
    shutil.rmtree(scratch / "weft", ignore_errors=True)
    flags = [
        *common_flags(options, scratch),
        f"--lora_rank={options.lora_rank}",
        f"--max_length={options.length}",
        f"--output_dir={scratch / 'weft'}",
        "--max_steps=3",
        "--save_strategy=no",
    ]
    environment = os.environ | {
        "OMP_NUM_THREADS": str(threads),
        "OMP_WAIT_POLICY": "passive",
        "OMP_TOOL_LIBRARIES": str(WEFT.parent / "libbench_threads.so"),
    }
    command = [str(WEFT), "train", *flags]
    result = subprocess.run(command, env=environment, capture_output=True, text=True, check=True)
    second_step = result.stdout.split("\n\n")[1]
    lines = [line.split(" ", 4) for line in second_step.splitlines()]
    return [Regions(name, int(count), *map(float, times)) for count, *times, name in lines]


def serial_share(step: list[Regions]) -> float:
    """Of the step's CPU time, as in Amdahl's law."""
    serial = sum(regions.serial for regions in step)
    return serial / (serial + sum(regions.work for regions in step))


def report(step: list[Regions], threads: int) -> None:
    print("| function | regions | CPU ms | ms on the busiest thread | serial ms before |")
    print("|---|---|---|---|---|")
    for each in sorted(step, key=lambda each: -each.longest - each.serial):
        times = " | ".join(f"{1e3 * time:.1f}" for time in (each.work, each.longest, each.serial))
        print(f"| {each.function} | {each.count} | {times} |")
    total = sum(each.work + each.serial for each in step)
    duration = sum(each.longest + each.serial for each in step)
    print(f"\n{sum(each.count for each in step)} regions; {serial_share(step):.2%} is serial.")
    print(f"{total:.2f} s of CPU time would take {duration:.3f} s on {threads} cores,", end=" ")
    print(f"which keeps {total / duration:.1f} of them busy.")


def main() -> None:
    parser = make_parser(__doc__, rows=4)
    parser.add_argument("--threads", type=int, default=32)
    parser.add_argument("--lora_rank", type=int, default=0)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        report(record_step(options, options.threads, Path(name)), options.threads)


if __name__ == "__main__":
    main()
