"""Demonstration policies: what the teacher would do, as a linear function of the features."""

import zlib
from typing import Any

import numpy as np

from active_il.linear import kernels
from active_il.maths.leverage import add_row

EPOCHS, LOGISTIC_RATE = 100, 0.01
MAX_LOGISTIC_STEPS = 200_000


class Policy:
    """Keeps the teacher's answers. They are not saved with it, since the advice log has them."""

    def __init__(self, n_actions: int, size: int) -> None:
        self.weights = np.zeros((n_actions, size))
        self.rows: list[np.ndarray] = []
        self.actions: list[int] = []
        self._fitted = 0  # a checksum of the answers that `weights` were fitted to

    def add(self, x: np.ndarray, action: int) -> None:
        self.rows.append(x)
        self.actions.append(action)

    def clear(self) -> None:
        self.rows, self.actions = [], []

    def fit(self, rng: np.random.Generator) -> None:
        """Called after each demonstration."""

    def doubt(self, x: np.ndarray, action: int) -> float:
        """How far from sure it is that the teacher takes this action. The paper's does not say."""
        return np.inf

    def get_state(self) -> dict[str, Any]:
        return {"weights": self.weights, "fitted": self._fitted}

    def set_state(self, state: dict[str, Any]) -> None:
        self.weights[:], self._fitted = state["weights"], state["fitted"]


class LogisticPolicy(Policy):
    """The paper's: logistic regression, fitted afresh. `weights` give logits."""

    def fit(self, rng: np.random.Generator) -> None:
        actions = np.array(self.actions, np.int64)
        if not self.rows or self._fitted == (checksum := zlib.crc32(actions.tobytes())):
            return
        epochs = min(max(MAX_LOGISTIC_STEPS // len(actions), 1), EPOCHS)
        order = rng.permuted(np.tile(np.arange(len(actions)), (epochs, 1)), axis=1).ravel()
        self.weights[:], self._fitted = 0, checksum
        kernels.fit_logistic(self.weights, np.array(self.rows), actions, order, LOGISTIC_RATE)


class LeastSquaresPolicy(Policy):
    """Ridge regression on one-hot actions, kept up to date with each answer.

    `weights` give each action's chance, which falls to 0 for all of them far from any answer.
    The ridge counts in answers: it is scaled by each feature's mean square where that is not 0.
    """

    def __init__(self, n_actions: int, size: int, ridge: float) -> None:
        super().__init__(n_actions, size)
        self.ridge = ridge
        self._squares, self._uses, self._scales = np.zeros(size), np.zeros(size), np.ones(size)
        self._inverse = np.empty((0, 0))  # made with the first answer

    def add(self, x: np.ndarray, action: int) -> None:
        super().add(x, action)
        self._squares += x * x
        self._uses += x != 0
        scales = np.where(self._squares > 1e-200, self._squares / np.maximum(self._uses, 1), 1.0)
        if len(self.rows) == 1 or np.abs(np.log2(scales / self._scales)).max() > 1:
            self._scales, self._inverse = scales, np.diag(1 / (self.ridge * scales))
            self.weights[:] = 0
            for row, taken in zip(self.rows[:-1], self.actions, strict=False):
                self._include(row, taken)
        self._include(x, action)

    def clear(self) -> None:
        super().clear()
        self._squares[:] = self._uses[:] = 0

    def doubt(self, x: np.ndarray, action: int) -> float:
        return max(1.0 - self.weights[action] @ x, 0.0)

    def _include(self, x: np.ndarray, action: int) -> None:
        residuals, projected = -(self.weights @ x), np.empty(len(x))
        residuals[action] += 1
        h = add_row(self._inverse, x, projected)
        self.weights += np.outer(residuals / (1 + h), projected)
