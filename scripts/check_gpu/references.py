"""What weft's runs should give, by transformers and PEFT on the CPU in float32.

NF4 and DPO are written from their definitions, since a host may lack bitsandbytes and TRL.
"""

import importlib
import random
import sys
from pathlib import Path
from typing import Any

import torch
import transformers
from case import Series
from machine import ROOT

sys.path.append(str(ROOT / "tests/system"))
oracle = importlib.import_module("oracle")
tiny_models = importlib.import_module("tiny_models")
transformers.logging.disable_progress_bar()
transformers.logging.set_verbosity_error()

Example = dict[str, list[int]]

# From the QLoRA paper's appendix E.
NF4_LEVELS = [
    *(-1.0, -0.6961928009986877, -0.5250730514526367, -0.39491748809814453),
    *(-0.28444138169288635, -0.18477343022823334, -0.09105003625154495, 0.0),
    *(0.07958029955625534, 0.16093020141124725, 0.24611230194568634, 0.33791524171829224),
    *(0.44070982933044434, 0.5626170039176941, 0.7229568362236023, 1.0),
]
NF4_BLOCK = 64
DPO_BETA = 0.1


def adapters() -> Any:
    """Imported late, so that a host without PEFT loses only the cases that need it."""
    return importlib.import_module("adapters")


def rounded_to_nf4(matrix: Any) -> Any:
    """Each block is scaled by its largest magnitude, and each value takes the nearest level."""
    levels = torch.tensor(NF4_LEVELS)
    padded = torch.nn.functional.pad(matrix.flatten(), (0, -matrix.numel() % NF4_BLOCK))
    blocks = padded.view(-1, NF4_BLOCK)
    scales = blocks.abs().amax(1, keepdim=True).clamp(min=1e-38)
    nearest = torch.bucketize(blocks * (1 / scales), (levels[:-1] + levels[1:]) / 2)
    return (levels[nearest] * scales).flatten()[: matrix.numel()].view_as(matrix)


def load(base: Path, adapter: Path | None, in_nf4: bool) -> Any:
    model = oracle.load(base)
    if in_nf4:
        for weight in model.model.layers.parameters():
            if weight.dim() == 2:
                weight.data = rounded_to_nf4(weight.data)
    return adapters().load_adapter(adapter, model) if adapter else model


def even_examples(count: int, length: int, vocabulary: int) -> list[Example]:
    draw = random.Random(0)
    rows = [draw.choices(range(vocabulary), k=length) for _ in range(count)]
    return [{"input_ids": row, "labels": row} for row in rows]


def random_pairs(count: int) -> list[dict[str, str]]:
    draw = random.Random(0)
    words = " ".join(tiny_models.CORPUS).split()
    return [
        {
            column: "".join(f" {word}" for word in draw.choices(words, k=draw.randint(2, 9)))
            for column in ("prompt", "chosen", "rejected")
        }
        for _ in range(count)
    ]


def preferences(model: Any, sides: list[Example]) -> Any:
    """Each pair's chosen log-probability less its rejected one. The two alternate in `sides`."""
    sums = []
    for side in sides:
        ids, labels = (torch.tensor([side[name]]) for name in ("input_ids", "labels"))
        sums.append(-model(ids, labels=labels, use_cache=False).loss * oracle.targets(side))
    return torch.stack(sums[::2]) - torch.stack(sums[1::2])


def train_dpo(model: Any, sides: list[Example], steps: int, rate: float) -> Series:
    """Each step takes all pairs. The starting model is the reference, and the schedule linear."""
    with torch.no_grad():
        reference = preferences(model, sides)
    optimizer = torch.optim.AdamW(model.parameters(), rate, weight_decay=0)
    scheduler = transformers.get_scheduler("linear", optimizer, 0, steps)
    history: Series = {"loss": [], "grad_norm": []}
    for _ in range(steps):
        margins = DPO_BETA * (preferences(model, sides) - reference)
        loss = -torch.nn.functional.logsigmoid(margins).mean()
        loss.backward()
        history["loss"].append(loss.item())
        history["grad_norm"].append(torch.nn.utils.clip_grad_norm_(model.parameters(), 1).item())
        optimizer.step()
        scheduler.step()
        optimizer.zero_grad()
    return history
