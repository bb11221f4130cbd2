"""Generate with weft, transformers and llama.cpp in turns, and compare their tokens per second.

The times include reading the prompts, but not loading the model. No side stops early. llama.cpp is
installed on first use, and compiled for this CPU.
"""

import argparse
import json
import os
import re
import statistics
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from pathlib import Path

import datasets
import torch
from huggingface_hub import snapshot_download
from measuring import BENCH, CORES, WEFT, native_dtype
from transformers import AutoModelForCausalLM, AutoTokenizer

NEW_TOKENS = 128
PEER_PACKAGES = BENCH.parent / ".conda/llama-cpp"


@dataclass
class Work:
    model: Path
    prompts: list[list[int]]
    samples: int = 1

    @property
    def tokens(self) -> int:
        return len(self.prompts) * self.samples * NEW_TOKENS


@dataclass
class Result:
    tokens_per_second: float
    first: list[int]  # the first sample's tokens, to show that the sides compute the same


def run_weft(work: Work, *flags: str) -> Result:
    rows = work.model / "prompts.jsonl"
    rows.write_text("".join(json.dumps({"input_ids": ids}) + "\n" for ids in work.prompts))
    command = [str(WEFT), "generate", f"--model={work.model}", f"--dataset={rows}", *flags]
    command += [f"--max_new_tokens={NEW_TOKENS}", f"--num_generations={work.samples}"]
    done = subprocess.run(command, capture_output=True, text=True, check=True)
    lines = [json.loads(line) for line in done.stdout.splitlines()]
    assert sum(len(line["completion_ids"]) for line in lines) == work.tokens
    rate = re.findall(r"\(([\d,]+) tokens/s\)", done.stderr)[-1]
    return Result(float(rate.replace(",", "")), lines[0]["completion_ids"])


def run_transformers(work: Work) -> Result:
    model = AutoModelForCausalLM.from_pretrained(work.model, dtype=native_dtype())
    width = max(map(len, work.prompts))
    ids = torch.tensor([[0] * (width - len(own)) + own for own in work.prompts])
    mask = torch.tensor([[0] * (width - len(own)) + [1] * len(own) for own in work.prompts])
    options = {"attention_mask": mask, "pad_token_id": 0}
    if work.samples > 1:
        options |= {"do_sample": True, "top_k": 0, "num_return_sequences": work.samples}
    model.generate(ids[:1, -4:], max_new_tokens=2, pad_token_id=0)
    start = time.perf_counter()
    output = model.generate(ids, max_new_tokens=NEW_TOKENS, **options)[:, width:]
    assert output.numel() == work.tokens
    return Result(work.tokens / (time.perf_counter() - start), output[0].tolist())


def install_llama_cpp() -> None:
    if PEER_PACKAGES.exists():
        return
    install = [sys.executable, "-m", "pip", "install", f"--target={PEER_PACKAGES}", "--no-deps"]
    packages = ["--no-binary=llama-cpp-python", "llama-cpp-python", "gguf", "diskcache"]
    build = {"CMAKE_ARGS": "-DGGML_NATIVE=ON -DLLAVA_BUILD=OFF -DLLAMA_BUILD_COMMON=OFF"}
    subprocess.run([*install, *packages], env=os.environ | build, check=True)


def run_llama_cpp(work: Work, precision: str, flash: bool) -> Result:
    task = {"model": str(work.model), "scratch": str(work.model), "prompts": work.prompts}
    done = subprocess.run(
        [sys.executable, str(BENCH / "llama_cpp_peer.py")],
        env=os.environ | {"PYTHONPATH": str(PEER_PACKAGES)},
        input=json.dumps(task | {"precision": precision, "flash": flash, "new_tokens": NEW_TOKENS}),
        capture_output=True,
        text=True,
        check=False,
    )
    if done.returncode != 0:
        sys.exit(f"{done.stderr}\nerror: llama.cpp failed.")
    answer = json.loads(done.stdout)
    return Result(work.tokens / answer["seconds"], answer["first"])


def read_weights(work: Work) -> Result:
    """The tokens per second at which only reading the weights would generate."""
    size = (work.model / "model.safetensors").stat().st_size
    subprocess.run(["ninja", "--quiet", "-C", WEFT.parent, "bench_bandwidth"], check=True)
    command = [str(WEFT.parent / "bench_bandwidth"), str(CORES), str(size)]
    return Result(float(subprocess.run(command, capture_output=True, check=True).stdout) / size, [])


