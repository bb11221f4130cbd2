"""Train a small Mistral on one row of each length, with full attention and with a window, and check
that peak memory grows no faster than the length."""

import argparse
import itertools
import json
import sys
import tempfile
from pathlib import Path

from measuring import CORES, Run, common_flags, cpu_field, native_dtype, run_weft

CONFIG = {
    "model_type": "mistral",
    "vocab_size": 8000,
    "hidden_size": 256,
    "intermediate_size": 896,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 1,
}


def train(length: int, window: int | None, dtype: str, scratch: Path) -> Run:
    print(f"{length} tokens, window {window}", file=sys.stderr)
    model = scratch / "config.json"
    model.write_text(json.dumps(CONFIG | {"sliding_window": window}))
    work = {"model": model, "rows": 1, "length": length, "dtype": dtype}
    options = argparse.Namespace(**work, updates=1, token_ids=CONFIG["vocab_size"])
    return run_weft(common_flags(options, scratch), length, scratch)


def cells(runs: dict[int, Run]) -> dict[int, str]:
    """For each length: an update's time, the peak, and what each further token added to it."""
    added = {
        long: f"{(runs[long].peak_bytes - runs[short].peak_bytes) / (long - short) / 1e3:.1f} KB"
        for short, long in itertools.pairwise(runs)
    }
    return {
        length: f"{length / run.tokens_per_second:.1f} s | {run.peak_bytes / 1e9:.2f} GB | "
        + added.get(length, "")
        for length, run in runs.items()
    }


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--lengths", type=int, nargs="+", default=[4096, 8192, 16384, 32768], help="of the row")
    add("--window", type=int, default=4096, help="Mistral's sliding window")
    add("--dtype", default=native_dtype(), help="float32 or bfloat16")
    options = parser.parse_args()
    lengths = sorted(set(options.lengths))
    with tempfile.TemporaryDirectory() as name:
        sides = [
            {length: train(length, window, options.dtype, Path(name)) for length in lengths}
            for window in (None, options.window)
        ]

    print(f"{cpu_field('model name')}, {CORES} cores, {options.dtype}\n")
    memory = "peak memory | per added token"
    print(f"| tokens | full attention | {memory} | window of {options.window} | {memory} |")
    print("|---" * 7 + "|")
    full, windowed = map(cells, sides)
    for length in lengths:
        print(f"| {length} | {full[length]} | {windowed[length]} |")
    for runs, (short, long) in itertools.product(sides, itertools.pairwise(lengths)):
        if runs[long].peak_bytes / runs[short].peak_bytes > long / short:
            sys.exit(f"error: from {short} to {long} tokens, memory grew faster than the length.")
    print("\nPeak memory grew no faster than the length.")


if __name__ == "__main__":
    main()
