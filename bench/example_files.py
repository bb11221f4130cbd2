"""Runs other tools' example files, with only the model and the data swapped.

    ./run bench example_files --trl DIR --handbook DIR --axolotl DIR --llama_factory DIR …

Each DIR is a checkout of that project, and any may be left out. Every file trains a tiny Llama for
two steps. Its rows per step, learning rate and adapter are then compared with what the file means
in its own tool. The only flags shorten the run and keep it from uploading.
"""

import argparse
import json
import os
import re
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import yaml

ROOT = Path(__file__).resolve().parent.parent
PROGRAM = Path(os.environ.get("WEFT_BUILD", ROOT / "build")) / "weft"
FILES = {
    "trl": ["examples/cli_configs/*.yaml", "docs/source/clis.md"],
    "handbook": ["recipes/*/*/*.yaml"],
    # The folders of dense text models, for whose modules a Llama can stand in.
    "axolotl": [
        f"examples/{name}/*.y*ml" for name in ("llama-2", "llama-3", "mistral", "qwen2", "qwen3")
    ],
    "llama_factory": ["examples/train_*/*.yaml"],
    "easydel": ["tests/elarge_configs/*.yaml"],
}
METHODS = ("sft", "pt", "dpo", "kto", "grpo")
LINEARS = {f"{name}_proj" for name in ("q", "k", "v", "o", "gate", "up", "down")}
ROWS = 4000
Config = dict[str, Any]


def configs_in(folder: Path, patterns: list[str]) -> Iterator[tuple[str, Config]]:
    for path in sorted(each for pattern in patterns for each in folder.glob(pattern)):
        text = path.read_text()
        blocks = re.findall(r"```yaml\n(.*?)```", text, re.DOTALL) if path.suffix == ".md" else []
        for index, block in enumerate(blocks):
            yield f"{block.split()[1]} ({index + 1})", yaml.safe_load(block)
        if not blocks:
            yield str(path.relative_to(folder)), yaml.safe_load(text)


def method_of(tool: str, name: str, config: Config) -> str:
    if tool == "axolotl":
        return str(config.get("rl") or ("reward" if config.get("reward_model") else "sft"))
    if tool == "llama_factory":
        return str(config["stage"])
    if tool == "easydel":
        return str(config["trainer"]["trainer_type"])
    found = re.search(r"(?:^|/)(dpo|orpo|kto|grpo|rloo|reward)[_/]", name)
    return found[1] if found else "sft"


def row_for(kind: str, number: int) -> Config:
    question, good, bad = f"What is {number}?", f"It is {number}.", "No."
    asked = [{"role": "user", "content": question}]
    chosen, rejected = ([{"role": "assistant", "content": text}] for text in (good, bad))
    shared = [{"from": "human", "value": question}, {"from": "gpt", "value": good}]
    pair = {"chosen": asked + chosen, "rejected": asked + rejected}
    rows: dict[str, Config] = {
        "sft": {"messages": asked + chosen},
        "dpo": pair | {"prompt": question, "conversation": asked},
        "kto": {"prompt": question, "completion": good, "label": number % 2 == 0},
        "grpo": {"prompt": asked, "solution": str(number)},
        "all": {"instruction": question, "input": "", "output": good, "text": question + good}
        | {"messages": asked + chosen, "conversations": shared, "label": number % 2 == 0}
        | pair,
    }
    return rows[kind]


def write_inputs(folder: Path) -> None:
    shutil.copytree(ROOT / "examples/tiny-llama", folder / "tiny")
    for kind in ("sft", "dpo", "kto", "grpo", "all"):
        lines = (json.dumps(row_for(kind, number)) + "\n" for number in range(ROWS))
        (folder / f"{kind}.jsonl").write_text("".join(lines))
    start = ["train", "--model=tiny/config.json", "--chat_template=chatml", "--max_steps=1"]
    for arguments in (
        [*start, "--dataset=sft.jsonl", "--output_dir=model"],
        [
            "train",
            "--model=model",
            "--dataset=dpo.jsonl",
            "--objective=reward",
            "--max_steps=1",
            "--output_dir=reward",
        ],
    ):
        subprocess.run([PROGRAM, *arguments], cwd=folder, check=True, capture_output=True)


def swap_trl(config: Config, method: str, inputs: Path) -> None:
    kind = {"orpo": "dpo", "reward": "dpo", "rloo": "grpo"}.get(method, method)
    data = inputs / kind
    config["model_name_or_path"] = str(inputs / "model")
    config.pop("model_revision", None)
    config.pop("dataset_config", None)
    splits = {"train", "test", "train_prefs", "test_prefs"}
    if "dataset_name" in config:
        config["dataset_name"] = str(data)
    if "dataset_mixer" in config:
        config["dataset_mixer"] = {str(data): 1.0}
    for source in config.get("datasets", []):
        source["path"] = str(data)
    for source in config.get("dataset_mixture", {}).get("datasets", []):
        source |= {"id": str(data), "config": None}
        source["split"] = source["split"] if source["split"] in splits else "train"
        source["columns"] = [name for name in source["columns"] if name in row_for(kind, 0)]
    for split in splits:
        (data / "data").mkdir(parents=True, exist_ok=True)
        shutil.copy(f"{data}.jsonl", data / f"data/{split}-00000-of-00001.jsonl")


