"""Train a model on rows so short that its weights decide the memory, with each optimizer and
param_dtype, and with its blocks' matrices frozen."""

import argparse
import tempfile
from pathlib import Path

from measuring import common_flags, make_parser, print_heading, run_weft

RECIPES = {
    "AdamW": "--optimizer=adamw",
    "8-bit AdamW": "--optimizer=adamw_8bit",
    "Muon": "--optimizer=muon",
    "Lion": "--optimizer=lion",
    "Adafactor": "--optimizer=adafactor",
    "AdamW, `proj` frozen": "--frozen_weights=proj",
}


def figures(flags: list[str], options: argparse.Namespace, scratch: Path) -> str:
    runs = [run_weft(flags, options.length, scratch) for _ in range(options.rounds)]
    seconds = options.rows * options.length / max(run.tokens_per_second for run in runs)
    return f"{min(run.peak_bytes for run in runs) / 1e9:.2f} GB, {seconds:.2f} s"


def main() -> None:
    parser = make_parser(__doc__, rows=1)
    parser.set_defaults(length=16, rounds=1)
    options = parser.parse_args()
    print_heading(options)
    print("| peak memory, and time an update | float32 | bfloat16 |")
    print("|---|---|---|")
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        flags = common_flags(options, scratch)
        for recipe, flag in RECIPES.items():
            cells = [
                figures([*flags, flag, f"--param_dtype={kept}"], options, scratch)
                for kept in ("float32", "bfloat16")
            ]
            print(f"| {recipe} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
