"""The episode in progress, as a linear learner sees it."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import gymnasium as gym
import numpy as np

from active_il.envs.features import Features
from active_il.envs.masks import has_masks, read_masks
from active_il.envs.observations import Obs
from active_il.envs.world import world_of
from active_il.errors import InputError
from active_il.linear.head import Transition


class Game:
    """Steps an environment. `x` holds the features of `obs`, and actions count from 0."""

    def __init__(self, env: gym.Env, features: Features, seed: int | None) -> None:
        actions: Any = env.action_space
        self.env, self.features, self.world = env, features, world_of(env)
        self.first_action, self.mask = int(actions.start), np.ones(actions.n, bool)
        self.reset(seed)

    def reset(self, seed: int | None = None) -> None:
        # Until the state has been read, a failure leaves the episode unusable.
        self.is_broken, self.is_announced, self._seed = True, False, seed
        self._chance_before = self._chance()
        obs, info = self.env.reset(seed=seed)
        self.score, self.length, self.has_masks = 0.0, 0, has_masks(self.env)
        self._see(obs, info, terminated=False, truncated=False)

    def step(self, action: int, cell: tuple[Any, ...] = (-1, -1)) -> Transition:
        x, self.is_broken, self.action = self.x, True, action + self.first_action
        obs, reward, terminated, truncated, info = self.env.step(self.action)
        if not abs(reward := float(reward)) < 3e38:  # transitions are kept as float32
            raise InputError(f"the environment gave a reward of {reward}; it must be finite")
        self._see(obs, info, bool(terminated), bool(truncated))
        self.score, self.length = self.score + reward, self.length + 1
        return Transition(x, action, reward, self.terminated, self.x, self.mask, cell)

    @contextmanager
    def visiting(self, snapshot: tuple[Any, ...]) -> Iterator[None]:
        """Play from an earlier state of a `World`, and come back afterwards."""
        assert self.world is not None
        here, own = self.world.snapshot(), dict(vars(self))
        try:
            self._see(self.world.restore(snapshot), {}, terminated=False, truncated=False)
            yield
        finally:
            self.world.restore(here)
            vars(self).update(own)

    def get_state(self) -> dict[str, Any]:
        """What starts this episode again if it is still unplayed, and otherwise a new one."""
        if self.length:
            return {"seed": None, "chance": self._chance()}
        return {"seed": self._seed, "chance": self._chance_before}

    def set_state(self, state: dict[str, Any]) -> None:
        if state["chance"] and self._chance():
            self.env.np_random.bit_generator.state = state["chance"]
        self.reset(state["seed"])

    def _chance(self) -> Any:
        """The state of the environment's generator, if it is of Gymnasium's own kind."""
        source = getattr(self.env.np_random, "bit_generator", None)
        return source.state if isinstance(source, np.random.PCG64) else None

    def _see(self, obs: Obs, info: dict[str, Any], terminated: bool, truncated: bool) -> None:
        self.obs, self.info, self.x = obs, info, self.features.of(obs)
        self.terminated, self.truncated, self.over = terminated, truncated, terminated or truncated
        if self.has_masks:
            mask = read_masks(self.env, may_be_empty=self.over)[0]
            self.mask = mask if mask.any() else ~mask
        self.is_broken = False
