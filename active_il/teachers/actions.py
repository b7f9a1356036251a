"""Checks that a teacher's answer is an action."""

import reprlib
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.errors import TeacherError


def checked_action(
    answer: Any, space: spaces.Space, teacher: str, mask: np.ndarray | None = None
) -> Any:
    """The answer as the environment takes it: an int, or an array within the space's bounds."""
    try:
        if isinstance(space, spaces.Box):
            return _continuous(answer, space)
        assert isinstance(space, spaces.Discrete)
        return _discrete(answer, space, mask)
    except _NoAction as error:
        shown = reprlib.repr(answer)
        raise TeacherError(f"teacher {teacher!r} answered {shown}; {error}") from None


class _NoAction(Exception):
    pass


def _numbers(answer: Any) -> np.ndarray:
    """The answer as floats, or NaN if it is not made of numbers."""
    try:
        array = np.asarray(answer.tolist() if hasattr(answer, "tolist") else answer)
    except ValueError:
        return np.array(np.nan)
    return array.astype(float) if array.dtype.kind in "biuf" else np.array(np.nan)


def _discrete(answer: Any, space: spaces.Discrete, mask: np.ndarray | None) -> int:
    """Any whole number will do: 1, 1.0, True or array([1])."""
    first, last, numbers = int(space.start), int(space.start + space.n - 1), _numbers(answer)
    if numbers.size != 1 or not (first <= (value := numbers.item()) <= last and value % 1 == 0):
        raise _NoAction(f"actions are whole numbers, {first} to {last}")
    if mask is not None and not mask[int(value) - first]:
        raise _NoAction("that action is masked here")
    return int(value)


def _continuous(answer: Any, space: spaces.Box) -> np.ndarray:
    """A controller may overshoot, so what is within half the range of a bound is clipped."""
    numbers = _numbers(answer)
    if not np.isfinite(numbers).all():
        raise _NoAction("an action is made of finite numbers")
    if numbers.squeeze().shape != space.low.squeeze().shape:
        raise _NoAction(f"actions have the shape {space.shape}, not {numbers.shape}")
    numbers = numbers.reshape(space.shape)
    clipped = numbers.clip(space.low, space.high)
    if (abs(numbers - clipped) > (space.high - space.low) / 2).any():
        raise _NoAction(f"that is far outside the bounds {space.low} and {space.high}")
    return clipped.astype(space.dtype)
