"""The report's figures. Each function returns None where the runs give it nothing to show."""

from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.colors import LogNorm
from matplotlib.figure import Figure
from matplotlib.ticker import LogLocator

from active_il.experiments.folder import HEAT_MAPS_KIND, HEAT_MAPS_VERSION
from active_il.report.curves import enough_budget, enough_queries, median_curve
from active_il.report.drawing import COLOURS, canvas, finish, log_scale, panels, short
from active_il.report.groups import Group, series_over
from active_il.storage.archive import read_archive
from active_il.teachers.teacher import DEFAULT_COST

# Names are text: matplotlib would read $...$ as mathematics.
STYLE: Any = {
    "text.parse_math": False,
    "axes.formatter.use_mathtext": False,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "font.size": 9,
}


def learning_curves(groups: list[Group]) -> Figure | None:
    """The unaided score at each evaluation. Thin lines are runs, dashed if unfinished, and end in
    a star if solved. The bold line is their median, and the dotted one the score that solves."""
    drawn = _curves(groups, _unit(groups))
    return drawn and finish(drawn[0], _unit(groups), "unaided score")


def score_against_queries(groups: list[Group]) -> Figure | None:
    """The same scores by the queries made so far. The upright dashed line is the median number
    past which more answers did not raise the score."""
    asking = [any(run.summary.queries for run in group.runs) for group in groups]
    if (drawn := _curves(groups, "queries", asking)) is None:
        return None
    for group, axes, colour in drawn[1]:
        if (enough := enough_queries(group)) and not enough.median().censored:
            axes.axvline(enough.median().value, color=colour, linestyle="--", linewidth=1)
    return finish(drawn[0], "queries", "unaided score")


def _curves(
    groups: list[Group], x: str, wanted: list[bool] | None = None
) -> tuple[Figure, list[tuple[Group, Any, Any]]] | None:
    """Only measured points are drawn, and joined."""
    shown = [
        (group, colour)
        for i, (group, colour) in enumerate(zip(groups, COLOURS, strict=False))
        if any(run.summary.curve for run in group.runs) and (wanted is None or wanted[i])
    ]
    if not shown:
        return None
    figure, plots = panels([group.label for group, _ in shown])
    drawn = [
        (group, axes, colour if len(figure.axes) == 1 else COLOURS[0])
        for (group, colour), axes in zip(shown, plots, strict=True)
    ]
    for group, axes, colour in drawn:
        alone = len(group.runs) == 1
        style = {"color": colour, "alpha": 1 if alone else max(0.15, 0.6 / len(group.runs) ** 0.3)}
        for run in (run for run in group.runs if run.summary.curve):
            points = np.array([(point[x], point["score"]) for point in run.summary.curve])
            line = ".-" if run.finished else ".--"
            axes.plot(*points.T, line, linewidth=0.7, markersize=2, **style)
            if run.summary.solved and run.finished:
                axes.plot(*points[-1], "*", markersize=9 if alone else 5, **style)
        median = median_curve(group, group.unit if x == "queries" else x)
        along = median[:, 1 if x == "queries" else 0]
        line = ".-" if any(run.finished for run in group.runs) else ".--"
        axes.plot(along, median[:, 2], line, color=colour, label=short(group.label), zorder=3)
        if (threshold := group.runs[0].summary.threshold) is not None:
            axes.axhline(threshold, color="grey", linestyle=":", linewidth=1)
    return figure, drawn


