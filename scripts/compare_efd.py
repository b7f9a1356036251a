"""Measure `efd` against a tuned epsilon-greedy, and against itself with no demonstrations.

python scripts/compare_efd.py [--quick] [frogger1x] [frogger2x] [frogger4x] [traffic] [gridworld]
"""

from active_il.cli.study import run_studies, seeds

# The best of those tried for each task on seeds 0 to 3, with 8 replays a step.
SHORT = {"learning_rate": 0.04, "initial_value": 500.0, "gamma": 0.96, "epsilon": 0.1}
LONG = {"learning_rate": 0.02, "initial_value": 1000.0, "gamma": 0.98, "epsilon": 0.1}
GRID = {"learning_rate": 0.05, "initial_value": -25.0, "gamma": 0.96, "epsilon": 0.5}


def studies(quick: bool) -> dict[str, dict]:
    def study(task: str, tuned: dict, **more: dict) -> dict:
        greedy = {"method": "epsilon-greedy", "learner": tuned | {"replays": 8}}
        methods = [{"method": "efd"}, {"method": "efd", "demonstrations": 0}, greedy]
        grids = [method | {"seed": seeds(1 if quick else 20)} for method in methods]
        return {"task": task, "episodes": 40 if quick else 2_000, "sweep": grids} | more

    return {
        "frogger1x": study("frogger1x", SHORT),
        "frogger2x": study("frogger2x", SHORT),
        "frogger4x": study("frogger4x", LONG),
        "traffic": study("frogger1x", SHORT, env={"traffic": 3}),
        "gridworld": study("gridworld", GRID),
    }


if __name__ == "__main__":
    run_studies("compare-efd", studies, __doc__)
