"""Measure `query`: the main jobs, the baselines, prices and bad teachers.

python scripts/compare_query.py [--quick] [PART ...]

The parts `zoo` and `mountaincar` need RL Zoo's agents in the folder that ACTIVE_IL_ZOO names.
"""

import os

from active_il.cli.study import run_studies, seeds

BASELINES = ["early", "random", "ask-for-help", "dagger", "dqfd", "air"]


def studies(quick: bool) -> dict[str, dict]:
    def study(task: str, steps: int, count: int, grid: dict, **more: object) -> dict:
        table = {
            "task": task,
            "teacher": task.removesuffix("-sticky"),
            "steps": 500 if quick else steps,
        }
        return table | more | {"sweep": grid | {"seed": seeds(1 if quick else count)}}

    cartpole = "cartpole", 8_000, 20
    parts = {
        "pong": study("pong", 100_000, 5, {}),
        "cartpole": study(*cartpole, {"method": ["query", "dqn"]}),
        "baselines": study(*cartpole, {"method": BASELINES}),
        "prices": study(*cartpole, {"cost": [0.0001, 0.001, 0.1]}),
        "noisy": study(*cartpole, {}, noise=0.3),
        "useless": study(*cartpole, {}, teacher="random"),
        "sticky": study("pong-sticky", 100_000, 3, {}, budget=5_000, match_teacher=True),
    }
    if zoo := os.environ.get("ACTIVE_IL_ZOO"):
        parts["zoo"] = study(*cartpole, {}, teacher=f"{zoo}/dqn/CartPole-v1_1")
        teacher = f"{zoo}/dqn/MountainCar-v0_1"
        parts["mountaincar"] = study("MountainCar-v0", 8_000, 20, {}, teacher=teacher)
    return parts


if __name__ == "__main__":
    run_studies("compare-query", studies, __doc__)
