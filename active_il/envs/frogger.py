"""Frogger, as reconstructed from Subramanian et al. docs/efd.md says what the paper leaves open."""

from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.world import Cell, World
from active_il.errors import InputError, check_number
from active_il.maths.jit import jit

UP, DOWN, LEFT, RIGHT, WAIT = range(5)
PLAYING, WON, DIED = range(3)
REWARDS = (0.0, 1000.0, -100.0)
VIEW_ROWS, VIEW_COLUMNS = 3, 5


@jit
def car_at(lanes: np.ndarray, row: int, column: int, time: int) -> int:
    """The direction of the car in a cell, or 0. Each row of `lanes` is a row of the road at time
    0, followed by its direction."""
    width = lanes.shape[1] - 1
    direction = lanes[row, width]
    return direction * lanes[row, (column - direction * time) % width]


@jit
def is_pit(column: int) -> bool:
    return column % 2 == 1


@jit
def advance(
    lanes: np.ndarray, row: int, column: int, time: int, action: int
) -> tuple[int, int, int]:
    """The rules: the frog's next cell, and whether it is still playing."""
    new_row = min(row + (action == DOWN) - (action == UP), len(lanes) - 1)
    new_column = min(max(column + (action == RIGHT) - (action == LEFT), 0), lanes.shape[1] - 2)
    if new_row == 0:
        return new_row, new_column, DIED if is_pit(new_column) else WON
    swapped = new_column != column and car_at(lanes, row, new_column, time) == column - new_column
    hit = swapped or car_at(lanes, new_row, new_column, time + 1) != 0
    return new_row, new_column, DIED if hit else PLAYING


