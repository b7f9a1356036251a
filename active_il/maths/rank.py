"""Where a value stands among the latest of its stream."""

import numpy as np

WINDOW = 1600


class Rank:
    def __init__(self) -> None:
        self._latest = np.empty(0)

    def share_above(self, values: np.ndarray) -> np.ndarray:
        """Take in some values. For each, the share of the window that is at least as large."""
        self._latest = np.concatenate([self._latest, values])[-max(WINDOW, len(values)) :]
        return np.count_nonzero(self._latest >= values[:, None], axis=1) / len(self._latest)
