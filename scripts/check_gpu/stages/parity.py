"""A few optimizer steps on tiny models, against transformers and PEFT."""

import importlib
import json
import threading
from dataclasses import dataclass, field, replace
from functools import partial
from types import ModuleType
from typing import Any

from case import Case, Settings
from comparison import compare
from findings import Finding
from machine import Machine
from schedule import Cases, Stage
from workloads import write_rows

# transformers' loading and PyTorch's seed are global, so one thread at a time uses them.
REFERENCE_LOCK = threading.Lock()
DTYPES = ("float32", "bfloat16")
# The keys of tiny_models.FAMILIES. Importing them would hold the first stage up for PyTorch.
FAMILIES = [
    *("llama", "mistral", "gpt2", "linear", "llama3", "dynamic", "yarn", "longrope", "gemma"),
    *("gemma2", "gemma3", "qwen2", "qwen3", "phi3", "falcon", "falcon_new", "falcon_one_norm"),
    *("falcon_alibi", "gpt_neox", "gpt_neox_sequential", "mixtral", "qwen3_moe"),
    *("smollm3", "granite", "olmo2"),
]
# Those of current_families.py that have no recurrent layers.
CURRENT_FAMILIES = [
    *("gemma4", "gemma4_moe", "gpt_oss", "deepseek_v3", "deepseek_v3_direct", "glm4_moe", "olmo3"),
    *("gemma3_wrapped", "mistral3", "qwen3_vl", "qwen2_5_vl"),
]
ALIGNED = {"vocab_size": 336, "hidden_size": 64, "intermediate_size": 136, "head_dim": 64}
ALIGNED |= {"num_attention_heads": 4}
ROWS = 9
# Larger steps would compound the rounding, and bring right results near the tolerances.
RATES = {"float32": 1e-3, "bfloat16": 3e-4}
WEIGHT_DECAY = 0.1


@dataclass(frozen=True)
class Recipe:
    family: str
    config: dict[str, Any] = field(default_factory=dict)
    # Without one, the rows' lengths differ.
    length: int | None = None
    steps: int = 3
    has_adapter: bool = False
    settings: Settings = field(default_factory=dict)
    allows_tf32: bool = False
    # The tokens that all rows begin with.
    prefix: int = 0
    # AdamW's. A larger one keeps the rounding of a gradient near 0 from becoming a whole step.
    epsilon: float = 1e-8


# cuDNN's attention needs rows of one length, which is a multiple of 128.
EVEN = Recipe("llama", ALIGNED, length=128)
LORA = replace(EVEN, has_adapter=True)
RECIPES = {
    "head size 128": replace(
        EVEN, family="qwen2", config=ALIGNED | {"head_dim": 128, "use_sliding_window": False}
    ),
    "head size 64": EVEN,
    "head size 64, window": Recipe("mistral", ALIGNED, settings={"gradient_checkpointing": True}),
    "shared prefix": replace(EVEN, prefix=77),
    "grouped matmul": Recipe("mixtral", ALIGNED),
    "LoRA": LORA,
    "LoRA, odd sizes": Recipe("linear", has_adapter=True),
    "LoRA, dropout": replace(LORA, settings={"lora_dropout": 0.2}),
    "QLoRA": replace(LORA, settings={"load_in_4bit": True}),
}


def references() -> ModuleType:
    with REFERENCE_LOCK:
        return importlib.import_module("references")


def import_early() -> None:
    module = references()
    with REFERENCE_LOCK:
        module.adapters()


def train(recipe: Recipe, dtype: str, case: Case) -> Finding:
    """Each step takes the same rows, so that an update that is lost shows in the next loss."""
    module, base = references(), case.folder / "model"
    adapter = case.folder / "adapter" if recipe.has_adapter else None
    rate = RATES[dtype] * (10 if adapter else 1)  # An adapter moves the loss a tenth as much.
    with REFERENCE_LOCK:
        module.tiny_models.save_model(base, recipe.family, **recipe.config)
        if adapter:
            module.adapters().save_adapter(adapter, base, r=8 if recipe.length else 3)
    if recipe.length:
        examples = module.even_examples(ROWS, recipe.length, recipe.config["vocab_size"])
    else:
        examples = module.tiny_models.random_examples(ROWS)
    for example in examples if recipe.prefix else []:
        for key, values in example.items():
            values[: recipe.prefix] = examples[0][key][: recipe.prefix]
    settings = recipe.settings | {
        "model": adapter or base,
        "dataset": write_rows(case.folder / "rows.jsonl", examples),
        "max_length": recipe.length or 70,
        "total_batch_size": ROWS,
        "max_steps": recipe.steps,
        "learning_rate": rate,
        "weight_decay": WEIGHT_DECAY,
        "adam_epsilon": recipe.epsilon,
    }
    # As NVIDIA's containers set it. A cache of its own has the self-check run under it too.
    tf32 = {"TORCH_ALLOW_TF32_CUBLAS_OVERRIDE": "1", "XDG_CACHE_HOME": str(case.folder / "cache")}
    run = case.start_training(settings | {"dtype": dtype}, tf32 if recipe.allows_tf32 else None)
    if "lora_dropout" in settings:  # PEFT would drop other inputs.
        expected = case.finish_training(case.start_training(settings | {"device": "cpu"}))
    else:
        with REFERENCE_LOCK:
            model = module.load(base, adapter, "load_in_4bit" in settings)
            expected = module.oracle.train(
                model,
                examples,
                ROWS,
                recipe.steps,
                rate,
                decay=WEIGHT_DECAY,
                epsilon=recipe.epsilon,
            )
    finding = compare(case.finish_training(run), expected, dtype)
    if recipe.length and dtype == "bfloat16" and "or cuDNN's" in run.stderr:
        return replace(finding, text=f"{finding.text}; with cuDNN")
    return finding


def train_on_pairs(dtype: str, case: Case) -> Finding:
    # Later losses are differences of log-probabilities, for which bfloat16 has no tolerance.
    steps, rate = 3 if dtype == "float32" else 1, 1e-4
    module, folder = references(), case.folder / "model"
    with REFERENCE_LOCK:
        module.tiny_models.save_tokenizer(module.tiny_models.save_model(folder, "llama"))
    pairs = write_rows(case.folder / "pairs.jsonl", module.random_pairs(ROWS))
    data = {"model": folder, "dataset": pairs}
    run = case.start_training(
        data | {"dtype": dtype, "total_batch_size": ROWS, "max_steps": steps, "learning_rate": rate}
    )
    sides = list(map(json.loads, case.output_of("data", data | {"json": True}).splitlines()))
    with REFERENCE_LOCK:
        expected = module.train_dpo(module.oracle.load(folder), sides, steps, rate)
    return compare(case.finish_training(run), expected, dtype)


def in_both_dtypes(recipes: dict[str, Recipe]) -> Cases:
    return {
        f"{name}, {dtype}": partial(train, recipe, dtype)
        for name, recipe in recipes.items()
        for dtype in DTYPES
    }


def cases(_: Machine) -> Cases:
    return {
        **in_both_dtypes(RECIPES),
        **{f"DPO, {dtype}": partial(train_on_pairs, dtype) for dtype in DTYPES},
        "TF32 override, float32": partial(train, replace(LORA, allows_tf32=True), "float32"),
        **in_both_dtypes({name: Recipe(name) for name in FAMILIES}),
        **in_both_dtypes({name: Recipe(name, epsilon=1e-4) for name in CURRENT_FAMILIES}),
    }


STAGE = Stage(
    "parity",
    "the largest relative difference from transformers and PEFT",
    seconds=85,
    cases=cases,
    prepare=import_early,
)
