"""Take one QLoRA update on random weights of Qwen2.5-7B's shape, and show its memory."""

import argparse
import json
import random
import tempfile
from pathlib import Path

from measuring import CORES, WEFT, cpu_field, measure, native_dtype

CONFIG = {
    "model_type": "qwen2",
    "vocab_size": 152064,
    "hidden_size": 3584,
    "intermediate_size": 18944,
    "num_hidden_layers": 28,
    "num_attention_heads": 28,
    "num_key_value_heads": 4,
    "tie_word_embeddings": False,
    "torch_dtype": "bfloat16",
}


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    add("--model", help="another config.json, or a folder or Hub id with weights")
    add("--length", type=int, default=512, help="tokens in the row, all of them targets")
    add("--lora_rank", type=int, default=16, help="on all linear modules")
    add("--dtype", default=native_dtype(), help="float32 or bfloat16")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as name:
        scratch = Path(name)
        (scratch / "config.json").write_text(json.dumps(CONFIG))
        ids = random.Random(0).choices(range(32000), k=options.length)
        (scratch / "row.jsonl").write_text(json.dumps({"input_ids": ids}))
        flags = [
            f"--model={options.model or scratch / 'config.json'}",
            f"--dataset={scratch / 'row.jsonl'}",
            f"--output_dir={scratch / 'out'}",
            f"--max_length={options.length}",
            f"--lora_rank={options.lora_rank}",
            f"--dtype={options.dtype}",
        ]
        _, peak = measure([str(WEFT), "train", "--load_in_4bit", *flags], scratch)
        update = json.loads((scratch / "out/metrics.jsonl").read_text())
    print(f"{cpu_field('model name')}, {CORES} cores, {options.dtype}\n")
    print("| tokens | loss | an update | peak memory |\n|---|---|---|---|")
    seconds, loss = update["step_time"], update["loss"]
    print(f"| {update['tokens']} | {loss:.3f} | {seconds:.0f} s | {peak / 1e9:.2f} GB |")


if __name__ == "__main__":
    main()
