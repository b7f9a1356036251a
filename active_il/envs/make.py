"""Builds environments from task names, and reads what learners need to know about one."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import load_env_creator
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from active_il.envs.atari import AtariVecEnv
from active_il.envs.observations import space_to_data
from active_il.envs.tasks import get_task
from active_il.errors import InputError, check_number

_CLASSIC_ACTIONS = {
    "CartPole": ["LEFT", "RIGHT"],
    "MountainCar": ["LEFT", "NOOP", "RIGHT"],
    "Acrobot": ["LEFT", "NOOP", "RIGHT"],
}


def make_env(
    task: str, n_envs: int | None = None, seed: int | None = None, **kwargs: Any
) -> VecEnv:
    """An SB3 VecEnv for a task name or Gymnasium id. It has one environment unless told."""
    n_envs = 1 if n_envs is None else n_envs
    check_number("n_envs", n_envs, 1, 1024, whole=True)
    atari = get_task(task).atari
    env: VecEnv
    if atari is None:
        env = DummyVecEnv([lambda: Monitor(make_gym_env(task, **kwargs))] * n_envs)
    else:
        try:
            env = AtariVecEnv(int(n_envs), **(atari | kwargs))
        except (TypeError, gym.error.Error) as error:
            raise InputError(f"cannot make {task} with {kwargs}: {error}") from error
    if seed is not None:
        env.seed(int(seed))
    return env


def make_gym_env(task: str, **kwargs: Any) -> gym.Env:
    """One plain environment, able to draw itself if it can."""
    spec = gym.registry[get_task(task).env_id]
    try:
        maker = spec.entry_point
        metadata = getattr(
            load_env_creator(maker) if isinstance(maker, str) else maker, "metadata", {}
        )
        if isinstance(metadata, dict) and "rgb_array" in metadata.get("render_modes", ()):
            kwargs.setdefault("render_mode", "rgb_array")
        env = gym.make(spec, **kwargs)
    except (TypeError, ImportError, gym.error.Error) as error:
        raise InputError(f"cannot make {task}: {error}") from error
    check_spaces(env, task)
    return env


def single_env(env: str | gym.Env | VecEnv) -> gym.Env:
    """A plain environment from a task name, from itself or from a DummyVecEnv of one."""
    if isinstance(env, DummyVecEnv) and env.num_envs == 1:
        env = env.envs[0]
    if isinstance(env, VecEnv):
        raise InputError("EfD steps one plain environment; pass an id or a gymnasium.Env")
    env = make_gym_env(env) if isinstance(env, str) else env
    check_spaces(env)
    return env


def check_spaces(env: gym.Env | VecEnv, name: str = "the environment") -> None:
    if not isinstance(env.action_space, spaces.Discrete):
        raise InputError(f"{name} has actions {env.action_space}; only Discrete ones are supported")
    space_to_data(env.observation_space)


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


def read_masks(env: gym.Env | VecEnv, *, may_be_empty: bool = False) -> np.ndarray:
    """The allowed actions of each environment, from its `action_masks()`."""
    masks = np.array(call_method(env, "action_masks"), bool)
    if masks.shape[1:] != (env.action_space.n,):  # type: ignore[attr-defined]
        raise InputError(f"action_masks() must give one flag for each action, not {masks[0]}")
    if not (may_be_empty or masks.any(axis=1).all()):
        raise InputError("action_masks() allows no action; allow one, or end the episode")
    return masks


def stack_depth(env: VecEnv) -> int:
    """How many frames each observation stacks, or 1."""
    layer: Any = env
    while layer is not None:
        if isinstance(layer, AtariVecEnv):
            return layer.n_stack
        if isinstance(layer, VecFrameStack):
            return next(iter(_stacks(layer.stacked_obs))).n_stack
        layer = vars(layer).get("venv")
    return attribute_of(env, "stack_size", 1)


def _stacks(stacked: Any) -> Any:
    return getattr(stacked, "sub_stacked_observations", {"": stacked}).values()


def check_drawable(env: Any) -> None:
    if env.render_mode != "rgb_array":
        raise InputError('the environment cannot be shown; make it with render_mode="rgb_array"')


def picture_of(env: Any, index: int) -> np.ndarray:
    """What one environment looks like now, as RGB."""
    check_drawable(env)
    if isinstance(env.unwrapped, AtariVecEnv):
        return env.unwrapped.get_images()[index]
    return np.asarray(call_method(env, "render", index=index)[0])


def action_names(env: Any) -> list[str]:
    """The environment's `action_names` or Atari's, or else each action's number."""
    if names := attribute_of(env, "action_names"):
        return list(names)
    if has_attribute(env, "get_action_meanings"):
        return call_method(env, "get_action_meanings", index=0)[0]
    first, count = env.action_space.start, env.action_space.n
    known = _CLASSIC_ACTIONS.get(getattr(attribute_of(env, "spec"), "name", ""), [])
    return known if len(known) == count else [f"action {first + i}" for i in range(count)]


def is_atari(env: VecEnv) -> bool:
    return env.has_attr("ale")
