"""Times PyTorch's training as fast as it goes, and prints a line of JSON for each mode.

The speed stage starts it with one argument: the task, as JSON.
"""

import gc
import json
import math
import statistics
import sys
import time
import traceback
from dataclasses import dataclass, replace
from typing import Any

import torch
from peer_model import Qwen, attention
from torch.nn.attention import SDPBackend, sdpa_kernel
from workloads import Workload

WARM_UP_STEPS, TIMED_STEPS = 1, 3
# Four processes fill the compiler's cache at once, and must leave room for weft's tiny runs.
SHARE_OF_MEMORY_TO_FILL_CACHE = 0.18


@dataclass(frozen=True)
class Task:
    workload: Workload
    modes: list[str]
    device: str
    param_dtype: str
    lora_rank: int
    lora_dropout: float
    learning_rate: float


def synchronized_time(device: str) -> float:
    if device == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def attention_seconds(task: Task) -> float:
    shape = task.workload
    q, k, v = (
        torch.randn(
            (shape.micro_batch_size, shape.length, heads, shape.hidden // shape.heads),
            dtype=torch.bfloat16,
            device=task.device,
            requires_grad=True,
        )
        for heads in (shape.heads, shape.kv_heads, shape.kv_heads)
    )
    gradient, times = torch.randn_like(q), []
    for _ in range(5):
        start = synchronized_time(task.device)
        for _ in range(10):
            torch.autograd.grad(attention(q, k, v), (q, k, v), gradient)
        times.append(synchronized_time(task.device) - start)
    return min(times)


def attention_kernels(task: Task) -> list[Any]:
    """Those that run here, the fastest first."""
    times = {}
    for kernel in (SDPBackend.CUDNN_ATTENTION, SDPBackend.FLASH_ATTENTION):
        try:
            with sdpa_kernel(kernel):
                times[kernel] = attention_seconds(task)
            print(f"{kernel.name}: {1e2 * times[kernel]:.3f} ms", file=sys.stderr)
        except RuntimeError as error:
            print(f"{kernel.name}: {error}", file=sys.stderr)
    return sorted(times, key=times.__getitem__)


def make_model(task: Task, compiles: bool) -> Qwen:
    with torch.device(task.device):
        model: Qwen = Qwen(task.workload).to(getattr(torch, task.param_dtype))
        if task.lora_rank:
            model.add_lora(task.lora_rank, task.lora_dropout)
    if compiles:
        from torch._inductor import config

        # Launch settings that were tuned on a busy card must not be kept.
        config.autotune_local_cache = False
        model.use_compiler()
    return model


def accumulate_gradients(task: Task, model: Qwen, ids: Any) -> Any:
    has_float32 = task.param_dtype == "float32" or task.lora_rank > 0
    micro_batches, total = ids.split(task.workload.micro_batch_size), 0
    for micro_batch in micro_batches:
        with torch.autocast(task.device, torch.bfloat16, enabled=has_float32):
            loss = model(micro_batch) / len(micro_batches)
        loss.backward()
        total += loss.detach()
    return total


def random_batch(task: Task) -> Any:
    shape = task.workload
    return torch.randint(shape.vocabulary, (shape.batch_size, shape.length), device=task.device)


def train(task: Task, compiles: bool) -> dict[str, Any]:
    model, ids = make_model(task, compiles), random_batch(task)
    weights = [weight for weight in model.parameters() if weight.requires_grad]
    optimizer = torch.optim.AdamW(weights, task.learning_rate, weight_decay=0, fused=True)
    losses, seconds = [], []
    for _ in range(WARM_UP_STEPS + TIMED_STEPS):
        start = synchronized_time(task.device)
        loss = accumulate_gradients(task, model, ids)
        torch.nn.utils.clip_grad_norm_(weights, 1)
        optimizer.step()
        optimizer.zero_grad()
        seconds.append(synchronized_time(task.device) - start)
        losses.append(loss.item())
    if not all(map(math.isfinite, losses)):
        raise ArithmeticError(f"the losses are {losses}")
    return {
        "tokens_per_second": ids.numel() / statistics.median(seconds[WARM_UP_STEPS:]),
        "peak_bytes": torch.cuda.max_memory_reserved() if task.device == "cuda" else 0,
        "micro_batch_size": task.workload.micro_batch_size,
        "trained_weights": sum(weight.numel() for weight in weights),
        "losses": losses,
        "seconds": seconds,
    }


def measure(task: Task, mode: str, kernels: list[Any]) -> dict[str, Any] | None:
    """Halves a micro-batch that does not fit, and takes the next kernel after any other error."""
    while kernels and (rows := task.workload.micro_batch_size):
        gc.collect()
        if task.device == "cuda":
            torch.cuda.empty_cache()
            torch.cuda.reset_peak_memory_stats()
        try:
            with sdpa_kernel(kernels[0]):
                return {"attention": kernels[0].name} | train(task, mode == "compiled")
        except torch.OutOfMemoryError as error:
            print(f"{mode}, micro-batch {rows}: {error}", file=sys.stderr)
            task = replace(task, workload=replace(task.workload, micro_batch_size=rows // 2))
        except Exception:
            traceback.print_exc()
            kernels = kernels[1:]
        torch.compiler.reset()
    return None


def fill_cache(task: Task, kernel: Any) -> None:
    """Two layers have all the graphs of a deeper model: LoRA's first needs no input gradient."""
    if task.device == "cuda":
        torch.cuda.set_per_process_memory_fraction(SHARE_OF_MEMORY_TO_FILL_CACHE)
    shape = replace(task.workload, layers=2, batch_size=task.workload.micro_batch_size)
    task = replace(task, workload=shape)
    with sdpa_kernel(kernel):
        accumulate_gradients(task, make_model(task, compiles=True), random_batch(task)).item()


def main() -> int:
    fields = json.loads(sys.argv[1])
    task = Task(**fields | {"workload": Workload(**fields["workload"])})
    print(f"PyTorch {torch.__version__}", file=sys.stderr)
    kernels, status = attention_kernels(task), 0
    for mode in task.modes:
        if mode == "fill the cache":
            start = time.perf_counter()
            fill_cache(task, kernels[0])
            print(f"compiled in {time.perf_counter() - start:.0f} s", file=sys.stderr)
        elif result := measure(task, mode, kernels):
            print(json.dumps({"mode": mode} | result), flush=True)
        else:
            status = 1
    return status


if __name__ == "__main__":
    sys.exit(main())
