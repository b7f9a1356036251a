"""Reproduce Subramanian et al., "Exploration from Demonstration". Run it again to resume.

python scripts/reproduce_efd.py [--quick] [methods] [noise] [alone] [thresholds]

It also draws Fig. 2, and Fig. 4: the states queried.
"""

from pathlib import Path

import numpy as np
from heat_maps import draw
from matplotlib.figure import Figure

from active_il.cli.study import run_studies, seeds
from active_il.envs.frogger import Frogger
from active_il.report.groups import read_runs

SIZES = ["frogger1x", "frogger2x", "frogger4x"]
METHODS = ["efd-paper", "epsilon-greedy", "softmax", "lfd", "td-error", "leverage"]


def studies(quick: bool) -> dict[str, dict]:
    limit = {"episodes": 40 if quick else 12_000}
    grid = {"task": SIZES[1:2] if quick else SIZES, "seed": seeds(1 if quick else 10)}
    paper, middle = limit | {"method": "efd-paper"}, grid | {"task": "frogger2x"}
    thresholds = [{"leverage_threshold": [0.1, 0.9]}, {"discrepancy_threshold": [1.0, 6.0]}]
    return {
        "methods": limit | {"sweep": grid | {"method": METHODS}},
        "noise": paper | {"sweep": grid | {"noise": [0.1, 0.3, 0.5]}},
        "alone": paper | {"demonstrations": 0, "sweep": grid},
        "thresholds": paper | {"sweep": [middle | {"learner": each} for each in thresholds]},
    }


def draw_queries(root: Path) -> None:
    """Each query of the published method on Frogger2x, as an arrow from its start to its target."""
    runs = [r.summary for r in read_runs([root])[0] if r.config.task == "frogger2x"]
    runs = [summary for summary in runs if summary.method == "efd-paper"]
    requests = [r for summary in runs for r in summary.details["requests"] if r["actions"]]
    road = Frogger(rows=18, traffic=0)
    road.reset(seed=0)
    figure = Figure((6.4, 4.9), layout="constrained")
    for axes, reason in zip(figure.subplots(1, 2), ("leverage", "discrepancy"), strict=True):
        axes.imshow(road.picture(), extent=(-0.5, 12.5, 17.5, -0.5))
        chosen = [request for request in requests if request["reason"] == reason]
        for request in chosen:
            arrow = {"arrowstyle": "->", "color": "#ff4fd8", "alpha": 0.8}
            axes.annotate("", request["target"][::-1], request["start"][::-1], arrowprops=arrow)
        axes.set(title=f"{reason}: {len(chosen)} queries", xticks=[], yticks=[])
        print(f"{reason}: {len(chosen)} queries")
    figure.savefig(root.parent / "states_queried.png", dpi=110)
    if len(requests) > 2:
        order, height = np.transpose([(r["episode"], 17 - r["target"][0]) for r in requests])
        length = np.median([request["actions"] for request in requests])
        print(
            f"median length {length}; episode and height correlate by",
            np.corrcoef(order, height)[0, 1],
        )


if __name__ == "__main__":
    root = run_studies("efd", studies, __doc__)
    draw(root / "heat_maps.png")
    if (root / "methods").exists():
        draw_queries(root / "methods")
