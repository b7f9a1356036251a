"""Measure QuerySAC against its teachers, against `random` and `dagger`, and against plain SAC.

python scripts/compare_sac.py [--quick] [PART ...]

The teachers are RL Zoo's agents, from the folder that ACTIVE_IL_ZOO names. All the parts take
about an hour on one core.
"""

import os
from functools import cache
from pathlib import Path

import numpy as np

from active_il.cli.study import FIRST_REPORT_SEED, run_studies, seeds
from active_il.experiments.config import Config
from active_il.experiments.scoring import evaluate
from active_il.report.groups import group_runs, read_runs
from active_il.report.statistics import Sample

ZOO = f"{os.environ.get('ACTIVE_IL_ZOO', 'rl-trained-agents')}/sac"
HEURISTIC = "gymnasium.envs.box2d.lunar_lander:heuristic"
# The task, its teacher, the budget, the steps and the seeds.
ROWS = {
    "pendulum": ("Pendulum-v1", f"{ZOO}/Pendulum-v1_1", 100, 3_000, 10),
    "lander": ("LunarLanderContinuous-v3", HEURISTIC, 300, 8_000, 10),
    "cheetah": ("HalfCheetah-v5", f"{ZOO}/HalfCheetah-v3_1", 2_000, 30_000, 3),
    "walker": ("Walker2d-v5", f"{ZOO}/Walker2d-v3_1", 2_000, 30_000, 3),
    "hopper": ("Hopper-v5", f"{ZOO}/Hopper-v3_1", 2_000, 100_000, 3),
}


def studies(quick: bool) -> dict[str, dict]:
    parts = {}
    for name, (task, teacher, budget, steps, count) in ROWS.items():
        table = {"task": task, "teacher": teacher, "budget": budget, "stop_when_solved": False}
        table |= {"steps": 60 if quick else steps, "eval_every": 20_000 * (name == "hopper")}
        dagger = {"method": "dagger", "budget": [budget, 5 * budget]}
        rivals = [{"method": "sac"}] if name == "hopper" else [dagger, {"method": "random"}]
        chosen = {"seed": seeds(1 if quick else count)}
        parts[name] = table | {"sweep": chosen}
        parts[f"{name}-baselines"] = table | {"sweep": [grid | chosen for grid in rivals]}
    return parts


@cache
def levels(task: str, teacher: str, games: int) -> tuple[float, float]:
    """The scores of random play and of the teacher."""
    result = evaluate(Config(task, (teacher,), episodes=games, seed=FIRST_REPORT_SEED))
    print(f"{task}: random {np.mean(result.random):.0f}, teacher {np.mean(result.scores):.0f}")
    return float(np.mean(result.random)), float(np.mean(result.scores))


def print_shares(root: Path) -> None:
    """Final scores in percent of the way from random play to the teacher."""
    for name, (task, teacher, *_, count) in ROWS.items():
        folders = sorted(root.glob(f"{name}*/"))
        for group in group_runs(read_runs(folders)[0])[task] if folders else ():
            if not (runs := [run.summary for run in group.runs if run.finished]):
                continue
            low, high = levels(task, teacher, 1 if root.name.endswith("quick") else 10 * count)
            scores = np.array([run.score for run in runs])
            shares = Sample(100 * (scores - low) / (high - low), np.zeros(len(runs), bool))
            curves = [[round(point["score"]) for point in run.curve] for run in runs]
            queries = np.median([run.queries for run in runs])
            print(f"  {group.label}: {shares} on {queries:,.0f} queries; scores {curves}")


if __name__ == "__main__":
    print_shares(run_studies("compare-sac", studies, __doc__))
