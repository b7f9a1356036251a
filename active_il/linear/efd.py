"""Exploration from Demonstration (Subramanian et al.) and its baselines."""

import math
import os
import time
import warnings
from collections.abc import Callable
from copy import deepcopy
from typing import Any, Self

import gymnasium as gym
import numpy as np
from stable_baselines3.common.callbacks import BaseCallback, CallbackList, ConvertCallback
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.type_aliases import MaybeCallback
from stable_baselines3.common.utils import configure_logger
from tqdm.auto import tqdm

from active_il.advice.ledger import Ledger
from active_il.advice.members import Member, load_members, reload_members
from active_il.advice.pool import TeacherPool
from active_il.advice.storing import (
    ADVICE_ARGUMENTS,
    new_pool,
    pool_state,
    restore_pool,
    write_model,
)
from active_il.envs.features import Features, stored_features
from active_il.envs.make import single_env
from active_il.envs.masks import masks_of_evaluation
from active_il.envs.observations import Obs, space_from_data, space_to_data
from active_il.envs.world import World, world_of
from active_il.errors import InputError, check_number, whole_number
from active_il.linear import predicting, saving
from active_il.linear.demonstrations import Demonstrations, check_teachers
from active_il.linear.game import Game
from active_il.linear.head import LinearHead
from active_il.linear.methods import METHODS, reads, settings_for
from active_il.linear.planner import Planner
from active_il.linear.rollout import Rollout
from active_il.networks.stored import read_model, rebuilding
from active_il.signals import deferred_signals
from active_il.storage.archive import Source


