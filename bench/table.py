"""Measure weft against its speed goals: PyTorch eager and compiled, PEFT, TRL, libtorch's
attention, and the best rate of a large matmul.
The sides take turns, and each one's best run counts."""

import argparse
import json
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from measuring import CORES, WEFT, Run, cpu_field, loss_gap, make_parser, measure, take_turns
from shared_prefixes import compare_dpo, compare_sharing, differences_from_transformers
from speed import compare_steps
from threads import record_step, serial_share
from whole_job import CHATS, TRL_SETTINGS, Job


@dataclass
class Line:
    work: str
    weft: str
    peer: str
    ratio: float
    goal: float
    is_upper_bound: bool = False

    def __str__(self) -> str:
        is_met = self.ratio <= self.goal if self.is_upper_bound else self.ratio >= self.goal
        goal = f"{'≤' if self.is_upper_bound else '≥'} {self.goal:g}"
        verdict = "met" if is_met else "**missed**"
        cells = [self.work, self.weft, self.peer, f"{self.ratio:.2f}", goal, verdict]
        return f"| {' | '.join(cells)} |"


def changed(options: argparse.Namespace, **changes: object) -> argparse.Namespace:
    return argparse.Namespace(**vars(options) | changes)


def best_speeds(runs: dict[str, list[Run]]) -> dict[str, float]:
    return {side: max(run.tokens_per_second for run in runs[side]) for side in runs}


def run_program(name: str, arguments: list[str], scratch: Path) -> str:
    subprocess.run(["ninja", "--quiet", "-C", WEFT.parent, name], check=True, stdout=2)
    return measure([str(WEFT.parent / name), *arguments], scratch)[0]


def model_size(model: str, length: int) -> tuple[int, int]:
    """A Llama's weights, and its FLOPs a token: 6 for each weight of a linear, and the causal half
    of attention."""
    local = Path(model) / "config.json"
    path = local if local.exists() else Path(hf_hub_download(model, "config.json"))
    config = json.loads(path.read_text())
    hidden, layers = config["hidden_size"], config["num_hidden_layers"]
    keys = hidden // config["num_attention_heads"] * config["num_key_value_heads"]
    head = hidden * config["vocab_size"]
    products = layers * hidden * (2 * hidden + 2 * keys + 3 * config["intermediate_size"]) + head
    weights = products + (2 * layers + 1) * hidden + (0 if config["tie_word_embeddings"] else head)
    return weights, 6 * products + 6 * layers * hidden * length


def measure_rates(options: argparse.Namespace, scratch: Path) -> dict[str, dict[str, float]]:
    rates = json.loads(run_program("bench_rates", [str(CORES), options.dtype], scratch))
    return {"products": rates["products"], **rates["attention"]}


def step_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    before = measure_rates(options, scratch)["products"]
    runs = compare_steps(options, ["eager", "compiled"], scratch)
    after = measure_rates(options, scratch)["products"]
    library, best_rate = max([*before.items(), *after.items()], key=lambda pair: pair[1])
    speed = best_speeds(runs)
    weights, flops = model_size(options.model, options.length)
    extra = {side: min(run.peak_bytes for run in runs[side]) - 16 * weights for side in runs}
    leaner = min(["eager", "compiled"], key=extra.__getitem__)
    gap = loss_gap(runs["weft"][0], runs["eager"][0])
    print(f"weft's losses differ from eager PyTorch's by at most {gap:.1e}, relative.")
    shape = f"{options.rows} × {options.length} in {options.dtype}"
    is_bfloat16 = options.dtype == "bfloat16"
    has_amx = "amx_bf16" in cpu_field("flags").split()
    return [
        Line(
            f"{shape}, model FLOP/s ÷ the best matmul",
            f"{speed['weft'] * flops / 1e9:.0f} GFLOP/s",
            f"{best_rate / 1e9:.0f} ({library})",
            speed["weft"] * flops / best_rate,
            (0.45 if has_amx else 0.75) if is_bfloat16 else 0.85,
        ),
        speed_line(
            f"{shape}, against torch.compile",
            speed["weft"],
            speed["compiled"],
            2 if is_bfloat16 else 1.3,
        ),
        speed_line(
            f"{shape}, against eager", speed["weft"], speed["eager"], 1.7 if is_bfloat16 else 1.3
        ),
        Line(
            f"{shape}, memory beyond 16 bytes a weight",
            f"{extra['weft'] / 1e9:.2f} GB",
            f"{extra[leaner] / 1e9:.2f} ({leaner})",
            extra[leaner] / extra["weft"],
            2,
        ),
    ]


def speed_line(work: str, weft: float, peer: float, goal: float) -> Line:
    return Line(work, f"{weft:.0f} tokens/s", f"{peer:.0f}", weft / peer, goal)


def time_line(work: str, weft: float, peer: float, goal: float, unit: str = "s") -> Line:
    return Line(work, f"{weft:.3g} {unit}", f"{peer:.3g}", peer / weft, goal)


