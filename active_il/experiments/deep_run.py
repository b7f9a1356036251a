"""One run of a deep method."""

import math
import statistics
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.vec_env import VecEnv

from active_il.deep.query_dqn import QueryDQN
from active_il.deep.query_sac import QuerySAC
from active_il.envs.make import make_env
from active_il.envs.observations import Obs
from active_il.envs.tasks import get_task
from active_il.errors import InputError
from active_il.experiments.config import NO_TEACHER, Config
from active_il.experiments.evaluation import STEP_CAP, Evaluator
from active_il.experiments.matching import matched_threshold, measure_teacher
from active_il.experiments.watch import Watch
from active_il.storage.models import RETIRED_SETTINGS
from active_il.teachers.loading import needs_env
from active_il.teachers.teacher import Teacher

FIRST_GAMES, CONFIRMING_GAMES = 10, 30
CHECK_SPACING = 0.05  # in a long run, checks are spaced out to this share of the steps so far
# The games behind a point of the curve, and the points' spacing as a share of the steps so far.
CURVE, ATARI_CURVE = (FIRST_GAMES, 0.1), (3, 0.5)
# For a point alone, a game may last this long or as long as the training so far.
PATIENCE = 2_000
# After an evaluation whose games ran to the cap, training gets this share of its steps first.
REST_SHARE = 0.05


def build(config: Config, teachers: list[Teacher]) -> Any:
    teachers = [] if config.method in NO_TEACHER else teachers
    env = _training_env(config, teachers)
    arguments = {"method": config.method_name, "seed": config.seed, "teachers": teachers}
    settings, chosen = dict(config.learner), config.chosen().learner
    if "learning_rate" in chosen and "rate_boost" not in chosen:
        settings.pop("rate_boost", None)  # a stored default, which went with the default rate
    return _learner_for(env, config.method_name)(
        "MultiInputPolicy", env, **settings, **arguments, **_terms(config)
    )


def load(config: Config, teachers: list[Teacher] | None, file: Path, advice_log: Path) -> Any:
    """The file has the learner's settings, so only those that the user chose are laid over it."""
    teachers = [] if config.method in NO_TEACHER else teachers
    env = _training_env(config, teachers)
    arguments = config.chosen().learner | _terms(config) | {"advice_log": advice_log}
    arguments["method"] = config.method_name  # a model file never names a user's rule
    if teachers is not None:
        arguments["teachers"] = teachers
    return _learner_for(env, config.method_name).load(file, env, **arguments)


def settings_of(model: Any) -> dict[str, Any]:
    return {key: value for key, value in model.settings().items() if not callable(value)}


def unread_settings(config: Config) -> set[str]:
    """The settings that only other methods read, or only an earlier release."""
    method, unread = config.method_name, set(RETIRED_SETTINGS)
    for learner in (QueryDQN, QuerySAC):
        unread |= learner.setting_names()
    for learner in (QueryDQN, QuerySAC):
        if method in learner.METHODS or ":" in method:
            unread -= learner.setting_names(method)
    return unread


def train(watch: Watch, teachers: list[Teacher]) -> None:
    config, model = watch.config, watch.model
    assert config.steps is not None
    with closing(Evaluator(config.task, config.env, wrappers=config.wrapper)) as evaluator:
        _set_threshold(watch, teachers, evaluator)
        judge = _Judge(watch, evaluator)
        if not watch.finished_early and model.num_timesteps < config.steps:
            model.learn(config.steps - model.num_timesteps, judge, 0, reset_num_timesteps=False)
        judge.evaluate_finally()


def _training_env(config: Config, teachers: list[Teacher] | None) -> VecEnv:
    options: dict[str, Any] = {"wrappers": config.wrapper, "privileged": needs_env(teachers)}
    return make_env(config.task, config.n_envs, **options, **config.env)


def _learner_for(env: VecEnv, method: str) -> Any:
    continuous = isinstance(env.action_space, QuerySAC.ACTIONS)
    learner = QuerySAC if continuous else QueryDQN
    if method not in learner.METHODS and ":" not in method:
        raise InputError(
            f"{method} is not for {'continuous' if continuous else 'discrete'} actions; "
            f"choose from {', '.join(learner.METHODS)}"
        )
    return learner


def _terms(config: Config) -> dict[str, Any]:
    return {"query_budget": config.budget, "device": config.device}