def swap(tool: str, config: Config, method: str, inputs: Path, checkout: Path) -> None:
    model = str(inputs / "model")
    data = str(inputs / f"{method if method in ('dpo', 'kto', 'grpo') else 'all'}.jsonl")
    if tool == "axolotl":
        config["base_model"] = model
        for key in ("datasets", "test_datasets", "pretraining_dataset"):
            for source in config.get(key) or []:
                source |= {"path": data, "name": None, "data_files": None}
    elif tool == "llama_factory":
        # Its demonstration data come with it, and serve as they are unless they have images.
        config["dataset"] = (
            config["dataset"].replace("mllm_demo", "identity").replace("rlhf_v", "dpo_en_demo")
        )
        config["model_name_or_path"] = model
        config["dataset_dir"] = str(checkout / "data")
    elif tool == "easydel":
        for key in config.keys() & {"model", "reference_model", "teacher_model", "reward_model"}:
            config[key]["name_or_path"] = str(inputs / "reward") if "reward" in key else model
        config["mixture"]["informs"][0]["type"] = data
    else:
        swap_trl(config, method, inputs)


def meaning_of(tool: str, config: Config, method: str) -> Config:
    """The rows per step, learning rate and adapter on one process, by the tool's own source."""
    steps = config.get("gradient_accumulation_steps") or 1
    if tool == "easydel":
        trainer = config["trainer"]
        rows = trainer["total_batch_size"] * trainer["gradient_accumulation_steps"]
        return {
            "rows": rows * trainer.get("num_return_sequences", 1),
            "rate": trainer["learning_rate"],
        }
    if tool == "axolotl":
        meant = {"rows": config["micro_batch_size"] * steps, "rate": config["learning_rate"]}
        if config.get("adapter"):
            targets = LINEARS if config.get("lora_target_linear") else config["lora_target_modules"]
            meant["adapter"] = (config["lora_r"], config["lora_alpha"], set(targets))
        return meant
    usual_rate = 5e-5 if tool == "llama_factory" else 2e-5 if method == "sft" else 1e-6
    rows = config.get("per_device_train_batch_size", 8) * steps * config.get("num_processes", 1)
    meant = {"rows": rows, "rate": config.get("learning_rate", usual_rate)}
    if config.get("finetuning_type") == "lora":
        rank = config.get("lora_rank", 8)
        meant["adapter"] = (rank, config.get("lora_alpha", 2 * rank), LINEARS)
    elif config.get("use_peft"):
        meant["adapter"] = (
            config["lora_r"],
            config["lora_alpha"],
            set(config["lora_target_modules"]),
        )
    return meant


def outcome_of(folder: Path) -> Config:
    used = yaml.safe_load((folder / "run.yaml").read_text())
    found = {
        "rows": used["total_batch_size"] * used["gradient_accumulation_steps"],
        "rate": used["learning_rate"],
    }
    if (folder / "adapter_config.json").exists():
        adapter = json.loads((folder / "adapter_config.json").read_text())
        found["adapter"] = (adapter["r"], adapter["lora_alpha"], set(adapter["target_modules"]))
    return found


def try_file(tool: str, config: Config, method: str, folder: Path) -> str:
    """Empty if the file runs as it means."""
    folder.mkdir()
    (folder / "job.yaml").write_text(yaml.safe_dump(config, sort_keys=False))
    flags = ["--max_steps=2", "--max_eval_samples=4", "--push_to_hub=false", "--report_to=none"]
    result = subprocess.run(
        [PROGRAM, "train", "job.yaml", *flags, "--output_dir=out"],
        cwd=folder,
        env=os.environ
        | {"HF_HUB_OFFLINE": "1", "OMP_NUM_THREADS": "1", "XDG_CACHE_HOME": str(folder.parent)},
        capture_output=True,
        text=True,
        check=False,
    )
    if result.returncode != 0:
        return result.stderr[result.stderr.find("error:") :].strip()
    meant, found = meaning_of(tool, config, method), outcome_of(folder / "out")
    meant["rate"] = float(meant["rate"])
    return "" if meant == found else f"WRONG: it means {meant}, and ran with {found}"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    for tool in FILES:
        parser.add_argument(f"--{tool}", type=Path)
    parser.add_argument("--only", default="", help="a regex for the files' names")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        inputs = Path(scratch)
        write_inputs(inputs)
        jobs: list[tuple[str, str, Config, str, Path]] = []
        for tool, patterns in FILES.items():
            checkout = getattr(options, tool)
            for name, config in configs_in(checkout, patterns) if checkout else ():
                method = method_of(tool, name, config)
                if method in METHODS and re.search(options.only, name):
                    swap(tool, config, method, inputs, checkout.resolve())
                    jobs.append((name, tool, config, method, inputs / f"job{len(jobs)}"))
        tried: Counter[str] = Counter()
        ran: Counter[str] = Counter()
        with ThreadPoolExecutor(2) as pool:
            faults = pool.map(lambda job: try_file(*job[1:]), jobs)
            for (name, tool, *_), fault in zip(jobs, faults, strict=True):
                tried[tool] += 1
                ran[tool] += not fault
                print(f"{tool} {name}: {fault or 'runs'}", file=sys.stderr, flush=True)
    for tool, count in tried.items():
        print(f"{tool}: {ran[tool]} of {count}")
    print(f"all: {ran.total()} of {tried.total()}")


if __name__ == "__main__":
    main()
