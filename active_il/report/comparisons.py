"""One group against another: which solves sooner or, if neither solves, which scores higher."""

import math
from dataclasses import dataclass, replace
from itertools import combinations

import numpy as np

from active_il.report.groups import Group
from active_il.report.statistics import holm, log_rank, rank_sum


@dataclass(frozen=True)
class Verdict:
    """How the first of two groups does. `lead` is 1 if it is ahead, -1 if behind, and else 0."""

    text: str
    brief: str
    lead: int
    p: float
    significant: bool = False

    def __str__(self) -> str:
        test = "no test" if math.isnan(self.p) else f"p = {self.p:.2g}"
        return f"{self.text}; {test}" if self.text else test


def compare(first: Group, second: Group, p: float | None = None) -> Verdict | None:
    """None if they cannot be compared. `p` spares the test where it is known."""
    if first.goal != second.goal:
        return None
    ours, theirs = first.sample(first.unit), second.sample(first.unit)
    tested = p is None and min(len(first.runs), len(second.runs)) > 1
    p = math.nan if p is None else p
    if ours.censored.all() and theirs.censored.all():
        lengths = {(group.config.steps, group.config.episodes) for group in (first, second)}
        if len(lengths) > 1 or not (first.scores() and second.scores()):
            return None
        gap = float(np.median(first.scores()) - np.median(second.scores()))
        p = rank_sum(first.scores(), second.scores()) if tested else p
        brief = "+" * (gap > 0) + score_text(gap)
        return Verdict(f"scores {brief}", brief, int(np.sign(gap)), p)
    own, other = ours.median(), theirs.median()
    p, saved = log_rank(ours, theirs) if tested else p, other.value - own.value
    # A censored side bounds the difference in one direction only.
    ahead = own if saved >= 0 else other
    if ahead.censored:
        return Verdict("", "?", int(np.sign(theirs.censored.mean() - ours.censored.mean())), p)
    bound = " more than" if own.censored or other.censored else ""
    text = f"{'saves' if saved >= 0 else 'loses'}{bound} {abs(saved):,.0f}"
    brief = "<" * own.censored + ">" * other.censored + f"{other.value / max(own.value, 1):.1f}"
    return Verdict(text, brief, int(np.sign(saved)), p)


def each_against_each(groups: list[Group]) -> dict[tuple[int, int], Verdict]:
    """A verdict for each ordered pair of indices that can be compared."""
    pairs = combinations(range(len(groups)), 2)
    made = {(i, j): verdict for i, j in pairs if (verdict := compare(groups[i], groups[j]))}
    table = {}
    for (i, j), passed in zip(made, holm([v.p for v in made.values()]), strict=True):
        for pair, v in (
            ((i, j), made[i, j]),
            ((j, i), compare(groups[j], groups[i], made[i, j].p)),
        ):
            assert v is not None
            table[pair] = replace(v, significant=passed)
    return table


def reference_for(group: Group, groups: list[Group]) -> Group | None:
    """The group without a teacher to test against: the likest in settings, then the fastest."""
    alone = [other for other in groups if not other.has_teacher and other.goal == group.goal]
    if not group.has_teacher or not alone:
        return None

    def rank(other: Group) -> tuple[int, float]:
        shared = (k for k in other.settings.keys() & group.settings if k.startswith("learner."))
        chosen = (k for k in shared if k not in other.config.defaulted & group.config.defaulted)
        differences = sum(other.settings[key] != group.settings[key] for key in chosen)
        return differences, other.sample(other.unit).median().value

    return min(alone, key=rank)


def score_text(score: float) -> str:
    """Enough digits for scores of any scale."""
    return f"{score:,.1f}" if abs(score) >= 10 else f"{score:.3g}"
