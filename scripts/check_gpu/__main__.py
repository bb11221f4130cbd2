"""Check the whole weft program on this machine's first GPU. It downloads nothing.

See docs/gpu-check.md.
"""

import argparse
import os
import re
import shutil
import signal
import sys
import tempfile
import time
from pathlib import Path

from findings import Report
from machine import ROOT, Machine, find_machine
from schedule import run_stages
from stages import doctor, generation, memory, nccl, offload, parity, recurrent, resume, speed

# The most valuable come first.
STAGES = [
    doctor.STAGE,
    parity.STAGE,
    recurrent.STAGE,
    generation.STAGE,
    resume.STAGE,
    offload.STAGE,
    memory.STAGE,
    nccl.STAGE,
    speed.STAGE,
    generation.SPEED_STAGE,
]


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python scripts/check_gpu", description=__doc__)
    names = [stage.name for stage in STAGES]
    program = parser.add_mutually_exclusive_group()
    program.add_argument(
        "--wheel", type=Path, help="default: the newest in dist/, else the installed weft"
    )
    program.add_argument("--simulate", action="store_true", help="run on a simulated GPU")
    parser.add_argument("--only", nargs="+", choices=names, default=names, help="run these stages")
    parser.add_argument("--cases", default="", help="run the cases whose names match this regex")
    parser.add_argument("--minutes", type=float, default=8.75, help="the deadline; default: 8.75")
    parser.add_argument("--out", type=Path, default=ROOT / "runs/check_gpu", help="for the results")
    parser.add_argument("--no-compile", action="store_true", help="leave out the compiled peers")
    arguments = parser.parse_args()
    if not arguments.minutes > 0:
        parser.error(f"--minutes is {arguments.minutes}; expected a number above 0")
    try:
        arguments.out.mkdir(parents=True, exist_ok=True)
    except OSError as error:
        parser.error(f"--out cannot be made a folder: {error}")
    try:
        re.compile(arguments.cases)
    except re.error as error:
        parser.error(f"--cases is no valid regex: {error}")
    return arguments


def check(arguments: argparse.Namespace, machine: Machine, report: Report) -> bool:
    stages = [stage for stage in STAGES if stage.name in arguments.only]
    report.describe({"program": machine.program, "card": str(machine.card)})
    run_stages(stages, arguments.cases, machine, report, report.start + 60 * arguments.minutes)
    return report.conclude()


def main() -> None:
    start = time.monotonic()
    arguments = read_arguments()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    scratch = Path(tempfile.mkdtemp(prefix="weft-check-"))
    try:
        machine = find_machine(
            arguments.wheel, arguments.simulate, not arguments.no_compile, scratch
        )
        # The references run in this process, and must stay off the card and the network.
        os.environ |= {"CUDA_VISIBLE_DEVICES": "", "HF_HUB_OFFLINE": "1"}
        passed = check(arguments, machine, Report(arguments.out, start))
    finally:
        shutil.rmtree(scratch, ignore_errors=True)
    sys.stdout.flush()
    os._exit(0 if passed else 1)  # A normal exit would wait for a thread that has hung.


if __name__ == "__main__":
    main()
