"""Draw docs/images/suite.png from the runs that suite.py has recorded.

python benchmarks/suite_figure.py [RESULTS]
"""

import sys
from pathlib import Path

import matplotlib.pyplot as plt
import numpy as np
from suite import Results, iqm, resampled
from suite_cases import BASELINES, GROUPS

HERE = Path(__file__).parent
SHARES = {50: "/half", 100: ""}
COLOURS = {"query": "#0072b2", "random": "#d55e00"}


def point(results: Results, method: str) -> tuple[float, float, float] | None:
    """The interquartile mean on the vector rows, and its interval."""
    finals = results.finals(method)
    if not finals.keys() >= set(GROUPS["vectors"]):
        return None
    rows = [finals[name] for name in GROUPS["vectors"]]
    return float(iqm(rows)), *np.quantile(resampled(rows, 0), [0.025, 0.975])


if __name__ == "__main__":
    results = Results(Path(sys.argv[1]) if sys.argv[1:] else HERE / "suite_results.jsonl")
    figure, (curves, bars) = plt.subplots(1, 2, figsize=(9, 3.6), layout="constrained")
    for method, colour in COLOURS.items():
        found = {x: p for x, suffix in SHARES.items() if (p := point(results, method + suffix))}
        scores, low, high = np.transpose(list(found.values()))
        curves.plot(list(found), scores, "o-", color=colour, label=method)
        curves.fill_between(list(found), low, high, color=colour, alpha=0.15, linewidth=0)
    curves.axhline(1, color="grey", linestyle=":", label="the teachers")
    curves.set(xticks=list(SHARES), xlabel="Queries, in % of the suite's budgets")
    curves.set(ylim=(0, 1.05), ylabel="Score (random play 0, teacher 1)")
    curves.legend(frameon=False, loc="lower right")
    found = {method: p for method in ("query", *BASELINES) if (p := point(results, method))}
    for method, (score, low, high) in sorted(found.items(), key=lambda item: item[1]):
        bars.barh(
            method, score, xerr=[[score - low], [high - score]], color=COLOURS.get(method, "silver")
        )
    bars.axvline(1, color="grey", linestyle=":")
    bars.set(xlabel="Score on the whole budget")
    for axes in (curves, bars):
        axes.spines[["top", "right"]].set_visible(False)
    figure.savefig(HERE.parent / "docs/images/suite.png", dpi=130)
