"""What the commands print when they are done."""

import json
import shlex
import statistics
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from active_il.experiments.folder import RunFolder, Summary
    from active_il.experiments.scoring import Scores


def print_run(folder: RunFolder, summary: Summary) -> None:
    spent = f"{summary.steps:,} steps, {summary.episodes:,} episodes, {summary.queries:,} queries"
    if summary.solved:
        at = (summary.steps_to_solve, summary.episodes_to_solve, summary.queries_to_solve)
        verdict = "Solved after {:,} steps, {:,} episodes and {:,} queries.".format(*at)
    else:
        verdict = "Finished." if summary.threshold is None else "Not solved."
    shown = "" if summary.demonstrations is None else f", {summary.demonstrations} demonstrations"
    needed = "" if summary.threshold is None else f" The threshold is {summary.threshold:.1f}."
    print(f"{verdict} Score {summary.score:.1f}.{needed}")
    print(
        f"In all: {spent} costing {summary.query_cost:,.2f}{shown}, {summary.wall_seconds:.0f} s."
    )
    details = summary.details
    if (scores := details.get("teacher_scores")) is not None:
        games = _games(len(scores))
        took = f"{details.get('scoring_queries', 0):,} of those queries"
        if "free_scoring_calls" in details:
            took = f"{details['free_scoring_calls']:,} free calls, which are not queries"
        mean = f", with a mean of {statistics.fmean(scores):.1f}" if scores else ""
        print(f"The teacher finished {games}{mean}. Scoring it took {took}.")
    print(f"Model: {folder.model}")
    print("Curves:", shlex.join(["tensorboard", "--logdir", str(folder.path)]))


def print_scores_as_json(result: Scores) -> None:
    scores = result.scores
    figures = {
        "mean": statistics.fmean(scores) if scores else None,
        "std": statistics.pstdev(scores) if scores else None,
        "scores": scores,
        "random_mean": statistics.fmean(result.random),
        "queries": result.queries,
        "free_calls": result.free_calls,
        "unanswered": result.unanswered,
        "unfinished_steps": result.unfinished[0] if result.unfinished else 0,
        "advice": result.folder and str(result.folder),
    }
    print(json.dumps(figures))


def print_scores(name: str, task: str, result: Scores) -> None:
    played = len(result.scores)
    figure = f"{_spread(result.scores)} over {played} episodes" if played else "no game finished"
    print(f"{name} on {task}: {figure}")
    print(f"random play: {_spread(result.random)}")
    if result.unfinished:
        steps, score = result.unfinished
        print(f"Not counted: a game that was cut short after {steps:,} steps, at {score:g}.")
    if result.unanswered:
        print(f"At {result.unanswered:,} steps it gave no answer, and a random action was taken.")
    if result.folder is None:
        print(f"It took {result.free_calls:,} free calls, and no queries.")
        return
    if played < len(result.random):
        print(
            f"It stopped short of {_games(len(result.random))}; raise --budget or give --episodes."
        )
    print(f"It took {result.queries:,} queries.")


def _spread(scores: list[float]) -> str:
    return f"{statistics.fmean(scores):.2f} +/- {statistics.pstdev(scores):.2f}"


def _games(count: int) -> str:
    return f"{count} game{'s' * (count != 1)}"
