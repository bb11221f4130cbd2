"""The gated delta rule, Mamba-2 and convolutions: against transformers, and at their real sizes."""

import json
import statistics
from dataclasses import replace
from functools import partial
from typing import Any

from case import Case
from comparison import compare
from findings import Finding
from machine import Machine
from schedule import Cases, Stage
from workloads import TINY

from stages import parity

FAMILIES = [
    *("qwen3_5", "qwen3_5_moe", "qwen3_5_moe_text", "qwen3_next", "nemotron_h", "lfm2"),
    *("falcon_h1", "falcon_h1_late_gate", "falcon_h1_no_norm", "granite4", "granite4_dense"),
]
# One layer each, with the heads of Qwen3.5-0.8B and of Granite 4.
LAYERS: dict[str, dict[str, Any]] = {
    "delta rule": {"model_type": "qwen3_5_text", "linear_num_value_heads": 16},
    "Mamba-2": {"model_type": "granitemoehybrid", "num_local_experts": 0, "mamba_n_heads": 32}
    | {"mamba_d_state": 128, "num_attention_heads": 8},
}
STEPS = 3


def train_long_rows(fields: dict[str, Any], case: Case) -> Finding:
    """The rows are longer than the kernels' window of tokens, and end inside a chunk."""
    is_simulated = case.machine.card.is_simulated
    settings = replace(TINY, length=100 if is_simulated else 2500, batch_size=2).write(case.folder)
    config = fields | {"vocab_size": TINY.vocabulary, "hidden_size": 1024, "num_hidden_layers": 1}
    config |= {"intermediate_size": 64, "max_position_embeddings": 4096}
    (case.folder / "config.json").write_text(json.dumps(config))
    settings |= {"max_steps": STEPS, "learning_rate": 1e-5, "adam_epsilon": 1e-4}
    runs = [case.start_training(settings | {"device": device}) for device in ("cuda", "cpu")]
    found, expected = map(case.finish_training, runs)
    finding = compare(found, expected, "float32")
    rate = statistics.median(found["tokens_per_second"][1:])
    return replace(finding, text=f"{finding.text}; {rate:,.0f} tokens/s")


def cases(_: Machine) -> Cases:
    return {
        **{f"{name}, long rows": partial(train_long_rows, each) for name, each in LAYERS.items()},
        **parity.in_both_dtypes({name: parity.Recipe(name, epsilon=1e-4) for name in FAMILIES}),
    }


STAGE = Stage(
    "recurrent",
    "against transformers, and long rows against weft on the CPU",
    seconds=30,
    cases=cases,
    prepare=parity.import_early,
)
