"""Compares two runs' losses and gradient norms, at the test suite's tolerances."""

import math
from typing import Any

from case import Series
from findings import Finding

# The largest relative difference at any step.
TOLERANCES = {
    "float32": {"loss": 1e-4, "grad_norm": 1e-4},
    "bfloat16": {"loss": 2**-8, "grad_norm": 2**-5},
}


def is_finite(value: Any) -> bool:
    """metrics.jsonl has null for a number that is not."""
    return isinstance(value, int | float) and math.isfinite(value)


def compare(found: Series, expected: Series, dtype: str) -> Finding:
    parts, figures, passed = [], {}, True
    for metric, tolerance in TOLERANCES[dtype].items():
        ours, theirs = found[metric], expected[metric]
        figures[metric] = {"found": ours, "expected": theirs}
        if len(ours) != len(theirs) or not all(map(is_finite, ours + theirs)):
            return Finding("FAILED", f"{metric} is {ours}; expected {theirs}", figures)
        gaps = [abs(a - b) / max(abs(b), 1e-12) for a, b in zip(ours, theirs, strict=True)]
        parts.append(f"{metric} {max(gaps):.0e}")
        if wrong := [step for step, gap in enumerate(gaps, 1) if gap > tolerance]:
            parts[-1] += f" (over {tolerance:.0e} from step {wrong[0]})"
            passed = False
    return Finding("ok" if passed else "FAILED", ", ".join(parts), figures)
