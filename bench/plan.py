"""Hold `weft plan` against the peak memory of real runs, and a run within --memory_limit against
one without."""

import argparse
import json
import tempfile
from pathlib import Path

from measuring import WEFT, common_flags, loss_gap, make_parser, measure, run_weft

# Rows, their length, and further flags.
SETTINGS = [
    (4, 512, ""),
    (1, 4096, "--gradient_checkpointing"),
    (1, 2048, "--gradient_checkpointing=everything_saveable"),
    (4, 512, "--lora_rank=16"),
    (4, 512, "--nproc=2 --mesh=1,2,1,1"),
    (2, 512, "--nproc=2 --mesh=1,1,2,1"),
]


def flags_for(rows: int, length: int, options: argparse.Namespace, scratch: Path) -> list[str]:
    shape = argparse.Namespace(**vars(options) | {"rows": rows, "length": length})
    return common_flags(shape, scratch)


def hold_plans_against_runs(options: argparse.Namespace, scratch: Path) -> None:
    print("| tokens | flags | planned | measured | error |\n|---|---|---|---|---|")
    for rows, length, more in SETTINGS:
        flags = [*flags_for(rows, length, options, scratch), *more.split()]
        command = [str(WEFT), "plan", *flags, f"--max_length={length}", "--json"]
        planned = json.loads(measure(command, scratch)[0])["peak_memory_bytes"]
        peak = run_weft(flags, length, scratch).peak_bytes
        figures = f"{planned / 1e9:.2f} GB | {peak / 1e9:.2f} GB | {planned / peak - 1:+.1%}"
        print(f"| {rows} × {length} | {more and f'`{more}`'} | {figures} |", flush=True)


def train_within_limit(options: argparse.Namespace, scratch: Path) -> None:
    flags = [*flags_for(8, 1024, options, scratch), "--save_steps=1"]
    free = run_weft(flags, 1024, scratch, checkpoint=True)
    held = run_weft([*flags, f"--memory_limit={options.limit}"], 1024, scratch, checkpoint=True)
    print(f"\n8 × 1024 tokens, with a checkpoint after each update\nwith no limit: {free}")
    print(f"within {options.limit}: {held}")
    print(f"The losses differ by at most {loss_gap(held, free):.1e}, relative.")


def main() -> None:
    parts = {"plans": hold_plans_against_runs, "limit": train_within_limit}
    parser = make_parser(__doc__, rows=0)
    parser.add_argument("--parts", nargs="+", choices=parts, default=list(parts), help="to measure")
    parser.add_argument("--limit", default="3GB", help="for the limited run")
    parser.set_defaults(updates=1)
    options = parser.parse_args()
    print(f"{options.model}, {options.dtype}\n")
    with tempfile.TemporaryDirectory() as name:
        for part in options.parts:
            parts[part](options, Path(name))


if __name__ == "__main__":
    main()
