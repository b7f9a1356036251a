"""Scores a teacher. A checkpoint plays for free; a function or a person is paid for each step."""

import math
from collections.abc import Callable, Generator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

import numpy as np

from active_il.advice.ledger import Ledger
from active_il.advice.log import AdviceLog
from active_il.advice.members import load_members
from active_il.advice.pool import TeacherPool
from active_il.envs.attributes import check_drawable, picture_of
from active_il.envs.masks import has_masks, read_masks
from active_il.envs.observations import Obs, batch_length, take
from active_il.errors import InputError, whole_number
from active_il.experiments.config import Config
from active_il.experiments.evaluation import STEP_CAP, Evaluator, game_seeds, scoring_env
from active_il.experiments.folder import RunFolder
from active_il.experiments.teaching import SCORING, teachers_of
from active_il.experiments.video import check_video_name, recording
from active_il.signals import check_signals, deferred_signals
from active_il.teachers.loading import load_teacher, needs_env
from active_il.teachers.teacher import Question, Source, Teacher

GAMES = 30
# Told neither how many games to play nor what to spend, a paid teacher starts no game after this.
USUAL_CALLS = 1_000


@dataclass
class Scores:
    """
    :param unanswered: the steps at which the teacher gave no action, and a random one was taken
    :param unfinished: the steps and score of a game that was cut short, which is not in `scores`
    """

    scores: list[float] = field(default_factory=list)
    random: list[float] = field(default_factory=list)
    queries: int = 0
    free_calls: int = 0
    unanswered: int = 0
    unfinished: tuple[int, float] | None = None
    folder: Path | None = None


class TeacherGames:
    """A teacher that plays on its own, one step at a time, through a pool.

    :param ledger: where a paid teacher's calls are charged; by default a new one
    """

    def __init__(self, config: Config, teacher: Teacher, ledger: Ledger | None = None) -> None:
        self.env = env = scoring_env(
            config.task, config.env, wrappers=config.wrapper, privileged=needs_env(teacher)
        )
        (member,) = load_members(replace(teacher, background=False), env, None, config.seed)
        assert member.source is not None
        if member.terms.background or member.source.volunteers:
            raise InputError(f"{member.name} does not wait for its answers; score `human` instead")
        self.source, self.result = member.source, Scores()
        if ledger is None or self.source.free:
            ledger = Ledger(AdviceLog(env.observation_space, env.action_space))
        if self.source.free:
            member.terms = replace(member.terms, budget=None)
        self.pool = TeacherPool([member], ledger)
        self._random = load_teacher("random", env, seed=config.seed)

    def play(
        self,
        seeds: list[int],
        *,
        calls: float = math.inf,
        step: int | None = None,
        film: Callable[[np.ndarray], None] | None = None,
    ) -> Generator[float]:
        """Each game's score, until the budget or `calls` is spent. Call it in the pool's session.

        :param step: the step to log with each question; by default they are counted
        :param film: given each frame of the first game
        """
        env, ledger, result = self.env, self.pool.ledger, self.result
        budget, taken = ledger.budget, 0
        if calls < ledger.remaining:  # so that retries stay within it too
            ledger.budget = ledger.n_queries + int(calls)
        try:
            for seed in seeds:
                env.seed(seed)
                obs, info, score = env.reset(), env.unwrapped.reset_infos[0], 0.0
                masked = has_masks(env)
                for length in range(STEP_CAP):
                    check_signals()
                    mask = read_masks(env)[0] if masked else None
                    at = taken if step is None else step
                    question = Question(take(obs, 0), mask, info, 0, at, SCORING)
                    if length == 0:
                        self.pool.start_episode(question)
                    if film is not None:
                        film(picture_of(env, 0))
                    if (outcome := self._step(question)) is None:
                        result.unfinished = (length, score) if length else None
                        return
                    obs, reward, done, info = outcome
                    taken, score = (
                        taken + 1,
                        float(info["episode"]["r"] if done else score + reward),
                    )
                    if done:
                        break
                film = None
                result.scores.append(score)
                yield score
        finally:
            ledger.budget = budget

    def _step(self, question: Question) -> tuple[Obs, float, bool, dict[str, Any]] | None:
        """Ask, and carry the answer out. None if the teacher can answer no more."""
        pool, result = self.pool, self.result
        before = pool.ledger.n_queries
        try:
            (answer,) = pool.ask(0, [question])
        finally:
            made = pool.ledger.n_queries - before
            result.free_calls += made * self.source.free
            result.queries += made * (not self.source.free)
        pool.collect()
        if answer is None and not pool.can_ask:
            return None
        result.unanswered += answer is None
        action = self._random.answer(question) if answer is None else answer.action
        obs, (reward,), (done,), (info,) = self.env.step(np.array([action]))
        if answer is not None and not self.source.free:
            truncated = bool(done and info.get("TimeLimit.truncated"))
            after = info["terminal_observation"] if done else take(obs, 0)
            pool.ledger.log.add_outcome(answer, reward, done and not truncated, truncated, after)
        return obs, float(reward), bool(done), info

    def play_for_free(self, evaluator: Evaluator, games: int, seed: int) -> None:
        """Side by side, unless the teacher is tied to its own environment."""
        if self.source.uses_env:
            with self.pool.session():
                list(self.play(game_seeds(seed, games)))
        else:
            before = evaluator.steps
            self.result.scores = play_freely(self.source, evaluator, games, seed)
            self.result.free_calls += evaluator.steps - before


