"""Trained agents as teachers: finds one, and fits it to the student's environment."""

import os
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from active_il.envs.adapt import match_layout, space_like
from active_il.envs.observations import Obs, describe
from active_il.errors import InputError
from active_il.teachers.agents import (
    Agent,
    agent_from_file,
    agent_from_model,
    digest,
    uncompiled_module,
)
from active_il.teachers.fit import check_actions, check_gym_normalization, has_time_feature
from active_il.teachers.locate import BUNDLED, find, is_file_spec
from active_il.teachers.pairing import (
    given_statistics,
    missing_statistics,
    statistics_of_file,
    statistics_of_model,
)
from active_il.teachers.statistics import Statistics, normalize, raw_space, statistics_of
from active_il.teachers.trial import lost_statistics
from active_il.teachers.zoo import TIME_FEATURE, declared_wrappers


@dataclass(frozen=True)
class Checkpoint:
    """A trained agent, fitted to one environment.

    :param act: maps a batch of observations, and its action masks or None, to a batch of actions
    :param identity: a fingerprint of the weights and statistics, whatever the path or name
    """

    act: Callable[[Obs, np.ndarray | None], np.ndarray]
    identity: str


def is_checkpoint(source: Any) -> bool:
    """Whether `load_checkpoint` takes this source."""
    if isinstance(source, str | os.PathLike):
        spec = os.fspath(source)
        return spec in BUNDLED or spec.startswith("hf:") or is_file_spec(spec)
    return isinstance(uncompiled_module(source), BaseAlgorithm | BasePolicy)


def fingerprint(spec: str, statistics: Any = None) -> str | None:
    """The identity of a checkpoint on this machine's disk, or None for any other teacher."""
    if spec not in BUNDLED and not is_file_spec(spec):
        return None
    agent, statistics, _ = _open(spec, spec, "cpu", statistics)
    return _identity(agent, statistics)


def load_checkpoint(
    source: Any,
    name: str,
    env: Any,
    *,
    device: str = "cpu",
    view: Obs | None = None,
    statistics: Any = None,
) -> Checkpoint:
    """The agent in a file, a folder, a Hub repository or a live SB3 model or policy.

    :param name: what messages call it
    :param env: the student's environment or VecEnv. It is never stepped or reset.
    :param view: a sample of what the teacher will be shown, if not the student's observations
    :param statistics: the path of its VecNormalize file, a VecNormalize, or False if it needs none
    """
    stated = statistics is not None
    agent, statistics, wrappers = _open(source, name, device, statistics)
    check_actions(agent.action_space, env.action_space, name)
    wanted = raw_space(agent.observation_space, statistics or {})
    if view is None:
        given = raw_space(env.observation_space, statistics_of(env))
    else:
        given = space_like(view, wanted)
    try:
        convert = match_layout(given, wanted, f"teacher {name!r}")
    except InputError as error:
        wrappers = wrappers or [TIME_FEATURE] * has_time_feature(wanted, given)
        if not wrappers:
            raise
        raise InputError(
            f"{error}. It was trained under {' and '.join(wrappers)}: wrap the student's "
            "environment in the same way (on the command line, with --wrapper)"
        ) from None
    if view is None and not stated:
        check_gym_normalization(agent, bool(statistics), env, name)
    space = env.action_space

    def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
        actions = agent.act(normalize(convert(obs), statistics or {}), masks)
        if isinstance(space, spaces.Box):
            return np.clip(actions.astype(space.dtype), space.low, space.high)
        return actions + space.start

    history = agent.history
    if statistics is None and (history.steps or history.wrapped or history.family is None):
        playable = view is None and describe(given) == describe(wanted)
        if lost_statistics(act, history, env, name) if playable else history.wrapped:
            sure = "was" if history.wrapped else "seems to have been"
            raise missing_statistics(name, f"{sure} trained under VecNormalize")
    return Checkpoint(act, _identity(agent, statistics))


def _open(
    source: Any, name: str, device: str, given: Any
) -> tuple[Agent, Statistics | None, list[str]]:
    """An agent, its statistics (None if it may have lost them), and the wrappers it declares."""
    if isinstance(source, str | os.PathLike):
        found = find(os.fspath(source))
        agent = agent_from_file(found.model, device)
        wrappers = declared_wrappers(found.config) if found.config else []
        if given is None:
            return agent, statistics_of_file(found, agent, name), wrappers
        return agent, given_statistics(given, agent), wrappers
    agent = agent_from_model(source)
    if given is None:
        return agent, statistics_of_model(source, agent, name), []
    return agent, given_statistics(given, agent), []


def _identity(agent: Agent, statistics: Statistics | None) -> str:
    return digest({"weights": agent.digest, "statistics": statistics or {}})