@jit
def observe(lanes: np.ndarray, row: int, column: int, time: int, out: np.ndarray) -> None:
    """Binary features: the row, the column, a pit above, and the traffic round the frog."""
    rows, width = len(lanes), lanes.shape[1] - 1
    out[:] = 0
    out[row] = out[rows + column] = 1
    out[rows + width] = row == 1 and is_pit(column)
    slot = rows + width + 1
    for r in range(row - VIEW_ROWS // 2, row + VIEW_ROWS // 2 + 1):
        for c in range(column - VIEW_COLUMNS // 2, column + VIEW_COLUMNS // 2 + 1):
            out[slot + 1 + (car_at(lanes, r, c, time) if 0 <= r < rows else 0)] = 1
            slot += 3


@jit
def _search(lanes: np.ndarray, start: tuple[int, int, int], target: tuple[int, int]) -> int:
    """Breadth-first over cells and the traffic's phase. A target in row -1 is any goal."""
    width = lanes.shape[1] - 1
    seen = np.zeros((len(lanes), width, width), np.bool_)
    queue = [(*start, -1)]
    for row, column, time, first in queue:
        for action in range(5):
            r, c, status = advance(lanes, row, column, time, action)
            opening = action if first < 0 else first
            if status == WON if target[0] < 0 else status != DIED and (r, c) == target:
                return opening
            if status == PLAYING and not seen[r, c, (time + 1) % width]:
                seen[r, c, (time + 1) % width] = True
                queue.append((r, c, time + 1, opening))
    return -1


@jit
def _play_greedily(lanes: np.ndarray, column: int, weights: np.ndarray, max_steps: int) -> int:
    """How one game ends under a linear policy, whose last weight is its bias."""
    row, width = len(lanes) - 1, lanes.shape[1] - 1
    seen = np.zeros((len(lanes), width, width), np.bool_)
    x = np.ones(weights.shape[1], np.float32)
    for time in range(max_steps):
        if seen[row, column, time % width]:
            break  # it would go round this loop until the time limit
        seen[row, column, time % width] = True
        observe(lanes, row, column, time, x[:-1])
        q = np.zeros(len(weights))
        for i in range(len(x)):
            if x[i]:
                for action in range(len(q)):
                    q[action] += weights[action, i]
        row, column, status = advance(lanes, row, column, time, int(q.argmax()))
        if status != PLAYING:
            return status
    return PLAYING


class Frogger(World):
    """Cross the road from the bottom row to a goal in the top one, between the pits.

    :param traffic: cars in each row of road
    :param death_reward: 0 leaves the goal as the only reward
    """

    action_names = ("UP", "DOWN", "LEFT", "RIGHT", "NOOP")

    def __init__(
        self,
        rows: int = 10,
        width: int = 13,
        traffic: int = 1,
        max_steps: int | None = None,
        render_mode: str | None = None,
        death_reward: float = REWARDS[DIED],
    ) -> None:
        super().__init__(render_mode)
        check_number("rows", rows, 3, 1000, whole=True)
        check_number("width", width, 3, 200, whole=True)
        check_number("traffic", traffic, 0, width - 1, whole=True)
        self.max_steps = 12 * rows if max_steps is None else max_steps
        check_number("max_steps", self.max_steps, 1, whole=True)
        check_number("death_reward", death_reward, -np.inf)
        self.rewards = (*REWARDS[:DIED], float(death_reward))
        self.shape, self.traffic = (rows, width), traffic
        # Counting from the bottom, every fourth row is safe.
        self.roads = np.array([row for row in range(1, rows) if (rows - 1 - row) % 4], int)
        self._size = rows + width + 1 + 3 * VIEW_ROWS * VIEW_COLUMNS
        self.observation_space = spaces.Box(0, 1, (self._size,), np.float32)
        self.action_space = spaces.Discrete(5)

    def reset(
        self, *, seed: int | None = None, options: dict[str, Any] | None = None
    ) -> tuple[np.ndarray, dict[str, Any]]:
        super().reset(seed=seed)
        rows, width = self.shape
        draws = self.np_random.random((len(self.roads) + 1, width + 1))
        lanes = np.zeros((rows, width + 1), np.int64)
        lanes[self.roads, :-1] = draws[1:, :-1].argsort(axis=1) < self.traffic
        lanes[self.roads, -1] = np.where(draws[1:, -1] < 0.5, -1, 1)
        return self.restore((rows - 1, int(draws[0, 0] * width), 0, lanes)), {}

    def step(self, action: Any) -> tuple[np.ndarray, float, bool, bool, dict[str, Any]]:
        if not 0 <= action <= WAIT:
            raise InputError(f"Frogger's actions are 0 to {WAIT}, not {action!r}")
        row, column, time, lanes = self._state
        row, column, status = advance(lanes, row, column, time, int(action))
        obs = self.restore((row, column, time + 1, lanes))
        truncated = status == PLAYING and time + 1 >= self.max_steps
        info = {"is_success": status == WON} if status or truncated else {}
        return obs, self.rewards[status], status != PLAYING, truncated, info

    def snapshot(self) -> tuple[Any, ...]:
        return self._state

    def restore(self, snapshot: tuple[Any, ...]) -> np.ndarray:
        row, column, time, lanes = self._state = snapshot
        obs = np.empty(self._size, np.float32)
        observe(lanes, row, column, time, obs)
        return obs

    def route(self, target: Cell | None = None) -> int | None:
        action = _search(self._state[3], self._state[:3], target or (-1, -1))
        return None if action < 0 else action

    def starts(self, seed: int, count: int) -> list[tuple[Any, ...]]:
        """Fixed starting states, for `greedy_endings`."""
        self.reset(seed=seed)
        return [self.reset() and self.snapshot() for _ in range(count)]

    def greedy_endings(self, weights: np.ndarray, starts: list[tuple[Any, ...]]) -> np.ndarray:
        """WON, DIED or PLAYING for each start, under weights on the observation and a bias."""
        return np.array([_play_greedily(s[3], s[1], weights, self.max_steps) for s in starts])

    def picture(self) -> np.ndarray:
        from active_il.envs.drawing import Board

        row, column, time, lanes = self._state
        board = Board(self.shape)
        for r, c in np.ndindex(self.shape):
            if r == 0:
                board.tile((r, c), "water" if is_pit(c) else "goal")
            else:
                board.tile((r, c), "road" if lanes[r, -1] else "safe")
        board.frog((row, column))
        for r, c in np.ndindex(self.shape):
            if direction := car_at(lanes, r, c, time):
                board.car((r, c), direction)
        return board.pixels()
