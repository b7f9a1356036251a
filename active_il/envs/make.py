"""Builds environments from task names."""

from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.envs.registration import EnvSpec, load_env_creator
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv

from active_il.envs.atari import AtariVecEnv
from active_il.envs.atari_gym import make_atari
from active_il.envs.atari_settings import atari_settings
from active_il.envs.imports import import_named
from active_il.envs.masks import has_masks, read_masks
from active_il.envs.observations import leaves
from active_il.envs.prepare import prepare_env, without_text
from active_il.envs.tasks import get_task
from active_il.envs.wrappers import Wrapper, apply_wrapper, wrapper_list, wrapper_name
from active_il.errors import InputError, check_number

# The requests that have passed their trial step: evaluation makes the same one many times.
_TRIED: set[str] = set()


def make_env(
    task: str,
    n_envs: int | None = None,
    seed: int | None = None,
    *,
    wrappers: Iterable[Wrapper] = (),
    privileged: bool = False,
    **kwargs: Any,
) -> VecEnv:
    """An SB3 VecEnv for a task name or Gymnasium id. It has one environment unless told.

    :param wrappers: for each environment, innermost first: functions from an environment to an
        environment, or their names as `module:name` or `module:name(key=value, ...)`
    :param privileged: give Atari games as Gymnasium environments, so that a teacher can read
        `env.unwrapped.ale`; other tasks are such already
    :param kwargs: the environment's own arguments
    """
    n_envs = 1 if n_envs is None else n_envs
    check_number("n_envs", n_envs, 1, 1024, whole=True)
    if seed is not None:
        check_number("seed", seed, whole=True)
    wrappers, registered = wrapper_list(wrappers), get_task(task).atari
    atari = None if registered is None else atari_settings(registered, kwargs)
    env: VecEnv
    if atari is not None and atari.runs_natively and not (wrappers or privileged):
        with _blaming(task, [], kwargs):
            env = AtariVecEnv(int(n_envs), atari)
    else:
        env = DummyVecEnv(
            [lambda: Monitor(make_gym_env(task, wrappers=wrappers, **kwargs))] * n_envs
        )
    if seed is not None:
        env.seed(int(seed))
    return env


def make_gym_env(task: str, *, wrappers: Iterable[Wrapper] = (), **kwargs: Any) -> gym.Env:
    """One plain environment, able to draw itself if it can. It takes `make_env`'s arguments."""
    wrappers = wrapper_list(wrappers)
    request = repr((task, wrappers, kwargs))
    # Many a wrong wrapper or argument fails only in `step`, after a teacher has been paid. A copy
    # takes the trial, since wrappers may keep statistics.
    if (wrappers or kwargs.keys() - {"render_mode"}) and request not in _TRIED:
        with closing(_build(task, wrappers, kwargs)) as copy, _blaming(task, wrappers, kwargs):
            _try_a_step(copy)
        _TRIED.add(request)
    return _build(task, wrappers, kwargs)


def single_env(env: str | gym.Env | VecEnv) -> gym.Env:
    """A plain environment with Discrete actions, from a name, itself or a DummyVecEnv of one."""
    if isinstance(env, DummyVecEnv) and env.num_envs == 1:
        env = env.envs[0]
    if isinstance(env, VecEnv):
        raise InputError("EfD steps one plain environment; pass an id or a gymnasium.Env")
    plain = make_gym_env(env) if isinstance(env, str) else prepare_env(env)
    if not isinstance(plain.action_space, spaces.Discrete):
        raise InputError(f"the environment has actions {plain.action_space}; EfD needs Discrete")
    return plain


def _build(task: str, wrappers: list[Wrapper], kwargs: dict[str, Any]) -> gym.Env:
    known = get_task(task)
    with _blaming(task, [], kwargs):
        if known.atari is None:
            spec = gym.registry[known.env_id]
            env = gym.make(spec, **_drawing(spec) | kwargs)
        else:
            env = make_atari(known.env_id, atari_settings(known.atari, kwargs))
    for wrapper in wrappers:
        try:
            env = apply_wrapper(env, wrapper)
        except InputError:
            # MiniGrid's own wrappers may need its mission, and Gymnasium's cannot take it.
            if (plain := without_text(env)) is env:
                raise
            env = apply_wrapper(plain, wrapper)
    return prepare_env(env, task)


def _drawing(spec: EnvSpec) -> dict[str, Any]:
    maker: Any = spec.entry_point
    if isinstance(maker, str):
        import_named(maker.partition(":")[0], spec.id)  # it may lie in the working folder
        maker = load_env_creator(maker)
    metadata = getattr(maker, "metadata", {})
    draws = isinstance(metadata, dict) and "rgb_array" in metadata.get("render_modes", ())
    return {"render_mode": "rgb_array"} if draws else {}


def _try_a_step(env: gym.Env) -> None:
    first, _ = env.reset(seed=0)
    env.action_space.seed(0)
    mask = {"mask": read_masks(env)[0].astype(np.int8)} if has_masks(env) else {}
    second, _, _, _, _ = env.step(env.action_space.sample(**mask))
    for obs in (first, second):
        for key, part in leaves(env.observation_space).items():
            if np.size(leaves(obs)[key]) != np.prod(part.shape):
                raise ValueError(
                    f"it gives observations of shape {np.shape(leaves(obs)[key])}, but its "
                    f"observation_space says {part.shape}"
                )


@contextmanager
def _blaming(task: str, wrappers: list[Wrapper], kwargs: dict[str, Any]) -> Iterator[None]:
    """Whatever an environment raises, as one message that names what the user gave."""
    try:
        yield
    except InputError:
        raise
    except Exception as error:
        given = [f"{key}={value!r}" for key, value in kwargs.items()]
        given += [f"the wrapper {wrapper_name(wrapper)}" for wrapper in wrappers]
        what = f"{task} with {', '.join(given)}" if given else task
        raise InputError(f"cannot make {what}: {type(error).__name__}: {error}") from error
