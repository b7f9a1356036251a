"""Medians, intervals and a significance test, for figures that unsolved runs only bound."""

import math
from dataclasses import dataclass

import numpy as np
from scipy import stats

RESAMPLES = 2000


@dataclass(frozen=True)
class Bound:
    """A figure, or if `censored` the least that it can be."""

    value: float
    censored: bool

    def __str__(self) -> str:
        return f"more than {self.value:,.0f}" if self.censored else f"{self.value:,.0f}"


@dataclass(frozen=True)
class Sample:
    """One figure for each run: at its solving, or where `censored`, at its end."""

    values: np.ndarray
    censored: np.ndarray

    def median(self) -> Bound:
        least, most = (float(np.median(values)) for values in self._extremes())
        return Bound(least, most > least)

    def interval(self) -> tuple[Bound, Bound]:
        """The median's 95% bootstrap interval."""
        draws = _resamples(len(self.values))
        least, most = (np.median(values[draws], axis=1) for values in self._extremes())
        ends = [np.quantile(x, [0.025, 0.975], method="nearest") for x in (least, most)]
        low, high = (Bound(float(a), bool(b > a)) for a, b in zip(*ends, strict=True))
        return low, high

    def __str__(self) -> str:
        if self.median().censored or len(self.values) == 1:
            return str(self.median())
        return "{} ({} to {})".format(self.median(), *self.interval())

    def _extremes(self) -> tuple[np.ndarray, np.ndarray]:
        return self.values, np.where(self.censored, np.inf, self.values)


def log_rank(first: Sample, second: Sample) -> float:
    """The two-sided p-value that both solve equally soon. NaN if the data cannot say."""
    if first.censored.all() and second.censored.all():
        return math.nan
    data = [stats.CensoredData.right_censored(s.values, s.censored) for s in (first, second)]
    with np.errstate(all="ignore"):
        return float(stats.logrank(*data).pvalue)


def rank_sum(first: list[float], second: list[float]) -> float:
    """The two-sided p-value that neither tends to score higher (Mann and Whitney's test)."""
    return float(stats.mannwhitneyu(first, second).pvalue)


def holm(p_values: list[float], level: float = 0.05) -> list[bool]:
    """Which tests stay significant under Holm's correction for making them all."""
    made = sorted((p, i) for i, p in enumerate(p_values) if not math.isnan(p))
    passed = [False] * len(p_values)
    for rank, (p, i) in enumerate(made):
        if p > level / (len(made) - rank):
            break
        passed[i] = True
    return passed


def _resamples(count: int) -> np.ndarray:
    return np.random.default_rng(0).integers(count, size=(RESAMPLES, count))
