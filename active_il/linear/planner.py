"""The default learner's head: it plans on every stored transition, guided by the teacher."""

from typing import Any

import numpy as np

from active_il.errors import check_memory
from active_il.linear import kernels, planning
from active_il.linear.head import LinearHead
from active_il.linear.methods import Method, Settings
from active_il.linear.planning import COUNT, KEY
from active_il.linear.policies import LeastSquaresPolicy
from active_il.maths.leverage import add_row

REPLAYED_FEATURES = 512  # for each step, where `replays` is left to us
# Larger errors than this share of Q do not raise the guidance. They may be of its own making.
MAX_GUIDANCE = 0.2


class Planner(LinearHead):
    """Least-squares value iteration, with leverage as a bonus for what is untried.

    The student acts by Q + guidance * demonstration policy. The guidance follows the TD error, so
    the teacher decides where Q cannot tell actions apart, and is outgrown where Q becomes exact.
    """

    def __init__(
        self, n_actions: int, size: int, method: Method, settings: Settings, *, mapped: bool
    ) -> None:
        super().__init__(n_actions, size, method, settings, mapped=mapped)
        self.policy = LeastSquaresPolicy(n_actions, size, settings.imitation_ridge)
        self.guidance = 0.0
        self.seen = np.zeros(planning.SUMMARIES)
        self.n_sweeps = self._swept_at = 0
        self._slots: dict[float, int] = {}
        self._mixer = np.random.default_rng(0).uniform(1, 2, self.history.shape[1])
        self._mixer[[kernels.REWARD, kernels.ROW, kernels.COLUMN]] = 0
        self.table = self._new_table(1)

    @property
    def weights(self) -> np.ndarray:
        return self.values + self.guidance * self.policy.weights

    def choose(self, x: np.ndarray, mask: np.ndarray, epsilon: float, draw: float) -> int:
        own = self.settings
        numbers = self.guidance, own.optimism, own.gamma, own.temperature, epsilon, draw
        parts = self.values, self.policy.weights, self.inverses
        return planning.choose(*parts, x, mask, self.seen, numbers)

    def is_in_doubt(self, x: np.ndarray, mask: np.ndarray) -> bool:
        """Whether the teacher's choice here is unknown, or Q is about to overrule it."""
        return planning.is_in_doubt(
            self.values, self.policy.weights, x, mask, self.guidance, self.settings.doubt_threshold
        )

    def sweep(self) -> None:
        length, width, settings = len(self._slots), self.table[1].shape[2], self.settings
        # A leverage costs `width` times as much as a Q-value, so rows take turns.
        planning.refresh(self.table, self.inverses, self.n_sweeps % width, length, width)
        parts = self.values, self.inverses, self.seen
        error, size = planning.sweep(self.table, length, *parts, settings.optimism, settings.gamma)
        self.guidance = min(settings.imitation * error, MAX_GUIDANCE * size)
        self.n_sweeps, self._swept_at = self.n_sweeps + 1, self.count

    def get_state(self) -> dict[str, Any]:
        table = [part[: len(self._slots)] for part in self.table]
        progress = [self.guidance, self.n_sweeps, self._swept_at]
        return super().get_state() | {"table": table, "seen": self.seen, "planning": progress}

    def set_state(self, state: dict[str, Any]) -> None:
        super().set_state(state)
        if "table" not in state:  # version 1, which kept only the history
            for row in state["history"][-self.settings.history :]:
                self._store(row)
            return self._rebuild_inverses()
        self.seen[:] = state["seen"]
        self.guidance, self.n_sweeps, self._swept_at = state["planning"]
        facts, indices = state["table"][:2]
        used = facts[:, planning.USED :]
        # The compiled loops do not check their bounds.
        if not (
            np.isin(facts[:, planning.ACTION], np.arange(len(self.values))).all()
            and np.isin(used, np.arange(indices.shape[2] + 1)).all()
            and (indices.astype(np.uint32) < self.values.shape[1]).all()
        ):
            raise ValueError("its transitions do not fit its weights")
        self._keep(state["table"], self.settings.history)
        if len(self._slots) < len(facts):
            self._rebuild_inverses()

    def _learn(self, row: np.ndarray, error: float, leverage: float) -> None:
        settings, slot = self.settings, self._store(row)
        parts = self.values, self.inverses, self._projected, leverage, self.seen
        planning.absorb(self.table, slot, *parts, settings.optimism, settings.gamma)
        if len(self._slots) == settings.history + 1:
            self._keep(
                [part[: len(self._slots)] for part in self.table], (settings.history + 1) // 2
            )
            self._rebuild_inverses()
        waited, replays = self.count - self._swept_at, settings.replays
        if replays is None:
            replays = max(REPLAYED_FEATURES // self.table[1].shape[2], 8)
        # A sweep uses each action's inverse, so this wait keeps a step at the cost of one.
        if waited >= len(self.inverses) and waited * replays >= len(self._slots):
            self.sweep()

    def _store(self, row: np.ndarray) -> int:
        size = self.tables.shape[2]
        key, width = planning.identify(row, self._mixer, size)
        if width > self.table[1].shape[2]:
            length = len(self._slots)
            self._keep(
                [part[:length] for part in self.table], length, min(width + width // 8, size)
            )
        slot = self._slots.setdefault(key, len(self._slots))
        planning.store(self.table, slot, key, row, size, self.seen)
        return slot

    def _new_table(self, width: int) -> planning.Table:
        rows, n_actions = self.settings.history + 1, len(self.inverses)
        needed = rows * (16 * width + 8 * (planning.COLUMNS + n_actions))
        check_memory(f"a history of {rows - 1:,} transitions", needed, "lower history")
        sparse = np.zeros((rows, 2, width), np.uint32), np.zeros((rows, 2, width), np.float32)
        return np.zeros((rows, planning.COLUMNS)), *sparse, np.zeros((rows, n_actions))

    def _keep(self, parts: list[np.ndarray], newest: int, width: int = 0) -> None:
        """Start a new table from the newest rows of these parts."""
        self.table, length = self._new_table(width or parts[1].shape[2]), min(newest, len(parts[0]))
        for own, part in zip(self.table, parts, strict=True):
            own[:length, ..., : part.shape[-1]] = part[len(part) - length :]
        self._slots = {key: slot for slot, key in enumerate(self.table[0][:length, KEY].tolist())}

    def _rebuild_inverses(self) -> None:
        """They must match the table, or a sweep is no least-squares fit."""
        self._clear_inverses()
        facts, indices, entries, _ = self.table
        for t in range(len(self._slots)):
            x, used = np.zeros(self.tables.shape[2]), int(facts[t, planning.USED])
            x[indices[t, 0, :used]] = entries[t, 0, :used] * np.sqrt(facts[t, COUNT])
            add_row(self.inverses[int(facts[t, planning.ACTION])], x, self._projected)
        planning.refresh(self.table, self.inverses, 0, len(self._slots), 1)
