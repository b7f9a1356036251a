"""The replay buffer: n-step windows, the teacher behind each step, and action masks."""

import math
from typing import Any, NamedTuple

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.buffers import BaseBuffer
from stable_baselines3.common.type_aliases import ReplayBufferSamples
from stable_baselines3.common.vec_env import VecNormalize

from active_il.deep.frames import FrameStore
from active_il.envs.actions import from_env
from active_il.envs.observations import Obs, from_leaves, is_finite, layout_of, leaves, map_obs
from active_il.errors import InputError, check_memory
from active_il.maths.options import CONTINUED, LINKED, NO_TEACHER, TERMINATED, Windows, walk_windows

KIND, VERSION = "replay", 2
CANDIDATES = 32  # for each step that is drawn by its error
LEAST_ERROR = 0.003
_COLUMNS = ("actions", "teachers", "rewards", "flags", "masked", "next_masked", "errors")


class Step(NamedTuple):
    """One step of every environment. Actions are as networks have them."""

    obs: Obs
    actions: np.ndarray
    teachers: np.ndarray
    continued: np.ndarray
    rewards: np.ndarray
    next_obs: Obs  # the true last observation, where an episode ended
    terminated: np.ndarray
    dones: np.ndarray
    masks: np.ndarray | None = None
    next_masks: np.ndarray | None = None  # all False where they are unknown


class Batch(NamedTuple):
    obs: Obs
    actions: np.ndarray
    teachers: np.ndarray
    windows: Windows
    next_obs: Obs
    masks: np.ndarray
    next_masks: np.ndarray
    indices: np.ndarray
    weights: np.ndarray | None = None


