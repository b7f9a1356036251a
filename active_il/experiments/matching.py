"""`--match-teacher`: a threshold from the first teacher's score."""

import statistics
import warnings
from contextlib import closing
from dataclasses import replace
from typing import Any

from active_il.advice.ledger import Ledger
from active_il.experiments.config import Config
from active_il.experiments.evaluation import Evaluator, game_seeds
from active_il.experiments.scoring import GAMES, TeacherGames, play_randomly
from active_il.experiments.teaching import SCORING
from active_il.teachers.human import as_human
from active_il.teachers.teacher import Teacher

MATCH_SHARE = 0.9
SCORING_SHARE = 0.5  # of the budget, at most


def measure_teacher(
    config: Config,
    teacher: Teacher,
    ledger: Ledger,
    evaluator: Evaluator,
    details: dict[str, Any],
    step: int,
) -> None:
    """Put its score in `details`, and what that took. Games played before a restart count."""
    if as_human(config.teacher[0]):  # whichever way they teach, they play a game step by step
        teacher = replace(teacher, source=as_human("human", port=config.port), workers=1)
    player = TeacherGames(config, replace(teacher, noise=0.0), ledger)
    with closing(player.env):
        if player.source.free:
            player.play_for_free(evaluator, GAMES, 0)
            details["free_scoring_calls"] = player.result.free_calls
            scores = details["teacher_scores"] = player.result.scores
        else:
            scores = details.setdefault("teacher_scores", [])
            limits = [limit for limit in (ledger.budget, teacher.budget) if limit is not None]
            calls = SCORING_SHARE * min(limits, default=float("inf")) - _spent(ledger)
            seeds = game_seeds(0, GAMES)[len(scores) :]
            with player.pool.session():
                for score in player.play(seeds, calls=max(calls, 0), step=step):
                    scores.append(score)
            details["scoring_queries"] = _spent(ledger)
    if scores:
        details["teacher_score"] = statistics.fmean(scores)
    else:
        warnings.warn(
            f"the teacher finished no game in the {_spent(ledger):,} queries that scoring may "
            "spend, so the run has no threshold; its answers are kept for learning. State its "
            "score with --teacher-score",
            stacklevel=2,
        )


def matched_threshold(evaluator: Evaluator, details: dict[str, Any]) -> float | None:
    if "teacher_score" not in details:
        return None
    if "random_score" not in details:
        details["random_score"] = statistics.fmean(play_randomly(evaluator, GAMES, 0))
    return details["random_score"] + MATCH_SHARE * (
        details["teacher_score"] - details["random_score"]
    )


def _spent(ledger: Ledger) -> int:
    return sum(query.charged and query.reason == SCORING for query in ledger.log.queries)
