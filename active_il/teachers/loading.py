"""Turns whatever a user names as a teacher into an `Advisor`."""

import os
from collections.abc import Callable
from dataclasses import replace
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from active_il.envs.adapt import match_layout
from active_il.envs.make import check_spaces, make_env
from active_il.envs.observations import Obs, batch_length, map_obs, take
from active_il.envs.tasks import import_named
from active_il.errors import InputError, unknown
from active_il.maths.choice import random_allowed
from active_il.teachers.agents import Agent, agent_from_file, agent_from_model
from active_il.teachers.locate import BUNDLED, KEYWORDS, is_file_spec, locate
from active_il.teachers.teacher import Advisor, Request, Teacher


def load_teacher(source: Any, env: Any, *, device: str = "cpu", seed: int | None = None) -> Advisor:
    """A greedy function from one observation of `env` to an action.

    :param source: a checkpoint, a run or RL Zoo folder, a bundled name, `hf:owner/repo`,
        `module:function`, `random`, `human`, `oracle`, an SB3 model, a function or a `Teacher`
    :param env: the student's environment, a VecEnv or a task name; the teacher must fit it
    :param seed: seeds the `random` teacher and any noise
    """
    env = make_env(env) if isinstance(env, str) else env
    check_spaces(env)
    if isinstance(source, Teacher):
        advisor = load_teacher(source.source, env, device=device, seed=seed)
        advisor = replace(advisor, name=source.name or advisor.name)
        return (
            _with_noise(advisor, source.noise, env.action_space, seed) if source.noise else advisor
        )
    if isinstance(source, Advisor):
        return source
    if isinstance(source, BaseAlgorithm | BasePolicy):
        return _fitted(agent_from_model(source), type(source).__name__, env)
    if isinstance(source, str | os.PathLike):
        return _from_spec(os.fspath(source), env, device, seed)
    if hasattr(source, "predict"):
        return _from_function(lambda obs: source.predict(obs)[0], type(source).__name__)
    if callable(source):
        return _from_function(source, getattr(source, "__name__", type(source).__name__))
    raise InputError(f"a teacher is a path, a name, a model or a function, not {source!r}")


def _from_spec(spec: str, env: Any, device: str, seed: int | None) -> Advisor:
    if spec == "random":
        return Advisor(spec, _random_actions(env.action_space, np.random.default_rng(seed)))
    if spec == "human":
        from active_il.teachers.human import human_advisor

        return human_advisor(env)
    if spec == "oracle":
        from active_il.teachers.oracle import oracle_advisor

        return oracle_advisor(env)
    if spec in BUNDLED:
        return _fitted(
            agent_from_file(Path(str(files(__package__) / "bundled" / f"{spec}.zip")), device),
            spec,
            env,
        )
    if is_file_spec(spec) or spec.startswith("hf:"):
        file, statistics = locate(spec)
        return _fitted(agent_from_file(file, device, statistics), spec, env)
    module, colon, attribute = spec.partition(":")
    if colon and attribute.isidentifier():
        function = getattr(import_named(module, f"teacher {spec!r}"), attribute, None)
        if function is None or isinstance(function, str):
            raise InputError(
                f"teacher {spec!r}: the module {module!r} has no function {attribute!r}"
            )
        return replace(load_teacher(function, env, device=device, seed=seed), name=spec)
    if spec.isalpha():
        raise InputError(f"no file {spec!r}, and {unknown('teacher', spec, BUNDLED + KEYWORDS)}")
    raise InputError(f"teacher {spec} does not exist; give a checkpoint file or a run folder")


def _fitted(agent: Agent, name: str, env: Any) -> Advisor:
    """Check an agent against the environment, and show it observations in its own layout."""
    if agent.n_actions != env.action_space.n:
        raise InputError(
            f"teacher {name!r} chooses among {agent.n_actions} actions, but the environment has "
            f"{env.action_space.n}; use a teacher trained on this task"
        )
    convert = match_layout(env.observation_space, agent.observation_space, f"teacher {name!r}")
    start = int(env.action_space.start)
    return Advisor(name, lambda obs, masks: agent.act(convert(obs), masks) + start)


def _from_function(function: Callable[[Obs], Any], name: str) -> Advisor:
    def act(obs: Obs, masks: np.ndarray | None) -> list[Any]:
        return [function(take(map_obs(np.copy, obs), i)) for i in range(batch_length(obs))]

    return Advisor(name, act, batched=False)


def _random_actions(
    space: spaces.Discrete, rng: np.random.Generator
) -> Callable[[Obs, np.ndarray | None], np.ndarray]:
    def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
        return random_allowed(rng, (batch_length(obs), int(space.n)), masks) + space.start

    return act


def _with_noise(
    advisor: Advisor, noise: float, space: spaces.Discrete, seed: int | None
) -> Advisor:
    rng = np.random.default_rng(seed)
    at_random = _random_actions(space, rng)

    def act(obs: Obs, masks: np.ndarray | None) -> list[Any]:
        pairs = zip(advisor.act(obs, masks), at_random(obs, masks), strict=True)
        return [random if rng.random() < noise else answer for answer, random in pairs]

    def look(request: Request) -> Any:
        assert advisor.look is not None
        answer = advisor.look(request)
        keep = answer is None or rng.random() >= noise
        return answer if keep else space.start + rng.integers(space.n)

    return replace(advisor, act=act, look=advisor.look and look)
