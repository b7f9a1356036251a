"""Observations for the replay, with each frame of a stack stored once."""

import math

import numpy as np
from numba import njit


class FrameStore:
    """One array of each transition's two observations, as indices into a ring of frames.

    Sharing is checked against the bytes, so a wrong `depth` costs memory and never correctness.
    The ring grows if episodes are so short that their first frames would overflow it.
    """

    def __init__(
        self, rows: int, lanes: int, shape: tuple[int, ...], dtype: np.dtype, depth: int
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self.depth = depth if shape and shape[0] % depth == 0 else 1
        self.frame_bytes = math.prod(shape) * dtype.itemsize // self.depth
        self.capacity = int(rows * lanes * 1.02) + 4 * lanes * self.depth
        self.rows, self.lanes = rows, lanes
        self.head = 0  # frames are numbered in order of arrival

    @property
    def n_bytes(self) -> int:
        return self.capacity * self.frame_bytes + self.rows * self.lanes * self.depth * 16

    def allocate(self) -> None:
        self.frames = np.empty((self.capacity, self.frame_bytes), np.uint8)
        self.ids = np.zeros((self.rows, self.lanes, 2, self.depth), np.int64)

    def add(
        self, obs: np.ndarray, next_obs: np.ndarray, row: int, oldest: int, linked: np.ndarray
    ) -> None:
        """Store a row. Clears `linked` where `obs` is not the last row's `next_obs`."""
        live = _first_id(self.ids, oldest)
        if self.head + 2 * self.lanes * self.depth - live > self.capacity:
            self._grow(live)
        pair = self._as_frames(obs), self._as_frames(next_obs)
        self.head = _add(self.frames, self.ids, *pair, row, self.head, linked)

    def get(self, rows: np.ndarray, lanes: np.ndarray, *, after: bool) -> np.ndarray:
        frames = self.frames.take(self.ids[rows, lanes, int(after)] % self.capacity, axis=0)
        return frames.reshape(len(rows), -1).view(self.dtype).reshape(len(rows), *self.shape)

    def state(self, size: int) -> dict:
        used = {"frames": self.frames[: self.head], "ids": self.ids[:size]}
        return used | {"head": self.head, "capacity": self.capacity}

    def restore(self, state: dict) -> None:
        self.head, self.capacity = state["head"], state["capacity"]
        self.allocate()
        self.ids[: len(state["ids"])] = state["ids"]
        if len(state["frames"]) == self.capacity:
            self.frames = state["frames"].reshape(self.frames.shape)
        else:
            self.frames[: self.head] = state["frames"]

    def _as_frames(self, obs: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(obs, self.dtype).reshape(self.lanes, self.depth, -1)
        return flat.view(np.uint8)

    def _grow(self, live: int) -> None:
        old, numbers = self.frames, np.arange(live, self.head)
        self.capacity = int(self.capacity * 1.25) + 2 * self.lanes * self.depth
        self.frames = np.zeros((self.capacity, self.frame_bytes), np.uint8)
        for part in np.array_split(numbers, len(numbers) // 1024 + 1):
            self.frames[part % self.capacity] = old[part % len(old)]


@njit(cache=True)
def _first_id(ids: np.ndarray, row: int) -> int:
    return ids[row].min()


@njit(cache=True)
def _same(a: np.ndarray, b: np.ndarray) -> bool:
    difference = np.uint8(0)
    for i in range(len(a)):
        difference |= a[i] ^ b[i]
    return difference == 0


@njit(cache=True)
def _put(frames: np.ndarray, frame: np.ndarray, number: int) -> None:
    slot = frames[number % len(frames)]
    for i in range(len(frame)):
        slot[i] = frame[i]


@njit(cache=True)
def _add(
    frames: np.ndarray,
    ids: np.ndarray,
    obs: np.ndarray,
    next_obs: np.ndarray,
    row: int,
    head: int,
    linked: np.ndarray,
) -> int:
    depth = obs.shape[1]
    for lane in range(len(obs)):
        before = ids[row - 1, lane, 1].copy()
        now, after = ids[row, lane, 0], ids[row, lane, 1]
        for i in range(depth):
            linked[lane] = linked[lane] and _same(obs[lane, i], frames[before[i] % len(frames)])
        for i in range(depth):
            if linked[lane]:
                now[i] = before[i]
            else:
                _put(frames, obs[lane, i], head)
                now[i] = head
                head += 1
        for i in range(depth):
            if i + 1 < depth and _same(next_obs[lane, i], obs[lane, i + 1]):
                after[i] = now[i + 1]
            else:
                _put(frames, next_obs[lane, i], head)
                after[i] = head
                head += 1
    return head
