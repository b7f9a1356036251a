"""Teach a student CartPole, with the run folder that `active-il train` would write."""

import sys

from active_il.experiments.config import Config
from active_il.experiments.run import run

teacher = sys.argv[1] if len(sys.argv) > 1 else "cartpole"  # or an SB3 checkpoint
folder, summary = run(Config("cartpole", teacher=(teacher,), budget=200), progress=True)
print(f"Score {summary.score:.1f} after {summary.steps:,} steps and {summary.queries} queries.")
print(f"Curves: tensorboard --logdir {folder.path}")
