"""One run of a linear method."""

from collections.abc import Callable
from dataclasses import fields
from pathlib import Path
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from active_il.envs import frogger
from active_il.envs.gridworld import Gridworld
from active_il.envs.make import make_gym_env
from active_il.envs.tasks import get_task
from active_il.errors import InputError
from active_il.experiments.config import NO_TEACHER, Config
from active_il.experiments.evaluation import Evaluator
from active_il.experiments.folder import HEAT_MAPS_KIND, HEAT_MAPS_VERSION
from active_il.experiments.watch import Watch
from active_il.linear.efd import EfD
from active_il.linear.influence import influence_maps
from active_il.linear.methods import RETIRED, Settings, reads
from active_il.storage.archive import write_archive
from active_il.teachers.teacher import Teacher

EVERY, IN_A_ROW = 20, 5
FIXED_STARTS, OTHER_STARTS, SUCCESS_NEEDED = 100, 500, 0.95
GRIDWORLD_SLACK = 0.05
_STARTS_SEED = 2**40  # no run's seed is this large


def build(config: Config, teachers: list[Teacher]) -> EfD:
    arguments: dict[str, Any] = config.learner | {"method": config.method_name, "seed": config.seed}
    if config.demonstrations is not None and config.method not in NO_TEACHER:
        arguments["demonstrations"] = config.demonstrations
    return EfD(_training_env(config), teachers, query_budget=config.budget, **arguments)


def load(config: Config, teachers: list[Teacher] | None, file: Path, advice_log: Path) -> EfD:
    """The file has the learner's settings, so only those that the user chose are laid over it."""
    terms = {"demonstrator": teachers, "query_budget": config.budget, "advice_log": advice_log}
    return EfD.load(file, _training_env(config), **config.chosen().learner | terms)


def settings_of(model: EfD) -> dict[str, Any]:
    return model.arguments()


def unread_settings(config: Config) -> set[str]:
    """The settings that only other methods read, or only an earlier release."""
    read = reads(config.method_name, bool(config.learner.get("keep_leverage")))
    return {*RETIRED, *(item.name for item in fields(Settings))} - set(read)


def _training_env(config: Config) -> gym.Env:
    if config.n_envs not in (None, 1) or config.match_teacher:
        raise InputError(f"{config.method} takes neither --n-envs nor --match-teacher")
    return make_gym_env(config.task, wrappers=config.wrapper, **config.env)


def train(watch: Watch, teachers: list[Teacher]) -> None:
    config, model, judge = watch.config, watch.model, _Judge(watch.config, watch)
    if not watch.finished_early:
        steps = config.steps and max(config.steps - model.num_timesteps, 0)
        episodes = config.episodes and max(config.episodes - model.n_episodes, 0)
        model.learn(steps, judge, 0, episodes=episodes)
    if not watch.is_scored:
        watch.scored(judge.exam(model)[0])
        watch.log()
    summary, world = watch.summary, judge.world
    summary.demonstrations, summary.details["requests"] = model.n_demonstrations, model.requests
    if isinstance(world, frogger.Frogger):
        endings = world.greedy_endings(
            model.head.weights, world.starts(_STARTS_SEED + 1, OTHER_STARTS)
        )
        summary.details["success_on_other_starts"] = float(np.mean(endings == frogger.WON))
    if maps := influence_maps(model):
        write_archive(watch.folder.heat_maps, HEAT_MAPS_KIND, HEAT_MAPS_VERSION, maps)


class _Judge(BaseCallback):
    """Solved means five evaluations in a row pass. It is dated to the first of them."""

    def __init__(self, config: Config, watch: Watch) -> None:
        super().__init__()
        self.config, self.watch = config, watch
        self.every = EVERY if config.eval_every is None else config.eval_every
        # The exact exams read the world itself, and so would miss what a wrapper changes.
        self.world = None if config.wrapper else _training_env(config).unwrapped
        self.exam = self._choose_exam()

    def _choose_exam(self) -> Callable[[EfD], tuple[float, bool]]:
        """A function that gives a model's score, and whether it passes."""
        world, config, summary = self.world, self.config, self.watch.summary
        summary.threshold = needed = config.threshold
        if isinstance(world, frogger.Frogger):
            starts = world.starts(_STARTS_SEED, FIXED_STARTS)

            def cross(model: EfD) -> tuple[float, bool]:
                endings = world.greedy_endings(model.head.weights, starts)
                score = float(np.take(world.rewards, endings).mean())
                won = float(np.mean(endings == frogger.WON))
                summary.details["success"] = won
                return score, won >= SUCCESS_NEEDED if needed is None else score >= needed

            return cross
        if isinstance(world, Gridworld):
            best = world.expected_return(world.plan())
            summary.threshold = best * (1 + GRIDWORLD_SLACK) if needed is None else needed

            def score_of(model: EfD) -> float:
                return world.expected_return(model.head.weights.argmax(axis=0))
        else:
            summary.threshold = get_task(config.task).threshold if needed is None else needed
            evaluator = Evaluator(config.task, config.env, wrappers=config.wrapper)

            def score_of(model: EfD) -> float:
                seed = [config.seed, model.n_episodes]
                return float(np.mean(evaluator.play(model.greedy, 10, seed)))

        def reach(model: EfD) -> tuple[float, bool]:
            score = score_of(model)
            return score, summary.threshold is not None and score >= summary.threshold

        return reach

    def _on_rollout_end(self) -> None:
        model: Any = self.model
        watch, details = self.watch, self.watch.summary.details
        if self.every and model.n_episodes % self.every == 0:
            score, passed = self.exam(model)
            watch.scored(score)
            details["passes"] = details.get("passes", 0) + 1 if passed else 0
            if details["passes"] == IN_A_ROW:
                watch.mark_solved(watch.summary.curve[-IN_A_ROW])
        if watch.is_scored or model.n_episodes % EVERY == 0:
            watch.log()
        self.watch.tick()

    def on_step(self) -> bool:
        """In place of SB3's, which would double the cost of a step."""
        if self.model.num_timesteps % 1024 == 0:
            self.watch.tick()
        return not (self.watch.summary.solved and self.config.stop_when_solved)

    def _on_step(self) -> bool:
        return self.on_step()
