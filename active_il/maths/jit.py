"""The decorator for every compiled function."""

from collections.abc import Callable
from typing import Any

from numba import njit


def jit(function: Callable[..., Any]) -> Any:
    """numba's `njit`, cached on disk wherever numba finds a folder that it may write to."""
    try:
        return njit(cache=True)(function)
    except RuntimeError:  # a read-only install with no writable home: compile in each process
        return njit(function)
