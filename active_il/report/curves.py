"""What the measured scores say: a group's median curve, and when answers stopped paying."""

import math

import numpy as np

from active_il.experiments.folder import Summary
from active_il.report.groups import Group
from active_il.report.runs import Run
from active_il.report.statistics import Bound, Sample

# A score is as good as the best if it has made this share of the rise to it.
SHARE_OF_RISE = 0.95
# A budget is as fast as the fastest if it takes at most this multiple of its steps.
AS_FAST = 1.1


def median_curve(group: Group, unit: str) -> np.ndarray:
    """Rows of `unit`, queries and score, at each point where the median is known.

    Nothing is interpolated or extended. A run that stopped because it had solved the task ranks
    above those still training, so the curve ends when half of the runs have stopped.
    """
    curves = [{point[unit]: point for point in run.summary.curve} for run in group.runs]
    rows = []
    for x in sorted({x for curve in curves for x in curve}):
        scores, queries = [], []
        for run, curve in zip(group.runs, curves, strict=True):
            if x in curve:
                scores.append(curve[x]["score"])
                queries.append(curve[x]["queries"])
            elif x > max(curve, default=math.inf) and _stopped_solved(run):
                scores.append(math.inf)
                queries.append(run.summary.queries)
            elif run.finished or x < max(curve, default=0):
                break
        else:
            if 2 * len(scores) > len(curves) and math.isfinite(score := np.median(scores)):
                rows.append((x, np.median(queries), score))
    return np.array(rows, float).reshape(-1, 3)


def _stopped_solved(run: Run) -> bool:
    return run.finished and run.summary.solved


def enough_queries(group: Group) -> Sample | None:
    """For each run whose score rose, the queries after which it rose no more."""
    bounds = [bound for run in group.runs if (bound := _enough(run.summary))]
    if not group.has_teacher or 2 * len(bounds) < len(group.runs):
        return None
    return Sample(np.array([b.value for b in bounds]), np.array([b.censored for b in bounds]))


def _enough(summary: Summary) -> Bound | None:
    if not summary.queries:
        return None
    if summary.solved:
        return Bound(summary.queries_to_solve or 0, False)
    scores = [point["score"] for point in summary.curve]
    if not scores or (best := max(scores)) <= scores[0]:
        return None
    good = scores[0] + SHARE_OF_RISE * (best - scores[0])
    queries = next(point["queries"] for point in summary.curve if point["score"] >= good)
    # If it asked nothing more, nothing shows that more would not have paid.
    return Bound(queries, queries >= summary.curve[-1]["queries"])


def enough_budget(series: list[Group]) -> Group | None:
    """Of groups in the order of their budgets, the first that is as good and as fast as any."""
    series = [group for group in series if group.scores()]
    if len(series) < 2:
        return None
    threshold = series[0].runs[0].summary.threshold
    top = math.inf if threshold is None else threshold
    scores = [min(float(np.median(group.scores())), top) for group in series]
    seen = (point["score"] for g in series for run in g.runs for point in run.summary.curve)
    worst = min(*scores, *seen)
    good = worst + SHARE_OF_RISE * (max(scores) - worst)
    medians = [group.sample(group.unit).median() for group in series]
    steps = [math.inf if median.censored else median.value for median in medians]
    fast = [
        (g, s) for g, s, n in zip(series, scores, steps, strict=True) if n <= AS_FAST * min(steps)
    ]
    return next((group for group, score in fast if score >= good), fast[0][0])
