"""Measure what `efd` gains from demonstrations, on tasks where exploration is the obstacle.

python scripts/compare_demonstrations.py [--quick] [--teacher MountainCar-v0.zip] [tall] [dense]

Each seed runs with up to 25 demonstrations, with none, and with as many advised actions as the
first run got, given as whole episodes at the start. `--teacher` adds MountainCar. Run it again to
resume.
"""

import argparse
import json
from pathlib import Path

import gymnasium as gym
import numpy as np

from active_il import EfD
from active_il.cli.study import seeds
from active_il.envs.frogger import WON, Frogger
from active_il.report.statistics import Sample, log_rank

FROGGERS = {"tall": {"rows": 50}, "dense": {"rows": 18, "traffic": 3}}
EVERY, IN_A_ROW, MAX_STEPS = 20, 5, 30_000
WHOLE_EPISODES = {"doubt_threshold": 0, "demonstrations": 10**6}


def tiles(obs: np.ndarray) -> np.ndarray:
    """Six offset grids of 8 by 8 tiles over MountainCar's position and speed."""
    x = np.zeros((6, 8, 8))
    position, speed = (float(obs[0]) + 1.2) / 1.8 * 7, (float(obs[1]) + 0.07) / 0.14 * 7
    for k in range(6):
        x[k, int(position + k / 6), int(speed + 5 * k % 6 / 6)] = 1
    return x


def frogger(task: str, teacher: str | None, **arguments):
    """A model, and a function that says whether it wins from 95 of 100 fixed starts."""
    env, judge = (Frogger(**FROGGERS[task], death_reward=0) for _ in range(2))
    model, starts = EfD(env, "oracle", **arguments), judge.starts(2**40, 100)
    return model, lambda: np.mean(judge.greedy_endings(model.head.weights, starts) == WON) >= 0.95


def mountain_car(task: str, teacher: str | None, **arguments):
    """A model, and a function that says whether its next 10 games average -110."""
    model = EfD("MountainCar-v0", teacher, features=tiles, **arguments)
    judge = gym.make("MountainCar-v0")
    judge.reset(seed=2**40 + model.seed)

    def passes() -> bool:
        weights, steps = model.head.weights, 0
        for _ in range(10):
            obs, over = judge.reset()[0], False
            while not over and steps <= 1100:
                obs, _, *ending, _ = judge.step((weights @ tiles(obs).ravel()).argmax())
                steps, over = steps + 1, any(ending)
        return steps <= 1100

    return model, passes


def measure(task: str, teacher: str | None, limit: int, **arguments) -> dict:
    """The steps to the first of five passes in a row, demonstrated steps included."""
    model, passes = (frogger if task in FROGGERS else mountain_car)(task, teacher, **arguments)
    passed: list[int] = []
    while len(passed) < IN_A_ROW and (passed or model.num_timesteps < limit):
        model.learn(episodes=EVERY)
        passed = [*passed, model.num_timesteps] if passes() else []
    steps = passed[0] if passed else model.num_timesteps
    return {"steps": steps, "solved": bool(passed), "advised": model.n_queries}


def compare(task: str, teacher: str | None, seed: int, limit: int) -> dict[str, dict]:
    asked = measure(task, teacher, limit, seed=seed, demonstrations=25)
    alone = measure(task, teacher, limit, seed=seed, demonstrations=0)
    first = measure(
        task, teacher, limit, seed=seed, query_budget=asked["advised"], **WHOLE_EPISODES
    )
    return {"asked for": asked, "none": alone, "whole episodes first": first}


def summarise(task: str, runs: list[dict[str, dict]]) -> None:
    print(task)
    samples = {}
    for arm in runs[0]:
        steps, solved, advised = np.transpose([list(run[arm].values()) for run in runs])
        samples[arm] = sample = Sample(steps, solved == 0)
        counts = f"{solved.sum()} of {len(runs)} solved, {np.median(advised):,.0f} advised actions"
        print(
            f"  {arm}: {sample} steps, {counts}, p = {log_rank(sample, samples['asked for']):.2g}"
        )


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("tasks", nargs="*", choices=[[], *FROGGERS], help="by default, both")
    parser.add_argument("--teacher", help="a checkpoint for MountainCar-v0")
    parser.add_argument("--quick", action="store_true", help="one short run, to see it work")
    parser.add_argument("--out", type=Path)
    options = parser.parse_args()
    root = options.out or Path("runs/demonstrations" + "-quick" * options.quick)
    root.mkdir(parents=True, exist_ok=True)
    for task in [*(options.tasks or FROGGERS), *["mountain-car"] * bool(options.teacher)]:
        files = {seed: root / f"{task}-{seed}.json" for seed in seeds(1 if options.quick else 20)}
        for seed, file in files.items():
            if not file.exists():
                limit = 200 if options.quick else MAX_STEPS
                file.write_text(json.dumps(compare(task, options.teacher, seed, limit)))
        summarise(task, [json.loads(file.read_text()) for file in files.values()])
