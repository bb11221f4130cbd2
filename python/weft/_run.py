"""What a run has left in its folder."""

import json
import os
from pathlib import Path
from typing import Any

from weft._types import Prompts, Text

Metrics = dict[str, Any]


class Run(os.PathLike[str]):
    """A run's `output_dir`, read again each time. It also serves as a path, such as a `model`."""

    def __init__(self, output_dir: Text) -> None:
        self.output_dir = Path(output_dir).expanduser().absolute()

    def __fspath__(self) -> str:
        return str(self.output_dir)

    def __repr__(self) -> str:
        return f"weft.Run({str(self.output_dir)!r})"

    @property
    def metrics(self) -> list[Metrics]:
        """The steps' lines of metrics.jsonl, with `step`, `loss` and so on."""
        return [line for line in self._lines() if "loss" in line]

    @property
    def evaluations(self) -> list[Metrics]:
        """The evaluations' lines, with `step`, `eval_loss` and so on."""
        return [line for line in self._lines() if line.keys() & {"eval_loss", "eval_reward"}]

    @property
    def status(self) -> str:
        """running, finished, stopped or failed."""
        return str(json.loads((self.output_dir / "status.json").read_text())["status"])

    @property
    def best_checkpoint(self) -> Path | None:
        """The folder with the weights of the best evaluation, if the run has kept them."""
        from weft._call import ask  # It imports this module.

        folder = ask("--best-weights-of", self.output_dir)
        return Path(folder) if folder else None

    def generate(self, prompt: Prompts, **settings: Any) -> Any:
        """`weft.generate` with the run's newest weights, even if it was stopped."""
        from weft._commands import generate

        return generate(model=self, prompt=prompt, **settings)

    def plot(self, *names: str) -> Any:
        """A matplotlib figure of those metrics, or of the loss, each beside its evaluation's."""
        try:
            from matplotlib import pyplot
        except ImportError as error:
            raise ImportError(
                "plot needs matplotlib. Run `pip install matplotlib`, or open "
                f"{self.output_dir / 'report.html'}."
            ) from error
        names, lines = names or ("loss",), self._lines()
        known = dict.fromkeys(name for line in lines for name in line)
        if unknown := [name for name in names if name not in known]:
            raise ValueError(f"this run has no {unknown[0]}. It has {', '.join(known)}.")
        figure, panels = pyplot.subplots(
            1, len(names), figsize=(5 * len(names), 3.2), layout="constrained", squeeze=False
        )
        for name, panel in zip(names, panels[0], strict=True):
            for key, style in ((name, "-"), (f"eval_{name}", "o-")):
                points = [(line["step"], line[key]) for line in lines if line.get(key) is not None]
                if points:
                    panel.plot(*zip(*points, strict=True), style, label=key)
            panel.set_xlabel("step")
            panel.locator_params(axis="x", integer=True)
            panel.grid(alpha=0.3)
            panel.legend()
        if "inline" in pyplot.get_backend():
            pyplot.close(figure)  # A notebook would show it twice.
        return figure

    def _lines(self) -> list[Metrics]:
        # The last is empty, or still being written.
        *lines, _ = (self.output_dir / "metrics.jsonl").read_bytes().split(b"\n")
        return [json.loads(line) for line in lines]
