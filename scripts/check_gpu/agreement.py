"""weft on the GPU against the peer in float64 on the CPU, from the same weights."""

import random
from dataclasses import replace
from pathlib import Path
from typing import Any

import peer
import torch
from job import Job, Run, run_probe

# Nothing divides the first model's sizes. The second takes every kernel's fast path.
ODD = Job(331, 60, 2, 6, 2, 10, 130, rows_at_once=3, loss_chunk=50, steps=3)
EVEN = Job(512, 128, 2, 4, 2, 64, 256, rows_at_once=4, loss_chunk=4096, steps=3)
CASES = {
    "odd sizes": ODD,
    "a window, recomputed": replace(EVEN, window=19, recomputed_blocks=2),
    "a soft cap, offloaded": replace(ODD, soft_cap=2, offloads=True),
}
LENGTHS = [2, 140, 33, 64, 7]
# The most that the losses, and that any weight's first gradient, may differ by, relatively.
LIMITS = {False: (1e-5, 1e-4), True: (5e-3, 5e-2)}


def relative_gap(actual: Any, expected: Any) -> float:
    actual, expected = (torch.as_tensor(x, dtype=torch.float64) for x in (actual, expected))
    return float(((actual - expected).norm() / expected.norm()).nan_to_num(torch.inf))


def report(name: str, job: Job, ours: Run, theirs: Run) -> bool:
    of_losses = relative_gap(ours.losses, theirs.losses)
    of_gradients = max(
        relative_gap(ours.gradient_norms, theirs.gradient_norms),
        *(relative_gap(ours.gradients[key], x) for key, x in theirs.gradients.items()),
    )
    most_of_losses, most_of_gradients = LIMITS[job.bfloat16]
    passed = of_losses <= most_of_losses and of_gradients <= most_of_gradients
    print(
        f"  {name + (', bfloat16' if job.bfloat16 else ', float32'):34}"
        f"{'ok' if passed else 'WRONG':7}losses {of_losses:.1e} of {most_of_losses:.0e}, "
        f"gradients {of_gradients:.1e} of {most_of_gradients:.0e}"
    )
    return passed


def check_parity(probe: Path, folder: Path, has_bfloat16: bool) -> bool:
    results = []
    for name, job in CASES.items():
        torch.manual_seed(0)
        rows = [random.Random(size).choices(range(job.vocabulary), k=size) for size in LENGTHS]
        model = peer.Llama(job, deviation=0.1)
        weights = {key: values.clone() for key, values in model.state_dict().items()}
        batches = [torch.tensor([row]) for row in rows]
        theirs = peer.train(model.double(), job, batches, keeps_gradients=True)
        for narrow in (False, True) if has_bfloat16 else (False,):
            own = replace(job, bfloat16=narrow)
            ours = run_probe(probe, folder / f"{name}, {narrow}", own, rows, weights)
            results.append(report(name, own, ours, theirs))
    return all(results)
