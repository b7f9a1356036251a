"""Feature vectors for the linear learner."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.observations import Obs, batch_length, take
from active_il.errors import InputError


class Features:
    """A user's function of the observation, or else the observation flattened, with a bias.

    A `Discrete` observation is one-hot and needs no bias. A Dict is read in the order of `space`.
    """

    def __init__(self, space: spaces.Space, function: Callable[[Obs], Any] | None = None) -> None:
        if not (function is None or callable(function)):
            raise InputError(f"features must be a function of the observation, not {function!r}")
        self.space, self.function = space, function
        self.kind = "default" if function is None else "custom"
        self.size: int | None = None
        if function is not None:
            self.of = self._custom
        elif isinstance(space, spaces.Discrete):
            self.of, self.size, self._start = self._one_hot, int(space.n), int(space.start)
        else:
            self.of, self.size = self._flat, spaces.flatdim(space) + 1
            self._is_vector = isinstance(space, spaces.Box) and len(space.shape) == 1

    def batch(self, obs: Obs) -> np.ndarray:
        return np.array([self.of(take(obs, i)) for i in range(batch_length(obs))])

    def _one_hot(self, obs: Obs) -> np.ndarray:
        x = np.zeros(self.size or 0)
        if not 0 <= obs - self._start < len(x):
            raise InputError(f"the observation {obs!r} is not in {self.space}")
        x[int(obs) - self._start] = 1.0
        return x

    def _flat(self, obs: Obs) -> np.ndarray:
        x = np.empty(self.size or 0)
        flat: Any = obs if self._is_vector else spaces.flatten(self.space, obs)
        x[:-1], x[-1] = flat, 1.0
        if not _is_finite(x):
            raise InputError(f"an observation is not finite: {obs}")
        return x

    def _custom(self, obs: Obs) -> np.ndarray:
        assert self.function is not None
        if isinstance(self.space, spaces.Dict):
            obs = {key: obs[key] for key in self.space.spaces}
        x = np.array(self.function(obs), np.float64).reshape(-1)
        self.size = self.size or len(x)
        if len(x) != self.size or not self.size or not _is_finite(x):
            raise InputError(
                f"the feature function must give {self.size} finite numbers, "
                f"but for the observation {obs} it gave {x}"
            )
        return x


def _is_finite(x: np.ndarray) -> bool:
    """Within float32, in which transitions are kept. A product is quicker than `isfinite`."""
    return bool(x.dot(x) < 1e76)


def stored_features(
    kind: str, space: spaces.Space, name: object, function: Callable[[Obs], Any] | None = None
) -> Features:
    """The features of a saved model. A file never holds a function."""
    if kind == "custom" and function is None:
        raise InputError(f"{name} has its own features; load it with EfD.load(path, features=...)")
    return Features(space, function)
