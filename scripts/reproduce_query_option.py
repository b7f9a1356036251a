"""Reproduce Schaff et al., "Towards Active Imitation Learning". Run it again to resume.

python scripts/reproduce_query_option.py [--quick] [cartpole] [cost] [multi-step] [pong]
"""

from active_il.cli.study import run_studies, seeds
from active_il.deep.methods import PUBLISHED

PAPER = {"method": "query-paper"}
# The same learner without its teacher: one-step targets and no extras.
ALONE = {"method": "dqn", "learner": PUBLISHED}


def studies(quick: bool) -> dict[str, dict]:
    many, few = seeds(2 if quick else 20), seeds(1 if quick else 5)
    cartpole = {"task": "cartpole", "teacher": "cartpole", "steps": 500 if quick else 10_000}
    pong = {"task": "pong", "teacher": "pong", "steps": 1_000 if quick else 300_000}
    pong["learner"] = {"target_update_interval": 2_000}
    return {
        "cartpole": cartpole | {"sweep": [method | {"seed": many} for method in (PAPER, ALONE)]},
        "cost": cartpole | PAPER | {"sweep": {"cost": [0.1, 1.0, 10.0], "seed": many}},
        "multi-step": cartpole | PAPER | {"sweep": {"termination": [0.25, 0.05], "seed": many}},
        "pong": pong | {"sweep": [method | {"seed": s} for s in few for method in (PAPER, ALONE)]},
    }


if __name__ == "__main__":
    run_studies("query-option", studies, __doc__)
