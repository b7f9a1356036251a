"""One run of a deep method."""

from typing import Any

import numpy as np
from stable_baselines3.common.callbacks import BaseCallback

from active_il.deep.query_dqn import QueryDQN
from active_il.envs.make import make_env
from active_il.envs.tasks import get_task
from active_il.experiments.config import Config
from active_il.experiments.evaluation import Evaluator
from active_il.experiments.scoring import checked_policy
from active_il.experiments.watch import Watch
from active_il.teachers.teacher import Teacher

FIRST_GAMES, CONFIRMING_GAMES = 10, 30
MATCH_SHARE = 0.9
# By default only every fourth evaluation is played to its end whatever happens, and in a long run
# these and the others are spaced out to these shares of the steps so far.
FULL_EVERY, FULL_SPACING, SPACING = 4, 0.5, 0.05


def build(config: Config, teachers: list[Teacher], watch: Watch | None) -> QueryDQN:
    """The run's model: new, or as the last checkpoint left it."""
    env = make_env(config.task, config.n_envs, **config.env)
    shared: dict[str, Any] = {
        "teachers": teachers,
        "query_budget": config.budget,
        "device": config.device,
    }
    if watch is not None and watch.resumed:
        shared["advice_log"] = watch.folder.advice
        return QueryDQN.load(watch.folder.checkpoint, env, **config.learner | shared)
    shared |= {"method": config.method_name, "seed": config.seed}
    return QueryDQN("MultiInputPolicy", env, **config.learner, **shared)


def train(model: QueryDQN, config: Config, watch: Watch) -> None:
    assert config.steps is not None
    judge = _Judge(config, watch)
    with watch.running(model, model.num_timesteps, config.steps, "steps"):
        if config.match_teacher and watch.summary.threshold is None:
            judge.measure_teacher()
        if not watch.finished_early and model.num_timesteps < config.steps:
            model.learn(config.steps - model.num_timesteps, judge, 0, reset_num_timesteps=False)
        if not watch.is_scored:
            judge.evaluate(model, full=True)
            watch.log()
    judge.evaluator.close()


class _Judge(BaseCallback):
    """Evaluates, logs and checkpoints between steps."""

    def __init__(self, config: Config, watch: Watch) -> None:
        super().__init__()
        self.config, self.watch = config, watch
        self.evaluator = Evaluator(config.task, config.env, on_step=watch.check_signal)
        usual = get_task(config.task).eval_every
        self.every = usual if config.eval_every is None else config.eval_every
        self.log_every = max(usual // 5, 1)
        if not config.match_teacher:
            watch.summary.threshold = config.threshold

    def measure_teacher(self) -> None:
        means = []
        for spec in (self.config.teacher[0], "random"):
            act = checked_policy(spec, self.evaluator.env, 0)
            means.append(float(np.mean(self.evaluator.play(act, CONFIRMING_GAMES, 0) or [])))
        teacher, random = means
        self.watch.summary.details |= {"teacher_score": teacher, "random_score": random}
        self.watch.summary.threshold = random + MATCH_SHARE * (teacher - random)

    def evaluate(self, model: QueryDQN, *, full: bool) -> None:
        """Solved means that 10 games pass, and that 30 fresh ones confirm it."""
        summary, seed = self.watch.summary, [self.config.seed, model.num_timesteps]
        needed = None if summary.solved else summary.threshold
        if needed is None and not full:
            return
        play, policy = self.evaluator.play, model.policy.player.greedy
        scores = play(policy, FIRST_GAMES, [*seed, 1], needed=None if full else needed)
        if scores is None:
            return
        solved = False
        if needed is not None and np.mean(scores) >= needed:
            fresh = play(policy, CONFIRMING_GAMES, [*seed, 2], needed=needed)
            solved = fresh is not None and bool(np.mean(fresh) >= needed)
            scores = fresh or scores
        self.watch.scored(float(np.mean(scores)), solved=solved)

    def _on_step(self) -> bool:
        model, watch = self.model, self.watch
        assert isinstance(model, QueryDQN)
        steps, before = model.num_timesteps, model.num_timesteps - model.n_envs
        if self.every and model.n_updates and self._is_due(before, steps):
            curve = watch.summary.curve
            last = curve[-1]["steps"] if curve else 0
            gap = max((FULL_EVERY - 0.5) * self.every, FULL_SPACING * last)
            self.evaluate(model, full=self.config.eval_every is not None or steps - last >= gap)
        if watch.is_scored or steps // self.log_every > before // self.log_every:
            watch.log()
        watch.tick(steps)
        return not watch.finished_early

    def _is_due(self, before: int, steps: int) -> bool:
        every = self.every
        while self.config.eval_every is None and 2 * every <= SPACING * steps:
            every *= 2
        return steps // every > before // every
