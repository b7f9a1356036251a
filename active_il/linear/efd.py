"""Exploration from Demonstration (Subramanian et al., Algorithm 1) and its baselines."""

import math
import os
import time
from collections import deque
from collections.abc import Callable, Iterator
from typing import Any, NamedTuple, Self

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import configure_logger, is_vectorized_observation
from tqdm.auto import tqdm

from active_il.envs.features import Features
from active_il.envs.make import read_masks, single_env
from active_il.envs.observations import Obs, batch_of_one, map_obs
from active_il.envs.world import world_of
from active_il.errors import InputError, check_number
from active_il.linear import demonstrations, saving
from active_il.linear.demonstrations import Visit
from active_il.linear.head import LinearHead
from active_il.linear.methods import METHODS, settings_for
from active_il.maths.choice import best_allowed
from active_il.storage.archive import Source
from active_il.teachers.advice import AdviceLog
from active_il.teachers.panel import Panel
from active_il.teachers.seating import make_seats, read_advice
from active_il.teachers.teacher import DEFAULT_COST


class Game(NamedTuple):
    """The episode in progress."""

    obs: Obs
    score: float = 0.0
    length: int = 0
    over: bool = False

    def after(self, obs: Obs, reward: Any, over: bool) -> "Game":
        return Game(obs, self.score + reward, self.length + 1, over)