def compare(title: str, sides: dict[str, Callable[[], Result]], rounds: int) -> None:
    """Prints the medians over the rounds, of each side's rate and of weft's ratio to it."""
    turns = [{name: run() for name, run in sides.items()} for _ in range(rounds)]
    print(title)
    for name in sides:
        rate = statistics.median(turn[name].tokens_per_second for turn in turns)
        ratios = [turn["weft"].tokens_per_second / turn[name].tokens_per_second for turn in turns]
        same = len(os.path.commonprefix([turns[0][name].first, turns[0]["weft"].first]))
        print(
            f"  {name:28}{rate:6.0f} tokens/s   weft is {statistics.median(ratios):5.2f} × this"
            f" ({min(ratios):.2f} to {max(ratios):.2f})   the first {same} tokens agree",
            flush=True,
        )


def without_stop_tokens(source: Path, folder: Path) -> Path:
    config = json.loads((source / "config.json").read_text())
    (folder / "config.json").write_text(json.dumps(config | {"eos_token_id": None}))
    (folder / "model.safetensors").symlink_to(source / "model.safetensors")
    return folder


def measure_model(
    name: str, questions: list[str], options: argparse.Namespace, scratch: Path
) -> None:
    source = Path(snapshot_download(name, allow_patterns=["*.json", "model.safetensors"]))
    tokenizer = AutoTokenizer.from_pretrained(source)
    model = without_stop_tokens(source, scratch)
    chats = [[{"role": "user", "content": text}] for text in questions[:64]]
    prompts = tokenizer.apply_chat_template(chats, add_generation_prompt=True)["input_ids"]
    text = tokenizer("\n".join(questions[64:]))["input_ids"]

    def with_llama_cpp(work: Work) -> dict[str, Callable[[], Result]]:
        return {
            f"llama.cpp, {precision}{', flash' * flash}": partial(
                run_llama_cpp, work, precision, flash
            )
            for precision in options.precisions
            for flash in (False, True)
        }

    if "batch" in options.parts:
        work = Work(model, prompts)
        sides = {"weft": partial(run_weft, work), "transformers": partial(run_transformers, work)}
        compare(f"{name}: 64 questions", {**sides, **with_llama_cpp(work)}, options.rounds)
    if "samples" in options.parts:
        work = Work(model, [text[at : at + 512] for at in range(0, 8 * 512, 512)], samples=8)
        sides = {"weft": partial(run_weft, work), "transformers": partial(run_transformers, work)}
        compare(f"{name}: 8 samples of 8 prompts of 512 tokens", {**sides}, options.rounds)
    if "single" in options.parts:
        work = Work(model, [prompts[0][-8:]])
        sides = {
            "weft": partial(run_weft, work),
            "weft, NF4": partial(run_weft, work, "--load_in_4bit"),
        }
        sides["the memory's bandwidth"] = partial(read_weights, work)
        compare(f"{name}: one sequence", {**sides, **with_llama_cpp(work)}, 2 * options.rounds)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.ArgumentDefaultsHelpFormatter
    )
    add = parser.add_argument
    sizes = [f"HuggingFaceTB/SmolLM2-{size}-Instruct" for size in ("135M", "360M")]
    add("--models", nargs="+", default=sizes, help="Llama models in bfloat16, by Hub id")
    add("--questions", help="JSON Lines with a `question` column, in place of GSM8K from the Hub")
    parts = ["batch", "samples", "single"]
    add("--parts", nargs="+", choices=parts, default=parts)
    add("--precisions", nargs="*", default=["bf16", "f16"], help="of llama.cpp's weights")
    add("--rounds", type=int, default=2, help="runs of each side")
    options = parser.parse_args()
    if options.precisions:
        install_llama_cpp()
    if options.questions:
        rows = [json.loads(line) for line in Path(options.questions).read_text().splitlines()]
    else:
        rows = datasets.load_dataset("openai/gsm8k", "main", split="test")
    for name in options.models:
        with tempfile.TemporaryDirectory() as scratch:
            measure_model(name, [row["question"] for row in rows], options, Path(scratch))


if __name__ == "__main__":
    main()
