"""Tokens a second at Qwen2.5-1.5B's shape, beside PyTorch and PEFT, and weft's profile."""

import json
import statistics
import sys
from dataclasses import asdict, dataclass
from functools import partial
from pathlib import Path

from case import Case, Settings, read_metrics
from child import Child
from comparison import is_finite
from findings import CaseEnded, Finding, Status
from machine import Machine
from schedule import Cases, Stage
from workloads import QWEN_1_5B, TINY, Workload, qwen_for

PEER = Path(__file__).resolve().parents[1] / "peer.py"
WARM_UP_STEPS, TIMED_STEPS = 2, 3
LEARNING_RATE = 1e-5


@dataclass(frozen=True)
class Job:
    """Both sides compute in bfloat16. LoRA has a bfloat16 base and a float32 adapter."""

    param_dtype: str = "bfloat16"
    lora_rank: int = 0
    lora_dropout: float = 0

    @property
    def peer(self) -> str:
        return "PEFT" if self.lora_rank else "PyTorch"


JOBS = {
    "bfloat16 weights": Job(),
    "LoRA": Job(lora_rank=16),
    "float32 master": Job("float32"),
    "LoRA, dropout 0.1": Job(lora_rank=16, lora_dropout=0.1),
}


def workload_for(machine: Machine) -> Workload:
    return TINY if machine.card.is_simulated else qwen_for(machine.card)


def settings_for(job: Job, case: Case) -> Settings:
    workload = workload_for(case.machine)
    settings = workload.write(case.folder) | {"micro_batch_size": workload.micro_batch_size}
    settings |= {"dtype": "bfloat16", "learning_rate": LEARNING_RATE}
    if job.lora_rank:
        return settings | {"lora_rank": job.lora_rank, "lora_dropout": job.lora_dropout}
    return settings | {"param_dtype": job.param_dtype}


def describe(rate: float, peak_bytes: float) -> str:
    return f"{rate:,.0f} tokens/s, {peak_bytes / 1e9:.1f} GB"


def verdict(job: Job, ours: float, theirs: float) -> str:
    """On the goals, which are set for an H100."""
    goals = {"2 × PEFT": 2 * theirs}
    if not job.lora_rank:
        goals = {"1.2 × compiled PyTorch": 1.2 * theirs, "60,000 tokens/s": 60_000}
    return "; ".join(f"{k}: {'met' if ours >= v else 'MISSED'}" for k, v in goals.items())


def time_weft(job: Job, rates: dict[Job, float], case: Case) -> Finding:
    # The run is killed before its end, which saves writing the model.
    run = case.start_training(settings_for(job, case) | {"max_steps": 1000})
    steps = WARM_UP_STEPS + TIMED_STEPS
    series = case.finish_training(run, until=lambda: len(read_metrics(run)) >= steps)
    if not all(map(is_finite, series["loss"] + series["grad_norm"])):
        return Finding("FAILED", "a loss or a gradient is not finite", series)
    rates[job] = statistics.median(series["tokens_per_second"][WARM_UP_STEPS:])
    text = describe(rates[job], series["peak_memory_bytes"][-1])
    workload = workload_for(case.machine)
    text += f"; {workload.layers} layers, micro-batch {workload.micro_batch_size}"
    return Finding("ok", text, {"tokens_per_second": rates[job], "steps": series})


def start_peer(job: Job, case: Case, modes: list[str]) -> Child:
    machine = case.machine
    if machine.card.capability < 8:
        raise CaseEnded("skipped", "this card has no bfloat16")
    task = asdict(job) | {"workload": asdict(workload_for(machine)), "modes": modes}
    task |= {"device": "cpu" if machine.card.is_simulated else "cuda"}
    task |= {"learning_rate": LEARNING_RATE}
    variables = {
        "PYTORCH_CUDA_ALLOC_CONF": "expandable_segments:True",
        "TORCHDYNAMO_DISABLE": "0",
        "TORCHINDUCTOR_CACHE_DIR": str(machine.scratch / "inductor"),
        # That cache's key may leave out which attention kernel was picked.
        "TORCHINDUCTOR_AUTOGRAD_CACHE": "0",
        "TORCHINDUCTOR_COMPILE_THREADS": "4",
    }
    return case.start([sys.executable, str(PEER), json.dumps(task)], variables)


def time_peer(job: Job, rates: dict[Job, float], case: Case) -> Finding:
    modes = ["eager", "compiled"] if case.machine.compiles_peers else ["eager"]
    peer = start_peer(job, case, modes)
    status: Status = "ok"
    lines = []
    try:
        case.wait(peer, seconds=120)
    except CaseEnded as ending:
        status, lines = ending.finding.status, [ending.finding.text]
    runs = [json.loads(line) for line in peer.stdout.splitlines() if line.startswith('{"mode"')]
    lines += [
        f"{run['mode']}: {describe(run['tokens_per_second'], run['peak_bytes'])}; "
        f"micro-batch {run['micro_batch_size']}, {run['attention']}"
        for run in runs
    ]
    if runs and job in rates:
        best = max(run["tokens_per_second"] for run in runs)
        lines.insert(0, f"weft is {rates[job] / best:.2f} × the fastest of these")
        is_whole = status == "ok" and "compiled" in modes
        if (
            is_whole
            and workload_for(case.machine) == QWEN_1_5B
            and "H100" in case.machine.card.name
        ):
            lines.append(f"goal of {verdict(job, rates[job], best)}")
    return Finding(status, "\n".join(lines), {"runs": runs})


def profile(job: Job, case: Case) -> Finding:
    """A run of its own, since profiling waits for each kernel."""
    run = case.start_training(settings_for(job, case) | {"max_steps": 3, "profile": True})
    case.finish_training(run, seconds=90)
    return Finding("ok" if run.stdout else "FAILED", run.stdout or "weft printed no profile")


def cases(_: Machine) -> Cases:
    rates: dict[Job, float] = {}
    found: Cases = {}
    for name, job in JOBS.items():
        found[f"weft, {name}"] = partial(time_weft, job, rates)
        found[f"{job.peer}, {name}"] = partial(time_peer, job, rates)
    for name in ("bfloat16 weights", "LoRA"):
        found[f"profile, {name}"] = partial(profile, JOBS[name])
    return found


def compile_peers(case: Case, chosen: list[str]) -> None:
    for name, job in JOBS.items():
        if case.machine.compiles_peers and f"{job.peer}, {name}" in chosen:
            start_peer(job, case, ["fill the cache"])


STAGE = Stage(
    "speed",
    "Qwen2.5-1.5B's shape in bfloat16, scaled to the card, beside PyTorch and PEFT",
    seconds=230,
    cases=cases,
    is_alone=True,
    warm_up=compile_peers,
)
