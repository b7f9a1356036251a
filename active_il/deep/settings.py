"""The learner's settings beyond SB3's, and its two sets of defaults: images and vectors."""

import math
from dataclasses import dataclass, fields
from typing import Any

from stable_baselines3.common.utils import LinearSchedule
from stable_baselines3.common.vec_env import VecEnv

from active_il.envs.make import is_atari
from active_il.errors import InputError, check_number, unknown
from active_il.networks.policy import has_images

_HIGHEST = {"action_gap": 0.99, "ask_probability": 1, "priority": 1, "stakes": 10}


@dataclass(frozen=True)
class Extras:
    """Keyword arguments of `QueryDQN`. docs/query-dqn.md describes each."""

    exploration_steps: int
    imitation_weight: float
    imitation_batch: int
    imitation_temperature: float
    advice_worth: float
    bonus: float
    stakes: float
    ridge: float
    lead_in: int
    check_after: int
    shift: int
    help_gap: float
    pretrain_updates: int
    ask_probability: float = 0.1
    clip_rewards: bool = False
    scale_rewards: bool = True
    bfloat16: bool = False
    action_gap: float = 0.6
    averaging: int = 0
    priority: float = 0.0
    rate_boost: float = 1.0
    trickle: float = 0.0

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            if item.type is not bool:
                low = 1e-9 if item.name in ("ridge", "imitation_temperature") else 0
                high = _HIGHEST.get(item.name, math.inf)
                check_number(item.name, value, low, high, whole=item.type is int)
            elif not isinstance(value, bool):
                raise InputError(f"{item.name} must be true or false, not {value!r}")


_SHARED: dict[str, Any] = {
    "buffer_size": 100_000,
    "gamma": 0.99,
    "gradient_steps": 1,
    "tau": 1.0,
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.01,
    "max_grad_norm": 10.0,
    "n_steps": 3,
    "ridge": 1.0,
}
IMAGES = _SHARED | {
    "learning_rate": 3e-4,
    "rate_boost": 10 / 3,
    "learning_starts": 400,
    "batch_size": 32,
    "train_freq": 8,
    "target_update_interval": 1_000,
    "n_steps": 10,
    "priority": 0.7,
    "exploration_steps": 30_000,
    "averaging": 500,
    "bfloat16": True,
    "imitation_weight": 0.2,
    "imitation_batch": 16,
    "imitation_temperature": 0.2,
    "advice_worth": 100.0,
    "shift": 1,
    "bonus": 0.03,
    "stakes": 1.0,
    "trickle": 0.025,
    "lead_in": 400,
    "check_after": 1_000,
    "help_gap": 0.8,
    "pretrain_updates": 1_000,
}
VECTORS = _SHARED | {
    "learning_rate": 1e-3,
    "learning_starts": 16,
    "batch_size": 64,
    "train_freq": 2,
    "target_update_interval": 100,
    "exploration_steps": 2_000,
    "imitation_weight": 2.0,
    "imitation_batch": 32,
    "imitation_temperature": 0.1,
    "advice_worth": 6.0,
    "shift": 0,
    "bonus": 0.02,
    "stakes": 0.5,
    "lead_in": 16,
    "check_after": 50,
    "help_gap": 0.2,
    "pretrain_updates": 500,
}

# The settings under which, with no teacher, an update is exactly SB3's.
PLAIN: dict[str, Any] = {
    "n_steps": 1,
    "action_gap": 0.0,
    "averaging": 0,
    "priority": 0.0,
    "clip_rewards": False,
    "scale_rewards": False,
    "bfloat16": False,
    "policy_kwargs": {"dueling": False, "layer_norm": False},
}

# The lowest and highest value of SB3's numeric arguments, and whether they are whole.
_RANGES: dict[str, tuple[float, float, bool]] = {
    "buffer_size": (1, math.inf, True),
    "learning_starts": (0, math.inf, True),
    "batch_size": (1, 2**16, True),
    "tau": (0, 1, False),
    "gamma": (0, 1, False),
    "gradient_steps": (-1, math.inf, True),
    "n_steps": (1, math.inf, True),
    "target_update_interval": (1, math.inf, True),
    "exploration_initial_eps": (0, 1, False),
    "exploration_final_eps": (0, 1, False),
    "max_grad_norm": (0, math.inf, False),
}
SB3_NAMES = (*_RANGES, "learning_rate", "train_freq")
EXTRA_NAMES = tuple(item.name for item in fields(Extras))


def defaults_for(env: VecEnv | None) -> dict[str, Any]:
    if env is None:
        return VECTORS
    chosen = IMAGES if has_images(env.observation_space) else VECTORS
    return chosen | {"clip_rewards": is_atari(env)}


def resolve(given: dict[str, Any], defaults: dict[str, Any]) -> tuple[dict[str, Any], Extras]:
    """SB3's arguments and the extras, with each None replaced by its default, and checked."""
    for name in given.keys() - {*SB3_NAMES, *EXTRA_NAMES}:
        raise unknown("argument", name, [*SB3_NAMES, *EXTRA_NAMES, "policy_kwargs", "teachers"])
    if given.get("learning_rate") is not None:  # a rate that is given is meant as it stands
        defaults = defaults | {"rate_boost": 1.0}
    values = defaults | {name: value for name, value in given.items() if value is not None}
    for name, (low, high, whole) in _RANGES.items():
        if whole and isinstance(values[name], float) and values[name].is_integer():
            values[name] = int(values[name])
        if (name, values[name]) != ("max_grad_norm", math.inf):
            check_number(name, values[name], low, high, whole=whole)
    rate = values["learning_rate"]
    if isinstance(rate, list | tuple) and len(rate) == 2:  # a config file's way to write a schedule
        for end in rate:
            check_number("learning_rate", end)
        values["learning_rate"] = LinearSchedule(rate[0], rate[1], 1.0)
    elif not callable(rate):
        check_number("learning_rate", rate)
    frequency = values["train_freq"]
    frequency = tuple(frequency) if isinstance(frequency, tuple | list) else (frequency, "step")
    check_number("train_freq", frequency[0], 1, whole=True)
    if frequency[1:] not in (("step",), ("episode",)):
        raise InputError(f"train_freq counts in 'step' or 'episode', not {frequency[1:]}")
    values["train_freq"] = frequency
    extras = Extras(**{name: values[name] for name in EXTRA_NAMES if name in values})
    return {name: values[name] for name in SB3_NAMES}, extras
