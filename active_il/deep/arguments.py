"""Checks the arguments that the learners share with SB3, and fills in their defaults."""

import math
from collections.abc import Iterable, Mapping
from typing import Any

from stable_baselines3.common.utils import LinearSchedule

from active_il.deep.schedules import TabulatedSchedule
from active_il.errors import InputError, check_number, unknown, whole_number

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
    "exploration_fraction": (0, math.inf, False),
    "exploration_initial_eps": (0, 1, False),
    "exploration_final_eps": (0, 1, False),
    "max_grad_norm": (0, math.inf, False),
    "stats_window_size": (1, math.inf, True),
    "seed": (0, 2**32 - 1, True),
}


def sb3_arguments(values: Mapping[str, Any]) -> dict[str, Any]:
    """The values checked, and in forms that SB3 takes and a model file can hold."""
    checked = dict(values)
    for name, (low, high, whole) in _RANGES.items():
        if (value := values.get(name)) is None or (name, value) == ("max_grad_norm", math.inf):
            continue
        if whole:
            checked[name] = whole_number(name, value, low, high)
        else:
            check_number(name, value, low, high)
            checked[name] = float(value)
    checked["learning_rate"] = _learning_rate(values["learning_rate"])
    frequency = values["train_freq"]
    count, *unit = frequency if isinstance(frequency, tuple | list) else (frequency, "step")
    if unit not in (["step"], ["episode"]):
        raise InputError(f"train_freq counts in 'step' or 'episode', not {unit}")
    checked["train_freq"] = whole_number("train_freq", count, 1), unit[0]
    return checked


def _learning_rate(rate: Any) -> Any:
    if callable(rate):
        TabulatedSchedule.of(rate)  # so that it is refused now, and not when the model is saved
        return rate
    ends = rate if isinstance(rate, list | tuple) and len(rate) == 2 else [rate]
    for end in ends:
        check_number("learning_rate", end)
    return float(rate) if len(ends) == 1 else LinearSchedule(ends[0], ends[1], 1.0)


def replay_arguments(kind: Any, given: Mapping[str, Any] | None) -> dict[str, Any]:
    """The replay always stores each frame once, which is what `optimize_memory_usage` asks for."""
    if kind is not None:
        raise InputError("this learner needs its own replay buffer; leave replay_buffer_class out")
    for name in (given or {}).keys() - {"handle_timeout_termination"}:
        raise InputError(
            f"replay_buffer_kwargs takes only handle_timeout_termination, not {name!r}; "
            "n_steps and gamma are arguments of the learner"
        )
    return {name: bool(value) for name, value in (given or {}).items()}


def check_settings(given: Iterable[str], read: set[str], known: set[str], method: str) -> None:
    """Refuse what nothing would read.

    :param known: the settings of all methods, and the learner's other arguments
    """
    for name in set(given) - read:
        if name in known:
            raise InputError(f"the method {method} does not use {name}; leave it out")
        raise unknown("argument", name, known)
