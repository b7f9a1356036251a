"""Teach a student Pong from pixels with SB3's own tools. Copy this file and change it.

`active-il train pong --teacher pong` does the same with a run folder that can be resumed.
"""

import sys

from stable_baselines3.common.evaluation import evaluate_policy

from active_il import QueryDQN, make_env
from active_il.experiments.folder import RunFolder

teacher = sys.argv[1] if len(sys.argv) > 1 else "pong"  # or an SB3 checkpoint
folder = RunFolder.fresh("pong-script")
model = QueryDQN(
    "CnnPolicy",
    make_env("pong", n_envs=8),
    teachers=[teacher],
    query_cost=0.01,
    query_budget=4_000,
    advice_log=folder.advice,
    tensorboard_log=str(folder.path),
    seed=0,
)
model.learn(30_000, log_interval=1, progress_bar=True)
model.save(folder.model)

score, _ = evaluate_policy(model, make_env("pong", n_envs=10, seed=1), n_eval_episodes=10)
print(f"Score {score:.1f} unaided, after {model.n_queries:,} queries.")
print(f"Curves: tensorboard --logdir {folder.path}")
