"""Compare ways of asking at tight budgets: the suite of docs/results.md.

python benchmarks/suite.py [--methods query random ...] [--rows cartpole ...] [--seeds 10]

Each run is a line of `--out`, and runs that are there already are not repeated. With `--seeds 0`
it only reports. Run it from the repository's root, with ACTIVE_IL_ZOO naming a folder of RL Zoo's
trained agents.
"""

import argparse
import json
import tempfile
import time
from collections import defaultdict
from functools import cache
from multiprocessing import get_context
from pathlib import Path
from typing import Any

import numpy as np
from suite_cases import GROUPS, METHODS, ROWS, SUITE, Row

from active_il import QueryDQN, make_env
from active_il.experiments.config import Config
from active_il.experiments.evaluation import Evaluator
from active_il.experiments.scoring import evaluate
from active_il.teachers.loading import needs_env

GAMES, CURVE_GAMES, REFERENCE_GAMES = 20, 3, 100
CURVE_POINTS, RESAMPLES = 12, 2_000

Run = dict[str, Any]


@cache
def evaluator(task: str) -> Evaluator:
    return Evaluator(task)


def train(row: Row, method: str, seed: int) -> Run:
    """The student's scores on the way, and as it would be saved at the end."""
    teachers, began = row.teachers(), time.process_time()
    env = make_env(row.task, 1, privileged=needs_env(teachers))

    def play(network: Any, games: int, point: int) -> float:
        return round(
            float(np.mean(evaluator(row.task).play(network.greedy, games, [seed, point]))), 3
        )

    with METHODS[method](row) as arguments:
        arguments = {"query_budget": row.budget, "seed": seed} | arguments
        model, curve = QueryDQN("MlpPolicy", env, teachers=teachers, **arguments), []
        points = CURVE_POINTS if row.has_curve else 1
        for point in range(1, points + 1):
            model.learn(row.steps // points, reset_num_timesteps=False)
            games = GAMES if point == points else CURVE_GAMES
            score = play(model.policy.player, games, point)
            curve.append([model.n_queries, score])
    # What `keep_best=False` would have saved; the run is otherwise the same.
    last = (
        score
        if model.policy.acting is model.policy.player
        else play(model.policy.acting, games, point)
    )
    answers = model.answers.counts.tolist()
    return {
        "curve": curve,
        "last": last,
        "answers": answers,
        "device": model.device.type,
        "seconds": round(time.process_time() - began, 1),
    }


def reference(row: Row) -> Run:
    with tempfile.TemporaryDirectory() as folder:
        terms = {"episodes": REFERENCE_GAMES, "seed": 100, "out": f"{folder}/answers"}
        result = evaluate(Config(row.task, teacher=(row.scale,), **terms))
    return {"random": np.mean(result.random), "teacher": np.mean(result.scores)}


def measure(key: tuple) -> Run:
    """:param key: a row's name, a method and a seed; or a row's `reference_key`"""
    if len(key) == 3:
        return {"key": key} | train(ROWS[key[0]], *key[1:])
    return {"key": key} | reference(next(r for r in ROWS.values() if r.reference_key == key))


class Results:
    def __init__(self, path: Path) -> None:
        self.path = path
        lines = path.read_text().splitlines() if path.exists() else []
        self.runs = {tuple(run["key"]): run for run in map(json.loads, lines)}

    def complete(self, keys: list[tuple], jobs: int) -> None:
        missing = [key for key in dict.fromkeys(keys) if key not in self.runs]
        with get_context("spawn").Pool(max(min(jobs, len(missing)), 1)) as workers:
            for run in workers.imap_unordered(measure, missing):
                self.runs[run["key"]] = run
                with self.path.open("a") as file:
                    file.write(json.dumps(run) + "\n")

    def curves(self, method: str, *, keep_best: bool = True) -> dict[str, np.ndarray]:
        """For each row, queries and normalised scores, by seed and point."""
        found = defaultdict(list)
        for key, run in self.runs.items():
            if len(key) == 3 and key[1] == method:
                ends = self.runs[ROWS[key[0]].reference_key]
                low, span = ends["random"], ends["teacher"] - ends["random"]
                curve = np.array(run["curve"])
                curve[-1, 1] = curve[-1, 1] if keep_best else run["last"]
                found[key[0]].append((curve - [0, low]) / [1, span])
        return {name: np.array(found[name]) for name in ROWS if name in found}

    def finals(self, method: str) -> dict[str, np.ndarray]:
        return {name: c[:, -1, 1] for name, c in self.curves(method).items() if name in SUITE}


def iqm(rows: list[np.ndarray]) -> np.ndarray:
    """The interquartile mean over the last axis of all rows. Each row weighs the same."""
    scores = np.concatenate(rows, axis=-1)
    shares = np.concatenate([np.full(row.shape[-1], 1 / row.shape[-1]) for row in rows]) / len(rows)
    order = scores.argsort(axis=-1)
    upper = shares[order].cumsum(axis=-1)
    inside = np.clip(upper, 0.25, 0.75) - np.clip(upper - shares[order], 0.25, 0.75)
    return 2 * (inside * np.take_along_axis(scores, order, axis=-1)).sum(axis=-1)


def resampled(rows: list[np.ndarray], seed: int) -> np.ndarray:
    """The bootstrap of `iqm`, stratified by row (Agarwal et al.)."""
    rng = np.random.default_rng(seed)
    return iqm([rng.choice(row, (RESAMPLES, len(row))) for row in rows])


def with_interval(value: Any, draws: np.ndarray) -> str:
    return "{:.2f} ({:.2f} to {:.2f})".format(value, *np.quantile(draws, [0.025, 0.975]))


def report(results: Results) -> None:
    default = results.finals("query")
    for method in METHODS:
        if not (curves := results.curves(method)):
            continue
        print(f"\n{method}")
        latest = results.curves(method, keep_best=False)
        for name, curve in curves.items():
            queries, scores = curve[..., 0], curve[..., 1]
            line = f"  {name:28} {len(curve):2} seeds  final {scores[:, -1].mean():5.2f}"
            line += (
                f"  median {np.median(scores[:, -1]):5.2f}  queries {queries[:, -1].mean():5.0f}"
            )
            line += f"  without keep_best {latest[name][:, -1, 1].mean():5.2f}"
            if ROWS[name].has_curve:
                late = (queries[:, -1] - queries[:, CURVE_POINTS // 2 - 1]).mean()
                line += f" ({late:.0f} in the later half)  over training {scores.mean():.2f}"
            print(line)
        finals = results.finals(method)
        if names := [name for name in finals if name in default]:
            own, ours = ([scores[name] for name in names] for scores in (finals, default))
            print(
                f"  interquartile mean of {len(names)}:", with_interval(iqm(own), resampled(own, 0))
            )
            if method != "query":
                lead = iqm(ours) - iqm(own), resampled(ours, 1) - resampled(own, 0)
                print("  query leads by:", with_interval(*lead))


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawTextHelpFormatter
    )
    parser.add_argument(
        "--methods", nargs="+", default=["query"], choices=METHODS, metavar="METHOD"
    )
    parser.add_argument(
        "--rows", nargs="+", default=["suite"], choices=[*GROUPS, *ROWS], metavar="ROW"
    )
    parser.add_argument("--seeds", type=int, default=10)
    parser.add_argument("--first-seed", type=int, default=100, help="tune on seeds below 100")
    parser.add_argument("--jobs", type=int, default=1)
    parser.add_argument("--out", type=Path, default=Path("runs/suite.jsonl"))
    options = parser.parse_args()
    options.out.parent.mkdir(parents=True, exist_ok=True)
    results = Results(options.out)
    names = [name for given in options.rows for name in GROUPS.get(given, [given])]
    seeds = range(options.first_seed, options.first_seed + options.seeds)
    runs = [(name, method, seed) for seed in seeds for name in names for method in options.methods]
    results.complete([ROWS[key[0]].reference_key for key in runs] + runs, options.jobs)
    report(results)


if __name__ == "__main__":
    main()
