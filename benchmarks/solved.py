"""Wall time to a solved task: ours with a teacher, and the peers' with RL Zoo's settings and none.

python benchmarks/solved.py [--seeds N] [TASK ...]

Each run is a fresh process, so its time includes start-up and evaluation. Run it on an idle
machine, with ACTIVE_IL_ZOO naming a folder of RL Zoo's trained agents.
"""

import argparse
import importlib
import json
import math
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from cases import CARTPOLE

ZOO = os.environ.get("ACTIVE_IL_ZOO", "rl-trained-agents")
PEERS = ("stable_baselines3", "sbx")
PATIENCE = 10  # a peer is stopped at this multiple of our median time
CHECKS = 40  # of a peer, over all its steps
WIDE = {"policy_kwargs": {"net_arch": [256, 256]}}
ZOO_CARTPOLE = CARTPOLE | WIDE | {"learning_starts": 1_000}
ZOO_CARTPOLE |= {"exploration_initial_eps": 1.0, "exploration_fraction": 0.16}
ZOO_LANDER = WIDE | {
    **{"learning_rate": 6.3e-4, "batch_size": 128, "buffer_size": 50_000, "learning_starts": 0},
    # RL Zoo's -1 updates mean as many as there were steps.
    **{"target_update_interval": 250, "train_freq": 4, "gradient_steps": 4},
    **{"exploration_fraction": 0.12, "exploration_final_eps": 0.1},
}
# Our teacher, and the peers' algorithm, steps and settings.
TASKS = {
    "CartPole-v1": ("cartpole", "DQN", 50_000, ZOO_CARTPOLE),
    "LunarLander-v3": ("gymnasium.envs.box2d.lunar_lander:heuristic", "DQN", 100_000, ZOO_LANDER),
    "Pendulum-v1": (f"{ZOO}/sac/Pendulum-v1_1", "SAC", 20_000, {"learning_rate": 1e-3}),
}


def train_peer(package: str, task: str, seed: int) -> bool:
    """Whether it solves the task, by the rule and the evaluator that our runs have."""
    from active_il.experiments.evaluation import Evaluator
    from active_il.experiments.judge import CONFIRMING_GAMES, FIRST_GAMES

    _, algorithm, steps, settings = TASKS[task]
    learner = getattr(importlib.import_module(package), algorithm)
    model, evaluator = learner("MlpPolicy", task, seed=seed, **settings), Evaluator(task)
    needed, solved = evaluator.task.threshold, []

    def act(obs, masks):
        return model.predict(obs, deterministic=True)[0]

    def passes(games: int) -> bool:
        scores = evaluator.play(act, games, [seed, model.num_timesteps, games], needed=needed)
        return len(scores) == games and statistics.fmean(scores) >= needed

    def goes_on(*_) -> bool:
        if model.num_timesteps % (steps // CHECKS) == 0:
            solved.append(passes(FIRST_GAMES) and passes(CONFIRMING_GAMES))
        return not any(solved)

    model.learn(steps, goes_on)
    return any(solved)


def our_seconds(task: str, seed: int) -> float:
    """Infinite if the task was not solved."""
    with tempfile.TemporaryDirectory() as scratch:
        line = [Path(sys.executable).with_name("active-il"), "train", task, "--seed", str(seed)]
        line += ["--teacher", TASKS[task][0], "--out", f"{scratch}/run"]
        began = time.perf_counter()
        subprocess.run(line, capture_output=True, check=True)
        seconds = time.perf_counter() - began
        solved = json.loads(Path(scratch, "run/summary.json").read_text())["solved"]
    return seconds if solved else math.inf


def peer_seconds(package: str, task: str, seed: int, limit: float) -> float:
    """Infinite if the task was not solved within the limit, or within RL Zoo's steps."""
    line = [sys.executable, __file__, task, "--peer", package, "--seeds", str(seed)]
    began = time.perf_counter()
    try:
        result = subprocess.run(line, stdout=subprocess.PIPE, check=True, timeout=limit)
    except subprocess.TimeoutExpired:
        return math.inf
    return time.perf_counter() - began if result.stdout.split()[-1] == b"True" else math.inf


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("tasks", nargs="*", default=[*TASKS])
    parser.add_argument("--seeds", type=int, default=3)
    parser.add_argument("--peer", choices=PEERS, help="train only this one, on the seed --seeds")
    options = parser.parse_args()
    if options.peer:
        print(train_peer(options.peer, options.tasks[0], options.seeds))
        return
    seeds = range(100, 100 + options.seeds)
    for task in options.tasks:
        times = {"active_il": [our_seconds(task, seed) for seed in seeds]}
        limit = min(PATIENCE * statistics.median(times["active_il"]), 3_600)
        times |= {peer: [peer_seconds(peer, task, seed, limit) for seed in seeds] for peer in PEERS}
        print(f"{task} (inf: not solved; the peers had {limit:.0f} s)")
        for name, seconds in times.items():
            each = ", ".join(f"{value:.1f}" for value in seconds)
            print(f"  {name:20}median {statistics.median(seconds):5.1f} s  ({each})", flush=True)


if __name__ == "__main__":
    main()