class EfD:
    """Linear Q-learning that asks for short demonstrations where leverage or discrepancy is high.

    :param env: a task name, a Gymnasium id or an environment with discrete actions
    :param demonstrator: `oracle`, `human`, or any teacher that `load_teacher` takes
    :param method: `efd`, `efd-paper`, or one of the paper's baselines
    :param features: a function from an observation to a vector; by default, the observation itself
    :param query_cost: the price of each demonstrated action; it is counted, and changes no choice
    :param query_budget: the most demonstrated actions
    :param settings: see docs/efd.md; `demonstrations` limits their number
    """

    def __init__(
        self,
        env: Any,
        demonstrator: Any = None,
        *,
        method: str = "efd",
        features: Callable[[Obs], Any] | None = None,
        query_cost: float = DEFAULT_COST,
        query_budget: int | None = None,
        advice: Any = (),
        advice_log: str | os.PathLike[str] | None = None,
        tensorboard_log: str | None = None,
        verbose: int = 0,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        check_number("query_cost", query_cost)
        self.method, self.query_cost, self.seed = method, query_cost, seed
        self.tensorboard_log, self.verbose = tensorboard_log, verbose
        self.env: Any = None if env is None else single_env(env)
        self.settings = settings_for(method, self.env, settings)
        self.recipe = METHODS[method]
        self.rng = np.random.default_rng(seed)
        self.world = None if self.env is None else world_of(self.env)
        self.num_timesteps = self.n_episodes = self.n_demonstrations = 0
        self.quiet_until = 0  # the step at which self-play ends
        self.answers_learned = 0
        self.advice_rows: list[np.ndarray] = []
        self.requests: list[dict[str, Any]] = []
        self.recent: deque[tuple[float, int]] = deque(maxlen=100)  # scores and lengths
        self._own_logger: Logger | None = None
        self._clock = time.monotonic(), 0
        if self.env is None:
            return
        seats = make_seats(
            demonstrator if self.recipe.demonstrations else (), self.env, query_cost, seed
        )
        if len(seats) > 1:
            raise InputError(f"{method} takes one demonstrator, not {len(seats)}")
        self.has_masks = self.env.has_wrapper_attr("action_masks")
        self.new_game(seed)
        self.features = Features(self.env.observation_space, features)
        size = self.features.size or len(self.features.of(self.game.obs))
        self.setup(self.env.observation_space, self.env.action_space, size)
        log = AdviceLog(self.observation_space, self.action_space, advice_log)
        self.panel = Panel(seats, query_budget, log)
        for name, earlier in read_advice(advice):
            self.panel.inherit(earlier, name)

    def setup(self, observation_space: spaces.Space, action_space: Any, size: int) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.first_action = int(action_space.start)
        self.head = LinearHead(int(action_space.n), size, self.recipe.exploration, self.settings)
        self._everything = np.ones(action_space.n, bool)

    @property
    def n_queries(self) -> int:
        """Every demonstrated action so far."""
        return self.panel.n_queries

    @property
    def can_ask(self) -> bool:
        within_limit = self.n_demonstrations < self.settings.demonstrations
        return within_limit and bool(self.panel.available().any())

    @property
    def exploration_rate(self) -> float:
        return self.settings.epsilon / (1 + self.n_episodes / self.settings.epsilon_decay)

    def mask(self) -> np.ndarray:
        if not self.has_masks:
            return self._everything
        mask = read_masks(self.env, may_be_empty=True)[0]
        return mask if mask.any() else self._everything

    def new_game(self, seed: int | None = None) -> None:
        self.game = Game(self.env.reset(seed=seed)[0])
        self._episode: list[Visit] = []

    def learn(
        self,
        total_timesteps: int | None = None,
        callback: MaybeCallback = None,
        log_interval: int = 20,
        tb_log_name: str = "EfD",
        reset_num_timesteps: bool = False,
        progress_bar: bool = False,
        *,
        episodes: int | None = None,
    ) -> Self:
        """Learn for this many more steps or episodes, whichever ends first.

        The counts always go on; `reset_num_timesteps` only starts a new TensorBoard curve.
        """
        if self.env is None:
            raise InputError("this model has no environment; pass env= to load")
        if total_timesteps is None and episodes is None:
            raise InputError("say how long to learn: learn(episodes=500) or learn(10_000)")
        for name, value in (("total_timesteps", total_timesteps), ("episodes", episodes)):
            check_number(name, value or 0)
        last_step = math.inf if total_timesteps is None else self.num_timesteps + total_timesteps
        last_episode = math.inf if episodes is None else self.n_episodes + episodes
        self.logger = self._own_logger or configure_logger(
            self.verbose,
            self.tensorboard_log,
            tb_log_name,
            reset_num_timesteps or not self.num_timesteps,
        )
        self._clock = time.monotonic(), self.num_timesteps
        hook = _as_callback(callback)
        hook.init_callback(self)  # type: ignore[arg-type]
        hook.on_training_start(locals(), globals())
        demonstrations.learn_from_advice(self)
        if self.recipe.demonstrations == "first" and not self.n_episodes:
            demonstrations.demonstrate_first(self)
        draws, on_step = _uniform_draws(self.rng), None if callback is None else hook.on_step
        going = True
        with tqdm(total=episodes, unit="episode", disable=not progress_bar) as bar:
            while going and self.n_episodes < last_episode and self.num_timesteps < last_step:
                going = self._play(draws, last_step, on_step)
                if self.game.over:
                    self.recent.append((float(self.game.score), self.game.length))
                    self.n_episodes += 1
                    self.new_game()
                    bar.update()
                    hook.on_rollout_end()
                    if log_interval and self.n_episodes % log_interval == 0:
                        self.dump_logs()
        hook.on_training_end()
        self.panel.log.sync()
        return self

    def _play(
        self, draws: Iterator[float], last_step: float, on_step: Callable[[], bool] | None
    ) -> bool:
        """Algorithm 1's inner loop, to the end of the episode. False if a callback says stop."""
        head, world, settings, epsilon = self.head, self.world, self.settings, self.exploration_rate
        step, features, first_action = self.env.step, self.features.of, self.first_action
        asking = self.recipe.demonstrations == "queried" and self.can_ask
        x, mask = features(self.game.obs), self.mask()
        while not self.game.over and self.num_timesteps < last_step:
            snapshot = world and world.snapshot()
            action = head.choose(x, mask, epsilon, next(draws))
            obs, reward, terminated, truncated, _ = step(action + first_action)
            self.num_timesteps += 1
            self.game = self.game.after(obs, reward, terminated or truncated)
            next_x, mask = features(obs), self.mask()
            ending = reward, terminated, next_x, mask
            leverage, discrepancy = head.update(x, action, *ending, snapshot or (-1, -1))
            if asking and world is not None:
                self._episode.append(Visit(snapshot, x, action))
            x = next_x
            if asking and self.num_timesteps >= self.quiet_until:
                novel = leverage > settings.leverage_threshold
                if novel or abs(discrepancy) > settings.discrepancy_threshold:
                    demonstrations.query(
                        self, self._episode, "leverage" if novel else "discrepancy"
                    )
                    x, mask, asking = features(self.game.obs), self.mask(), self.can_ask
            if on_step is not None and not on_step():
                return False
        return True

    def predict(
        self,
        observation: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: np.ndarray | None = None,
    ) -> tuple[np.ndarray, Any]:
        """The greedy action for one observation, or for each of a batch."""
        observation = map_obs(np.asarray, observation)
        batched = is_vectorized_observation(observation, self.observation_space)
        actions = self.greedy(observation if batched else batch_of_one(observation), action_masks)
        return (actions if batched else actions.squeeze(axis=0)), state

    def greedy(self, obs: Obs, masks: np.ndarray | None = None) -> np.ndarray:
        return (
            best_allowed(self.features.batch(obs) @ self.head.weights.T, masks) + self.first_action
        )

    def get_env(self) -> gym.Env:
        return self.env

    def set_logger(self, logger: Logger) -> None:
        self.logger = self._own_logger = logger

    def dump_logs(self) -> None:
        record = self.logger.record
        if self.recent:
            score, length = np.mean(self.recent, axis=0)
            record("rollout/ep_rew_mean", score)
            record("rollout/ep_len_mean", length)
        began, first_step = self._clock
        record("rollout/exploration_rate", self.exploration_rate)
        record("time/episodes", self.n_episodes)
        record(
            "time/fps", int((self.num_timesteps - first_step) / (time.monotonic() - began + 1e-9))
        )
        record("teacher/demonstrations", self.n_demonstrations)
        self.panel.record(record, self.num_timesteps)
        self.logger.dump(self.num_timesteps)

    def save(self, path: Source) -> None:
        """Write the model and its advice, atomically and without pickle."""
        saving.save(self, path)

    def checkpoint_state(self) -> dict[str, Any]:
        """All that a run needs to carry on, beside its advice log."""
        return saving.model_state(self)

    @classmethod
    def load(cls, path: Source, env: Any = None, **kwargs: Any) -> Self:
        """Read a saved model. Pass `env` and `demonstrator` to learn on, and `features` if any."""
        return saving.load(cls, path, env, kwargs)


def _as_callback(callback: MaybeCallback) -> BaseCallback:
    if isinstance(callback, list):
        return CallbackList(callback)
    return callback if isinstance(callback, BaseCallback) else ConvertCallback(callback)


def _uniform_draws(rng: np.random.Generator) -> Iterator[float]:
    while True:
        yield from rng.random(1024).tolist()
