"""Tokens a second of whole updates, in bfloat16: weft, and the peer both eager and compiled."""

import random
import statistics
from dataclasses import replace
from pathlib import Path

import peer
import torch
from job import Job, Run, run_probe
from torch.nn.attention import SDPBackend, sdpa_kernel

QWEN_1_5B = Job(
    151936, 1536, 28, 12, 2, 128, 8960, rows_at_once=8, loss_chunk=4096, steps=7, learning_rate=1e-5
)
WARM_UP_STEPS = 2
GOAL_TOKENS_PER_SECOND = 60_000
GOAL_OVER_COMPILED = 1.2


def run_peer(job: Job, rows: list[list[int]], device: str, compiles: bool) -> Run:
    if device == "cuda":
        torch.cuda.empty_cache()
        torch.cuda.reset_peak_memory_stats()
    with torch.device(device):
        model = peer.Llama(job, deviation=0.02).bfloat16()
        batches = list(torch.tensor(rows).split(job.rows_at_once))
    if compiles:
        model.use_compiler()
    with sdpa_kernel(SDPBackend.FLASH_ATTENTION):
        run = peer.train(model, job, batches, keeps_gradients=False)
    run.peak_bytes = torch.cuda.max_memory_reserved() if device == "cuda" else 0
    return run


def measure(probe: Path, folder: Path, job: Job, length: int, device: str) -> None:
    draw = random.Random(0)
    rows = [draw.choices(range(job.vocabulary), k=length) for _ in range(8 * job.rows_at_once)]
    print(f"  {job.layers} layers; {len(rows)} rows of {length}, {job.rows_at_once} at once")

    def rate_of(name: str, run: Run) -> float:
        rate = len(rows) * length / statistics.median(run.seconds[WARM_UP_STEPS:])
        print(
            f"  {name:26}{rate:9,.0f} tokens/s {run.peak_bytes / 1e9:6.1f} GB   "
            f"loss {run.losses[0]:.2f} to {run.losses[-1]:.2f}"
        )
        return rate

    # The probe comes first, while this process holds nothing on the GPU.
    narrow = replace(job, bfloat16=True, bfloat16_weights=True, profiles=True)
    ours = rate_of("weft", run_probe(probe, folder / "narrow", narrow, rows, None))
    wide = replace(job, bfloat16=True)
    rate_of("weft, float32 weights", run_probe(probe, folder / "wide", wide, rows, None))
    rate_of("PyTorch, eager", run_peer(job, rows, device, compiles=False))
    compiled = rate_of("PyTorch, compiled", run_peer(job, rows, device, compiles=True))
    print(f"  weft is {ours / compiled:.2f} × as fast as compiled PyTorch")
    if job == QWEN_1_5B and "H100" in torch.cuda.get_device_name():
        is_met = ours >= max(GOAL_TOKENS_PER_SECOND, GOAL_OVER_COMPILED * compiled)
        print(
            f"  the goal of {GOAL_OVER_COMPILED} × and {GOAL_TOKENS_PER_SECOND:,} tokens/s is "
            + ("met" if is_met else "MISSED")
        )
    print((folder / "narrow/profile").read_text())
