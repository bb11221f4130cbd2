"""`weft plan` against the allocator's peak, and against what nvidia-smi sees."""

import json
from dataclasses import replace
from functools import partial
from typing import Any

from case import Case, Settings, read_metrics
from findings import Finding
from schedule import Stage
from workloads import Workload, qwen_for

SMALL = Workload(2504, 128, 512, 4, 2, 1, 64, batch_size=8, micro_batch_size=8)
# The allocator reuses in later steps what the first has freed, and may reserve more to do so.
STEPS = 3
# Of the planned peak. A plan leaves 5% of a GPU free, so a job that takes more can fail.
LEAST, MOST = 0.8, 1.05
# Of the activations and buffers that the job would take without a limit.
TIGHT_SHARE = 0.4


def gigabytes(count: float) -> str:
    return f"{count / 1e9:.3g} GB"


def settings_for(case: Case) -> Settings:
    card = case.machine.card
    qwen = qwen_for(card)
    # Fewer layers start sooner, and the plan counts each alike.
    fewer = replace(qwen, layers=min(qwen.layers, 8), batch_size=qwen.batch_size // 2)
    settings = (SMALL if card.is_simulated else fewer).write(case.folder)
    dtype = "bfloat16" if card.capability >= 8 else "float32"
    # The run is killed before its end, which saves writing the model.
    return settings | {"device": "cuda", "nproc": 1, "dtype": dtype, "max_steps": 1000}


def plan_of(case: Case, settings: Settings) -> Any:
    return json.loads(case.output_of("plan", settings | {"json": True}))


def measure(case: Case, settings: Settings) -> tuple[float, float | None]:
    """The most that the allocator had reserved, and that the whole process took."""
    card = case.machine.card
    before = card.used_bytes()
    samples = []
    run = case.start_training(settings)

    def has_peaked() -> bool:
        steps = len(read_metrics(run))
        if steps > 0 and (used := card.used_bytes()) is not None:
            samples.append(used)
        return steps >= STEPS

    reserved = max(case.finish_training(run, until=has_peaked)["peak_memory_bytes"])
    return reserved, max(samples) - before if samples and before is not None else None


def judge(case: Case, settings: Settings) -> Finding:
    plan = plan_of(case, settings)
    reserved, whole = measure(case, settings)
    program = plan["memory_bytes"]["program"]
    planned = plan["peak_memory_bytes"] - program
    text = f"reserved {gigabytes(reserved)}, {reserved / planned:.2f} × the plan"
    if whole is not None:
        text += f"; {gigabytes(whole - reserved)} beside it, planned {gigabytes(program)}"
    taken = reserved + program if whole is None else whole
    faults = []
    if reserved < LEAST * planned:
        faults.append(f"that is under {LEAST} × the plan")
    if limit := settings.get("memory_limit"):
        # The allocator keeps freed blocks until it meets the limit, so it may pass the plan.
        text += f"; {gigabytes(taken)} in all, limit {gigabytes(limit)}"
        if taken > limit:
            faults.append("the process took more than memory_limit")
    elif reserved > MOST * planned or taken > MOST * plan["peak_memory_bytes"]:
        faults.append(f"the allocator or the whole process took over {MOST} × the plan")
    figures = {"plan": plan, "reserved_bytes": reserved, "process_bytes": whole}
    return Finding("FAILED" if faults else "ok", "\n".join([text, *faults]), figures)


def without_a_limit(further: Settings, case: Case) -> Finding:
    return judge(case, settings_for(case) | further)


def within_a_limit(case: Case) -> Finding:
    settings = settings_for(case)
    plan = plan_of(case, settings)
    flexible = plan["memory_bytes"]["activations"] + plan["memory_bytes"]["buffers"]
    limit = round(plan["peak_memory_bytes"] - (1 - TIGHT_SHARE) * flexible)
    return judge(case, settings | {"memory_limit": limit})


STAGE = Stage(
    "memory",
    "`weft plan` against the allocator's peak",
    seconds=60,
    cases=lambda _: {
        "plan, full training": partial(without_a_limit, {}),
        "plan, LoRA with dropout": partial(without_a_limit, {"lora_rank": 16, "lora_dropout": 0.1}),
        "plan, QLoRA": partial(without_a_limit, {"lora_rank": 16, "load_in_4bit": True}),
        "plan, tight memory_limit": within_a_limit,
    },
    is_alone=True,
)
