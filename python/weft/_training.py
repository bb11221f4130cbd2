"""Draws a run's progress bar, and calls its callbacks."""

import sys
import warnings
from collections.abc import Callable
from typing import Any

from weft._call import Listener
from weft._run import Metrics, Run

Callback = Callable[[Metrics], object]


def make_bar(updates: int, done: int) -> Any:
    with warnings.catch_warnings():
        warnings.simplefilter("ignore")  # Without ipywidgets, a notebook gets a bar of text.
        from tqdm.auto import tqdm
    return tqdm(total=updates, initial=done, unit="step", mininterval=0.5, dynamic_ncols=True)


class TrainingListener(Listener):
    def __init__(self, on_step: Callback | None, on_eval: Callback | None, draws: bool) -> None:
        self.on_step, self.on_eval, self.draws = on_step, on_eval, draws
        self.run: Run | None = None
        self.bar: Any = None

    def show(self, line: str) -> None:
        if self.bar is None:
            super().show(line)
        else:
            self.bar.write(line, file=sys.stderr)

    def hear(self, event: dict[str, Any]) -> bool:
        if "output_dir" in event:
            self.run = Run(event["output_dir"])
        elif "updates" in event and self.draws:
            self.bar = make_bar(event["updates"], event["done"])
        elif "metrics" in event:
            self.draw(event["metrics"])
            return self.consult(event["metrics"])
        return True

    def draw(self, line: Metrics) -> None:
        if self.bar is None or "loss" not in line:
            return
        name = "reward" if "reward" in line else "loss"
        value = "not finite" if line[name] is None else f"{line[name]:.4f}"
        self.bar.set_postfix_str(
            f"{name} {value}, {line['tokens_per_second']:,.0f} tokens/s", False
        )
        self.bar.update(line["step"] - self.bar.n)
        if line["step"] == self.bar.total:
            self.close()

    def consult(self, line: Metrics) -> bool:
        """A callback's exception waits until the run has been saved."""
        callback = self.on_step if "loss" in line else self.on_eval
        if callback is None or self.failure is not None:
            return self.failure is None
        try:
            try:
                self.is_in_callback = True
                verdict = callback(line)
            finally:
                self.is_in_callback = False
        except BaseException as error:
            self.failure = error
            return False
        # NumPy's False counts too, and None or 0 do not.
        return not (type(verdict).__name__ in ("bool", "bool_") and not verdict)

    def close(self) -> None:
        if self.bar is not None:
            self.bar.close()
        self.bar = None
