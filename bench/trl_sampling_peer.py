"""Train with TRL on its own samples, by GRPO or by distillation, and print each step's time."""

import argparse
import json
import time
from typing import Any

import datasets
import transformers
import trl
from reinforcement import GROUP, NEW_TOKENS, varied
from trl_peer import shared_settings

MICRO_BATCH = 8


class Clock(transformers.TrainerCallback):  # type: ignore[misc]
    """A step's time runs from the last step's end, so it includes the sampling."""

    ended = 0.0

    def on_train_begin(self, *_: Any, **__: Any) -> None:
        self.ended = time.time()

    def on_log(self, *_: Any, logs: dict[str, float], **__: Any) -> None:
        if "loss" in logs:
            began, self.ended = self.ended, time.time()
            print(json.dumps({"step_time": self.ended - began} | logs), flush=True)


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for flag in ["--model", "--dataset", "--output_dir", "--dtype", "--teacher_model"]:
        parser.add_argument(flag)
    for flag in ["--max_steps", "--total_batch_size"]:
        parser.add_argument(flag, type=int)
    options = parser.parse_args()

    settings = shared_settings(options.dtype) | {
        "output_dir": options.output_dir,
        "max_steps": options.max_steps,
        "per_device_train_batch_size": MICRO_BATCH,
        "gradient_accumulation_steps": options.total_batch_size // MICRO_BATCH,
        "max_completion_length": NEW_TOKENS,
        "learning_rate": 1e-6,
        "shuffle_dataset": False,
    }
    data = datasets.load_dataset("json", data_files=options.dataset, split="train")
    common = {"model": options.model, "train_dataset": data, "callbacks": [Clock()]}
    if options.teacher_model:
        teacher = {"dtype": options.dtype, "attn_implementation": "sdpa"}
        config = trl.DistillationConfig(**settings, teacher_model_init_kwargs=teacher)
        trainer = trl.DistillationTrainer(
            args=config, teacher_model=options.teacher_model, **common
        )
    else:
        config = trl.GRPOConfig(**settings, num_generations=GROUP)
        trainer = trl.GRPOTrainer(args=config, reward_funcs=varied, **common)
    trainer.remove_callback(transformers.PrinterCallback)
    trainer.train()


if __name__ == "__main__":
    main()
