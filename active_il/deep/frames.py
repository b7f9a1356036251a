"""Observations for the replay, with each frame of a stack stored once."""

import math

import numpy as np

from active_il.maths.jit import jit


class FrameStore:
    """One array of each transition's two observations, as indices into a ring of frames.

    Sharing is checked against the bytes, so a wrong `depth` costs memory and never correctness.
    The ring grows if episodes are so short that their first frames would overflow it.
    """

    def __init__(
        self, rows: int, n_envs: int, shape: tuple[int, ...], dtype: np.dtype, depth: int
    ) -> None:
        self.shape, self.dtype = shape, dtype
        self.depth = depth if shape and shape[0] % depth == 0 else 1
        self.frame_bytes = math.prod(shape) * dtype.itemsize // self.depth
        self.rows, self.n_envs = rows, n_envs
        self.head = 0  # frames are numbered in order of arrival
        self.frames = np.empty((0, self.frame_bytes), np.uint8)
        self.ids = np.zeros((0, n_envs, 2, self.depth), np.int64)

    def n_bytes(self, rows: int) -> int:
        return self._frames_for(rows) * self.frame_bytes + rows * self.n_envs * self.depth * 16

    @property
    def capacity(self) -> int:
        return len(self.frames)

    def reserve(self, rows: int, oldest: int) -> None:
        """Make room for this many rows. Memory that is never written is never taken."""
        if not len(self.ids):
            self.ids = np.zeros((self.rows, self.n_envs, 2, self.depth), np.int64)
        if self.capacity < self._frames_for(rows):
            self._resize(self._frames_for(rows), _first_id(self.ids, oldest))

    def add(
        self, obs: np.ndarray, next_obs: np.ndarray, row: int, oldest: int, linked: np.ndarray
    ) -> None:
        """Store a row. Clears `linked` where `obs` is not the last row's `next_obs`."""
        live = _first_id(self.ids, oldest)
        if self.head + 2 * self.n_envs * self.depth - live > self.capacity:
            self._resize(int(self.capacity * 1.25) + 2 * self.n_envs * self.depth, live)
        pair = self._as_frames(obs), self._as_frames(next_obs)
        self.head = _add(self.frames, self.ids, *pair, row, self.head, linked)

    def get(self, rows: np.ndarray, envs: np.ndarray, *, after: bool) -> np.ndarray:
        frames = self.frames.take(self.ids[rows, envs, int(after)] % self.capacity, axis=0)
        return frames.reshape(len(rows), -1).view(self.dtype).reshape(len(rows), *self.shape)

    def state(self, size: int) -> dict:
        used = {"frames": self.frames[: self.head], "ids": self.ids[:size]}
        return used | {"head": self.head}

    def restore(self, state: dict) -> None:
        self.head, stored = state["head"], state["frames"].reshape(-1, self.frame_bytes)
        self.ids = np.zeros((self.rows, self.n_envs, 2, self.depth), np.int64)
        self.ids[: len(state["ids"])] = state["ids"]
        self.frames = stored  # all of the ring, or as much as had been written

    def _frames_for(self, rows: int) -> int:
        return int(rows * self.n_envs * 1.02) + 4 * self.n_envs * self.depth

    def _as_frames(self, obs: np.ndarray) -> np.ndarray:
        flat = np.ascontiguousarray(obs, self.dtype).reshape(self.n_envs, self.depth, -1)
        return flat.view(np.uint8)

    def _resize(self, capacity: int, live: int) -> None:
        old, numbers = self.frames, np.arange(live, self.head)
        self.frames = np.zeros((capacity, self.frame_bytes), np.uint8)
        for part in np.array_split(numbers, len(numbers) // 1024 + 1) if len(old) else ():
            self.frames[part % capacity] = old[part % len(old)]


@jit
def _first_id(ids: np.ndarray, row: int) -> int:
    return ids[row].min()


@jit
def _same(a: np.ndarray, b: np.ndarray) -> bool:
    difference = np.uint8(0)
    for i in range(len(a)):
        difference |= a[i] ^ b[i]
    return difference == 0


@jit
def _put(frames: np.ndarray, frame: np.ndarray, number: int) -> None:
    slot = frames[number % len(frames)]
    for i in range(len(frame)):
        slot[i] = frame[i]


@jit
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
    for env in range(len(obs)):
        before = ids[row - 1, env, 1].copy()
        now, after = ids[row, env, 0], ids[row, env, 1]
        for i in range(depth):
            linked[env] = linked[env] and _same(obs[env, i], frames[before[i] % len(frames)])
        for i in range(depth):
            if linked[env]:
                now[i] = before[i]
            else:
                _put(frames, obs[env, i], head)
                now[i] = head
                head += 1
        for i in range(depth):
            if i + 1 < depth and _same(next_obs[env, i], obs[env, i + 1]):
                after[i] = now[i + 1]
            else:
                _put(frames, next_obs[env, i], head)
                after[i] = head
                head += 1
    return head
