"""Measure `query` on Atari, and at several prices. benchmarks/suite.py has the other comparisons.

python scripts/compare_query.py [--quick] [PART ...]

Run it from the repository's root, where the scripted teachers are found.
"""

from pathlib import Path

import numpy as np

from active_il.cli.study import run_studies, seeds
from active_il.report.groups import group_runs, read_runs

TO_THE_END = {"stop_when_solved": False, "eval_every": 0}


def studies(quick: bool) -> dict[str, dict]:
    def study(task: str, teacher: str, steps: int, count: int, **more: object) -> dict:
        grid = {"seed": seeds(1 if quick else count)}
        grid |= {
            name: value[: 1 if quick else None]
            for name, value in more.items()
            if isinstance(value, list)
        }
        table = {"task": task, "teacher": teacher, "steps": 300 if quick else steps}
        return table | {name: more[name] for name in more.keys() - grid} | {"sweep": [grid]}

    scripted = {"steps": 50_000, "count": 3, "budget": 3_000, **TO_THE_END}
    return {
        "pong": study("pong", "pong", 60_000, 5),
        "sticky": study("pong-sticky", "pong", 100_000, 3, budget=3_000, **TO_THE_END),
        "breakout": study("ALE/Breakout-v5", "examples.breakout_teacher:follow_ball", **scripted),
        "freeway": study("ALE/Freeway-v5", "examples.freeway_teacher:cross", **scripted),
        "prices": study(
            "cartpole", "cartpole", 1_000, 3, cost=[0.001, 0.01, 0.1, 1.0], **TO_THE_END
        ),
    }


def print_queries(part: Path) -> None:
    """The report's table counts queries only until a run is solved."""
    for groups in group_runs(read_runs([part])[0]).values():
        for group in groups:
            queries = np.median([run.summary.queries for run in group.runs])
            print(f"{group.label}: a median of {queries:.0f} queries")


if __name__ == "__main__":
    if (prices := run_studies("compare-query", studies, __doc__) / "prices").exists():
        print_queries(prices)
