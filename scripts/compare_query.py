"""Measure `query`: the main jobs, the baselines, prices, bad teachers and ablations.

python scripts/compare_query.py [--quick] [PART ...]

The parts `zoo`, `mountaincar` and `ablations` need RL Zoo's agents in the folder that
ACTIVE_IL_ZOO names. All the parts take some hours on two cores.
"""

import os
from pathlib import Path

import numpy as np

from active_il.cli.study import run_studies, seeds
from active_il.report.groups import group_runs, read_runs

STICKY_MATCH = 14.4  # 90% of the way from random play to 18.2; see docs/results.md
STICKY = {"budget": 5_000, "threshold": STICKY_MATCH, "eval_every": 25_000}
BASELINES = {"method": ["early", "random", "ask-for-help", "dagger", "dqfd", "air"]}
WITHOUT = {"stakes": 0, "lead_in": 0, "imitation_weight": 0, "check_after": 10**9}
TO_THE_END = {"stop_when_solved": False}


def studies(quick: bool) -> dict[str, dict]:
    def study(task: str, steps: int, count: int, *grids: dict, **more: object) -> dict:
        table = {"task": task, "teacher": task.removesuffix("-sticky")}
        table |= {"steps": 500 if quick else steps} | more
        chosen = seeds(1 if quick else count)
        return table | {"sweep": [{"seed": chosen} | grid for grid in grids or [{}]]}

    def teacher(task: str, steps: int) -> dict:
        return study(task, steps, 1, {"seed": 0}, teacher=[], method="dqn", eval_every=0)

    def panels(task: str) -> list[dict]:
        """In each, the second teacher is the right one."""
        pairs = (["random", task], [0.001, 0.01]), ([task, task], [0.02, 0.005])
        return [{"teacher": [names], "cost": [costs]} for names, costs in pairs]

    cartpole, sticky = ("cartpole", 8_000, 20), ("pong-sticky", 100_000)
    prices, methods = {"cost": [0.001, 0.01, 0.1, 1.0]}, {"method": ["query", "dqn"]}
    fixed = TO_THE_END | {"eval_every": 0}
    breakout = {"teacher": "part:breakout-teacher", "match_teacher": True, "eval_every": 10_000}
    parts = {
        "pong": study("pong", 100_000, 5),
        "sticky": study(*sticky, 5, **STICKY),
        "baselines": study(*sticky, 3, BASELINES, **STICKY),
        "breakout-teacher": teacher("ALE/Breakout-v5", 250_000),
        "breakout": study("ALE/Breakout-v5", 300_000, 3, methods, **breakout),
        "cartpole": study(*cartpole, methods),
        "half-trained-teacher": teacher("cartpole", 1_500),
        "half-trained": study(*cartpole, teacher="part:half-trained-teacher"),
        "noisy": study(*cartpole, noise=0.3),
        "useless": study(*cartpole, teacher="random"),
        "panels": study("cartpole", 2_000, 20, *panels("cartpole"), **fixed),
        "prices": study("cartpole", 1_000, 20, prices, **fixed),
        "sag": study(*cartpole, budget=50, eval_every=1_000, **TO_THE_END),
        "pong-noisy": study("pong", 100_000, 1, noise=0.3, eval_every=10_000),
        "pong-useless": study("pong", 30_000, 1, teacher="random", **fixed),
        "pong-panels": study("pong", 30_000, 1, *panels("pong"), **fixed),
        "pong-prices": study("pong", 10_000, 1, prices, **fixed),
        "pong-sag": study("pong", 60_000, 1, budget=1_000, eval_every=15_000, **TO_THE_END),
    }
    if zoo := os.environ.get("ACTIVE_IL_ZOO"):
        pole, car = (f"{zoo}/dqn/{name}_1" for name in ("CartPole-v1", "MountainCar-v0"))
        ablations = ({f"learner.{name}": value} for name, value in WITHOUT.items())
        parts["zoo"] = study(*cartpole, teacher=pole)
        parts["mountaincar"] = study("MountainCar-v0", 8_000, 20, teacher=car)
        parts["ablations"] = study("cartpole", 1_500, 20, *ablations, teacher=pole)
    return parts


def print_more(root: Path) -> None:
    """The figures that the report's table lacks."""
    for part in sorted(root.glob("*/")):
        if not part.name.endswith(("panels", "prices", "sag")):
            continue
        for group in (g for groups in group_runs(read_runs([part])[0]).values() for g in groups):
            runs = [run.summary for run in group.runs]
            print(part.name, group.label, end=": ")
            if part.name.endswith("panels"):
                spans = np.array([list(run.queries_by_teacher.values()) for run in runs])
                print("queries by teacher in the later half", spans[:, :, 10:].sum(axis=(0, 2)))
            elif part.name.endswith("prices"):
                print("median queries", np.median([run.queries for run in runs]))
            else:
                curves = [[(p["queries"], p["score"]) for p in run.curve] for run in runs]
                print("median queries and scores", np.median(curves, axis=0).round(1).tolist())


if __name__ == "__main__":
    print_more(run_studies("compare-query", studies, __doc__))
