"""The report's figures. Each function returns None where the runs give it nothing to show."""

import textwrap
from collections import defaultdict
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from active_il.experiments.folder import HEAT_MAPS_KIND, HEAT_MAPS_VERSION
from active_il.report.groups import Group
from active_il.report.statistics import median_band
from active_il.storage.archive import read_archive

# Names are text: matplotlib would read $...$ as mathematics.
STYLE: Any = {
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}
MAX_GROUPS = 20
_COLOURS = [colormaps["tab20"](i) for i in (*range(0, 20, 2), *range(1, 20, 2))]


def learning_curves(groups: list[Group]) -> Figure | None:
    """Median unaided score, with its 95% interval. A run keeps its last score once it stops."""
    figure, axes = _canvas()
    unit = _unit(groups)
    for group, colour in zip(groups, _COLOURS, strict=False):
        curves = [run.summary.curve for run in group.runs if run.summary.curve]
        if not curves:
            continue
        grid = np.linspace(min(c[0][unit] for c in curves), max(c[-1][unit] for c in curves), 120)
        scores = [np.interp(grid, [p[unit] for p in c], [p["score"] for p in c]) for c in curves]
        median, low, high = median_band(np.array(scores))
        axes.plot(
            grid, median, color=colour, label=_short(group.label), marker="o", markevery=[-1], ms=4
        )
        axes.fill_between(grid, low, high, color=colour, alpha=0.15, linewidth=0)
    if (threshold := groups[0].runs[0].summary.threshold) is not None:
        axes.axhline(threshold, color="grey", linestyle=":", linewidth=1)
    return _finish(figure, unit, "unaided score") if axes.lines else None


def steps_against_queries(groups: list[Group]) -> Figure:
    """Each run where it solved; a triangle where it stopped unsolved. Rings are medians."""
    figure, axes = _canvas()
    unit = _unit(groups)
    for group, colour in zip(groups, _COLOURS, strict=False):
        queries, steps = group.sample("queries"), group.sample(unit)
        for marker, chosen in (("o", ~steps.censored), ("^", steps.censored)):
            points = queries.values[chosen], steps.values[chosen]
            axes.plot(*points, marker, color=colour, alpha=0.55, markersize=4)
        middle = queries.median().value, steps.median().value
        axes.plot(*middle, "o", color=colour, mfc="none", mew=2, ms=11, label=_short(group.label))
    _log_scale(axes, "y")
    return _finish(figure, "queries", f"{unit} to solve")


def queries_against_cost(groups: list[Group]) -> Figure | None:
    """Each run's queries by its first teacher's price, with a line through the medians."""
    series: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        if group.has_teacher and group.config.cost:
            words = [word for word in group.label.split(" ") if not word.startswith("cost=")]
            series[" ".join(words)].append(group)
    series = {label: members for label, members in series.items() if len(members) > 1}
    if not series:
        return None
    figure, axes = _canvas()
    for (label, members), colour in zip(series.items(), _COLOURS, strict=False):
        members.sort(key=lambda group: group.config.cost)
        costs = [group.config.cost[0] for group in members]
        totals = [[run.summary.queries for run in group.runs] for group in members]
        for cost, queries in zip(costs, totals, strict=True):
            axes.plot([cost] * len(queries), queries, "o", color=colour, alpha=0.35, markersize=4)
        axes.plot(
            costs, [np.median(queries) for queries in totals], color=colour, label=_short(label)
        )
    if min(group.config.cost[0] for members in series.values() for group in members) > 0:
        _log_scale(axes, "x")
    return _finish(figure, "price of a query", "queries in all")


def query_timing(groups: list[Group]) -> Figure | None:
    """A row for each run: darker where more of its queries fell."""
    rows: list[np.ndarray] = []
    ticks, labels = [], []
    for group in groups[:MAX_GROUPS]:
        asked = [run.summary.queries_by_teacher for run in group.runs if run.summary.queries]
        counts = [np.sum(list(by_teacher.values()), axis=0) for by_teacher in asked if by_teacher]
        if counts:
            ticks.append(len(rows) + (len(counts) - 1) / 2)
            labels.append(_short(group.label))
            rows += [*(row / max(row.sum(), 1) for row in counts), np.full(len(counts[0]), np.nan)]
    if not rows:
        return None
    figure, axes = _canvas(max(2.2, 0.3 * len(labels) + 1))
    extent = (0, 100, len(rows) - 1.5, -0.5)
    colours = colormaps["Blues"].with_extremes(bad="#d8d8d8")
    shares = np.array(rows[:-1]) * 100
    image = axes.imshow(
        shares, colours, aspect="auto", extent=extent, vmin=0, interpolation="nearest"
    )
    figure.colorbar(image, label="% of the run's queries")
    axes.set_yticks(ticks, labels)
    axes.set_xlabel("% of the run's steps")
    return figure


def heat_maps(groups: list[Group]) -> Figure | None:
    """Leverage and discrepancy by cell at the end of one run, and the targets that it asked for."""
    runs = [run for group in groups for run in group.runs if run.folder.heat_maps.exists()]
    if not runs:
        return None
    run = next((run for run in runs if run.summary.queries), runs[0])
    maps = read_archive(run.folder.heat_maps, HEAT_MAPS_KIND, HEAT_MAPS_VERSION)
    figure = draw_heat_maps(maps, run.summary.details.get("requests", []))
    figure.suptitle(f"{run.summary.method}, seed {run.summary.seed}")
    return figure


def draw_heat_maps(maps: dict[str, Any], requests: list[dict[str, Any]]) -> Figure:
    figure = Figure((8, 3.8), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("leverage", "discrepancy"), strict=True):
        positive = name == "leverage" and np.nanmin(maps[name]) > 0
        limit = None if name == "leverage" else min(np.nanmax(maps[name]), 6)
        image = axes.imshow(maps[name], "inferno", LogNorm() if positive else None, vmax=limit)
        ticks = LogLocator(subs=(1, 3)) if positive else None
        figure.colorbar(image, format="%.2g", ticks=ticks).minorticks_off()
        targets = [r["target"] for r in requests if r["reason"] == name and r["actions"]]
        if targets:
            axes.plot(*np.transpose(targets)[::-1], "o", mfc="none", mec="#4cc3ff", mew=1.5)
        axes.set(title=name, xticks=[], yticks=[])
    return figure


def _unit(groups: list[Group]) -> str:
    return "episodes" if all(group.unit == "episodes" for group in groups) else "steps"


def _short(label: str) -> str:
    # A leading underscore would hide the label.
    return " " + textwrap.fill(label, 44, max_lines=2, placeholder="...")


def _canvas(height: float = 3.8) -> tuple[Figure, Any]:
    figure = Figure((8, height), layout="constrained")
    return figure, figure.subplots()


def _log_scale(axes: Any, which: str) -> None:
    axes.set(**{f"{which}scale": "log"})
    axis = getattr(axes, f"{which}axis")
    low, high = axis.get_data_interval()
    axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high < 300 * low else (1,)))
    axis.set_major_formatter("{x:,.10g}")
    axis.set_minor_formatter("")


def _finish(figure: Figure, x: str, y: str) -> Figure:
    figure.axes[0].set(xlabel=x, ylabel=y)
    figure.axes[0].grid(alpha=0.2)
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure
