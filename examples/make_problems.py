"""Writes the problems of grpo.yaml, distill.yaml and tools.yaml from templates."""

import json
import random
from collections.abc import Callable
from pathlib import Path

THINGS = ["apples", "books", "coins", "stamps", "pens", "hats", "cups", "eggs"]


def box(draw: random.Random) -> tuple[str, int]:
    things, counts = draw.sample(THINGS, 4), draw.sample(range(2, 100), 4)
    *first, last = (f"{count} {thing}" for count, thing in zip(counts, things, strict=True))
    asked = draw.randrange(4)
    return f"A box has {', '.join(first)} and {last}. How many {things[asked]}?", counts[asked]


def small_sum(draw: random.Random) -> tuple[str, int]:
    first, second = draw.randint(10, 49), draw.randint(10, 49)
    return f"What is {first} + {second}?", first + second


def crates(draw: random.Random) -> tuple[str, int]:
    count, each, things = draw.randint(12, 99), draw.randint(102, 999), draw.choice(THINGS)
    return f"{count} crates hold {each} {things} each. How many is that?", count * each


def write(name: str, make: Callable[[random.Random], tuple[str, int]], count: int) -> None:
    draw = random.Random(0)
    problems: dict[str, int] = {}
    while len(problems) < count:
        problems.update([make(draw)])
    with (Path(__file__).parent / name).open("w") as file:
        for question, answer in problems.items():
            print(json.dumps({"instruction": question, "reference": answer}), file=file)


if __name__ == "__main__":
    write("boxes.jsonl", box, 600)
    write("sums.jsonl", small_sum, 600)
    write("crates.jsonl", crates, 260)
