"""Decides when a deep run's student is evaluated, and whether it has solved its task."""

import math
import statistics
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from active_il.envs.observations import Obs
from active_il.envs.tasks import get_task
from active_il.experiments.evaluation import STEP_CAP, Evaluator
from active_il.experiments.watch import Watch

FIRST_GAMES, CONFIRMING_GAMES = 10, 30
CHECK_SPACING = 0.05  # in a long run, checks are spaced out to this share of the steps so far
TRIAL_GAMES, ATARI_TRIAL_GAMES = 3, 2
# The spacing of the curve's points, as a share of the steps so far.
CURVE_SPACING, ATARI_CURVE_SPACING = 0.1, 0.5
# For a point alone, a game may last this long or as long as the training so far.
PATIENCE = 2_000
# After an evaluation whose games ran to the cap, training gets this share of its steps first.
REST_SHARE = 0.05


class Judge(BaseCallback):
    """Evaluates, logs and checkpoints between steps.

    A check plays a few trial games, and goes on to a full evaluation only if one of them reaches
    the threshold. Either stops once it cannot pass. For a point of the learning curve, a full
    evaluation is played out whatever happens; on Atari, where games are long, the trial's
    first game is.
    """

    def __init__(self, watch: Watch, evaluator: Evaluator) -> None:
        super().__init__()
        self.watch, self.config, self.evaluator = watch, watch.config, evaluator
        task = get_task(self.config.task)
        self.every = task.eval_every if self.config.eval_every is None else self.config.eval_every
        self.log_every = max(task.eval_every // 5, 1)
        self.atari = task.atari is not None
        self.curve_spacing = ATARI_CURVE_SPACING if self.atari else CURVE_SPACING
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
        if self.every and not (self.atari or self.num_timesteps or watch.is_scored):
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
            if point_is_due and not self.atari:
                self._evaluate(FIRST_GAMES, patience=max(PATIENCE, steps))
            elif self._passes_trial(for_curve=point_is_due):
                self._evaluate(0)
            if (played := self.evaluator.steps - played) >= FIRST_GAMES * STEP_CAP / 2:
                self._rest_until = steps + REST_SHARE * played

    def _point_after(self, steps: int) -> float:
        """The same steps in every run, so that their curves can be compared."""
        point = every = self.every or 1
        # A taught student changes most at first. On Atari, an idle one stalls its games for long.
        if not self.atari and steps < every:
            return min((steps // self.log_every + 1) * self.log_every, every)
        while point <= steps:
            point += every * max(round(self.curve_spacing * point / every), 1)
        return point

    @property
    def _needed(self) -> float | None:
        return None if self.watch.summary.solved else self.watch.summary.threshold

    def _passes_trial(self, *, for_curve: bool) -> bool:
        """Its games are no part of the evaluation that follows, which they would bias."""
        games, needed = ATARI_TRIAL_GAMES if self.atari else TRIAL_GAMES, self._needed
        if needed is None and not for_curve:
            return False
        seed = [self.config.seed, self.watch.model.num_timesteps, 0]
        counted = for_curve * (games if needed is None else 1)  # the others may stop early
        play = self.evaluator.play
        scores = play(self._act, games, seed, needed=needed, by_any=True, at_least=counted)
        if for_curve:
            self.watch.scored(statistics.fmean(scores[:counted]))
        return needed is not None and max(scores, default=-math.inf) >= needed

    def _evaluate(self, at_least: int, *, final: bool = False, patience: float = math.inf) -> None:
        """Solved means that 10 games pass, and that 30 fresh ones confirm it."""
        play, seed = self.evaluator.play, [self.config.seed, self.watch.model.num_timesteps]
        needed, solved = self._needed, False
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
