"""Check weft's GPU code on this machine's first GPU, with nothing but PyTorch, nvcc and g++.

It builds the kernels, the model and the step, holds each kernel against its reference and short
trainings against PyTorch, and then measures Qwen2.5-1.5B's shape.
"""

import argparse
import os
import subprocess
import sys
import tempfile
import time
from dataclasses import replace
from pathlib import Path

import agreement
import building
import throughput
import torch

STAGES = ["kernels", "parity", "speed"]
START = time.monotonic()


def announce(text: str) -> None:
    print(f"[{time.monotonic() - START:3.0f} s] {text}")


def read_arguments() -> argparse.Namespace:
    parser = argparse.ArgumentParser(prog="python scripts/check_gpu", description=__doc__)
    parser.add_argument("--only", nargs="*", choices=STAGES, default=STAGES, help="these stages")
    parser.add_argument("--layers", type=int, default=28, help="fewer, for a card under 80 GB")
    parser.add_argument("--rows", type=int, default=8, help="that the benchmark takes at once")
    parser.add_argument("--simulate", action="store_true", help="on a simulated GPU, with no nvcc")
    parser.add_argument("--probe", type=Path, help="one that is built already")
    return parser.parse_args()


def run_stages(arguments: argparse.Namespace, folder: Path) -> bool:
    if arguments.only and not arguments.simulate and not torch.cuda.is_available():
        sys.exit(
            "error: PyTorch finds no GPU. --only with no stage just builds; see also --simulate."
        )
    announce(f"building against PyTorch {torch.__version__}")
    probe = arguments.probe or building.build_probe(folder, arguments.simulate)
    if not arguments.only:
        return True
    has_bfloat16 = arguments.simulate or torch.cuda.get_device_capability() >= (8, 0)
    passed = True
    if "kernels" in arguments.only:
        announce("kernels against their references")
        passed &= subprocess.run([probe], check=False).returncode == 0
    if "parity" in arguments.only:
        announce("three updates against PyTorch in float64")
        passed &= agreement.check_parity(probe, folder, has_bfloat16)
    if "speed" in arguments.only and arguments.simulate:
        announce("speed of a tiny model on the CPU, which says nothing of a GPU")
        throughput.measure(probe, folder, replace(agreement.EVEN, rows_at_once=1), 32, "cpu")
    elif "speed" in arguments.only and has_bfloat16:
        announce("speed at Qwen2.5-1.5B's shape, in bfloat16")
        job = replace(throughput.QWEN_1_5B, layers=arguments.layers, rows_at_once=arguments.rows)
        throughput.measure(probe, folder, job, 1024, "cuda")
    elif "speed" in arguments.only:
        announce("no benchmark, since this card has no bfloat16")
    return passed


def main() -> int:
    sys.stdout.reconfigure(line_buffering=True)  # type: ignore[union-attr]
    # For the probe: PyTorch 2.9 reads this as it loads, before weft can set it.
    if "PYTORCH_ALLOC_CONF" not in os.environ:
        os.environ.setdefault("PYTORCH_CUDA_ALLOC_CONF", "expandable_segments:True")
    arguments = read_arguments()
    with tempfile.TemporaryDirectory() as folder:
        try:
            passed = run_stages(arguments, Path(folder))
        except subprocess.CalledProcessError as error:
            sys.exit(f"error: {Path(error.cmd[0]).name} failed, with the output above.")
    announce("FAILED" if not passed else "passed" if arguments.only else "built; nothing was run")
    return 0 if passed else 1


if __name__ == "__main__":
    sys.exit(main())