class OptionReplay(BaseBuffer):
    """A ring with a column for each environment. As in SB3, `size()` counts its rows.

    :param depth: how many frames an observation stacks
    """

    def __init__(
        self,
        buffer_size: int,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        device: torch.device | str = "cpu",
        n_envs: int = 1,
        *,
        n_steps: int = 1,
        gamma: float = 0.99,
        depth: int = 1,
        clip_rewards: bool = False,
        handle_timeout_termination: bool = True,
    ) -> None:
        rows = max(buffer_size // n_envs, 1)
        super().__init__(rows, observation_space, action_space, device, n_envs)
        self.n_steps, self.gamma, self.clip_rewards = n_steps, gamma, clip_rewards
        self.handle_timeout_termination = handle_timeout_termination
        layout = layout_of(observation_space)
        self.stores = {key: FrameStore(rows, n_envs, *part, depth) for key, part in layout.items()}
        discrete = isinstance(action_space, spaces.Discrete)
        self._n_actions = int(action_space.n) if isinstance(action_space, spaces.Discrete) else 0
        self._action_shape = () if discrete else (self.action_dim,)
        self.largest_reward = 0.0
        self._reserved = 0
        self._open = np.zeros(n_envs, bool)  # whether an environment's episode goes on

    def n_bytes(self, rows: int) -> int:
        columns = rows * self.n_envs * (11 + 4 * self.action_dim + 2 * self._n_actions)
        return columns + sum(store.n_bytes(rows) for store in self.stores.values())

    def check_fit(self, rows: int) -> None:
        needed = self.n_bytes(rows) - (self.n_bytes(self.size()) if self.size() else 0)
        check_memory(f"a replay of {rows * self.n_envs:,} steps", needed, "lower buffer_size")

    def reserve(self, steps: float) -> None:
        """Make room for this many more steps, or refuse now. A short run takes no more."""
        rows = min(self.size() + math.ceil(steps / self.n_envs), self.buffer_size)
        if rows <= self._reserved:
            return
        self.check_fit(rows)
        if not self._reserved:
            self._allocate()
        # Doubling keeps many short calls of `learn` from copying the frames each time.
        self._reserved = min(max(rows, 2 * self._reserved), self.buffer_size)
        for store in self.stores.values():
            store.reserve(self._reserved, self.pos if self.full else 0)

    def store(self, step: Step) -> None:
        if self.size() == self._reserved:
            self.reserve(self.n_envs)
        row, linked = self.pos, self._open
        obs, next_obs = leaves(step.obs), leaves(step.next_obs)
        for key, store in self.stores.items():
            store.add(obs[key], next_obs[key], row, row if self.full else 0, linked)
        rewards = np.sign(step.rewards) if self.clip_rewards else step.rewards
        self.largest_reward = max(self.largest_reward, *map(abs, rewards.tolist()))
        self.actions[row], self.teachers[row] = step.actions, step.teachers
        self.rewards[row], self.errors[row] = rewards, 1.0
        ended = step.terminated if self.handle_timeout_termination else step.terminated | step.dones
        self.flags[row] = ended * TERMINATED + linked * LINKED + step.continued * CONTINUED
        self.masked[row] = False if step.masks is None else ~step.masks
        self.next_masked[row] = False if step.next_masks is None else ~step.next_masks
        self._open = ~step.dones
        self.pos = (row + 1) % self.buffer_size
        self.full |= self.pos == 0

    def add(
        self, obs: Obs, next_obs: Obs, action: Any, reward: Any, done: Any, infos: list[dict]
    ) -> None:
        """SB3's way to add a step of every environment. Box actions are within -1 and 1."""
        count = self.n_envs
        actions = np.reshape(action, (count, *self._action_shape))
        if self._n_actions:
            actions = from_env(actions, self.action_space)
            if not ((actions >= 0) & (actions < self._n_actions)).all():
                raise InputError(f"{action} is not in {self.action_space}")
        if not all(map(is_finite, (obs, next_obs, actions, reward))):
            raise InputError("observations, actions and rewards for the replay must be finite")
        dones = np.reshape(done, count).astype(bool)
        cut_off = np.array([info.get("TimeLimit.truncated", False) for info in infos], bool)
        unadvised = np.full(count, NO_TEACHER), np.zeros(count, bool)
        ending = next_obs, dones & ~cut_off, dones
        self.store(Step(obs, actions, *unadvised, np.reshape(reward, count), *ending))

    def cut(self) -> None:
        """No window reaches across this point."""
        self._open = np.zeros(self.n_envs, bool)

    def reset(self) -> None:
        super().reset()
        self.cut()
        for store in self.stores.values():
            store.head = 0
            store.ids[:1] = 0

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
        rows, envs = np.divmod(indices, self.n_envs)
        newest = (self.pos - 1) % self.buffer_size
        windows = Windows(
            *walk_windows(self.rewards, self.flags, rows, envs, newest, self.n_steps, self.gamma)
        )
        return Batch(
            self._observations(rows, envs, after=False),
            self.actions[rows, envs],
            self.teachers[rows, envs],
            windows,
            self._observations(windows.last_rows, envs, after=True),
            ~self.masked[rows, envs],
            ~self.next_masked[windows.last_rows, envs],
            indices,
        )

    def renumber_teachers(self, numbers: list[int]) -> None:
        """:param numbers: each stored teacher's place in the present pool, or NO_TEACHER"""
        stored = self.teachers[: self.size()]
        known = (stored >= 0) & (stored < len(numbers))
        stored[:] = np.array([*numbers, NO_TEACHER])[np.where(known, stored, -1)]

    def get_state(self) -> dict[str, Any]:
        self.reserve(1)
        state: dict[str, Any] = {name: getattr(self, name)[: self.size()] for name in _COLUMNS}
        state["stores"] = {key: store.state(self.size()) for key, store in self.stores.items()}
        place = {"pos": self.pos, "full": self.full, "open": self._open}
        return state | place | {"shape": (self.buffer_size, self.n_envs)}

    def set_state(self, state: dict[str, Any]) -> None:
        if tuple(state["shape"]) != (self.buffer_size, self.n_envs):
            raise InputError(
                f"the stored replay has {state['shape'][0]} rows of {state['shape'][1]} "
                "environments; use the buffer_size and number of environments it was saved with"
            )
        self.pos, self.full = state["pos"], state["full"]
        state = _upgraded(state)
        self._allocate()
        for name in _COLUMNS:
            getattr(self, name)[: self.size()] = state[name]
        for key, store in self.stores.items():
            store.restore(state["stores"][key])
        self._reserved, self._open = max(self.size(), 1), state["open"]
        self.largest_reward = float(np.abs(state["rewards"]).max(initial=0))

    def _allocate(self) -> None:
        shape = self.buffer_size, self.n_envs
        self.actions = np.zeros(shape + self._action_shape, np.int32 if self._n_actions else "f4")
        self.teachers = np.zeros(shape, np.int16)
        self.rewards = np.zeros(shape, np.float32)
        self.flags = np.zeros(shape, np.uint8)
        self.masked, self.next_masked = np.zeros((2, *shape, self._n_actions), bool)
        self.errors = np.zeros(shape, np.float32)  # the last TD error of each step

    def _observations(self, rows: np.ndarray, envs: np.ndarray, *, after: bool) -> Obs:
        return from_leaves({k: s.get(rows, envs, after=after) for k, s in self.stores.items()})

    def _get_samples(
        self, batch_inds: np.ndarray, env: VecNormalize | None = None
    ) -> ReplayBufferSamples:
        """SB3's view of a batch, for callbacks that call `sample`."""
        envs = np.random.randint(self.n_envs, size=len(batch_inds))
        batch = self.get(batch_inds * self.n_envs + envs)
        obs, next_obs = (
            map_obs(self.to_torch, self._normalize_obs(x, env)) for x in (batch.obs, batch.next_obs)
        )
        windows = batch.windows
        dones, returns, discounts = (
            self.to_torch(x.astype(np.float32)[:, None])
            for x in (windows.discounts == 0, windows.returns, windows.discounts)
        )
        actions = batch.actions.astype(np.int64)[:, None] if self._n_actions else batch.actions
        return ReplayBufferSamples(obs, self.to_torch(actions), next_obs, dones, returns, discounts)


def _upgraded(state: dict[str, Any]) -> dict[str, Any]:
    """Version 1 kept only the masks after each step, which are those before the next one."""
    linked = (state["flags"] & LINKED != 0)[..., None]
    linked[state["pos"] : state["pos"] + 1] = False  # the oldest row of a full ring
    masked = np.roll(state["next_masked"], 1, axis=0) & linked
    return {"errors": 1.0, "masked": masked, "open": np.zeros(state["shape"][1], bool)} | state
