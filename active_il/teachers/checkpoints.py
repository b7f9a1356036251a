"""Trained agents as teachers: finds one, and fits it to the student's environment."""

import hashlib
import os
from collections.abc import Callable
from dataclasses import dataclass
from importlib.resources import files
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from active_il.envs.adapt import match_layout
from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.errors import InputError
from active_il.teachers.agents import agent_from_file, agent_from_model
from active_il.teachers.locate import BUNDLED, is_file_spec, locate


@dataclass(frozen=True)
class Checkpoint:
    """A trained agent, fitted to one environment.

    :param act: maps a batch of observations, and its action masks or None, to a batch of actions
    :param identity: a fingerprint of the weights, whatever the path or name
    """

    act: Callable[[Obs, np.ndarray | None], np.ndarray]
    identity: str


def is_checkpoint(source: Any) -> bool:
    """Whether `load_checkpoint` takes this source."""
    if isinstance(source, str | os.PathLike):
        spec = os.fspath(source)
        return spec in BUNDLED or spec.startswith("hf:") or is_file_spec(spec)
    return isinstance(source, BaseAlgorithm | BasePolicy)


def load_checkpoint(
    source: Any, name: str, env: Any, *, device: str = "cpu", view: Obs | None = None
) -> Checkpoint:
    """The agent in a file, a folder, a Hub repository or a live SB3 model or policy.

    :param name: what messages call it
    :param env: the student's environment or VecEnv, of which only the spaces are used
    :param view: a sample of what the teacher will be shown, if not the student's observations
    """
    if isinstance(source, BaseAlgorithm | BasePolicy):
        agent = agent_from_model(source)
        policy = source if isinstance(source, BasePolicy) else source.policy
        content = b"".join(w.cpu().numpy().tobytes() for w in policy.state_dict().values())
    else:
        spec = os.fspath(source)
        bundled = Path(str(files(__package__) / "bundled" / f"{spec}.zip"))
        file, statistics = (bundled, None) if spec in BUNDLED else locate(spec)
        agent, content = agent_from_file(file, device, statistics), file.read_bytes()
    if agent.n_actions != env.action_space.n:
        raise InputError(
            f"teacher {name!r} chooses among {agent.n_actions} actions, but the environment has "
            f"{env.action_space.n}; use a teacher trained on this task"
        )
    given = env.observation_space
    if view is not None:
        parts = {key: spaces.Box(-np.inf, np.inf, np.shape(x)) for key, x in leaves(view).items()}
        given = spaces.Dict(parts) if isinstance(view, dict) else from_leaves(parts)
    convert = match_layout(given, agent.observation_space, f"teacher {name!r}")
    start = int(env.action_space.start)
    return Checkpoint(
        lambda obs, masks: agent.act(convert(obs), masks) + start,
        hashlib.sha256(content).hexdigest()[:16],
    )
