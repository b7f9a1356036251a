"""Decides which VecNormalize statistics, if any, belong to an agent."""

import os
from pathlib import Path
from typing import Any

from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from active_il.envs.observations import Obs, describe, leaves
from active_il.errors import InputError
from active_il.networks.stored import rebuilding
from active_il.teachers.agents import Agent
from active_il.teachers.history import History
from active_il.teachers.locate import STATISTICS_NAMES, Found, checkpoints_in
from active_il.teachers.sb3_zip import read_data
from active_il.teachers.statistics import (
    Statistics,
    moments_of,
    read_statistics,
    stack_statistics,
    statistics_of,
)
from active_il.teachers.zoo import declares_statistics

# Each function here returns statistics in the shape of the agent's observations: empty if it needs
# none, and None if it has none and nothing shows whether it needs them.


def given_statistics(given: Any, agent: Agent) -> Statistics:
    """What the user handed over: a path, a VecNormalize, or False for none."""
    if given is False:
        return {}
    if isinstance(given, str | os.PathLike):
        return _fitted(read_statistics(Path(given).expanduser())[0], agent, given)
    if isinstance(given, VecEnv) and (normalizer := unwrap_vec_normalize(given)):
        return _fitted(moments_of(normalizer), agent, "the VecNormalize")
    raise InputError(
        f"statistics must be the path of a vecnormalize.pkl, a VecNormalize or False, not {given!r}"
    )


def statistics_of_model(model: Any, agent: Agent, name: str) -> Statistics | None:
    history, env = agent.history, model.get_env() if isinstance(model, BaseAlgorithm) else None
    if agent.statistics is not None:
        return statistics_of(env) or agent.statistics
    normalizer = None if env is None else unwrap_vec_normalize(env)
    ran_here = history.last is not None and (normalizer is not None or not history.wrapped)
    if env is not None and (ran_here or not history.steps):
        return statistics_of(env)
    normalized = history.normalized(agent.observation_space)
    if normalized is False:
        return {}
    if normalizer is not None:
        moments = leaves(normalizer.obs_rms).values() if normalizer.norm_obs else ()
        if any(part.count < 1 for part in moments):
            raise missing_statistics(name, "has a new VecNormalize that has seen nothing")
        return statistics_of(env)
    if normalized:
        raise missing_statistics(name)
    return None


def statistics_of_file(found: Found, agent: Agent, name: str) -> Statistics | None:
    if agent.statistics is not None:
        return agent.statistics
    history = agent.history
    with rebuilding(found.model):
        normalized = history.normalized(agent.observation_space)
    declared = found.config is not None and declares_statistics(found.config)
    if normalized is False and not declared and history.original is None:
        return {}
    if found.statistics is not None:
        try:
            statistics, last_raw = read_statistics(found.statistics)
        except InputError:
            if normalized is False and not declared:
                return {}
            raise
        if declared or _belong(statistics, last_raw, found, agent, normalized):
            return _fitted(statistics, agent, found.statistics)
    if found.config is not None and declared:
        raise InputError(
            f"teacher {name!r} was trained with normalised observations, but "
            f"{found.config.with_name(STATISTICS_NAMES[0])} is missing; put it back, or the "
            "teacher answers wrongly"
        )
    if normalized:
        raise missing_statistics(name, foreign=found.statistics)
    return None if normalized is None else {}


def missing_statistics(
    name: str, why: str = "was trained under VecNormalize", foreign: Path | None = None
) -> InputError:
    aside = f" ({foreign} belongs to another agent)" if foreign else ""
    return InputError(
        f"teacher {name!r} {why}, and its statistics are missing{aside}, so it would answer "
        "wrongly. Save them beside NAME.zip as NAME_vecnormalize.pkl, or give them as "
        "Teacher(source, statistics='vecnormalize.pkl') or with --statistics. If its observations "
        "were not normalised, say statistics=False or --statistics false"
    )


def _belong(
    statistics: Statistics, last_raw: Obs, found: Found, agent: Agent, normalized: bool | None
) -> bool:
    """Whether the statistics found beside a checkpoint are its own, and not a neighbour's."""
    history = agent.history
    if history.last_saw(last_raw, statistics) or (found.paired and normalized is not False):
        return True
    stacked = stack_statistics(statistics, agent.observation_space)
    if stacked is None or normalized is False or (normalized and not statistics):
        return False
    # Statistics go on changing after an early checkpoint is saved.
    if history.family == "off-policy" and history.last_saw(history.original, statistics, 0.1):
        return True
    assert found.statistics is not None
    owners = (h for h in _histories(found.statistics.parent) if h.last_saw(last_raw, statistics))
    if (owner := next(owners, None)) is None:
        return normalized or history.wrapped or history.last is None or history.odds(stacked) > 0
    if owner.start_time == history.start_time:  # saved during the same call to learn()
        return True
    related = found.model.stem == "best_model" or history.began_as(owner)
    return related and (normalized or history.odds(stacked) > 0)


def _histories(folder: Path) -> list[History]:
    """Those of the folder's latest checkpoints."""
    histories = []
    for file in sorted(checkpoints_in(folder), key=lambda file: file.stat().st_mtime)[-50:]:
        try:
            with rebuilding(file):
                histories.append(History.of(read_data(file)))
        except InputError:
            continue
    return histories


def _fitted(statistics: Statistics, agent: Agent, origin: object) -> Statistics:
    stacked = stack_statistics(statistics, agent.observation_space)
    if stacked is None:
        shapes = ", ".join(f"{key} {s['mean'].shape}".strip() for key, s in statistics.items())
        raise InputError(
            f"{origin} has statistics of shape {shapes}, but the teacher sees "
            f"{describe(agent.observation_space)}; use those that were saved with it"
        )
    return stacked
