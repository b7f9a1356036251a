"""Checks an environment that a user built, and adapts it for the learners where that is safe."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import FilterObservation
from stable_baselines3.common.vec_env import VecEnv

from active_il.envs.observations import leaves
from active_il.errors import InputError

_ARRAYS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def prepare_env(env: Any, name: str = "the environment") -> Any:
    """The environment without the text parts of its observations, or an InputError."""
    if isinstance(env, gym.vector.VectorEnv):
        raise InputError(
            "Gymnasium's vector environments (gymnasium.make_vec) are not SB3's VecEnvs; use "
            "active_il.make_env(id, n_envs) or stable_baselines3.common.env_util.make_vec_env"
        )
    if not isinstance(env, gym.Env | VecEnv):
        raise InputError(f"env must be a task's name, a gymnasium.Env or a VecEnv, not {env!r}")
    env = without_text(env) if isinstance(env, gym.Env) else env
    check_spaces(env, name)
    return env


def without_text(env: gym.Env) -> gym.Env:
    """Drops the parts of a Dict observation that are text, such as MiniGrid's mission."""
    parts = leaves(env.observation_space)
    kept = [key for key, part in parts.items() if not _is_text(part)]
    return FilterObservation(env, kept) if 0 < len(kept) < len(parts) else env


def check_spaces(env: gym.Env | VecEnv, name: str = "the environment") -> None:
    """Refuse the spaces that no learner takes."""
    actions = env.action_space
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        raise InputError(
            f"{name} has actions {actions}; only Discrete and Box ones are supported, so number "
            "the combinations in a gymnasium.ActionWrapper"
        )
    if isinstance(actions, spaces.Box) and not (actions.is_bounded() and actions.dtype.kind == "f"):
        raise InputError(
            f"{name} has actions {actions}; Box actions must be floats with finite bounds"
        )
    parts = leaves(env.observation_space)
    arrays = [key for key, part in parts.items() if isinstance(part, _ARRAYS)]
    for key in (key for key in parts if key not in arrays):
        what = f"{type(parts[key]).__name__} observations" + (f" under {key!r}" if key else "")
        if not _is_text(parts[key]) and _flattens(env.observation_space):
            fix = "wrap it in gymnasium.wrappers.FlattenObservation"
        elif arrays:
            fix = f"wrap each environment in gymnasium.wrappers.FilterObservation(env, {arrays})"
        else:
            fix = "turn them into arrays in a gymnasium.ObservationWrapper"
        raise InputError(f"{name} has {what}, which are not supported; {fix}")


def _is_text(space: spaces.Space) -> bool:
    return space.dtype is not None and np.dtype(space.dtype).kind in "US"


def _flattens(space: spaces.Space) -> bool:
    try:
        return isinstance(spaces.flatten_space(space), spaces.Box)
    except NotImplementedError, ValueError:
        return False
