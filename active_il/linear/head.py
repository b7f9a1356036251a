"""The linear Q-function, with the statistics that are kept beside it."""

import math
from typing import Any

import numpy as np

from active_il.errors import InputError, check_memory
from active_il.linear import kernels
from active_il.linear.methods import Settings

EPOCHS, LOGISTIC_RATE = 100, 0.01
MAX_LOGISTIC_STEPS = 200_000


class LinearHead:
    def __init__(self, n_actions: int, size: int, exploration: int, settings: Settings) -> None:
        self.exploration, self.settings = exploration, settings
        explores_by_it = exploration in (kernels.MIXTURE, kernels.BY_LEVERAGE)
        needs_leverage = settings.keep_leverage or settings.gain or explores_by_it
        side = size if needs_leverage else 0
        columns = kernels.X + 2 * size + n_actions
        rows = settings.history if settings.replays or needs_leverage else 1
        needed = 8 * n_actions * (side**2 + 6 * size) + 4 * rows * columns
        check_memory(f"learning on {size:,} features", needed, "use fewer features")
        self.history = np.zeros((rows, columns), np.float32)
        self.tables = np.zeros((4, n_actions, size))
        self.inverses = np.zeros((n_actions, side, side))
        self.inverses[:, np.arange(side), np.arange(side)] = 1 / settings.ridge
        # Eq. 5 needs more rows than parameters.
        self.window = np.zeros(max(settings.window, 2 * n_actions * size) + 2)
        self.count = 0  # transitions so far

    @property
    def weights(self) -> np.ndarray:
        return self.tables[kernels.VALUES]

    def choose(self, x: np.ndarray, mask: np.ndarray, epsilon: float, draw: float) -> int:
        temperature = self.settings.temperature
        return kernels.choose(
            self.exploration, self.tables, self.inverses, x, mask, temperature, epsilon, draw
        )

    def update(
        self,
        x: np.ndarray,
        action: int,
        reward: float,
        terminated: bool,
        next_x: np.ndarray,
        next_mask: np.ndarray,
        cell: tuple[int, ...] = (-1, -1),
    ) -> tuple[float, float]:
        """Learn from a transition, and return its leverage and discrepancy."""
        settings = self.settings
        discount = 0.0 if terminated else settings.gamma
        # The weights hold Q less `initial_value`, which comes to a change of the reward.
        reward = float(reward) - (1 - discount) * settings.initial_value
        error, leverage, discrepancy = kernels.update(
            self.exploration,
            self.tables,
            self.inverses,
            self.window,
            self.history,
            self.count,
            (float(action), reward, float(discount), float(cell[0]), float(cell[1])),
            x,
            next_x,
            next_mask,
            float(settings.learning_rate),
            float(settings.gain * (1 + settings.gain_growth * min(self.count, len(self.history)))),
            settings.replays,
        )
        self.count += 1
        if not math.isfinite(error):
            raise InputError(
                "the Q-values diverged, or a reward or observation is not finite; "
                "lower learning_rate or gain, or scale the features down"
            )
        return leverage, discrepancy

    def imitate(self, rows: np.ndarray, actions: np.ndarray, rng: np.random.Generator) -> None:
        """Fit the demonstration policy afresh."""
        epochs = min(max(MAX_LOGISTIC_STEPS // len(rows), 1), EPOCHS)
        order = rng.permuted(np.tile(np.arange(len(rows)), (epochs, 1)), axis=1).ravel()
        self.tables[kernels.DEMONSTRATED] = 0
        kernels.fit_logistic(self.tables[kernels.DEMONSTRATED], rows, actions, order, LOGISTIC_RATE)

    def state(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("tables", "inverses", "window", "count")}
        return state | {"history": self.history[: self.count]}

    def restore(self, state: dict[str, Any]) -> None:
        self.tables[:], self.inverses[:] = state["tables"], state["inverses"]
        self.window[:], self.count = state["window"], state["count"]
        self.history[: self.count] = state["history"]
