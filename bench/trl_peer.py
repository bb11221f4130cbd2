"""Train with TRL, by SFT on chats or by DPO on pairs, and print when each step began and ended."""

import argparse
import json
import time
from typing import Any

import datasets
import transformers
import trl

# Each makes updates of 8 chats. What they all share is set below.
SETTINGS: dict[str, dict[str, Any]] = {
    "padded": {},
    "by_length": {"train_sampling_strategy": "group_by_length"},
    "one_by_one": {"per_device_train_batch_size": 1, "gradient_accumulation_steps": 8},
    "padding_free": {"padding_free": True, "max_length": None},
    "compiled": {"train_sampling_strategy": "group_by_length", "torch_compile": True},
}


def shared_settings(dtype: str) -> dict[str, Any]:
    """What every TRL trainer in the benchmarks gets."""
    return {
        "model_init_kwargs": {"dtype": "float32", "attn_implementation": "sdpa"},
        "use_cpu": True,
        "bf16": dtype == "bfloat16",
        "gradient_checkpointing": False,
        "optim": "adamw_torch_fused",
        "logging_steps": 1,
        "save_strategy": "no",
        "report_to": "none",
        "disable_tqdm": True,
    }


class Clock(transformers.TrainerCallback):  # type: ignore[misc]
    def __init__(self) -> None:
        self.began = self.ended = 0.0

    def on_step_begin(self, *_: Any, **__: Any) -> None:
        self.began = time.time()

    def on_step_end(self, *_: Any, **__: Any) -> None:
        self.ended = time.time()

    def on_log(self, *_: Any, logs: dict[str, float], **__: Any) -> None:
        if "loss" in logs:
            line = {"began": self.began, "ended": self.ended, "tokens": logs["num_tokens"]}
            print(json.dumps(line | {"loss": logs["loss"]}), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ["--model", "--dataset", "--output_dir", "--dtype"]:
        parser.add_argument(flag, required=True)
    parser.add_argument("--setting", choices=SETTINGS, required=True)
    parser.add_argument("--max_steps", type=int, default=-1)
    parser.add_argument("--pairs", type=int, help="DPO, with this many pairs in a step")
    options = parser.parse_args()

    common = shared_settings(options.dtype) | {
        "output_dir": options.output_dir,
        "max_steps": options.max_steps,
        "num_train_epochs": 1,
        "per_device_train_batch_size": options.pairs or 8,
    }
    settings = common | SETTINGS[options.setting]
    if options.pairs:
        settings.pop("train_sampling_strategy", None)  # All pairs have one length.
    trainer = (trl.DPOTrainer if options.pairs else trl.SFTTrainer)(
        options.model,
        args=(trl.DPOConfig if options.pairs else trl.SFTConfig)(**settings),
        train_dataset=datasets.load_dataset("json", data_files=options.dataset, split="train"),
        callbacks=[Clock()],
    )
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()
    trainer.save_model()


if __name__ == "__main__":
    main()
