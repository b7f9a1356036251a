"""One run of a linear method."""

from collections.abc import Callable
from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from active_il.envs import frogger
from active_il.envs.gridworld import Gridworld
from active_il.envs.make import make_gym_env
from active_il.envs.tasks import get_task
from active_il.errors import InputError
from active_il.experiments.config import Config
from active_il.experiments.evaluation import Evaluator
from active_il.experiments.folder import HEAT_MAPS_KIND, HEAT_MAPS_VERSION
from active_il.experiments.watch import Watch
from active_il.linear.efd import EfD
from active_il.linear.influence import influence_maps
from active_il.storage.archive import write_archive
from active_il.teachers.teacher import Teacher

EVERY, IN_A_ROW = 20, 5
FIXED_STARTS, OTHER_STARTS, SUCCESS_NEEDED = 100, 500, 0.95
GRIDWORLD_SLACK = 0.05
_STARTS_SEED = 2**40  # no run's seed is this large


def build(config: Config, teachers: list[Teacher], watch: Watch | None) -> EfD:
    """The run's model: new, or as the last checkpoint left it."""
    if config.n_envs not in (None, 1) or config.match_teacher:
        raise InputError(f"{config.method} takes neither --n-envs nor --match-teacher")
    env = make_gym_env(config.task, **config.env)
    shared: dict[str, Any] = {"demonstrator": teachers, "query_budget": config.budget}
    if watch is not None and watch.resumed:
        shared["advice_log"] = watch.folder.advice
        return EfD.load(watch.folder.checkpoint, env, **config.learner | shared)
    if config.demonstrations is not None:
        shared["demonstrations"] = config.demonstrations
    return EfD(env, method=config.method_name, seed=config.seed, **config.learner | shared)


def train(model: EfD, config: Config, watch: Watch) -> None:
    judge, by_episode = _Judge(config, watch), config.episodes is not None
    done = model.n_episodes if by_episode else model.num_timesteps
    unit = "episodes" if by_episode else "steps"
    with watch.running(model, done, config.episodes or config.steps or 0, unit):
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
        self.world = make_gym_env(config.task, **config.env).unwrapped
        self.exam = self._choose_exam()

    def _choose_exam(self) -> Callable[[EfD], tuple[float, bool]]:
        """A function that gives a model's score, and whether it passes."""
        world, config, summary = self.world, self.config, self.watch.summary
        summary.threshold = needed = config.threshold
        if isinstance(world, frogger.Frogger):
            starts = world.starts(_STARTS_SEED, FIXED_STARTS)

            def cross(model: EfD) -> tuple[float, bool]:
                endings = world.greedy_endings(model.head.weights, starts)
                score = float(np.take(frogger.REWARDS, endings).mean())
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
            evaluator = Evaluator(config.task, config.env, on_step=self.watch.check_signal)

            def score_of(model: EfD) -> float:
                seed = [config.seed, model.n_episodes]
                return float(np.mean(evaluator.play(model.greedy, 10, seed) or []))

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
        self._tick()

    def on_step(self) -> bool:
        """In place of SB3's, which would double the cost of a step."""
        if self.model.num_timesteps % 1024 == 0:
            self._tick()
        return not (self.watch.summary.solved and self.config.stop_when_solved)

    def _on_step(self) -> bool:
        return self.on_step()

    def _tick(self) -> None:
        model: Any = self.model
        self.watch.tick(model.n_episodes if self.config.episodes else model.num_timesteps)