class EfD:
    """A linear learner that asks for short demonstrations where it is in doubt.

    :param env: a task name, a Gymnasium id or an environment with discrete actions
    :param demonstrator: `oracle`, `human`, a `Teacher`, or anything that `load_teacher` takes
    :param method: `efd`, `efd-paper`, or one of the paper's baselines
    :param features: a function from an observation to a vector; by default, the observation itself
    :param query_cost: the price of each call to the teacher; it is counted, and changes no choice
    :param query_budget: the most calls to the teacher, which gives one action in each
    :param settings: see docs/efd.md; `demonstrations` limits their number
    """

    action_space: Any  # Discrete

    def __init__(
        self,
        env: Any,
        demonstrator: Any = None,
        *,
        method: str = "efd",
        features: Callable[[Obs], Any] | None = None,
        query_cost: float | None = None,
        query_budget: int | None = None,
        advice: Any = (),
        advice_log: str | os.PathLike[str] | None = None,
        tensorboard_log: str | os.PathLike[str] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        self.env: Any = single_env(env)
        self._configure(method, query_cost, tensorboard_log, verbose, seed, **settings)
        self.observation_space, self.action_space = (
            self.env.observation_space,
            self.env.action_space,
        )
        self.features = Features(self.observation_space, features)
        teachers, game = self._load(demonstrator), Game(self.env, self.features, self.seed)
        self._assemble(len(game.x))
        self._connect(new_pool(teachers, self.env, query_budget, advice, advice_log), game)

    @classmethod
    def load(cls, path: Source, env: Any = None, **kwargs: Any) -> Self:
        """Read a saved model. Pass `env` and `demonstrator` to learn on, and `features` if any."""
        state, model = read_model(path, "EfD"), cls.__new__(cls)
        about_advice = {key: kwargs.pop(key) for key in ADVICE_ARGUMENTS if key in kwargs}
        demonstrator, function = kwargs.pop("demonstrator", None), kwargs.pop("features", None)
        model.env = None if env is None else single_env(env)
        with rebuilding(path):
            saving.upgrade(state, kwargs)
            model._configure(**saving.arguments(state["arguments"], kwargs, path))
            space, actions = (
                space_from_data(state[f"{k}_space"]) for k in ("observation", "action")
            )
            model.observation_space, model.action_space = space, actions
            model.features = stored_features(state["features"], space, path, function)
            model.features.size = size = model.features.size or state["weights"].shape[1]
        if model.env is not None:
            saving.check_fit(model.env, space, actions, path)
        teachers = model._load(demonstrator) or None
        game = None if env is None else Game(model.env, model.features, model.seed)
        with rebuilding(path):
            model._assemble(size)
            model._connect(restore_pool(state, path, teachers, about_advice), game)
            saving.restore(model.rollout, state)
        model.pool.start_rate_at(model.num_timesteps)
        return model

    def _configure(
        self,
        method: str,
        query_cost: float | None,
        tensorboard_log: str | os.PathLike[str] | None = None,
        verbose: int = 0,
        seed: int | None = None,
        **settings: Any,
    ) -> None:
        if query_cost is not None:
            check_number("query_cost", query_cost)
        self.method, self.settings = method, settings_for(method, self.env, settings)
        self.query_cost = None if query_cost is None else float(query_cost)
        self.seed = None if seed is None else whole_number("seed", seed)
        self.verbose = whole_number(
            "verbose", int(verbose) if verbose in (True, False) else verbose
        )
        self.tensorboard_log = None if tensorboard_log is None else os.fspath(tensorboard_log)
        self._own_logger: Logger | None = None
        self._clock = time.monotonic(), 0
        self._predictions = np.random.default_rng(self.seed)

    def _load(self, demonstrator: Any) -> list[Member]:
        if demonstrator is None or (isinstance(demonstrator, list | tuple) and not demonstrator):
            return []
        if self.env is None:
            raise InputError("a demonstrator needs the environment; pass env= as well")
        if METHODS[self.method].demonstrations is None:
            warnings.warn(
                f"{self.method} asks no teacher, so the demonstrator is unused", stacklevel=3
            )
            return []
        return load_members(demonstrator, self.env, self.query_cost, self.seed)

    def _assemble(self, size: int) -> None:
        method, actions = METHODS[self.method], self.action_space
        kind, mapped = (
            Planner if method.plans else LinearHead,
            self.env is None or world_of(self.env) is not None,
        )
        self.head = kind(int(actions.n), size, method, self.settings, mapped=mapped)

    def _connect(self, pool: TeacherPool, game: Game | None) -> None:
        check_teachers(pool, self.method, METHODS[self.method])
        self.pool, asking = pool, Demonstrations(pool, self.head, self.features)
        self.rollout = Rollout(
            METHODS[self.method], self.head, asking, np.random.default_rng(self.seed)
        )
        if game is not None:
            self.rollout.game = game

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        """The copy asks the same teachers, about its own environment."""
        twin = memo[id(self)] = object.__new__(type(self))
        vars(twin).update(deepcopy(self.__getstate__(), memo))
        twin.pool.teachers = reload_members(self.pool.teachers, twin.env, "cpu")
        return twin

    def __getstate__(self) -> dict[str, Any]:
        """A logger holds open files."""
        return {k: v for k, v in vars(self).items() if k != "logger"} | {"_own_logger": None}

    @property
    def ledger(self) -> Ledger:
        return self.pool.ledger

    @property
    def game(self) -> Game:
        return self.rollout.game

    @property
    def world(self) -> World | None:
        return None if self.env is None else self.game.world

    @property
    def num_timesteps(self) -> int:
        return self.rollout.steps

    @property
    def n_episodes(self) -> int:
        return self.rollout.episodes

    @property
    def n_queries(self) -> int:
        """Every call to the teacher so far, however it ended."""
        return self.ledger.n_queries

    @property
    def n_demonstrations(self) -> int:
        return self.rollout.asking.count

    @property
    def requests(self) -> list[dict[str, Any]]:
        return self.rollout.asking.requests

    @property
    def exploration_rate(self) -> float:
        return self.rollout.epsilon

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
        rollout, is_new = self.rollout, reset_num_timesteps or not self.num_timesteps
        last_step = math.inf if total_timesteps is None else rollout.steps + total_timesteps
        last_episode = math.inf if episodes is None else rollout.episodes + episodes
        self.logger = self._own_logger or configure_logger(
            self.verbose, self.tensorboard_log, tb_log_name, is_new
        )
        self._clock = time.monotonic(), rollout.steps
        hook = _as_callback(callback)
        hook.init_callback(self)  # type: ignore[arg-type]
        on_step, going = None if callback is None else hook.on_step, True
        bar = tqdm(total=episodes, unit="episode", disable=not progress_bar)
        with bar, deferred_signals(), self.pool.session():
            hook.on_training_start(locals(), globals())
            rollout.catch_up()
            while going and rollout.episodes < last_episode and rollout.steps < last_step:
                going = rollout.play(last_step, on_step)
                if rollout.game.over:
                    rollout.end_episode()
                    bar.update()
                    hook.on_rollout_end()
                    if log_interval and rollout.episodes % log_interval == 0:
                        self.dump_logs()
            self.ledger.log.sync()
        rollout.catch_up()
        hook.on_training_end()
        return self

    def predict(
        self,
        observation: Obs,
        state: Any = None,
        episode_start: Any = None,
        deterministic: bool = True,
        action_masks: Any = None,
    ) -> tuple[np.ndarray, Any]:
        """The action for one observation or each of a batch: greedy, or else as in training."""
        masks = masks_of_evaluation() if action_masks is None else action_masks
        exploring = None if deterministic else (self.exploration_rate, self._predictions)
        actions = predicting.choose(self.head, self.features, observation, masks, exploring)
        return np.asarray(actions + self.action_space.start), state

    def greedy(self, obs: Obs, masks: np.ndarray | None = None) -> np.ndarray:
        return self.predict(obs, action_masks=masks)[0]

    def get_env(self) -> gym.Env:
        return self.env

    def get_vec_normalize_env(self) -> None:
        """SB3's callbacks ask for it."""

    def set_logger(self, logger: Logger) -> None:
        self.logger = self._own_logger = logger

    def dump_logs(self) -> None:
        record, (began, first_step) = self.logger.record, self._clock
        if self.rollout.recent:
            score, length = np.mean(self.rollout.recent, axis=0)
            record("rollout/ep_rew_mean", score)
            record("rollout/ep_len_mean", length)
        record("rollout/exploration_rate", self.exploration_rate)
        record("time/episodes", self.n_episodes)
        seconds = time.monotonic() - began + 1e-9
        record("time/fps", int((self.num_timesteps - first_step) / seconds))
        record("teacher/demonstrations", self.n_demonstrations)
        self.pool.record(record, self.num_timesteps)
        self.logger.dump(self.num_timesteps)

    def arguments(self) -> dict[str, Any]:
        """The settings that the method reads, with its defaults filled in."""
        names = reads(self.method, self.settings.keep_leverage)
        return {k: v for k in names if (v := getattr(self.settings, k)) is not None}

    def save(self, path: Source) -> None:
        """Write the model and its advice, atomically and without pickle."""
        write_model(path, self._state(), self.pool)

    def checkpoint_state(self) -> dict[str, Any]:
        """All that a run needs to carry on."""
        return self._state() | pool_state(self.pool)

    def _state(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("method", "query_cost", "seed", "verbose")}
        return saving.state_of(self.rollout) | {
            "learner": "EfD",
            "observation_space": space_to_data(self.observation_space),
            "action_space": space_to_data(self.action_space),
            "features": self.features.kind,
            "arguments": own | self.arguments(),
        }


def _as_callback(callback: MaybeCallback) -> BaseCallback:
    if isinstance(callback, list):
        return CallbackList(callback)
    return callback if isinstance(callback, BaseCallback) else ConvertCallback(callback)
