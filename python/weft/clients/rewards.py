"""Calls reward functions with TRL's keywords, and checks what they return."""

import concurrent.futures
import inspect
import json
import math
from typing import Any

from .functions import Function, FunctionError, Functions


def accepted(function: Function, keywords: dict[str, Any]) -> dict[str, Any]:
    parameters = inspect.signature(function).parameters
    if any(each.kind is each.VAR_KEYWORD for each in parameters.values()):
        return keywords
    return {name: value for name, value in keywords.items() if name in parameters}


def as_reward(name: str, value: Any) -> float | None:
    if value is None:
        return None
    if not hasattr(value, "__float__") or isinstance(value, str) or math.isinf(value):
        raise FunctionError(f"{name} gave the reward {value!r:.60}; expected a number or None.")
    return None if math.isnan(value) else float(value)


def as_rewards(name: str, result: Any, count: int) -> list[float | None]:
    if hasattr(result, "tolist"):
        result = result.tolist()
    is_list = isinstance(result, (list, tuple))
    if not is_list or len(result) != count:
        given = f"a list of {len(result)}" if is_list else f"{result!r:.60}"
        raise FunctionError(
            f"{name} returned {given}; expected a list with a reward for each of the {count} "
            "completions."
        )
    return [as_reward(name, value) for value in result]


class Rewards:
    def __init__(self, functions: Functions, specs: list[str]) -> None:
        self.functions = functions
        self.found: list[tuple[str, Function]] = []
        for spec in specs:
            functions.current = f"the reward function {spec}"
            self.found.append((spec, functions.find(spec, "reward_funcs")))

    def score(self, samples: list[dict[str, Any]]) -> list[list[float | None]]:
        names = dict.fromkeys(name for sample in samples for name in sample)
        text = json.dumps({name: [sample.get(name) for sample in samples] for name in names})
        results = []
        for spec, function in self.found:
            self.functions.current = f"the reward function {spec}"
            # Each gets a copy, which it may change.
            result = function(**accepted(function, json.loads(text)))
            results.append(self.functions.start(result) if inspect.isawaitable(result) else result)
        rewards = []
        for (spec, _), result in zip(self.found, results, strict=True):
            self.functions.current = f"the reward function {spec}"
            value = result.result() if isinstance(result, concurrent.futures.Future) else result
            rewards.append(as_rewards(spec, value, len(samples)))
        return rewards
