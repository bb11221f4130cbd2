"""Draw the speed table's ratios beside their goals."""

from pathlib import Path

import matplotlib
from matplotlib.figure import Figure


def plot(lines: list[tuple[str, float, float]], title: str, path: Path) -> None:
    """Each line has a name, a ratio and its goal."""
    names, ratios, goals = zip(*reversed(lines), strict=True)
    figure = Figure(figsize=(8.5, 1.2 + 0.36 * len(lines)), layout="constrained")
    axes = figure.subplots()
    colours = ["#3a7ca5" if r >= goal else "#d9822b" for r, goal in zip(ratios, goals, strict=True)]
    axes.barh(names, ratios, height=0.6, color=colours)
    axes.plot(goals, names, "k|", markersize=18, markeredgewidth=2, label="goal")
    for row, (ratio, goal) in enumerate(zip(ratios, goals, strict=True)):
        axes.text(1.06 * max(ratio, goal), row, f"{ratio:.2f}", va="center")
    axes.set_xscale("log")
    ticks = [0.5, 1, 2, 5, 10, 20, 50]
    axes.set_xticks(ticks, [f"{tick:g}" for tick in ticks])
    axes.set_xlim(0.4, 1.6 * max(*ratios, *goals))
    axes.minorticks_off()
    axes.set_xlabel("weft's lead: further right is better")
    axes.spines[["top", "right"]].set_visible(False)
    axes.legend(frameon=False, loc="upper right")
    figure.suptitle(title, fontsize=10)
    with matplotlib.rc_context({"svg.fonttype": "none", "svg.hashsalt": "weft"}):
        figure.savefig(path, metadata={"Date": None})
