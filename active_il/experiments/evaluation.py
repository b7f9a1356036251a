"""Scores a policy on whole, fresh games, with no teacher call."""

import itertools
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.vec_env import VecEnv

from active_il.envs.make import make_env
from active_il.envs.masks import has_masks, read_masks
from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.envs.tasks import get_task
from active_il.networks.runtime import tuned_for
from active_il.signals import check_signals

STEP_CAP = 27_000  # half an hour of Atari
MAX_GAMES_AT_ONCE = 16
# A game is looked at for a loop over the last steps of each span.
LOOP_SPAN, LOOP_WINDOW, LONGEST_LOOP = 200, 32, 8

Policy = Callable[[Obs, np.ndarray | None], Any]


def scoring_env(task: str, env_kwargs: dict[str, Any], **options: Any) -> VecEnv:
    """One environment, with its images laid out as a learner sees them."""
    return BaseAlgorithm._wrap_env(make_env(task, **options, **env_kwargs), verbose=0)


def game_seeds(seed: Any, games: int) -> list[int]:
    return (np.random.SeedSequence(seed).generate_state(games) >> 1).tolist()


class _Step(NamedTuple):
    action: bytes
    reward: float
    obs: bytes


@dataclass(eq=False)
class _Game:
    """One environment, and the game that is being played in it."""

    env: VecEnv
    masked: bool = False
    number: int = -1
    obs: Obs = None
    action: Any = None
    steps: int = 0
    score: float = 0.0
    penalties: float = 0.0
    trail: list[_Step] = field(default_factory=list)


class Evaluator:
    """Plays games side by side, in environments that step on their own: none waits for another.

    Each game has its own seed, but on Atari an environment's games follow from its first one's.
    """

    def __init__(
        self,
        task: str,
        env_kwargs: dict[str, Any] | None = None,
        *,
        wrappers: Sequence[str] = (),
        n_envs: int = MAX_GAMES_AT_ONCE,
    ) -> None:
        self.task, self.n_envs = get_task(task), n_envs
        # Arguments and wrappers may change the rewards or the time limit.
        self._best = math.inf if env_kwargs or wrappers else self.task.best_score
        self._make = lambda: scoring_env(task, env_kwargs or {}, wrappers=wrappers)
        self._games: list[_Game] = []
        self._endless: set[frozenset[_Step]] = set()
        self.steps = 0
        self._add_env()
        self.env = self._games[0].env

    def play(
        self,
        policy: Policy,
        games: int,
        seed: Any,
        *,
        needed: float | None = None,
        by_any: bool = False,
        at_least: int = 0,
        patience: float = math.inf,
    ) -> list[float]:
        """Each game's score. The policy's choice must depend on nothing but what it is shown.

        :param needed: once the mean cannot reach this, only the first `at_least` games are
            finished and returned. Those are fixed beforehand, so they are a fair sample.
        :param by_any: whether it is enough that one game reaches `needed`
        :param patience: if a game lasts longer than this, no score is returned
        """
        while len(self._games) < min(games, self.n_envs):
            self._add_env()
        waiting = list(enumerate(game_seeds(seed, games)))[::-1]
        scores = [math.nan] * games
        # The most that the games may fall short of perfect, in all; and how far each has so far.
        slack = (
            math.inf if needed is None else (1 if by_any else games) * (self._best - needed) + 1e-9
        )
        short = np.zeros(games)
        playing = [self._start(game, *waiting.pop()) for game in self._games[:games]]
        # Two halves take turns, so that native emulators run while the policy thinks.
        halves = [playing[::2], playing[1::2]] if self.task.atari else [playing]
        with tuned_for():
            for half in halves:
                self._act(policy, half)
            while any(halves):
                check_signals()
                for half in halves:
                    for game in list(half):
                        if not self._advance(game):
                            short[game.number] = game.penalties
                            if game.steps > patience:
                                return []
                            continue
                        scores[game.number] = game.score
                        short[game.number] = self._best - game.score
                        if waiting:
                            self._start(game, *waiting.pop())
                        else:
                            half.remove(game)
                    if slack < math.inf and (short.min() if by_any else short.sum()) > slack:
                        games, slack = at_least, math.inf
                        waiting = [each for each in waiting if each[0] < games]
                        for each in halves:
                            each[:] = [game for game in each if game.number < games]
                    self._act(policy, half)
        return scores[:games]

    def close(self) -> None:
        for game in self._games:
            game.env.close()

    def _add_env(self) -> None:
        env = self._make()
        self._games.append(_Game(env))

    def _start(self, game: _Game, number: int, seed: int) -> _Game:
        # Seeding an emulator loads its game again, which takes as long as 300 steps.
        if game.number < 0 or not self.task.atari:
            game.env.seed(seed)
        game.number, game.obs, game.trail = number, game.env.reset(), []
        game.steps, game.score, game.penalties = 0, 0.0, 0.0
        game.masked = has_masks(game.env)
        return game

    def _act(self, policy: Policy, games: list[_Game]) -> None:
        if not games:
            return
        parts = [leaves(game.obs) for game in games]
        obs = from_leaves({key: np.concatenate([p[key] for p in parts]) for key in parts[0]})
        masks = np.concatenate([read_masks(g.env) for g in games]) if games[0].masked else None
        shape = len(games), 1, *(self.env.action_space.shape or ())
        actions = np.reshape(policy(obs, masks), shape)
        for game, action in zip(games, actions, strict=True):
            game.action = action
            game.env.step_async(action)

    def _advance(self, game: _Game) -> bool:
        """Take in the step under way. Returns whether the game is over."""
        reward, over = self._observe(game)
        if over or game.masked or self.task.atari or -game.steps % LOOP_SPAN >= LOOP_WINDOW:
            return over
        game.trail.append(_step_of(game, reward))
        if game.steps % LOOP_SPAN:
            return False
        trail, game.trail = game.trail, []
        periods = (p for p in range(1, LONGEST_LOOP + 1) if trail[p:] == trail[:-p])
        period = next(periods, 0) if len(trail) == LOOP_WINDOW else 0
        return period > 0 and self._follow_loop(game, trail[-period:])

    def _follow_loop(self, game: _Game, loop: list[_Step]) -> bool:
        """Go round a loop without the policy, for as long as it repeats.

        Without a time limit, a policy that walks into a wall does so to the step cap. Once a
        loop has been seen to last that long, its score is added up instead.
        """
        if frozenset(loop) in self._endless:
            game.score += float(np.resize([s.reward for s in loop], STEP_CAP - game.steps).sum())
            return True
        for step in itertools.cycle(loop):
            check_signals()
            game.action = np.frombuffer(step.action, game.action.dtype).reshape(game.action.shape)
            game.env.step_async(game.action.copy())
            reward, over = self._observe(game)
            same = _step_of(game, reward) == step
            if same and game.steps >= STEP_CAP:
                self._endless.add(frozenset(loop))
            if over or not same:
                break
        return over

    def _observe(self, game: _Game) -> tuple[float, bool]:
        game.obs, rewards, dones, infos = game.env.step_wait()
        reward = float(rewards[0])
        self.steps += 1
        game.steps += 1
        game.score += reward
        game.penalties -= min(reward, 0.0)
        if dones[0]:
            game.score = float(infos[0]["episode"]["r"])  # summed in float64
        return reward, bool(dones[0]) or game.steps >= STEP_CAP


def _step_of(game: _Game, reward: float) -> _Step:
    obs = b"".join(part.tobytes() for part in leaves(game.obs).values())
    return _Step(game.action.tobytes(), reward, obs)
