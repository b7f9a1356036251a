"""What the report's figures share: their colours and their frames."""

import math
import textwrap
from collections.abc import Sequence
from typing import Any

from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator, MaxNLocator

MAX_GROUPS = 20
COLOURS = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]
_MOST_IN_ONE_PLOT, _COLUMNS = 6, 4


def short(label: str, width: int = 44) -> str:
    # A leading underscore would hide the label.
    return " " + textwrap.fill(label, width, max_lines=3, placeholder="...")


def canvas(height: float = 3.8) -> tuple[Figure, Any]:
    figure = Figure((8, height), layout="constrained")
    return figure, figure.subplots()


def panels(labels: Sequence[str]) -> tuple[Figure, list[Any]]:
    """The axes for each label: the same for a few, and else one each, on the same scales."""
    if len(labels) <= _MOST_IN_ONE_PLOT:
        figure, axes = canvas()
        axes.xaxis.set_major_locator(MaxNLocator(8, steps=[1, 2, 5, 10], integer=True))
        return figure, [axes] * len(labels)
    rows = math.ceil(len(labels) / _COLUMNS)
    figure = Figure((8, 0.5 + 1.6 * rows), layout="constrained")
    grid = list(figure.subplots(rows, _COLUMNS, sharex=True, sharey=True).flat)
    for axes, label in zip(grid, labels, strict=False):
        axes.set_title(short(label, 28), fontsize=8)
        axes.tick_params(labelsize=7)
        axes.xaxis.set_major_locator(MaxNLocator(3, steps=[1, 2, 5, 10], integer=True))
    for i in range(len(labels), len(grid)):
        grid[i].remove()
        grid[i - _COLUMNS].tick_params(labelbottom=True)
    return figure, grid[: len(labels)]


def log_scale(axes: Any, which: str) -> None:
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_data_interval()
    if low <= 0 or high < 3 * low:
        return
    axes.set(**{f"{which}scale": "log"})
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter("")


def finish(figure: Figure, x: str, y: str) -> Figure:
    for axes in figure.axes:
        axes.grid(alpha=0.2)
        axes.xaxis.set_major_formatter("{x:,.10g}")
    if len(figure.axes) > 1:
        figure.supxlabel(x, fontsize=9)
        figure.supylabel(y, fontsize=9)
    else:
        figure.axes[0].set(xlabel=x, ylabel=y)
        figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure
