"""Train one model with weft and with transformers on eager PyTorch, in turn, on the same cores,
tokens and precision, and compare their speed and peak memory."""

import argparse
import sys
import tempfile
from functools import partial
from pathlib import Path

from measuring import (
    BENCH,
    Run,
    common_flags,
    loss_gap,
    make_parser,
    measure,
    print_heading,
    run_weft,
    take_turns,
)


def run_peer(flags: list[str], scratch: Path) -> Run:
    command = [sys.executable, str(BENCH / "transformers_peer.py"), *flags]
    return Run.from_lines(*measure(command, scratch))


def compare_steps(
    options: argparse.Namespace, peers: list[str], scratch: Path
) -> dict[str, list[Run]]:
    """The runs of weft and of each peer, which is eager or compiled."""
    flags = [*common_flags(options, scratch), f"--lora_rank={options.lora_rank}"]
    sides = {"weft": partial(run_weft, flags, options.length, scratch)}
    for peer in peers:
        sides[peer] = partial(run_peer, [*flags, f"--mode={peer}"], scratch)
    return take_turns(sides, options.rounds)


def report(runs: dict[str, list[Run]], options: argparse.Namespace) -> None:
    speed = {side: max(run.tokens_per_second for run in runs[side]) for side in runs}
    peak = {side: min(run.peak_bytes for run in runs[side]) for side in runs}
    gap = loss_gap(runs["weft"][0], runs["eager"][0])
    print_heading(options)
    print("| | tokens/s | peak memory |\n|---|---|---|")
    for side in runs:
        print(f"| {side} | {speed[side]:.0f} | {peak[side] / 1e9:.2f} GB |")
    faster, smaller = speed["weft"] / speed["eager"], peak["weft"] / peak["eager"]
    print(f"| weft ÷ eager | {faster:.2f} | {smaller:.2f} |")
    print(f"\nThe two sides' losses differ by at most {gap:.1e}, relative.")
    if options.lora_rank:
        print("Each side draws its own initial adapter.")


def main() -> None:
    parser = make_parser(__doc__, rows=4)
    parser.add_argument("--lora_rank", type=int, default=0, help="above 0, LoRA against PEFT")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        report(compare_steps(options, ["eager"], Path(name)), options)


if __name__ == "__main__":
    main()
