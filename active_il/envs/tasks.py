"""The table of tasks: what a name means, when it is solved and how long it may take."""

import importlib
import math
import sys
from dataclasses import dataclass, field, replace
from difflib import get_close_matches
from importlib.metadata import entry_points
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium.envs.registration import EnvSpec

from active_il.envs.imports import import_named
from active_il.errors import InputError, unknown


@dataclass(frozen=True)
class Task:
    """
    :param best_score: the most that an episode's positive rewards can add up to, if known.
        It lets an evaluation stop once it can no longer pass.
    :param atari: for an Atari game, the settings that its id makes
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
    # Gymnasium sets no threshold for Pendulum; swinging up and holding scores about -150.
    "Pendulum-v1": {"threshold": -200.0, "best_score": 0.0, "steps": 20_000},
    "pong": {"threshold": 18.9, "best_score": 21.0},
}
_ATARI_DEFAULTS: dict[str, Any] = {
    "steps": 500_000,
    "budget": 4_000,
    "eval_every": 2_500,
    "n_envs": 8,
}
# By the package that holds the environment.
_FAMILIES: dict[str, dict[str, Any]] = {
    "gymnasium.envs.mujoco": {"budget": 2_000, "eval_every": 2_500, "n_envs": 4},
    "minigrid": {"steps": 30_000, "budget": 1_000, "eval_every": 1_000},
    "minatar": {"budget": 2_000, "eval_every": 2_500},
}
# What an Atari id keeps. Its frame skip is not among them: a step is four frames on every id.
_ATARI_KEYS = (
    *("game", "mode", "difficulty", "repeat_action_probability"),
    *("full_action_space", "max_num_frames_per_episode"),
)


def get_task(name: str) -> Task:
    """The task for a short name, a Gymnasium id or `module:Id`."""
    module, _, env_id = ALIASES.get(name, name).rpartition(":")
    if module and (module not in sys.modules or env_id not in gym.registry):
        import_named(module, f"task {name!r}")
    if env_id not in gym.registry:
        _register_installed(env_id)
    if env_id not in gym.registry:
        nearest = get_close_matches(env_id, [*ALIASES, *gym.registry], n=1, cutoff=0.5)
        raise InputError(
            f"{unknown('task', name, nearest or ALIASES)} (another package's id needs its module, "
            "as in minigrid:MiniGrid-Empty-5x5-v0)"
        )
    spec = gym.registry[env_id]
    task, maker = Task(env_id, spec.reward_threshold), _entry_point(spec)
    # An id that brings its own preprocessing, or that has no joystick, is used as it is.
    as_it_is = spec.additional_wrappers or any(map(spec.kwargs.get, ("continuous", "sound_obs")))
    if maker == "ale_py.env:AtariEnv" and not as_it_is:
        atari = _atari_arguments(spec)
        return replace(task, atari=atari, **(_ATARI_DEFAULTS | _KNOWN.get(atari["game"], {})))
    family = next((row for package, row in _FAMILIES.items() if maker.startswith(package)), {})
    return replace(task, **family | _KNOWN.get(env_id, {}))


def _register_installed(env_id: str) -> None:
    """Atari's ids, and those of a package such as MinAtar that waits to be asked for its own."""
    importlib.import_module("ale_py")
    namespace = env_id.partition("/")[0]
    if env_id not in gym.registry and all(s.namespace != namespace for s in gym.registry.values()):
        for plugin in entry_points(group="gymnasium.envs", name=namespace):
            plugin.load()()


def _entry_point(spec: EnvSpec) -> str:
    maker = spec.entry_point
    return f"{maker.__module__}:{maker.__name__}" if isinstance(maker, type) else str(maker)


def _atari_arguments(spec: EnvSpec) -> dict[str, Any]:
    if "game" not in spec.kwargs:
        raise InputError(f'{spec.id} names no game; register it with kwargs={{"game": ...}}')
    arguments = {key: spec.kwargs[key] for key in _ATARI_KEYS if spec.kwargs.get(key) is not None}
    if spec.kwargs.get("obs_type") == "ram":
        arguments["obs_type"] = "ram"
    if spec.max_episode_steps is not None:  # the same playing time, in steps of four frames
        frames = spec.max_episode_steps * np.mean(spec.kwargs.get("frameskip", 4))
        arguments["max_episode_steps"] = math.ceil(frames / 4)
    return arguments
