"""Reads what learners need to know about an environment, through any wrappers."""

from collections.abc import Iterator
from enum import EnumType
from typing import Any

import gymnasium as gym
import numpy as np
from stable_baselines3.common.vec_env import VecEnv, VecFrameStack

from active_il.envs.atari import AtariVecEnv
from active_il.errors import InputError

_CLASSIC_ACTIONS = {
    "CartPole": ["LEFT", "RIGHT"],
    "MountainCar": ["LEFT", "NOOP", "RIGHT"],
    "Acrobot": ["LEFT", "NOOP", "RIGHT"],
    "LunarLander": ["NOOP", "LEFT", "UP", "RIGHT"],
}


def vec_layers(env: VecEnv) -> Iterator[VecEnv]:
    """A VecEnv's wrappers from the outermost in, and last the VecEnv that they wrap."""
    layer: VecEnv | None = env
    while layer is not None:
        yield layer
        layer = vars(layer).get("venv")


def has_attribute(env: gym.Env | VecEnv, name: str) -> bool:
    """Whether the environment or any of its wrappers has it."""
    return env.has_attr(name) if isinstance(env, VecEnv) else env.has_wrapper_attr(name)


def attribute_of(env: gym.Env | VecEnv, name: str, default: Any = None) -> Any:
    if not has_attribute(env, name):
        return default
    return env.get_attr(name, 0)[0] if isinstance(env, VecEnv) else env.get_wrapper_attr(name)


def call_method(env: gym.Env | VecEnv, name: str, *args: Any, index: int | None = None) -> list:
    """A method's result for each environment, or for the one at `index`."""
    if isinstance(env, VecEnv):
        return env.env_method(name, *args, indices=index)
    return [env.get_wrapper_attr(name)(*args)]


def stack_depth(env: VecEnv) -> int:
    """How many frames each observation stacks, or 1."""
    for layer in vec_layers(env):
        if isinstance(layer, VecFrameStack):
            return layer.stacked_obs.n_stack
    return attribute_of(env, "stack_size", 1)


def check_drawable(env: Any) -> None:
    if env.render_mode != "rgb_array":
        raise InputError('the environment cannot be shown; make it with render_mode="rgb_array"')


def picture_of(env: Any, index: int) -> np.ndarray:
    """What one environment looks like now, as RGB bytes."""
    check_drawable(env)
    if isinstance(env.unwrapped, AtariVecEnv):
        return env.unwrapped.get_images()[index]
    picture = np.asarray(call_method(env, "render", index=index)[0])
    if picture.dtype.kind == "f" and picture.max() <= 1:  # as MinAtar draws
        picture = np.rint(picture * 255)
    return picture.astype(np.uint8, copy=False)


def action_names(env: Any) -> list[str]:
    """The environment's `action_names` or Atari's or MiniGrid's, or else each action's number."""
    if names := attribute_of(env, "action_names"):
        return list(names)
    if has_attribute(env, "get_action_meanings"):
        return call_method(env, "get_action_meanings", index=0)[0]
    first, count = env.action_space.start, env.action_space.n
    if isinstance(listed := attribute_of(env, "actions"), EnumType) and len(listed) == count:
        return [name.upper() for name in listed.__members__]
    known = _CLASSIC_ACTIONS.get(getattr(attribute_of(env, "spec"), "name", ""), [])
    return known if len(known) == count else [f"action {first + i}" for i in range(count)]


def is_atari(env: VecEnv) -> bool:
    return env.has_attr("ale")
