"""Models with random weights, which weft draws from a config.json, and rows of random tokens."""

import json
import random
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from case import Settings
from machine import Card


def write_rows(path: Path, rows: list[dict[str, Any]]) -> Path:
    path.write_text("".join(json.dumps(row) + "\n" for row in rows))
    return path


@dataclass(frozen=True)
class Workload:
    """A Qwen2, and the rows of one optimizer step."""

    vocabulary: int
    hidden: int
    mlp_width: int
    layers: int
    heads: int
    kv_heads: int
    length: int
    batch_size: int
    micro_batch_size: int
    deviation: float = 0.02

    def write(self, folder: Path, batches: int = 1) -> Settings:
        """Returns the settings that train it. They leave the micro-batch size to weft."""
        config = {
            "model_type": "qwen2",
            "dtype": "bfloat16",
            "vocab_size": self.vocabulary,
            "hidden_size": self.hidden,
            "intermediate_size": self.mlp_width,
            "num_hidden_layers": self.layers,
            "num_attention_heads": self.heads,
            "num_key_value_heads": self.kv_heads,
            "tie_word_embeddings": True,
            "initializer_range": self.deviation,
        }
        (folder / "config.json").write_text(json.dumps(config))
        draw = random.Random(0)
        rows = [
            {"input_ids": draw.choices(range(self.vocabulary), k=self.length)}
            for _ in range(batches * self.batch_size)
        ]
        return {
            "model": folder / "config.json",
            "dataset": write_rows(folder / "rows.jsonl", rows),
            "max_length": self.length,
            "total_batch_size": self.batch_size,
        }


QWEN_1_5B = Workload(151936, 1536, 8960, 28, 12, 2, 1024, batch_size=64, micro_batch_size=8)
# Its weights are large enough that a wrong attention shows in the loss.
TINY = Workload(336, 64, 136, 2, 4, 2, 48, batch_size=4, micro_batch_size=2, deviation=0.15)


def qwen_for(card: Card) -> Workload:
    """Qwen2.5-1.5B's shape, with fewer layers and rows on a card that PyTorch could not fit."""
    if card.memory >= 70e9:
        return QWEN_1_5B
    embedding_bytes, layer_bytes = 3.7e9, 0.75e9  # at 16 bytes a weight
    layers = int((0.45 * card.memory - embedding_bytes) / layer_bytes)
    rows = 4 if card.memory >= 38e9 else 2 if card.memory >= 20e9 else 1
    return replace(
        QWEN_1_5B,
        layers=max(1, min(layers, QWEN_1_5B.layers)),
        batch_size=8 * rows,
        micro_batch_size=rows,
    )
