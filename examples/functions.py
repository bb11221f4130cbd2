"""The Python reward of grpo.yaml, and the tool of tools.yaml."""

import re


def is_brief(completions: list[list[dict[str, str]]], **columns: object) -> list[float]:
    """Up to 1 for a short answer. It needs a number, or the model would learn to say nothing."""
    texts = [turns[-1]["content"] for turns in completions]
    return [min(1.0, 20 / len(text)) if re.search(r"\d", text) else 0.0 for text in texts]


def multiply(a: int, b: int) -> int:
    """Multiplies two numbers.

    Args:
        a: The first number.
        b: The second number.
    """
    return int(a) * int(b)