def score_against_budget(groups: list[Group]) -> Figure | None:
    """Each run's last score and its steps to solve, by its budget, with lines through the medians.
    A triangle stopped unsolved. The ring is the least budget that does as well as any."""
    series = series_over(groups, "budget")
    if not series:
        return None
    figure = Figure((8, 3.4), layout="constrained")
    unit, solves = _unit(groups), any(run.summary.solved for g in groups for run in g.runs)
    left, *right = figure.subplots(1, 1 + solves, squeeze=False)[0]
    for (label, members), colour in zip(series.items(), COLOURS, strict=False):
        enough, dots = enough_budget(members), {"color": colour, "alpha": 0.3, "ms": 3}
        medians = np.full((len(members), 3), np.nan)
        for row, group in zip(medians, members, strict=True):
            row[0], scores, sample = group.config.budget, group.scores(), group.sample(unit)
            row[1] = np.median(scores) if scores else np.nan
            row[2] = np.nan if sample.median().censored else sample.median().value
            left.plot([row[0]] * len(scores), scores, "o", **dots)
            for axes in right:
                for marker, chosen in (("o", ~sample.censored), ("^", sample.censored)):
                    axes.plot([row[0]] * chosen.sum(), sample.values[chosen], marker, **dots)
        for column, axes in enumerate([left, *right], 1):
            name = short(label) if axes is left else None
            axes.plot(*medians[:, [0, column]].T, ".-", color=colour, label=name)
            if enough is not None:
                point = medians[members.index(enough), [0, column]]
                axes.plot(*point, "o", color=colour, mfc="none", mew=2, ms=11)
    for axes, name in zip([left, *right], ("last score", f"{unit} to solve"), strict=False):
        log_scale(axes, "x")
        axes.set(xlabel="budget", ylabel=name)
        axes.yaxis.set_major_formatter("{x:,.10g}")
        axes.grid(alpha=0.2)
    figure.legend(loc="outside right upper", frameon=False, fontsize=8)
    return figure


def steps_against_queries(groups: list[Group]) -> Figure | None:
    """Each run where it solved; a triangle where it stopped unsolved. Rings are medians."""
    if sum(len(group.runs) for group in groups) < 2:
        return None
    figure, axes = canvas()
    unit = _unit(groups)
    for group, colour in zip(groups, COLOURS, strict=False):
        queries, steps = group.sample("queries"), group.sample(unit)
        for marker, chosen in (("o", ~steps.censored), ("^", steps.censored)):
            points = queries.values[chosen], steps.values[chosen]
            axes.plot(*points, marker, color=colour, alpha=0.55, markersize=4)
        middle = queries.median().value, steps.median().value
        axes.plot(*middle, "o", color=colour, mfc="none", mew=2, ms=11, label=short(group.label))
    log_scale(axes, "y")
    return finish(figure, "queries", f"{unit} to solve")


def queries_against_cost(groups: list[Group]) -> Figure | None:
    """Each run's queries by its first teacher's price, with a line through the medians."""
    series = series_over(groups, "cost")
    if not series:
        return None
    figure, axes = canvas()
    for (label, members), colour in zip(series.items(), COLOURS, strict=False):
        costs = [group.config.teacher_options(0).get("cost", DEFAULT_COST) for group in members]
        totals = [[run.summary.queries for run in group.runs] for group in members]
        for cost, queries in zip(costs, totals, strict=True):
            axes.plot([cost] * len(queries), queries, "o", color=colour, alpha=0.35, markersize=4)
        axes.plot(
            costs, [np.median(queries) for queries in totals], color=colour, label=short(label)
        )
    log_scale(axes, "x")
    return finish(figure, "price of a query", "queries in all")


def query_timing(groups: list[Group]) -> Figure | None:
    """A row for each run: darker where more of its queries fell."""
    rows: list[np.ndarray] = []
    ticks, labels = [], []
    for group in groups:
        asked = [run.summary.queries_by_teacher for run in group.runs if run.summary.queries]
        counts = [np.sum(list(by_teacher.values()), axis=0) for by_teacher in asked if by_teacher]
        if counts:
            ticks.append(len(rows) + (len(counts) - 1) / 2)
            labels.append(short(group.label))
            rows += [*(row / max(row.sum(), 1) for row in counts), np.full(len(counts[0]), np.nan)]
    if not rows:
        return None
    figure, axes = canvas(max(2.2, 0.3 * len(labels) + 1))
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
