"""Measure weft against its speed goals: PyTorch eager and compiled, TRL, libtorch's attention, and
the best rate of a large matmul. The sides take turns, and each one's best run counts."""

import argparse
import json
import subprocess
import tempfile
from dataclasses import dataclass
from pathlib import Path

from huggingface_hub import hf_hub_download
from measuring import CORES, WEFT, cpu_field, loss_gap, make_parser, measure, take_turns
from speed import compare_steps
from whole_job import CHATS, TRL_SETTINGS, Job

PARTS = ["step", "long", "job", "attention"]


@dataclass
class Line:
    work: str
    weft: str
    peer: str
    ratio: float  # above 1 is better
    goal: float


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
    subprocess.run(["ninja", "--quiet", "-C", WEFT.parent, "bench_rates"], check=True, stdout=2)
    command = [str(WEFT.parent / "bench_rates"), str(CORES), options.dtype]
    rates = json.loads(measure(command, scratch)[0])
    return {"products": rates["products"], **rates["attention"]}


def step_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    before = measure_rates(options, scratch)["products"]
    runs = compare_steps(options, ["eager", "compiled"], scratch)
    after = measure_rates(options, scratch)["products"]
    library, best_rate = max([*before.items(), *after.items()], key=lambda pair: pair[1])
    speed = {side: max(run.tokens_per_second for run in runs[side]) for side in runs}
    weights, flops = model_size(options.model, options.length)
    extra = {side: min(run.peak_bytes for run in runs[side]) - 16 * weights for side in runs}
    leaner = min(["eager", "compiled"], key=extra.__getitem__)
    gap = loss_gap(runs["weft"][0], runs["eager"][0])
    print(f"weft's losses differ from eager PyTorch's by at most {gap:.1e}, relative.")
    shape = f"{options.rows} × {options.length}"
    return [
        Line(
            f"{shape}, model FLOP/s ÷ the best matmul",
            f"{speed['weft'] * flops / 1e9:.0f} GFLOP/s",
            f"{best_rate / 1e9:.0f} ({library})",
            speed["weft"] * flops / best_rate,
            0.6 if options.dtype == "bfloat16" else 0.8,
        ),
        speed_line(f"{shape}, against torch.compile", speed["weft"], speed["compiled"], 1.3),
        speed_line(f"{shape}, against eager", speed["weft"], speed["eager"], 1.7),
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


def long_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
    shape = {"rows": 1, "length": 4096, "updates": 1}
    runs = compare_steps(argparse.Namespace(**vars(options) | shape), ["compiled"], scratch)
    weft, peer = (max(run.tokens_per_second for run in side) for side in runs.values())
    return [speed_line("1 × 4096, against torch.compile", weft, peer, 1.5)]


def job_lines(options: argparse.Namespace, scratch: Path) -> list[Line]:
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


def main() -> None:
    parser = make_parser(__doc__, rows=4)
    add = parser.add_argument
    add("gsm8k", type=Path, help="GSM8K's train.jsonl, from openai/grade-school-math")
    add("--parts", nargs="+", choices=PARTS, default=PARTS, help="what to measure")
    add("--trl", nargs="+", choices=TRL_SETTINGS, default=TRL_SETTINGS, help="settings to try")
    add("--job_rounds", type=int, default=2, help="turns at the whole job, which is long")
    parser.set_defaults(lora_rank=0)
    options = parser.parse_args()
    parts = {"step": step_lines, "long": long_lines, "job": job_lines, "attention": attention_lines}
    with tempfile.TemporaryDirectory() as name:
        lines = [line for part in options.parts for line in parts[part](options, Path(name))]

    title = f"{options.model}, {options.dtype}; {cpu_field('model name')}, {CORES} cores"
    print(f"\n{title}")
    print(f"The best of {options.rounds} runs each, and of {options.job_rounds} for the job.\n")
    print("| work | weft | peer | ratio | goal | |\n|---|---|---|---|---|---|")
    for line in lines:
        verdict = "met" if line.ratio >= line.goal else "**missed**"
        cells = [line.work, line.weft, line.peer, f"{line.ratio:.2f}", f"{line.goal:g}", verdict]
        print(f"| {' | '.join(cells)} |")


if __name__ == "__main__":
    main()