def _set_threshold(watch: Watch, teachers: list[Teacher], evaluator: Evaluator) -> None:
    config, model, summary = watch.config, watch.model, watch.summary
    details, threshold = summary.details, config.threshold
    if config.teacher_score is not None:
        details["teacher_score"] = config.teacher_score
    if config.match_teacher:
        if "teacher_score" not in details and teachers:
            measure_teacher(
                config, teachers[0], model.ledger, evaluator, details, model.num_timesteps
            )
        threshold = matched_threshold(evaluator, details)
    if summary.solved and threshold != summary.threshold:
        summary.forget_solved()
    summary.threshold = threshold


class _Judge(BaseCallback):
    """Evaluates, logs and checkpoints between steps.

    A check asks only whether the task is solved, and stops once it cannot be. Now and then some
    of its games are played out whatever happens, for a point of the learning curve.
    """

    def __init__(self, watch: Watch, evaluator: Evaluator) -> None:
        super().__init__()
        self.watch, self.config, self.evaluator = watch, watch.config, evaluator
        task = get_task(self.config.task)
        self.every = task.eval_every if self.config.eval_every is None else self.config.eval_every
        self.log_every = max(task.eval_every // 5, 1)
        self.curve_games, self.curve_spacing = ATARI_CURVE if task.atari else CURVE
        # A taught student changes most at first. On Atari, an idle one stalls its games for long.
        self.scores_early = not task.atari
        self._next_point = self._point_after(watch.model.num_timesteps)
        self._rest_until = 0.0

    def evaluate_finally(self) -> None:
        watch, steps = self.watch, self.watch.model.num_timesteps
        if watch.summary.steps_to_solve != steps:
            was_scored = watch.is_scored
            self._evaluate(FIRST_GAMES, final=True)
            if not was_scored:
                watch.log()

    def _on_training_start(self) -> None:
        watch = self.watch
        if self.every and self.scores_early and not (self.num_timesteps or watch.is_scored):
            seed = [self.config.seed, 0, 1]
            if scores := self.evaluator.play(self._act, FIRST_GAMES, seed, patience=PATIENCE):
                watch.scored(statistics.fmean(scores))
                watch.model.logger.dump(0)

    def _on_step(self) -> bool:
        watch, model = self.watch, self.watch.model
        steps, before = model.num_timesteps, model.num_timesteps - model.n_envs
        if steps >= (self.config.steps or 0):
            return True  # the student is scored and logged as it is saved, after its last update
        if self.every and model.n_updates:
            self._check_if_due(before, steps)
        if watch.is_scored or steps // self.log_every > before // self.log_every:
            watch.log()
        watch.tick()
        return not watch.finished_early

    def _check_if_due(self, before: int, steps: int) -> None:
        every = self.every
        if self.config.eval_every is not None:
            if steps // every > before // every:
                self._evaluate(FIRST_GAMES)
            return
        while 2 * every <= CHECK_SPACING * steps:
            every *= 2
        point_is_due = steps >= self._next_point
        if steps >= self._rest_until and (point_is_due or steps // every > before // every):
            self._next_point, played = self._point_after(steps), self.evaluator.steps
            self._evaluate(self.curve_games * point_is_due, patience=max(PATIENCE, steps))
            if (played := self.evaluator.steps - played) >= FIRST_GAMES * STEP_CAP / 2:
                self._rest_until = steps + REST_SHARE * played

    def _point_after(self, steps: int) -> float:
        """The same steps in every run, so that their curves can be compared."""
        point = every = self.every or 1
        if self.scores_early and steps < every:
            return min((steps // self.log_every + 1) * self.log_every, every)
        while point <= steps:
            point += every * max(round(self.curve_spacing * point / every), 1)
        return point

    def _evaluate(self, at_least: int, *, final: bool = False, patience: float = math.inf) -> None:
        """Solved means that 10 games pass, and that 30 fresh ones confirm it."""
        summary, steps = self.watch.summary, self.watch.model.num_timesteps
        play, seed = self.evaluator.play, [self.config.seed, steps]
        needed, solved = None if summary.solved else summary.threshold, False
        if needed is None:
            scores = play(self._act, at_least, [*seed, 1], patience=patience)
        else:
            scores = play(self._act, FIRST_GAMES, [*seed, 1], needed=needed, at_least=at_least)
            if len(scores) == FIRST_GAMES and statistics.fmean(scores) >= needed:
                # The last score is the one that is reported, so it must agree with the verdict.
                whole = CONFIRMING_GAMES * final
                fresh = play(self._act, CONFIRMING_GAMES, [*seed, 2], needed=needed, at_least=whole)
                solved = bool(fresh) and statistics.fmean(fresh) >= needed
                scores = fresh or scores
        if scores:
            self.watch.scored(statistics.fmean(scores), solved=solved)

    def _act(self, obs: Obs, masks: np.ndarray | None) -> Any:
        return self.watch.model.policy.player.greedy(obs, masks)
