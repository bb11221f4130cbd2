"""A short training, which weft's probe and the peer both run.

The probe reads a folder: `numbers` has a name and a value on each line, `rows` has a row's token
ids on each, and `weights/` has raw float32 values by name. If there is a `gradients/`, it writes
the first update's there in the same way.
"""

import subprocess
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import torch


@dataclass(frozen=True)
class Job:
    vocabulary: int
    hidden: int
    layers: int
    heads: int
    kv_heads: int
    head_dim: int
    mlp_width: int
    rows_at_once: int
    loss_chunk: int
    steps: int
    window: int = 0  # of the first layer
    soft_cap: float = 0
    bfloat16: bool = False
    bfloat16_weights: bool = False
    offloads: bool = False
    recomputed_blocks: int = 0
    profiles: bool = False
    learning_rate: float = 1e-3
    weight_decay: float = 0.1
    epsilon: float = 1e-6


@dataclass
class Run:
    """A figure for each update."""

    losses: list[float] = field(default_factory=list)
    gradient_norms: list[float] = field(default_factory=list)
    seconds: list[float] = field(default_factory=list)
    peak_bytes: int = 0
    gradients: dict[str, Any] = field(default_factory=dict)


def run_probe(
    probe: Path, folder: Path, job: Job, rows: list[list[int]], weights: dict[str, Any] | None
) -> Run:
    """Without `weights` it draws its own, and keeps no gradients."""
    folder.mkdir()
    numbers = [f"{name} {float(value)}\n" for name, value in asdict(job).items()]
    (folder / "numbers").write_text("".join(numbers))
    (folder / "rows").write_text("".join(" ".join(map(str, row)) + "\n" for row in rows))
    for name, values in (weights or {}).items():
        for part in ("weights", "gradients"):
            (folder / part).mkdir(exist_ok=True)
        path = str(folder / "weights" / name)
        torch.from_file(path, shared=True, size=values.numel()).copy_(values.flatten())
    printed = subprocess.run([probe, folder], stdout=subprocess.PIPE, text=True, check=True).stdout
    losses, norms, seconds, peaks = zip(
        *(map(float, line.split()) for line in printed.splitlines()), strict=True
    )
    run = Run(list(losses), list(norms), list(seconds), int(peaks[-1]))
    for name, values in (weights or {}).items():
        path = str(folder / "gradients" / name)
        run.gradients[name] = torch.from_file(path, size=values.numel()).view_as(values)
    return run
