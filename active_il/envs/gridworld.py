"""The gridworld of Subramanian et al., with slippery and isolated regions."""

from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.world import Cell, World
from active_il.errors import InputError, check_number

ENTRY_CHANCE = 0.1
SLIPPERY_REWARDS = (-12.0, 10.0)
# Top, left, bottom and right on the 18x18 grid. Other sizes scale them.
_SLIPPERY = ((2, 8, 6, 12), (9, 3, 12, 7), (8, 13, 11, 16))
_ISOLATED = ((0, 0, 5, 5), (13, 11, 18, 16))
_MOVES = ((-1, 0), (1, 0), (0, -1), (0, 1))


class Gridworld(World):
    """Walk to the top right corner. The observation is the number of the agent's cell."""

    action_names = ("UP", "DOWN", "LEFT", "RIGHT")

    def __init__(
        self, rows: int = 18, width: int = 18, max_steps: int = 500, render_mode: str | None = None
    ) -> None:
        super().__init__(render_mode)
        check_number("rows", rows, 3, 200, whole=True)
        check_number("width", width, 3, 200, whole=True)
        check_number("max_steps", max_steps, 1, whole=True)
        self.shape, self.max_steps, self.goal = (rows, width), max_steps, width - 1
        self.slippery, self.isolated = self._regions(_SLIPPERY), self._regions(_ISOLATED)
        self.observation_space = spaces.Discrete(rows * width)
        self.action_space = spaces.Discrete(len(_MOVES))
        # The rules, as tables by cell and action: where a move leads, and how likely it succeeds.
        moved = np.indices(self.shape).reshape(2, -1, 1) + np.transpose(_MOVES)[:, None]
        self.leads_to = np.ravel_multi_index(tuple(moved), self.shape, mode="clip")
        inside = self.isolated.ravel()
        self.succeeds = np.where(inside[self.leads_to] & ~inside[:, None], ENTRY_CHANCE, 1.0)
        self._plans: dict[int, np.ndarray] = {}

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        drawn = int(self.np_random.integers(len(self.leads_to) - 1))
        self._at, self._time = drawn + (drawn >= self.goal), 0
        return self._at, {}

    def step(self, action: Any) -> tuple[int, float, bool, bool, dict[str, Any]]:
        if not 0 <= action < len(_MOVES):
            raise InputError(f"the gridworld's actions are 0 to 3, not {action!r}")
        slipped, chance = self.slippery.item(self._at), self.succeeds.item(self._at, int(action))
        if chance == 1 or self.np_random.random() < chance:
            self._at = self.leads_to.item(self._at, int(action))
        self._time += 1
        if self._at == self.goal:
            return self._at, 0.0, True, False, {}
        reward = self.np_random.uniform(*SLIPPERY_REWARDS) if slipped else -1.0
        return self._at, reward, False, self._time >= self.max_steps, {}

    def snapshot(self) -> tuple[Any, ...]:
        return *divmod(self._at, self.shape[1]), self._time

    def restore(self, snapshot: tuple[Any, ...]) -> int:
        row, column, self._time = snapshot
        self._at = row * self.shape[1] + column
        return self._at

    def route(self, target: Cell | None = None) -> int | None:
        return int(self.plan(target)[self._at])

    def plan(self, target: Cell | None = None) -> np.ndarray:
        """Each cell's action on the way with the fewest expected steps, by value iteration."""
        end = self.goal if target is None else target[0] * self.shape[1] + target[1]
        if end not in self._plans:
            steps = np.full(len(self.leads_to), np.inf)
            while True:
                steps[self.goal] = np.inf  # the way must not end the episode early
                steps[end] = 0
                by_action = 1 / self.succeeds + steps[self.leads_to]
                improved = by_action.min(axis=1) < steps
                improved[self.goal] = False
                if not improved.any():
                    break
                steps[improved] = by_action.min(axis=1)[improved]
            self._plans[end] = by_action.argmin(axis=1)
        return self._plans[end]

    def expected_return(self, policy: np.ndarray) -> float:
        """The exact mean return of an action for each cell. Slippery cells pay -1 on average."""
        cells = np.arange(len(policy))
        after, chance = self.leads_to[cells, policy], self.succeeds[cells, policy]
        values = np.zeros(len(policy))
        for _ in range(min(self.max_steps, 100_000)):
            onward = np.where(cells == self.goal, 0.0, values - 1)
            values, before = chance * onward[after] + (1 - chance) * onward, values
            if np.array_equal(values, before):
                break
        return float(np.delete(values, self.goal).mean())

    def picture(self) -> np.ndarray:
        from active_il.envs.drawing import Board

        board = Board(self.shape)
        for cell in np.ndindex(self.shape):
            kind = (
                "slippery"
                if self.slippery[cell]
                else "isolated"
                if self.isolated[cell]
                else "floor"
            )
            board.tile(cell, "goal" if cell == (0, self.goal) else kind)
        board.frog(self.cell)
        return board.pixels()

    def _regions(self, boxes: tuple[tuple[int, int, int, int], ...]) -> np.ndarray:
        inside = np.zeros(self.shape, bool)
        for top, left, bottom, right in np.array(boxes) * np.tile(self.shape, 2) // 18:
            inside[top:bottom, left:right] = True
        return inside