def float32_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    if options.dtype == "float32":
        return []
    return step_lines(changed(options, dtype="float32"), scratch)


def lora_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    weft, peer = best_speeds(
        compare_steps(changed(options, lora_rank=16), ["compiled"], scratch)
    ).values()
    return [speed_line("LoRA, against PEFT with torch.compile", weft, peer, 2)]


def prefix_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    loss, gradient = differences_from_transformers(options, scratch)
    print(f"With a shared prefix in float32, the loss differs from transformers' by {loss:.1e},")
    print(f"and a tensor's gradient by at most {gradient:.1e}, relative.")
    shared, unshared = best_speeds(compare_sharing(options, scratch)).values()
    return [
        speed_line("8 rows that share 1,024 tokens, against 8 that do not", shared, unshared, 3.5)
    ]


def dpo_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    seconds = {side: min(times) for side, times in compare_dpo(options, scratch).items()}
    weft = seconds.pop("weft")
    side = min(seconds, key=seconds.__getitem__)
    return [time_line(f"a DPO step, against {side}", weft, seconds[side], 4)]


def expert_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    table = run_program("bench_experts", [options.dtype], scratch)
    print(table)
    row = next(line for line in table.splitlines() if "Qwen3" in line and "| 2048 |" in line)
    dense, experts, ratio = (cell.strip() for cell in row.split("|")[4:7])
    work = "Qwen3-30B-A3B's expert layer, against a dense one"
    return [Line(work, experts, dense, float(ratio), 1.3, is_upper_bound=True)]


def serial_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    percent = 100 * serial_share(record_step(options, 32, scratch))
    return [Line("serial percent of a step on 32 threads", "", "", percent, 2, is_upper_bound=True)]


def long_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    runs = compare_steps(changed(options, rows=1, length=4096, updates=1), ["compiled"], scratch)
    weft, peer = best_speeds(runs).values()
    return [speed_line("1 × 4096, against torch.compile", weft, peer, 1.5)]


def job_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    if options.gsm8k is None:
        return []
    job = Job(options.gsm8k, options.model, options.dtype, scratch)
    tokens = job.count_tokens()
    setting = job.fastest_trl_setting(options.trl, tokens)
    runs = take_turns({"weft": job.in_weft, "TRL": lambda: job.in_trl(setting)}, options.job_rounds)

    def best(field: str) -> tuple[float, float]:
        weft, trl = (min(getattr(run, field) for run in side) for side in runs.values())
        return weft, trl

    print(f"TRL's setting is {setting}.")
    print(f"It trained on {runs['TRL'][0].tokens} tokens, and weft on {tokens}.")
    print(
        "The first update ends after {:.1f} s in weft, and {:.1f} s in TRL.".format(
            *best("first_update_ended")
        )
    )
    return [
        time_line(f"{CHATS} chats, start to saved model, against TRL", *best("saved"), 2.5),
        time_line("command to first update, against TRL", *best("first_update_began"), 5),
    ]


def attention_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    rounds = [measure_rates(options, scratch) for _ in range(options.rounds)]
    lines = []
    for length in ["512", "4096"]:
        weft, peer = (1e3 * min(r[length][side] for r in rounds) for side in ["weft", "libtorch"])
        lines.append(time_line(f"attention at {length}, against libtorch", weft, peer, 1.5, "ms"))
    return lines


PARTS = {
    "step": step_lines,
    "float32": float32_lines,
    "lora": lora_lines,
    "prefix": prefix_lines,
    "dpo": dpo_lines,
    "experts": expert_lines,
    "serial": serial_lines,
    "long": long_lines,
    "job": job_lines,
    "attention": attention_lines,
}


def main() -> None:
    parser = make_parser(__doc__, rows=4)
    add = parser.add_argument
    add("gsm8k", type=Path, nargs="?", help="for the job: openai/grade-school-math's train.jsonl")
    add("--parts", nargs="+", choices=PARTS, default=list(PARTS), help="what to measure")
    add("--trl", nargs="+", choices=TRL_SETTINGS, default=TRL_SETTINGS, help="settings to try")
    add("--job_rounds", type=int, default=2, help="runs of each side for DPO and the job")
    parser.set_defaults(lora_rank=0)
    options = parser.parse_args()
    lines = []
    with tempfile.TemporaryDirectory() as name:
        for part in options.parts:
            lines += (found := PARTS[part](options, Path(name)))
            print(*found, sep="\n", file=sys.stderr)

    title = f"{options.model}, {options.dtype}; {cpu_field('model name')}, {CORES} cores"
    print(f"\n{title}")
    print(f"The best of {options.rounds} runs each; of {options.job_rounds} for DPO and the job.\n")
    print("| work | weft | peer | ratio | goal | |\n|---|---|---|---|---|---|")
    print(*lines, sep="\n")


if __name__ == "__main__":
    main()
