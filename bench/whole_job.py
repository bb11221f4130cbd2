"""Time a whole fine-tuning job on GSM8K chats, from the command to the saved model, in weft and
in TRL."""

import json
import shutil
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from measuring import BENCH, WEFT, measure

CHATS = 256
TRL_SETTINGS = ["padded", "by_length", "one_by_one", "padding_free", "compiled"]
TRIAL_UPDATES = 5


@dataclass
class JobTimes:
    """Seconds from the command."""

    first_update_began: float
    first_update_ended: float
    saved: float
    tokens: int

    def __str__(self) -> str:
        return f"{self.saved:.1f} s, the first update after {self.first_update_began:.2f} s"


def watch_weft(
    command: list[str], output: Path, scratch: Path
) -> tuple[float, float, list[dict[str, Any]]]:
    """The seconds until the first step has ended and until the command has, and the metrics."""
    metrics = output / "metrics.jsonl"
    start = time.time()
    with ThreadPoolExecutor() as pool:
        run = pool.submit(measure, command, scratch)
        while not run.done() and not (metrics.exists() and metrics.stat().st_size):
            time.sleep(0.02)
        first = time.time() - start
        run.result()
    ended = time.time() - start
    return first, ended, [json.loads(line) for line in metrics.read_text().splitlines()]


class Job:
    def __init__(self, gsm8k: Path, model: str, dtype: str, scratch: Path) -> None:
        self.scratch, self.output = scratch, scratch / "job"
        with (scratch / "chats.jsonl").open("w") as file:
            for row in map(json.loads, gsm8k.read_text().splitlines()[:CHATS]):
                prompt = [{"role": "user", "content": row["question"]}]
                answer = [{"role": "assistant", "content": row["answer"]}]
                print(json.dumps({"prompt": prompt, "completion": answer}), file=file)
        self.flags = [
            f"--model={model}",
            f"--dataset={scratch / 'chats.jsonl'}",
            f"--dtype={dtype}",
            f"--output_dir={self.output}",
        ]

    def count_tokens(self) -> int:
        """This also fills weft's cache."""
        lines, _ = measure([str(WEFT), "data", *self.flags[:2], "--json"], self.scratch)
        return sum(len(json.loads(line)["input_ids"]) for line in lines.splitlines())

    def in_weft(self) -> JobTimes:
        shutil.rmtree(self.output, ignore_errors=True)
        command = [str(WEFT), "train", *self.flags, "--save_strategy=no"]
        first, saved, updates = watch_weft(command, self.output, self.scratch)
        tokens = sum(update["tokens"] for update in updates)
        return JobTimes(first - updates[0]["step_time"], first, saved, tokens)

    def run_trl(self, setting: str, max_steps: int) -> list[dict[str, float]]:
        shutil.rmtree(self.output, ignore_errors=True)
        flags = [*self.flags, f"--setting={setting}", f"--max_steps={max_steps}"]
        lines, _ = measure([sys.executable, str(BENCH / "trl_peer.py"), *flags], self.scratch)
        return [json.loads(line) for line in lines.splitlines() if line.startswith('{"began"')]

    def in_trl(self, setting: str) -> JobTimes:
        start = time.time()
        first, *_, last = self.run_trl(setting, -1)
        saved = time.time() - start
        return JobTimes(first["began"] - start, first["ended"] - start, saved, int(last["tokens"]))

    def fastest_trl_setting(self, settings: list[str], tokens: int) -> str:
        """By a short trial of each, which also fills TRL's caches."""
        if len(settings) == 1:
            self.run_trl(settings[0], 1)
            return settings[0]
        expected = {}
        for setting in settings:
            first, _, warm, *_, last = self.run_trl(setting, TRIAL_UPDATES)
            rate = (last["tokens"] - warm["tokens"]) / (last["ended"] - warm["ended"])
            expected[setting] = last["ended"] - first["began"] + (tokens - last["tokens"]) / rate
            figures = f"{rate:.0f} tokens/s, so about {expected[setting]:.0f} s of updates"
            print(f"TRL's trial, {setting}: {figures}", file=sys.stderr)
        return min(expected, key=expected.__getitem__)
