"""Train a gated DeltaNet hybrid and a Mamba-2 hybrid with weft and with transformers on eager
PyTorch, from the same random weights, and compare their speed and peak memory."""

import argparse
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

from measuring import WARM_UP, Run, common_flags, make_parser, run_weft, take_turns
from speed import report, run_peer

SHAPES: dict[str, dict[str, Any]] = {
    # Qwen3.5-0.8B's text model.
    "delta_net": {
        "model_type": "qwen3_5_text",
        "hidden_size": 1024,
        "intermediate_size": 3584,
        "num_attention_heads": 8,
        "num_key_value_heads": 2,
        "linear_num_value_heads": 16,
        "tie_word_embeddings": True,
    },
    # Granite 4's layout, with attention in one layer of eight, and as many parameters.
    "mamba2": {
        "model_type": "granitemoehybrid",
        "vocab_size": 100352,
        "hidden_size": 1280,
        "shared_intermediate_size": 4096,
        "num_attention_heads": 10,
        "num_key_value_heads": 2,
        "attention_multiplier": 1 / 128,
        "mamba_n_heads": 40,
        "mamba_d_state": 128,
        # The size at which transformers' CPU code has the smallest temporary tensors.
        "mamba_chunk_size": 64,
        "num_local_experts": 0,
        "num_experts_per_tok": 0,
        "tie_word_embeddings": True,
    },
}
# In a process of its own, so that this one holds no memory while the two sides run.
SAVE_MODEL = """
import torch, transformers
torch.manual_seed(0)
config = transformers.AutoConfig.for_model(**{fields})
model = transformers.AutoModelForCausalLM.from_config(config, dtype=torch.bfloat16)
model.save_pretrained({folder!r})
"""


def compare(options: argparse.Namespace, scratch: Path) -> dict[str, list[Run]]:
    flags = [*common_flags(options, scratch), f"--lora_rank={options.lora_rank}"]
    if not options.lora_rank:
        flags.append(f"--param_dtype={options.param_dtype}")
    sides = {
        "weft": partial(run_weft, flags, options.length, scratch),
        "eager": partial(run_peer, flags, scratch),
    }
    return take_turns(sides, options.rounds)


def save_model(shape: str, layers: int, folder: str) -> None:
    fields = SHAPES[shape] | {"num_hidden_layers": layers}
    if shape == "mamba2":
        fields["layer_types"] = ["mamba" if (n + 1) % 8 else "attention" for n in range(layers)]
    script = SAVE_MODEL.format(fields=fields, folder=folder)
    subprocess.run([sys.executable, "-c", script], check=True, capture_output=True)


def main() -> None:
    parser = make_parser(__doc__, rows=1)
    parser.set_defaults(length=2048, rounds=1)
    add = parser.add_argument
    add("--shapes", nargs="+", choices=SHAPES, default=list(SHAPES))
    add("--lora_rank", type=int, default=0, help="above 0, LoRA against PEFT")
    add("--param_dtype", default="float32", help="of both sides' weights, without LoRA")
    add("--layers", type=int, default=24, help="fewer, where transformers would not fit")
    add("--steps", type=int, default=2, help="in place of --updates; of 1 or 2, the last is timed")
    options = parser.parse_args()
    options.updates = options.steps - WARM_UP
    for shape in options.shapes:
        with tempfile.TemporaryDirectory() as name:
            options.model = str(Path(name) / shape)
            save_model(shape, options.layers, options.model)
            runs = compare(options, Path(name))
        options.model = f"{shape}, {options.layers} layers"
        report(runs, options)


if __name__ == "__main__":
    main()
