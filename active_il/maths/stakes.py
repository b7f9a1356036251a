"""How much is at stake in a state: how far its value lies below the usual one."""

import math

import numpy as np

SPAN = 1600  # values after which the usual one has mostly been forgotten
LIMIT = 2.0  # beyond it a state is mostly lost already, and advice comes too late


class Shortfall:
    """Keeps the running mean and variance of a stream of values."""

    def __init__(self) -> None:
        self._seen, self._mean, self._variance = 0, 0.0, 0.0

    def of(self, values: np.ndarray) -> np.ndarray:
        """Take in some values. Returns how many deviations each lies below the mean."""
        for value in values.tolist():
            self._seen += 1
            share, gap = 1 / min(self._seen, SPAN), value - self._mean
            self._mean += share * gap
            self._variance = (1 - share) * (self._variance + share * gap**2)
        below = (self._mean - values) / (math.sqrt(self._variance) + 1e-6)
        return below.clip(-LIMIT, LIMIT)
