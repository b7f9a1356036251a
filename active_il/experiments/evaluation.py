"""Scores a policy on whole, fresh games, with no teacher call."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

import numpy as np
from stable_baselines3 import DQN
from stable_baselines3.common.vec_env import VecEnv

from active_il.envs.make import make_env, read_masks
from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.envs.tasks import get_task
from active_il.networks.runtime import tuned_for

STEP_CAP = 27_000  # half an hour of Atari
MAX_LANES = 16

Policy = Callable[[Obs, np.ndarray | None], Any]


@dataclass
class _Lane:
    """One environment, and the game that it is playing."""

    env: VecEnv
    masked: bool
    game: int = -1
    obs: Obs = None
    steps: int = 0
    score: float = 0.0


class Evaluator:
    """Plays games side by side, in lanes that step on their own: no game waits for a longer one.

    Each game has its own seed, but on Atari each lane's games follow from its first one's.

    :param on_step: called with a lane's environment after each step; it may raise to stop
    """

    def __init__(
        self,
        task: str,
        env_kwargs: dict[str, Any] | None = None,
        *,
        lanes: int = MAX_LANES,
        on_step: Callable[[VecEnv], None] | None = None,
    ) -> None:
        self.task, self.max_lanes, self.on_step = get_task(task), lanes, on_step
        self._make = lambda: DQN._wrap_env(make_env(task, **(env_kwargs or {})))
        self._lanes: list[_Lane] = []
        self.steps = 0
        self._add_lane()
        self.env = self._lanes[0].env

    def play(
        self, policy: Policy, games: int, seed: Any, *, needed: float | None = None
    ) -> list[float] | None:
        """Each game's score, or None as soon as their mean can no longer reach `needed`."""
        while len(self._lanes) < min(games, self.max_lanes):
            self._add_lane()
        seeds = np.random.SeedSequence(seed).generate_state(games) >> 1
        waiting = list(enumerate(seeds.tolist()))[::-1]
        scores = [math.nan] * games
        best = self.task.best_score
        can_stop = needed is not None and math.isfinite(best)
        # The most that the games may fall short of perfect, in all; and how far each has so far.
        slack, short = (games * (best - needed) if can_stop else math.inf), np.zeros(games)  # type: ignore[operator]
        playing = [self._start(lane, *waiting.pop()) for lane in self._lanes[:games]]
        # Two halves take turns, so that native emulators run while the policy thinks.
        halves = [playing[::2], playing[1::2]] if self.task.atari else [playing]
        with tuned_for(None):
            for half in halves:
                self._act(policy, half)
            while any(halves):
                for half in halves:
                    for lane in list(half):
                        reward, over = self._observe(lane)
                        short[lane.game] -= min(reward, 0.0)
                        if not over:
                            continue
                        scores[lane.game], short[lane.game] = lane.score, best - lane.score
                        if waiting:
                            self._start(lane, *waiting.pop())
                        else:
                            half.remove(lane)
                    if can_stop and short.sum() > slack + 1e-9:
                        return None
                    self._act(policy, half)
        return scores

    def close(self) -> None:
        for lane in self._lanes:
            lane.env.close()

    def _add_lane(self) -> None:
        env = self._make()
        self._lanes.append(_Lane(env, env.has_attr("action_masks")))

    def _start(self, lane: _Lane, game: int, seed: int) -> _Lane:
        # Seeding an emulator loads its game again, which takes as long as 300 steps.
        if lane.game < 0 or not self.task.atari:
            lane.env.seed(seed)
        lane.game, lane.obs, lane.steps, lane.score = game, lane.env.reset(), 0, 0.0
        return lane

    def _act(self, policy: Policy, lanes: list[_Lane]) -> None:
        if not lanes:
            return
        parts = [leaves(lane.obs) for lane in lanes]
        obs = from_leaves({key: np.concatenate([p[key] for p in parts]) for key in parts[0]})
        masks = (
            np.concatenate([read_masks(lane.env) for lane in lanes]) if lanes[0].masked else None
        )
        for lane, action in zip(lanes, np.reshape(policy(obs, masks), (-1, 1)), strict=True):
            lane.env.step_async(action)

    def _observe(self, lane: _Lane) -> tuple[float, bool]:
        lane.obs, rewards, dones, infos = lane.env.step_wait()
        lane.steps += 1
        self.steps += 1
        lane.score += float(rewards[0])
        if dones[0]:
            lane.score = float(infos[0]["episode"]["r"])  # summed in float64
        if self.on_step is not None:
            self.on_step(lane.env)
        return float(rewards[0]), bool(dones[0]) or lane.steps >= STEP_CAP
