"""Compare weft with transformers on a real model and real data, in float32: the token ids, the
losses and gradient norms of the first updates, the saved model, and several processes."""

import argparse
import json
import math
import os
import subprocess
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import torch
from transformers import AutoModelForCausalLM, AutoTokenizer, PreTrainedTokenizerFast

WEFT = Path(os.environ.get("WEFT_BUILD", Path(__file__).resolve().parents[1] / "build")) / "weft"
LEARNING_RATE = 1e-4
Example = dict[str, list[int]]


def weft(command: str, **settings: object) -> list[Any]:
    """The JSON lines that the command prints."""
    flags = [f"--{key}={value}" for key, value in settings.items() if value is not None]
    result = subprocess.run([WEFT, command, *flags], stdout=subprocess.PIPE, check=True)
    return [json.loads(line) for line in result.stdout.splitlines()]


def tokenize(tokenizer: Any, end: int, options: argparse.Namespace) -> list[list[int]]:
    content = options.dataset.read_text()
    if options.columns is None:
        ids, length = [*tokenizer(content).input_ids, end], options.max_length
        return [ids[start : start + length] for start in range(0, len(ids), length)]
    names = dict(pair.split("=") for pair in options.columns.split(","))
    rows = map(json.loads, content.splitlines())
    texts = [row[names["prompt"]] + row[names["completion"]] for row in rows]
    return [[*ids, end][: options.max_length] for ids in tokenizer(texts).input_ids]


def losses(model: Any, examples: list[Example]) -> Iterator[Any]:
    """Each example's share of the mean over all targets."""
    targets = [sum(label != -100 for label in example["labels"][1:]) for example in examples]
    for example, count in zip(examples, targets, strict=True):
        batch = {name: torch.tensor([values]) for name, values in example.items()}
        yield model(**batch, use_cache=False).loss * (count / sum(targets))


def train_peer(examples: list[Example], options: argparse.Namespace) -> list[dict[str, float]]:
    model = AutoModelForCausalLM.from_pretrained(options.model, dtype=torch.float32).eval()
    optimizer = torch.optim.AdamW(model.parameters(), weight_decay=0)
    history = []
    for done in range(options.updates):
        optimizer.param_groups[0]["lr"] = LEARNING_RATE * (1 - done / options.updates)
        total = 0.0
        for loss in losses(model, examples[done * options.rows : (done + 1) * options.rows]):
            loss.backward()
            total += loss.item()
        # PyTorch sums the squares in float32, which loses digits on a large embedding.
        exact = math.hypot(*(weight.grad.double().norm().item() for weight in model.parameters()))
        norm = torch.nn.utils.clip_grad_norm_(model.parameters(), 1.0)
        history.append({"loss": total, "grad_norm": norm.item(), "exact_norm": exact})
        optimizer.step()
        optimizer.zero_grad()
    return history


def train_weft(folder: Path, options: argparse.Namespace, **settings: object) -> list[Any]:
    weft(
        "train",
        **settings,
        output_dir=folder,
        dtype="float32",
        shuffle=False,
        total_batch_size=options.rows,
        max_steps=options.updates,
        learning_rate=LEARNING_RATE,
    )
    return [json.loads(line) for line in (folder / "metrics.jsonl").read_text().splitlines()]


def gap(ours: list[Any], theirs: list[Any], name: str) -> str:
    return f"{max(abs(a[name] / b[name] - 1) for a, b in zip(ours, theirs, strict=True)):.1e}"


def compare(options: argparse.Namespace, scratch: Path) -> Iterator[tuple[str, str]]:
    data = {key: getattr(options, key) for key in ("model", "dataset", "columns", "max_length")}
    examples = weft("data", **data, json=True)
    ours = train_weft(scratch / "1", options, **data)

    automatic = AutoTokenizer.from_pretrained(options.model)
    from_file = PreTrainedTokenizerFast(tokenizer_file=str(scratch / "1/tokenizer.json"))
    for name, tokenizer in [("tokenizer.json", from_file), ("AutoTokenizer", automatic)]:
        pairs = zip(examples, tokenize(tokenizer, automatic.eos_token_id, options), strict=True)
        equal = sum(example["input_ids"] == ids for example, ids in pairs)
        yield f"examples with the ids of {name}", f"{equal} of {len(examples)}"

    theirs = train_peer(examples, options)
    yield "first loss", gap(ours[:1], theirs[:1], "loss")
    yield "first gradient norm", gap(ours[:1], theirs[:1], "grad_norm")
    exact = [{"grad_norm": theirs[0]["exact_norm"]}]
    yield "the same, with PyTorch's gradient summed in float64", gap(ours[:1], exact, "grad_norm")
    yield f"losses of {options.updates} updates", gap(ours, theirs, "loss")

    sample = examples[-options.rows :]
    (scratch / "sample.jsonl").write_text("".join(json.dumps(row) + "\n" for row in sample))
    scored = weft("eval", model=scratch / "1", dataset=scratch / "sample.jsonl", dtype="float32")
    saved = AutoModelForCausalLM.from_pretrained(scratch / "1", dtype=torch.float32).eval()
    with torch.no_grad():
        loss = sum(share.item() for share in losses(saved, sample))
    yield "the saved model's loss", gap(scored, [{"loss": loss}], "loss")

    for nproc in (2, 3):
        sharded = train_weft(scratch / str(nproc), options, **data, nproc=nproc)
        yield f"losses with `--nproc {nproc}`, against one process", gap(sharded, ours, "loss")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--model", required=True)
    parser.add_argument("--dataset", type=Path, required=True, help="text, or JSON Lines")
    parser.add_argument("--columns", help="for JSON Lines: prompt=NAME,completion=NAME")
    parser.add_argument("--max_length", type=int, default=1024)
    parser.add_argument("--rows", type=int, default=8, help="per update")
    parser.add_argument("--updates", type=int, default=10)
    with tempfile.TemporaryDirectory() as scratch:
        results = list(compare(parser.parse_args(), Path(scratch)))
    print("| | largest relative difference |\n|---|---|")
    for name, figure in results:
        print(f"| {name} | {figure} |")


if __name__ == "__main__":
    main()
