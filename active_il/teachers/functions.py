"""Users' own code as a teacher: a function, or an object with state for each environment."""

import inspect
from collections.abc import Callable
from copy import deepcopy
from functools import partial
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.access import beside_each
from active_il.errors import InputError
from active_il.teachers.identity import identity_of
from active_il.teachers.signatures import Wants, answering_method
from active_il.teachers.teacher import Question, Source
from active_il.teachers.threads import awaited, within


class Caller:
    """Calls a user's function, object or class in the way that its signatures ask for.

    A class gets an instance for each environment: a new one for each episode, unless it has
    `reset`. An object with `reset` is copied for each environment but the first.
    """

    def __init__(self, source: Any, name: str) -> None:
        self.source, self.is_class = source, inspect.isclass(source)
        self.method = answering_method(source, name)
        self.making = Wants(source, name, other="env") if self.is_class else None
        self.answering = self._wants(self.method, name, eager=not self.is_class)
        self.resetting = self._wants("reset", name) if hasattr(source, "reset") else None
        self.has_state = self.is_class or self.resetting is not None
        every = [w for w in (self.making, self.answering, self.resetting) if w is not None]
        self.needs_env = any("env" in wants.names for wants in every)
        self.instances: dict[int, Any] = {}

    def _wants(self, method: str | None, name: str, *, eager: bool = False) -> Wants:
        function = self.source if method is None else getattr(self.source, method)
        static = method and isinstance(inspect.getattr_static(self.source, method, 0), staticmethod)
        unbound = self.is_class and inspect.isfunction(function) and not static
        return Wants(function, name, method=unbound, eager=eager)

    def __call__(self, env: Any, index: int, values: dict[str, Any], starting: bool) -> Any:
        values = values | {"env": env}
        if starting or (self.has_state and index not in self.instances):
            self._start(index, values)
        if starting:
            return None
        owner = self.instances.get(index, self.source)
        function = owner if self.method is None else getattr(owner, self.method)
        answer = awaited(self.answering.call(function, values))
        # SB3's `predict` also returns a state.
        return answer[0] if self.method == "predict" and isinstance(answer, tuple) else answer

    def _start(self, index: int, values: dict[str, Any]) -> None:
        if self.making is not None and (self.resetting is None or index not in self.instances):
            self.instances[index] = self.making.call(self.source, values)
        if self.resetting is not None:
            awaited(self.resetting.call(self.instances[index].reset, values))


class FunctionSource(Source):
    """:param timeout: applied here if the code reads the environment, and otherwise by the pool"""

    def __init__(self, source: Any, name: str, env: Any, timeout: float | None = None) -> None:
        self.name, self.identity = name, identity_of(source)
        self._caller = caller = Caller(source, f"teacher {name!r}")
        n_envs = getattr(env, "num_envs", 1)
        if caller.has_state and not caller.is_class:
            caller.instances = {0: source} | {i: _copy_of(source, name) for i in range(1, n_envs)}
        self.uses_env = self.reads_env = caller.needs_env
        self.in_order = caller.resetting is not None
        self._calls: list[Callable[..., Any]] = [partial(caller, None)] * n_envs
        if caller.needs_env:
            self._calls = beside_each(env, partial(within, timeout, caller), f"teacher {name!r}")
        space = env.action_space
        self._no_mask = np.ones(space.n, bool) if isinstance(space, spaces.Discrete) else None

    def prepare(self, question: Question) -> Question:
        return question._replace(obs=deepcopy(question.obs))  # it may scribble on it, or keep it

    def answer(self, question: Question) -> Any:
        return self._call(question, starting=False)

    def start_episode(self, question: Question) -> None:
        if self._caller.has_state:
            self._call(self.prepare(question), starting=True)

    def _call(self, question: Question, *, starting: bool) -> Any:
        mask = self._no_mask if question.mask is None else question.mask
        values = {"obs": question.obs, "info": question.info or {}, "mask": deepcopy(mask)}
        return self._calls[question.env_index](question.env_index, values, starting)


def is_function(source: Any) -> bool:
    return callable(source) or hasattr(source, "predict") or hasattr(source, "reset")


def _copy_of(source: Any, name: str) -> Any:
    try:
        return deepcopy(source)
    except Exception as error:
        raise InputError(
            f"teacher {name!r} has state, so each environment needs a copy, but it cannot be "
            f"copied ({error}); pass its class instead"
        ) from error
