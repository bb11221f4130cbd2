"""The parts of table.py in which rows share a prefix: a long system prompt, and DPO's pairs."""

import argparse
import json
import random
import shutil
import statistics
import sys
from functools import partial
from pathlib import Path

from measuring import BENCH, WARM_UP, WEFT, Run, measure, run_weft, take_turns
from whole_job import watch_weft

ROWS, PREFIX, QUESTION, ANSWER = 8, 1024, 64, 64
PROMPT = 512


def write_chats(path: Path, options: argparse.Namespace, steps: int, shares: bool) -> list[str]:
    """Token rows with the loss on their answers. Rows that do not share differ in their first
    token. Returns weft's flags."""
    draw = random.Random(0)
    prefix = draw.choices(range(options.token_ids), k=PREFIX)
    with path.open("w") as file:
        for row in range(ROWS * steps):
            ids = prefix + draw.choices(range(options.token_ids), k=QUESTION + ANSWER)
            ids[0] = ids[0] if shares else row
            labels = [-100] * (PREFIX + QUESTION) + ids[-ANSWER:]
            print(json.dumps({"input_ids": ids, "labels": labels}), file=file)
    return [f"--model={options.model}", f"--dataset={path}", f"--total_batch_size={ROWS}"]


def compare_sharing(options: argparse.Namespace, scratch: Path) -> dict[str, list[Run]]:
    sides = {}
    for side in ["shared", "unshared"]:
        path = scratch / f"{side}.jsonl"
        flags = write_chats(path, options, WARM_UP + options.updates, side == "shared")
        sides[side] = partial(run_weft, [*flags, f"--dtype={options.dtype}"], 2 * PREFIX, scratch)
    return take_turns(sides, options.rounds)


def differences_from_transformers(
    options: argparse.Namespace, scratch: Path
) -> tuple[float, float]:
    """The relative difference of the first loss, and the largest of any tensor's gradient."""
    path, output = scratch / "first.jsonl", scratch / "first"
    flags = [*write_chats(path, options, 1, shares=True), f"--output_dir={output}"]
    measure([str(WEFT), "train", *flags, *GRADIENT_FLAGS], scratch)
    command = [sys.executable, __file__, options.model, str(path), str(output)]
    loss, gradient = json.loads(measure(command, scratch)[0])
    return loss, gradient


# With an epsilon far above any gradient, AdamW's first update is the gradient times this gain.
GAIN = 2**14
GRADIENT_FLAGS = [
    f"--adam_epsilon={2.0**30}",
    f"--learning_rate={2.0**30 * GAIN}",
    *["--max_grad_norm=0", "--dtype=float32", "--save_dtype=float32", "--save_strategy=no"],
]


def print_differences(name: str, dataset: Path, output: Path) -> None:
    """In its own process, so that PyTorch's threads and memory are gone when weft is timed."""
    import torch
    from transformers import AutoModelForCausalLM

    model, trained = (
        AutoModelForCausalLM.from_pretrained(source, dtype=torch.float32)
        for source in (name, output)
    )
    loss = 0.0
    for row in map(json.loads, dataset.read_text().splitlines()):
        share = model(**{key: torch.tensor([values]) for key, values in row.items()}).loss / ROWS
        share.backward()
        loss += share.item()
    gradient = max(
        (((before - after) / GAIN - before.grad).norm() / before.grad.norm()).item()
        for before, after in zip(model.parameters(), trained.parameters(), strict=True)
    )
    ours = json.loads((output / "metrics.jsonl").read_text())["loss"]
    print(json.dumps([abs(ours - loss) / loss, gradient]))


def write_pairs(path: Path, count: int) -> None:
    """Each word is one token, and the end-of-text token completes an answer."""
    draw = random.Random(0)
    words = "the of and to in is that for it as with was on be by at this from or an".split()  # noqa: SIM905

    def text(tokens: int) -> str:
        return "".join(f" {word}" for word in draw.choices(words, k=tokens))

    with path.open("w") as file:
        for _ in range(count):
            pair = {
                "prompt": text(PROMPT),
                "chosen": text(ANSWER - 1),
                "rejected": text(ANSWER - 1),
            }
            print(json.dumps(pair), file=file)


def compare_dpo(options: argparse.Namespace, scratch: Path) -> dict[str, list[float]]:
    """The seconds of a step in each run, with the reference model's share."""
    steps, output = WARM_UP + options.updates, scratch / "dpo"
    write_pairs(scratch / "pairs.jsonl", options.rows * steps)
    flags = [
        f"--model={options.model}",
        f"--dataset={scratch / 'pairs.jsonl'}",
        f"--dtype={options.dtype}",
        f"--output_dir={output}",
    ]

    def in_weft() -> float:
        shutil.rmtree(output, ignore_errors=True)
        own = [f"--total_batch_size={options.rows}", "--save_strategy=no"]
        first, _, metrics = watch_weft([str(WEFT), "train", *flags, *own], output, scratch)
        times: list[float] = [line["step_time"] for line in metrics]
        # weft scores all pairs with the reference first. That time includes its start-up.
        return float(statistics.median(times[WARM_UP:]) + (first - times[0]) / steps)

    def in_trl(setting: str) -> float:
        own = [f"--setting={setting}", f"--pairs={options.rows}"]
        lines, _ = measure([sys.executable, str(BENCH / "trl_peer.py"), *flags, *own], scratch)
        logs = [json.loads(line) for line in lines.splitlines() if line.startswith('{"began"')]
        return statistics.median(float(log["ended"] - log["began"]) for log in logs[WARM_UP:])

    peers = {
        "TRL": partial(in_trl, "padded"),
        "TRL with torch.compile": partial(in_trl, "compiled"),
    }
    return take_turns({"weft": in_weft, **peers}, options.job_rounds)


if __name__ == "__main__":
    print_differences(sys.argv[1], Path(sys.argv[2]), Path(sys.argv[3]))
