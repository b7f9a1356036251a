"""Actions as networks have them, counted from 0 or within -1 and 1, and as environments do."""

from typing import Any

import numpy as np
from gymnasium import spaces


def to_env(actions: np.ndarray, space: Any) -> np.ndarray:
    """A batch of a network's actions, as the environment takes them."""
    if isinstance(space, spaces.Discrete):
        return actions + space.start
    shares = (actions.reshape(-1, *space.shape) + 1) / 2
    return (
        (space.low + shares * (space.high - space.low))
        .clip(space.low, space.high)
        .astype(space.dtype)
    )


def from_env(actions: np.ndarray, space: Any) -> np.ndarray:
    if isinstance(space, spaces.Discrete):
        return actions.astype(np.int64) - space.start
    span = np.where(space.high > space.low, space.high - space.low, 1)
    return (2 * (actions - space.low) / span - 1).reshape(len(actions), -1).astype(np.float32)