def play_freely(source: Source, evaluator: Evaluator, games: int, seed: int) -> list[float]:
    assert source.free

    def policy(obs: Obs, masks: np.ndarray | None) -> Any:
        rows = range(batch_length(obs))
        return source.answer_all(
            [Question(take(obs, i), None if masks is None else masks[i]) for i in rows]
        )

    return evaluator.play(policy, games, seed)


def play_randomly(evaluator: Evaluator, games: int, seed: int) -> list[float]:
    return play_freely(load_teacher("random", evaluator.env, seed=seed), evaluator, games, seed)


def evaluate(config: Config, video: str | None = None) -> Scores:
    """`active-il evaluate`: the scores of the config's teacher, beside random play's.

    A paid teacher's calls come out of the config's budget, and its answers go to a new folder.
    """
    count = whole_number("episodes", config.episodes or GAMES, 1, 10**6)
    path = None if video is None else check_video_name(video)
    (teacher,) = teachers_of(config)
    shown = (
        config if path is None else replace(config, env=config.env | {"render_mode": "rgb_array"})
    )
    with ExitStack() as stack:
        stack.enter_context(deferred_signals())
        player = TeacherGames(shown, teacher)
        stack.callback(player.env.close)
        evaluator = Evaluator(config.task, config.env, wrappers=config.wrapper)
        stack.enter_context(closing(evaluator))
        film, seeds = None, game_seeds(config.seed, count)
        if path is not None:
            check_drawable(player.env)
            fps: Any = player.env.metadata.get("render_fps") or 15
            film = stack.enter_context(recording(path, fps))
        if not player.source.free:
            unlimited = config.episodes is None and config.budget is None
            _play_for_pay(player, config, seeds, USUAL_CALLS if unlimited else math.inf, film)
        else:
            if film is not None:
                with player.pool.session():
                    list(player.play(seeds[:1], film=film))
                player.result = Scores()
            player.play_for_free(evaluator, count, config.seed)
        player.result.random = play_randomly(evaluator, count, config.seed)
    return player.result


def _play_for_pay(
    player: TeacherGames,
    config: Config,
    seeds: list[int],
    enough: float,
    film: Callable[[np.ndarray], None] | None,
) -> None:
    ledger, result = player.pool.ledger, player.result
    folder = RunFolder(config.out) if config.out else RunFolder.fresh(f"{config.task}-evaluate")
    with folder.claimed():
        result.folder, ledger.budget = folder.path, config.budget
        ledger.log.attach(folder.advice)
        try:
            with player.pool.session(), closing(player.play(seeds, film=film)) as games:
                for _ in games:
                    if result.queries >= enough:
                        break
        except BaseException as stop:
            so_far = ", ".join(f"{score:g}" for score in result.scores) or "none"
            stop.add_note(f"Every answer is kept in {folder.advice}. Scores so far: {so_far}")
            raise
