"""The table of tasks: what a name means, when it is solved and how long it may take."""

import importlib
import math
from dataclasses import dataclass, field, replace
from typing import Any

import gymnasium as gym

from active_il.errors import InputError, unknown


@dataclass(frozen=True)
class Task:
    """
    :param best_score: the most that an episode's positive rewards can add up to, if known.
        It lets an evaluation stop once it can no longer pass.
    :param atari: the emulator's arguments, for an Atari game seen as pixels
    """

    env_id: str
    threshold: float | None = None
    best_score: float = math.inf
    steps: int = 100_000
    episodes: int = 10_000
    budget: int | None = 200
    eval_every: int = 250
    n_envs: int = 1
    atari: dict[str, Any] | None = field(default=None, compare=False)


ALIASES = {
    "cartpole": "CartPole-v1",
    "pong": "PongNoFrameskip-v4",
    "pong-sticky": "ALE/Pong-v5",
    "gridworld": "active_il/Gridworld-v0",
    "frogger1x": "active_il/Frogger1x-v0",
    "frogger2x": "active_il/Frogger2x-v0",
    "frogger4x": "active_il/Frogger4x-v0",
}

# By Gymnasium id, or by game for Atari. Thresholds are 90% of the best score, as in Schaff et al.
_KNOWN: dict[str, dict[str, Any]] = {
    "CartPole-v1": {"threshold": 450.0, "best_score": 500.0},
    "MountainCar-v0": {"best_score": 0.0},
    "Acrobot-v1": {"best_score": 0.0},
    "pong": {"threshold": 18.9, "best_score": 21.0},
}
_ATARI_DEFAULTS: dict[str, Any] = {
    "steps": 500_000,
    "budget": 4_000,
    "eval_every": 2_500,
    "n_envs": 8,
}
_EMULATOR_KEYS = (
    *("game", "repeat_action_probability"),
    *("full_action_space", "max_num_frames_per_episode"),
)


def get_task(name: str) -> Task:
    """The task for a short name, a Gymnasium id or `module:Id`."""
    module, _, env_id = ALIASES.get(name, name).rpartition(":")
    if module:
        import_named(module, f"task {name!r}")
    if env_id not in gym.registry:
        importlib.import_module("ale_py")  # registers the Atari ids
    if env_id not in gym.registry:
        raise unknown("task", name, [*ALIASES, *gym.registry])
    spec = gym.registry[env_id]
    task = Task(env_id, spec.reward_threshold)
    if spec.entry_point != "ale_py.env:AtariEnv" or spec.kwargs.get("obs_type") == "ram":
        return replace(task, **_KNOWN.get(env_id, {}))
    atari = {key: spec.kwargs[key] for key in _EMULATOR_KEYS if key in spec.kwargs}
    return replace(task, atari=atari, **(_ATARI_DEFAULTS | _KNOWN.get(atari["game"], {})))


def import_named(module: str, purpose: str) -> Any:
    """Import a module that the user named."""
    try:
        return importlib.import_module(module)
    except Exception as error:
        raise InputError(
            f"cannot import {module!r} for {purpose}: {type(error).__name__}: {error}"
        ) from error
