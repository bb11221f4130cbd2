"""A whole step of GRPO and of on-policy distillation, in weft and in TRL: time and peak memory."""

import argparse
import json
import shutil
import statistics
import sys
import tempfile
from pathlib import Path

from measuring import BENCH, CORES, WEFT, cpu_field, measure, native_dtype

GROUP, NEW_TOKENS = 8, 128


def varied(completion_ids: list[list[int]], **columns: object) -> list[float]:
    """Nearly every sample gets an advantage, so weft can skip none."""
    return [float(sum(ids) % 1009) for ids in completion_ids]


def report(name: str, lines: str, peak: int) -> tuple[float, int]:
    """The first step allocates, and is not timed."""
    steps = [json.loads(line) for line in lines.splitlines() if '"step_time"' in line][1:]
    seconds, length = (
        statistics.mean(float(step[key]) for step in steps)
        for key in ("step_time", "completions/mean_length")
    )
    print(f"  {name:5}{seconds:7.1f} s a step{peak / 1e9:7.2f} GB   {length:.0f} tokens a sample")
    return seconds, peak


def compare(flags: list[str], own_flags: list[str], scratch: Path) -> None:
    output = scratch / "output"
    flags = [*flags, f"--output_dir={output}"]
    own = [f"--max_new_tokens={NEW_TOKENS}", "--learning_rate=1e-6", "--shuffle=false", *own_flags]
    _, peak = measure([str(WEFT), "train", *flags, *own, "--save_strategy=no"], scratch)
    ours = report("weft", (output / "metrics.jsonl").read_text(), peak)
    shutil.rmtree(output)
    peer = [sys.executable, str(BENCH / "trl_sampling_peer.py")]
    theirs = report("TRL", *measure([*peer, *flags], scratch))
    print(f"  {theirs[0] / ours[0]:.2f} × the speed, in {ours[1] / theirs[1]:.2f} of the memory")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--questions", type=Path, required=True, help="GSM8K, as JSON lines with a question")
    add("--model", default="HuggingFaceTB/SmolLM2-135M-Instruct")
    add("--teacher", default="HuggingFaceTB/SmolLM2-360M-Instruct")
    add("--steps", type=int, default=1, help="timed steps, after one that is not")
    add("--dtype", default=native_dtype())
    add("--parts", nargs="+", choices=["grpo", "distill"], default=["grpo", "distill"])
    options = parser.parse_args()

    print(f"{options.model}, {options.dtype}; {cpu_field('model name')}, {CORES} cores")
    with tempfile.TemporaryDirectory() as folder:
        scratch = Path(folder)
        with (scratch / "prompts.jsonl").open("w") as file:
            for line in options.questions.read_text().splitlines():
                turn = {"role": "user", "content": json.loads(line)["question"]}
                print(json.dumps({"prompt": [turn]}), file=file)
        flags = [f"--model={options.model}", f"--dataset={file.name}", f"--dtype={options.dtype}"]
        flags.append(f"--max_steps={1 + options.steps}")
        if "grpo" in options.parts:
            print(f"GRPO, 8 prompts × {GROUP} samples")
            reward = f"--reward_funcs={__file__}:varied"
            compare([*flags, f"--total_batch_size={8 * GROUP}"], [reward], scratch)
        if "distill" in options.parts:
            print(f"distillation from {options.teacher}, 16 prompts")
            teacher = f"--teacher_model={options.teacher}"
            compare([*flags, "--total_batch_size=16", teacher], [], scratch)


if __name__ == "__main__":
    main()
