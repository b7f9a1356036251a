"""Reads action masks, wherever and in whatever form an environment gives them."""

import sys
from typing import Any
from weakref import WeakKeyDictionary

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from active_il.envs.access import beside_each
from active_il.envs.attributes import vec_layers
from active_il.errors import InputError

_NAME = "action_masks"
_HAS_METHOD: WeakKeyDictionary[VecEnv, bool] = WeakKeyDictionary()


def has_masks(env: gym.Env | VecEnv) -> bool:
    """Whether the environment, a wrapper or a VecEnv has `action_masks`. Ask after a reset."""
    if not isinstance(env.action_space, spaces.Discrete):
        return False
    if not isinstance(env, VecEnv):
        return _defines(env) or (isinstance(env, gym.Wrapper) and has_masks(env.env))
    *_, base = layers = list(vec_layers(env))
    if any(map(_defines, layers)):
        return True
    return has_masks(base.envs[0]) if isinstance(base, DummyVecEnv) else env.has_attr(_NAME)


def read_masks(env: gym.Env | VecEnv, *, may_be_empty: bool = False) -> np.ndarray:
    """The allowed actions as booleans, a row for each environment. The outermost masks count."""
    n_envs = env.num_envs if isinstance(env, VecEnv) else 1
    masks = as_masks(_given_masks(env), n_envs, int(env.action_space.n))  # type: ignore[attr-defined]
    if not (may_be_empty or masks.any(axis=1).all()):
        raise InputError("action_masks() allows no action; allow one, or end the episode")
    return masks


def masks_of_evaluation() -> np.ndarray | None:
    """For `predict`: SB3's evaluate_policy, and so its EvalCallback, cannot pass masks on."""
    caller = sys._getframe(2)
    if caller.f_code is evaluate_policy.__code__ and has_masks(env := caller.f_locals["env"]):
        return read_masks(env)
    return None


def as_masks(given: Any, rows: int, n_actions: int) -> np.ndarray:
    """Flags in any container as booleans of shape (rows, n_actions). One row serves for all."""
    try:
        flags = np.array(_untensored(given))
    except ValueError:  # rows of several lengths
        flags = np.empty(0)
    fits = flags.size in (n_actions, rows * n_actions) and n_actions in (*flags.shape, flags.size)
    if not fits or (flags.dtype != bool and not np.isin(flags, (0, 1)).all()):
        raise InputError(
            f"action_masks must give one flag for each of the {n_actions} actions, true or 1 "
            f"where it is allowed and false or 0 where it is not; it gave {str(given)[:200]}"
        )
    masks = flags.astype(bool, copy=False).reshape(-1, n_actions)
    return masks if len(masks) == rows else masks.repeat(rows, axis=0)


class InfoMask(gym.Wrapper):
    """Offers `info["action_mask"]`, which Gymnasium's Taxi gives, as `action_masks()`."""

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        self._mask = info["action_mask"]
        return obs, info

    def step(self, action: Any) -> Any:
        result = self.env.step(action)
        self._mask = result[-1]["action_mask"]
        return result

    def action_masks(self) -> Any:
        return self._mask


def _defines(layer: object) -> bool:
    """Without running a property, and without a wrapper's forwarding to what it wraps."""
    return _NAME in vars(layer) or hasattr(type(layer), _NAME)


def _given_masks(env: gym.Env | VecEnv) -> Any:
    if not isinstance(env, VecEnv):
        return _called(env.get_wrapper_attr(_NAME))
    for layer in vec_layers(env):
        if _defines(layer):
            return _called(getattr(layer, _NAME))
    if isinstance(layer, DummyVecEnv):
        return [_called(masks) for masks in env.get_attr(_NAME)]
    if isinstance(layer, SubprocVecEnv) and layer not in _HAS_METHOD:
        # A worker dies of calling an array, and of sending a method that cannot be pickled.
        _HAS_METHOD[layer] = beside_each(layer, _has_method, _NAME)[0]()
    return env.env_method(_NAME) if _HAS_METHOD.get(layer, True) else env.get_attr(_NAME)


def _has_method(env: gym.Env) -> bool:
    return callable(env.get_wrapper_attr(_NAME))


def _called(masks: Any) -> Any:
    return masks() if callable(masks) else masks


def _untensored(given: Any) -> Any:
    if isinstance(given, list | tuple):
        return [_untensored(item) for item in given]
    return given.detach().cpu().numpy() if hasattr(given, "detach") else given
