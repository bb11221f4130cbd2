"""Check that a refactor changes no result: this build against another, bit for bit.

    ./run bench same_results OTHER/weft

Both train tiny models of every family, with each method and optimizer, on several meshes. Each
run's losses, gradient norms and saved weights must be equal, and so must a run that this build
resumes from the other's checkpoint.
"""

import argparse
import importlib
import os
import shutil
import sys
import tempfile
from collections.abc import Iterator
from pathlib import Path
from typing import Any

ROOT = Path(__file__).resolve().parent.parent
sys.path.append(str(ROOT / "tests/system"))
program = importlib.import_module("program")
tiny_models = importlib.import_module("tiny_models")
importlib.import_module("transformers").logging.disable_progress_bar()

Settings = dict[str, Any]
PAIRS = [
    {"prompt": "the cat" + " sat" * count, "chosen": " on the mat", "rejected": " is blue" * count}
    for count in range(1, 10)
]
VARIANTS: list[tuple[str, Settings]] = [
    ("llama", {"optimizer": "lion"}),
    ("llama", {"optimizer": "adafactor", "nproc": 2}),
    ("llama", {"param_dtype": "bfloat16", "dtype": "bfloat16"}),
    ("llama", {"lora_rank": 2, "load_in_4bit": True}),
    ("llama", {"objective": "dpo"}),
    ("llama", {"objective": "dpo", "loss_type": "hinge", "lora_rank": 2}),
    ("mixtral", {"objective": "dpo", "loss_type": "ipo", "nproc": 2, "mesh": "1,1,1,2"}),
    ("gemma2", {"gradient_checkpointing": True}),
    ("gpt2", {"gradient_checkpointing": "everything_saveable"}),
    ("gpt_neox", {"frozen_weights": "embed_in,layers.0", "nproc": 2, "mesh": "2,1,1,1"}),
    ("qwen3", {"lora_rank": 2, "lora_targets": "down_proj", "lora_dropout": 0.1}),
    ("qwen3", {"nproc": 4, "mesh": "1,1,4,1", "dtype": "bfloat16"}),
    ("falcon_new", {"lora_rank": 2, "nproc": 4, "mesh": "1,2,2,1"}),
    ("falcon_alibi", {"nproc": 4, "mesh": "1,1,2,2"}),
    ("qwen3_moe", {"nproc": 2, "mesh": "1,1,2,1", "gradient_checkpointing": True}),
]


def cases() -> Iterator[tuple[str, Settings]]:
    for family in tiny_models.FAMILIES:
        yield from ((family, {"dtype": dtype}) for dtype in ("float32", "bfloat16"))
    yield from VARIANTS


def result_of(run: Any) -> Any:
    assert run.weights
    return run.series("loss"), run.series("grad_norm"), run.weights


def compare(ours: Any, theirs: Any, family: str, variant: Settings) -> str:
    model = ours.folder / family
    if not model.exists():
        tiny_models.save_tokenizer(tiny_models.save_model(model, family))
    rows = PAIRS if "objective" in variant else tiny_models.random_examples(9)
    settings = {"model": model, "dataset": ours.rows(rows), "max_length": 70, "save_steps": 2}
    settings |= {"total_batch_size": 3, "learning_rate": 3e-3, "warmup_steps": 1} | variant
    try:
        expected = theirs.train(**settings)
    except AssertionError:
        return "refused by the other build"
    wanted = result_of(expected)
    if result_of(ours.train(**settings)) != wanted:
        return "DIFFERS"
    if (family, variant) in VARIANTS:
        folder = ours.folder / f"resumed-{expected.folder.name}"
        shutil.copytree(expected.folder / "checkpoint-2", folder / "checkpoint-2")
        resumed = ours.train(**settings, output_dir=folder)
        if "after step 2" not in resumed.stderr or result_of(resumed) != wanted:
            return "DIFFERS after a resume"
    return "same"


def main() -> int:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("other", type=Path, help="the program of the other build")
    other = parser.parse_args().other.absolute()
    differing = 0
    with tempfile.TemporaryDirectory() as first, tempfile.TemporaryDirectory() as second:
        ours = program.Weft(Path(os.environ["WEFT_BUILD"]) / "weft", Path(first))
        theirs = program.Weft(other, Path(second))
        for family, variant in cases():
            verdict = compare(ours, theirs, family, variant)
            differing += verdict.startswith("DIFFERS")
            print(f"{verdict:27}{family} {' '.join(program.flags(variant))}", flush=True)
    return 1 if differing else 0


if __name__ == "__main__":
    sys.exit(main())
