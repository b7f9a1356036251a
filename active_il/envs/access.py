"""Runs a function, such as a teacher, beside each environment, in whichever process that lives."""

import sys
import uuid
from collections.abc import Callable
from functools import partial
from typing import Any

import cloudpickle
import gymnasium as gym
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnv

from active_il.errors import InputError, RemoteError


def beside_each(env: gym.Env | VecEnv, function: Callable[..., Any], name: str) -> list[Callable]:
    """For each environment, `function` with that environment as its first argument.

    Under SubprocVecEnv a copy of the function goes to each worker, and keeps its state there.
    """
    base = env.unwrapped if isinstance(env, VecEnv) else None
    if base is None or isinstance(base, DummyVecEnv):
        return [partial(function, each) for each in ([env] if base is None else base.envs)]
    if not isinstance(base, SubprocVecEnv):
        raise InputError(
            f"{name} needs the environment, which a {type(base).__name__} keeps out of reach; "
            "use make_env(task, privileged=True), a DummyVecEnv or a SubprocVecEnv"
        )
    try:
        guest = _Guest(cloudpickle.dumps(function))
    except Exception as error:
        raise InputError(
            f"{name} needs the environment, so it must be sent to SubprocVecEnv's workers, but it "
            f"cannot be pickled ({error}); use a DummyVecEnv, or give what it needs by observe="
        ) from error
    base.set_attr(key := f"active_il_{uuid.uuid4().hex}", guest)
    return [partial(_call_guest, base, key, index) for index in range(base.num_envs)]


def _call_guest(env: SubprocVecEnv, key: str, index: int, *args: Any) -> Any:
    result, problem = env.env_method(key, cloudpickle.dumps(args), indices=index)[0]
    if problem is not None:
        raise RemoteError(*problem)
    return cloudpickle.loads(result)


class _Guest:
    """Lives in a worker. It lets no exception out, as that would end the worker."""

    def __init__(self, pickled: bytes) -> None:
        self._pickled = pickled
        self._function: Callable[..., Any] | None = None

    def __call__(self, args: bytes) -> tuple[bytes, tuple[str, str] | None]:
        # SB3's worker calls an attribute of its environment, but has no way to hand that over.
        env = sys._getframe(1).f_locals["env"]
        try:
            self._function = self._function or cloudpickle.loads(self._pickled)
            return cloudpickle.dumps(self._function(env, *cloudpickle.loads(args))), None
        except Exception as error:
            return b"", (type(error).__name__, str(error))
