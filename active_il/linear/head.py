"""Linear Q-learning, with the statistics that Algorithm 1 keeps beside it."""

import math
from typing import Any, NamedTuple

import numpy as np

from active_il.errors import InputError, check_memory
from active_il.linear import kernels
from active_il.linear.methods import Method, Settings
from active_il.linear.policies import LogisticPolicy, Policy


class Transition(NamedTuple):
    """One step in features. Actions count from 0, and `cell` is a `World`'s, for heat maps."""

    x: np.ndarray
    action: int
    reward: float
    terminated: bool
    next_x: np.ndarray
    next_mask: np.ndarray
    cell: tuple[Any, ...] = (-1, -1)


class LinearHead:
    """:param mapped: whether to keep the latest transitions for heat maps"""

    def __init__(
        self, n_actions: int, size: int, method: Method, settings: Settings, *, mapped: bool
    ) -> None:
        self.exploration, self.settings = method.exploration, settings
        side = size if settings.keep_leverage or method.uses_leverage else 0
        replayed = settings.replays and not method.plans
        rows = settings.history if replayed or (side and mapped) else 1
        columns = kernels.X + 2 * size + n_actions
        needed = 8 * (n_actions + method.plans) * (side**2 + 6 * size) + 4 * rows * columns
        check_memory(f"learning on {size:,} features", needed, "use fewer features")
        self.history = np.zeros((rows, columns), np.float32)
        self.tables = np.zeros((2, n_actions, size))
        self.inverses = np.zeros((n_actions, side, side))
        self._clear_inverses()
        # Eq. 5 needs more rows than parameters.
        self.window = np.zeros(max(settings.window, 2 * n_actions * size) + 2)
        self.policy: Policy = LogisticPolicy(n_actions, size)
        self.count = 0  # transitions so far
        self._projected = np.empty(size)

    @property
    def values(self) -> np.ndarray:
        """The weights of Q less `initial_value`, a row for each action."""
        return self.tables[kernels.VALUES]

    @property
    def weights(self) -> np.ndarray:
        """What the student acts by, once it has stopped exploring."""
        return self.values

    def choose(self, x: np.ndarray, mask: np.ndarray, epsilon: float, draw: float) -> int:
        parts = self.tables, self.policy.weights, self.inverses
        temperature = self.settings.temperature
        return kernels.choose(self.exploration, *parts, x, mask, temperature, epsilon, draw)

    def is_in_doubt(self, x: np.ndarray, mask: np.ndarray) -> bool:
        """Whether to ask before acting here. The paper asks only after a step."""
        return False

    def update(self, transition: Transition) -> tuple[float, float]:
        """Learn from a transition, and return its leverage and discrepancy."""
        x, action, reward, terminated, next_x, next_mask, cell = transition
        discount = 0.0 if terminated else self.settings.gamma
        # Leaving `initial_value` out of the weights comes to a change of the reward.
        reward -= (1 - discount) * self.settings.initial_value
        facts = float(action), reward, discount, float(cell[0]), float(cell[1])
        row = self.history[self.count % len(self.history)]
        statistics = self.tables, self.inverses, self.window
        error, leverage, discrepancy = kernels.observe(
            *statistics, row, facts, x, next_x, next_mask, self._projected
        )
        if not math.isfinite(error):
            raise InputError(
                "the Q-values diverged; scale the features down, or lower learning_rate"
            )
        self._learn(row, error, leverage)
        self.count += 1
        return leverage, discrepancy

    def get_state(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("tables", "inverses", "window", "count")}
        return state | {"history": self.latest(), "policy": self.policy.get_state()}

    def set_state(self, state: dict[str, Any]) -> None:
        """The settings may have changed since, and with them the sizes of what is kept."""
        self.tables[:], self.count = state["tables"], state["count"]
        for name in ("inverses", "window"):
            if (own := getattr(self, name)).shape == state[name].shape:
                own[:] = state[name]
        rows = state["history"][-len(self.history) :]
        self.history[: self.count, kernels.ROW] = -1  # a longer history has rows to spare
        self.history[np.arange(self.count - len(rows), self.count) % len(self.history)] = rows
        self.policy.set_state(state["policy"])

    def latest(self) -> np.ndarray:
        """The rows of the history, oldest first."""
        order = np.arange(max(self.count - len(self.history), 0), self.count)
        return self.history[order % len(self.history)]

    def _learn(self, row: np.ndarray, error: float, leverage: float) -> None:
        steps = self.settings.learning_rate, self.settings.replays
        kernels.descend(self.exploration, self.tables, self.history, self.count, error, *steps)

    def _clear_inverses(self) -> None:
        diagonal = np.arange(self.inverses.shape[1])
        self.inverses[:] = 0
        self.inverses[:, diagonal, diagonal] = 1 / self.settings.ridge
