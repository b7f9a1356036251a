"""The replay buffer: n-step windows, the teacher behind each step, and action masks."""

from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from active_il.deep.frames import FrameStore
from active_il.envs.observations import Obs, from_leaves, layout_of, leaves, map_obs
from active_il.errors import InputError, check_memory
from active_il.maths.options import CONTINUED, LINKED, TERMINATED, Windows, walk_windows

CANDIDATES = 32  # for each step that is drawn by its error
LEAST_ERROR = 0.003


class Step(NamedTuple):
    """One step of every environment. Actions count from 0."""

    obs: Obs
    actions: np.ndarray
    teachers: np.ndarray
    continued: np.ndarray
    rewards: np.ndarray
    next_obs: Obs  # the true last observation, where an episode ended
    terminated: np.ndarray
    dones: np.ndarray
    next_masks: np.ndarray | None = None  # all False where they are unknown


class Batch(NamedTuple):
    obs: Obs
    actions: np.ndarray
    teachers: np.ndarray
    windows: Windows
    next_obs: Obs
    next_masks: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None = None


class OptionReplay(BaseBuffer):
    """A ring with a lane for each environment. As in SB3, `size()` counts rows of lanes."""

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        device: torch.device | str = "cpu",
        n_envs: int = 1,
        *,
        n_steps: int = 1,
        gamma: float = 0.99,
        depth: int = 1,
    ) -> None:
        rows = max(buffer_size // n_envs, 1)
        super().__init__(rows, observation_space, action_space, device, n_envs)
        self.n_steps, self.gamma = n_steps, gamma
        layout = layout_of(observation_space)
        self.stores = {key: FrameStore(rows, n_envs, *part, depth) for key, part in layout.items()}
        self.n_bytes = sum(store.n_bytes for store in self.stores.values())
        self.n_bytes += rows * n_envs * (15 + int(action_space.n))
        check_memory(f"a replay of {buffer_size:,} steps", self.n_bytes, "lower buffer_size")
        for store in self.stores.values():
            store.allocate()
        self.actions = np.zeros((rows, n_envs), np.int32)
        self.teachers = np.zeros((rows, n_envs), np.int16)
        self.rewards = np.zeros((rows, n_envs), np.float32)
        self.flags = np.zeros((rows, n_envs), np.uint8)
        self.next_masked = np.zeros((rows, n_envs, int(action_space.n)), bool)
        self.errors = np.ones((rows, n_envs), np.float32)  # the last TD error of each step
        self._open = np.zeros(n_envs, bool)  # whether a lane's episode goes on

    def add(self, step: Step) -> None:
        row, linked = self.pos, self._open
        obs, next_obs = leaves(step.obs), leaves(step.next_obs)
        for key, store in self.stores.items():
            store.add(obs[key], next_obs[key], row, row if self.full else 0, linked)
        self.actions[row], self.teachers[row] = step.actions, step.teachers
        self.rewards[row], self.errors[row] = step.rewards, 1.0
        self.flags[row] = (
            step.terminated * TERMINATED + linked * LINKED + step.continued * CONTINUED
        )
        self.next_masked[row] = False if step.next_masks is None else ~step.next_masks
        self._open = ~step.dones
        self.pos = (row + 1) % self.buffer_size
        self.full |= self.pos == 0

    def cut(self) -> None:
        """The environments were reset: no window reaches across this point."""
        self._open = np.zeros(self.n_envs, bool)

    def reset(self) -> None:
        super().reset()
        self.cut()
        for store in self.stores.values():
            store.head = 0
            store.ids[0] = 0

    def draw(self, count: int, rng: np.random.Generator, priority: float = 0.0) -> Batch:
        """Steps with chances in proportion to their last TD errors to the power `priority`.

        This is Schaul et al.'s replay, but it chooses among a uniform sample and needs no sum
        tree. The batch's weights undo half of the bias.
        """
        stored = self.size() * self.n_envs
        if not priority:
            return self.get(rng.integers(stored, size=count))
        sample = rng.integers(stored, size=CANDIDATES * count)
        chances = (self.errors.flat[sample].astype(np.float64) + LEAST_ERROR) ** priority
        chosen = rng.choice(len(sample), count, p=chances / chances.sum())
        weights = (chances[chosen] ** -0.5).astype(np.float32)
        return self.get(sample[chosen])._replace(weights=weights / weights.mean())

    def get(self, indices: np.ndarray) -> Batch:
        rows, lanes = np.divmod(indices, self.n_envs)
        newest = (self.pos - 1) % self.buffer_size
        windows = Windows(
            *walk_windows(self.rewards, self.flags, rows, lanes, newest, self.n_steps, self.gamma)
        )
        return Batch(
            self._observations(rows, lanes, after=False),
            self.actions[rows, lanes],
            self.teachers[rows, lanes],
            windows,
            self._observations(windows.last_rows, lanes, after=True),
            ~self.next_masked[windows.last_rows, lanes],
            indices,
        )

    def state(self) -> dict[str, Any]:
        state: dict[str, Any] = {name: getattr(self, name)[: self.size()] for name in _COLUMNS}
        state["stores"] = {key: store.state(self.size()) for key, store in self.stores.items()}
        return state | {"pos": self.pos, "full": self.full, "shape": self.actions.shape}

    def restore(self, state: dict[str, Any]) -> None:
        if tuple(state["shape"]) != self.actions.shape:
            raise InputError(
                f"the stored replay has {state['shape'][0]} rows of {state['shape'][1]} "
                "environments; use the buffer_size and number of environments it was saved with"
            )
        self.pos, self.full = state["pos"], state["full"]
        state = {"errors": 1.0} | state  # optional: without them, every step counts as new
        for name in _COLUMNS:
            getattr(self, name)[: self.size()] = state[name]
        for key, store in self.stores.items():
            store.restore(state["stores"][key])
        self.cut()

    def _observations(self, rows: np.ndarray, lanes: np.ndarray, *, after: bool) -> Obs:
        return from_leaves({k: s.get(rows, lanes, after=after) for k, s in self.stores.items()})

    def _get_samples(
        self, batch_inds: np.ndarray, env: VecNormalize | None = None
    ) -> ReplayBufferSamples:
        """SB3's view of a batch, for callbacks that call `sample`."""
        lanes = np.random.randint(self.n_envs, size=len(batch_inds))
        batch = self.get(batch_inds * self.n_envs + lanes)
        obs, next_obs = (
            map_obs(self.to_torch, self._normalize_obs(x, env)) for x in (batch.obs, batch.next_obs)
        )
        windows = batch.windows
        dones, returns, discounts = (
            self.to_torch(x.astype(np.float32)[:, None])
            for x in (windows.discounts == 0, windows.returns, windows.discounts)
        )
        actions = self.to_torch(batch.actions.astype(np.int64)[:, None])
        return ReplayBufferSamples(obs, actions, next_obs, dones, returns, discounts)


_COLUMNS = ("actions", "teachers", "rewards", "flags", "next_masked", "errors")
