"""Gives a VecEnv's observations and rewards as they would be with no VecNormalize in it."""

from typing import Any, NamedTuple

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack, VecNormalize
from stable_baselines3.common.vec_env.stacked_observations import StackedObservations

from active_il.envs.attributes import vec_layers
from active_il.envs.observations import Obs, from_leaves, leaves, map_obs
from active_il.errors import InputError

_FIX = "make one VecNormalize the outermost wrapper that changes observations"


class RawStep(NamedTuple):
    """`next_obs` is `obs`, except that a finished episode's row is its true last observation."""

    obs: Obs
    next_obs: Obs
    rewards: np.ndarray


class RawObservations:
    """Teachers, logs and the replay get raw observations, and the network normalised ones.

    Frame stacks outside a VecNormalize hold frames scaled by older statistics, so this keeps
    stacks of its own. It must be shown every reset and every step.
    """

    def __init__(self, env: VecEnv) -> None:
        layers = list(vec_layers(env))
        normalizers = [layer for layer in layers if isinstance(layer, VecNormalize)]
        scaling = [layer for layer in normalizers if layer.norm_obs]
        if len(scaling) > 1:
            raise InputError(f"observations pass through more than one VecNormalize; {_FIX}")
        self._rewarding = [layer for layer in normalizers[::-1] if layer.norm_reward]
        self._normalizer = scaling[0] if scaling else None
        self._parts: dict[str, _Part] = {}
        if self._normalizer is None:
            return
        outside = layers[: layers.index(self._normalizer)]
        stacks = [layer for layer in outside if isinstance(layer, VecFrameStack)]
        for key in leaves(self._normalizer.obs_rms):
            part = self._parts[key] = _Part(self._normalizer, key, stacks[0] if stacks else None)
            if part.shape != getattr(leaves(env.observation_space).get(key), "shape", None):
                raise InputError(f"a wrapper outside VecNormalize reshapes observations; {_FIX}")

    def reset(self, obs: Obs) -> Obs:
        """The raw form of what `env.reset()` has just returned."""
        if not self._parts:
            return map_obs(np.copy, obs)  # VecFrameStack overwrites what it returns
        raw = from_leaves(leaves(obs) | {key: part.reset() for key, part in self._parts.items()})
        for key, scaled in leaves(self.normalize(raw)).items():
            if not np.allclose(scaled, leaves(obs)[key], atol=1e-4, equal_nan=True):
                raise InputError(f"a wrapper outside VecNormalize changes observations; {_FIX}")
        return raw

    def step(
        self, obs: Obs, rewards: np.ndarray, dones: np.ndarray, infos: list[dict[str, Any]]
    ) -> RawStep:
        """The raw form of what `env.step()` has just returned."""
        if self._rewarding:
            rewards = self._rewarding[0].get_original_reward()
        endings = {
            i: dict(leaves(infos[i]["terminal_observation"]))
            for i in dones.nonzero()[0].tolist()
            if infos[i].get("terminal_observation") is not None
        }
        if self._parts:
            raw = {key: part.step(dones, endings) for key, part in self._parts.items()}
            obs = from_leaves(leaves(obs) | raw)
        next_obs = map_obs(np.copy, obs) if endings else obs
        for i, last in endings.items():
            for key, array in leaves(next_obs).items():
                array[i] = last[key]
        return RawStep(obs, next_obs, rewards)

    def normalize(self, raw: Obs) -> Obs:
        """A raw batch as the network must see it, by the present statistics."""
        if not self._parts:
            return raw
        given = leaves(raw)
        return from_leaves(given | {k: part.normalize(given[k]) for k, part in self._parts.items()})

    def normalize_rewards(self, rewards: np.ndarray) -> np.ndarray:
        for normalizer in self._rewarding:
            rewards = normalizer.normalize_reward(rewards)
        return rewards


class _Part:
    """One normalised array. It is of floats, so VecTransposeImage leaves it alone."""

    def __init__(self, normalizer: VecNormalize, key: str, stack: VecFrameStack | None) -> None:
        self.normalizer, self.key = normalizer, key
        space: spaces.Box = leaves(normalizer.observation_space)[key]
        self.shape, self.stack = space.shape, None
        if stack is not None:
            theirs = stack.stacked_obs.sub_stacked_observations[key] if key else stack.stacked_obs
            order = "first" if theirs.channels_first else "last"
            self.stack = StackedObservations(stack.num_envs, theirs.n_stack, space, order)
            self.shape = self.stack.stacked_shape

    def reset(self) -> np.ndarray:
        frames = leaves(self.normalizer.get_original_obs())[self.key]
        return frames if self.stack is None else self.stack.reset(frames).copy()

    def step(self, dones: np.ndarray, endings: dict[int, dict[str, Any]]) -> np.ndarray:
        """Also makes its own key of each of `endings` raw."""
        frames = leaves(self.normalizer.get_original_obs())[self.key]
        infos: list[dict[str, Any]] = [{} for _ in dones]
        for i, last in endings.items():
            # SB3 keeps no raw copy of a last observation, so what was clipped stays clipped.
            newest = self._split(last[self.key][None])[-1][0]
            frame = self.normalizer._unnormalize_obs(newest, self._statistics)
            infos[i]["terminal_observation"] = frame if frames.dtype.kind == "f" else frame.round()
        if self.stack is not None:
            frames, infos = self.stack.update(frames, dones, infos)
        for i, last in endings.items():
            last[self.key] = infos[i]["terminal_observation"]
        return frames

    def normalize(self, batch: np.ndarray) -> np.ndarray:
        frames = self._split(batch)
        scaled = [self.normalizer._normalize_obs(frame, self._statistics) for frame in frames]
        if self.stack is None:
            return scaled[0].astype(np.float32)
        # Before an episode's start the stack is padded with zeros, which are never scaled.
        padding = np.ones(len(batch), bool)
        for frame, result in zip(frames[:-1], scaled, strict=False):
            padding &= ~frame.reshape(len(batch), -1).any(axis=1)
            result[padding] = 0
        return np.concatenate(scaled, self.stack.stack_dimension, dtype=np.float32)

    @property
    def _statistics(self) -> Any:
        return leaves(self.normalizer.obs_rms)[self.key]

    def _split(self, batch: np.ndarray) -> list[np.ndarray]:
        if self.stack is None:
            return [batch]
        return np.split(batch, self.stack.n_stack, self.stack.stack_dimension)
