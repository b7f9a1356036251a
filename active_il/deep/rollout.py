"""Follows a VecEnv from step to step: raw observations, masks, infos and episodes."""

from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from active_il.envs.masks import has_masks, read_masks
from active_il.envs.observations import Obs, is_finite, take
from active_il.envs.raw import RawObservations
from active_il.errors import InputError
from active_il.imitation.returns import Episode
from active_il.teachers.teacher import Question


class Transition(NamedTuple):
    """A step of every environment, with nothing normalised.

    :param terminated: whether the episode ended otherwise than by a time limit
    :param life_lost: on Atari; nothing is bootstrapped across it
    """

    obs: Obs
    masks: np.ndarray | None
    rewards: np.ndarray
    next_obs: Obs
    next_masks: np.ndarray | None
    terminated: np.ndarray
    life_lost: np.ndarray
    episodes: list[Episode]


class Rollout:
    """`obs`, `masks` and `infos` are those of the state that each environment is in."""

    def __init__(self, env: VecEnv) -> None:
        self.env, self.reader = env, RawObservations(env)
        self.obs: Obs = None
        self.masks: np.ndarray | None = None
        self.infos: list[dict[str, Any]] = []
        self._scores, self._advised, self._began = np.zeros((3, env.num_envs))  # of each episode
        self._steps = 0

    def start(self, obs: Obs) -> None:
        """:param obs: what `env.reset()` has just returned"""
        self.obs = _finite(self.reader.reset(obs))
        self.masks = read_masks(self.env) if has_masks(self.env) else None
        self.infos = list(self.env.unwrapped.reset_infos)
        self._scores[:], self._advised[:], self._began[:] = 0, 0, self._steps

    def question(self, env: int) -> Question:
        mask = None if self.masks is None else self.masks[env]
        return Question(take(self.obs, env), mask, self.infos[env], env)

    def advance(
        self,
        obs: Obs,
        rewards: np.ndarray,
        dones: np.ndarray,
        infos: list[dict[str, Any]],
        advised: np.ndarray,
    ) -> Transition:
        """Takes what `env.step()` has just returned, and which of its actions were advised."""
        before, masks, ended = self.obs, self.masks, dones.nonzero()[0].tolist()
        obs, next_obs, rewards = self.reader.step(obs, rewards, dones, infos)
        if not is_finite(rewards):
            raise InputError(f"the environment gave the rewards {rewards}; they must be finite")
        self.obs, self.infos = _finite(obs), list(infos)
        self.masks = None if masks is None else read_masks(self.env)
        self._scores += rewards
        self._advised += advised
        self._steps += 1
        terminated, episodes = dones.copy(), []
        for env in ended:
            terminated[env] = not infos[env].get("TimeLimit.truncated", False)
            self.infos[env] = self.env.unwrapped.reset_infos[env]
            length, helped = int(self._steps - self._began[env]), int(self._advised[env])
            episodes.append(Episode(env, float(self._scores[env]), length, helped))
            self._scores[env], self._advised[env], self._began[env] = 0, 0, self._steps
        life_lost = np.array([info.get("life_lost", False) for info in infos], bool)
        next_masks = None if self.masks is None else self.masks & ~dones[:, None]
        next_obs = _finite(next_obs) if ended else next_obs
        return Transition(
            before, masks, rewards, next_obs, next_masks, terminated, life_lost, episodes
        )


def _finite(obs: Obs) -> Obs:
    if not is_finite(obs):
        raise InputError(
            "the environment gave an observation with NaN or infinity in it, which would ruin the "
            "network; mend the environment, or clip its observations in a wrapper"
        )
    return obs
