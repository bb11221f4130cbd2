"""The generation engine: paged attention, the sampler and CUDA graphs."""

import json
import random
import re
from functools import partial
from typing import Any

from case import KERNEL_WARNING, Case, Settings
from findings import CaseEnded, Finding
from machine import Machine
from schedule import Cases, Stage
from workloads import TINY, qwen_for, write_rows

from stages import parity

FAMILIES = ["gemma2", "falcon_alibi", "longrope", "mixtral", "gemma4", "gpt_oss", "deepseek_v3"]
FAMILIES += ["qwen3_5", "granite4_dense", "lfm2"]
# Of a log-probability. In bfloat16 these tiny models with large weights differ that much on a CPU.
TOLERANCES = {"float32": 1e-4, "bfloat16": 0.25}
SAMPLING = {"num_generations": 3, "top_k": 40, "top_p": 0.9, "repetition_penalty": 1.2}


def generate(case: Case, settings: Settings) -> tuple[list[dict[str, Any]], str]:
    """The samples, and what weft has printed."""
    run = case.start_weft("generate", {"device": "cuda", "nproc": 1} | settings)
    case.wait(run)
    if warning := KERNEL_WARNING.search(run.stderr) or re.search(r".*CUDA graphs.*", run.stderr):
        raise CaseEnded("FAILED", f"weft went on without a kernel or a graph\n{warning[0]}")
    return [json.loads(line) for line in run.stdout.splitlines()], run.stderr


def save_inputs(case: Case, family: str, config: dict[str, Any]) -> Settings:
    tiny_models = parity.references().tiny_models
    with parity.REFERENCE_LOCK:
        model = tiny_models.save_endless(case.folder / "model", family, **config)
    prompts = write_rows(case.folder / "rows.jsonl", tiny_models.random_prompts([1, 17, 70, 45, 9]))
    return {"model": model, "dataset": prompts, "max_new_tokens": 20, "max_num_seqs": 3}


def generate_greedily(family: str, config: dict[str, Any], dtype: str, case: Case) -> Finding:
    settings = save_inputs(case, family, config)
    lines, _ = generate(case, settings | {"dtype": dtype})
    oracle = parity.references().oracle
    with parity.REFERENCE_LOCK:
        error, others = oracle.generation_errors(oracle.load(settings["model"]), lines)
    is_right = error <= TOLERANCES[dtype] and (others == 0 or dtype != "float32")
    text = f"log-probabilities within {error:.1e}; {others} tokens are not transformers'"
    return Finding("ok" if is_right else "FAILED", text, {"error": error, "other_tokens": others})


def draw_samples(case: Case) -> Finding:
    settings = save_inputs(case, "llama", parity.ALIGNED) | SAMPLING | {"dtype": "float32"}
    found, expected = (generate(case, settings | {"device": each})[0] for each in ("cuda", "cpu"))
    pairs = zip(found, expected, strict=True)
    same = sum(own["completion_ids"] == other["completion_ids"] for own, other in pairs)
    text = f"{same} of {len(found)} samples are the CPU's"
    return Finding("ok" if same == len(found) else "FAILED", text, {"same": same})


def measure_speed(prompts: int, case: Case) -> Finding:
    workload = TINY if case.machine.card.is_simulated else qwen_for(case.machine.card)
    model = workload.write(case.folder)["model"]
    draw = random.Random(0)
    rows = [{"input_ids": draw.choices(range(workload.vocabulary), k=100)} for _ in range(prompts)]
    settings = {"model": model, "dataset": write_rows(case.folder / "prompts.jsonl", rows)}
    tokens = 8 if case.machine.card.is_simulated else 256
    _, printed = generate(case, settings | {"max_new_tokens": tokens})
    rate = float(re.findall(r"\(([\d,]+) tokens/s\)", printed)[-1].replace(",", ""))
    return Finding("ok", f"{rate:,.0f} tokens/s", {"tokens_per_second": rate})


def cases(_: Machine) -> Cases:
    return {
        "samples by the same seed": draw_samples,
        **{
            f"samples, head size 64, {dtype}": partial(
                generate_greedily, "llama", parity.ALIGNED, dtype
            )
            for dtype in parity.DTYPES
        },
        **{f"greedy, {name}": partial(generate_greedily, name, {}, "float32") for name in FAMILIES},
    }


STAGE = Stage(
    "generation",
    "against transformers, and against weft on the CPU",
    seconds=15,
    cases=cases,
    prepare=parity.import_early,
)
SPEED_STAGE = Stage(
    "decoding",
    "tokens/s at Qwen2.5-1.5B's shape",
    seconds=15,
    cases=lambda _: {f"batch size {size}": partial(measure_speed, size) for size in (1, 256)},
    is_alone=True,
)
