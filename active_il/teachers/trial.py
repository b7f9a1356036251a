"""A short trial of an agent whose file leaves it open whether it needs statistics."""

import random
import warnings
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager
from copy import deepcopy
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any

import gymnasium as gym
import numpy as np
import torch
from gymnasium.spaces import Box, flatdim
from stable_baselines3.common.vec_env import DummyVecEnv, VecEnv, VecFrameStack

from active_il.envs.masks import has_masks, read_masks
from active_il.envs.observations import Obs, layout_of, leaves
from active_il.teachers.history import History, numbers, odds_of_normalized

EPISODES, STEPS = 5, 1000

Act = Callable[[Obs, np.ndarray | None], np.ndarray]


@dataclass
class Play:
    """What one policy saw, as a matrix for each episode, and its returns."""

    episodes: list[np.ndarray] = field(default_factory=list)
    returns: list[float] = field(default_factory=list)
    cut: bool = False


def lost_statistics(act: Act, history: History, env: Any, name: str) -> bool:
    """Whether play in a private copy of `env` suggests that the agent needs statistics.

    A low score alone never does, since the agent may just be weak. Its last input must be unlike
    what the environment gives, or its score far below the one that it had in training.
    """
    if history.wrapped and history.last is None:
        return True
    with _private_generators():
        try:
            with closing(_private_copy(env)) as copy:
                own = _play(copy, act)
                chance = _play(copy, partial(_at_random, copy.action_space))
        except Exception:  # users' environments may fail to copy, or refuse an action, in any way
            return history.wrapped
    score, base = np.mean(own.returns), np.mean(chance.returns)
    noise = max(np.std(chance.returns), 0.05 * abs(base))
    useless = bool(score <= base + noise)
    record = -np.inf if history.score is None or own.cut else history.score
    fell = bool(record > base + 3 * noise and score < (base + record) / 2)
    if history.last is None or history.original is None:
        if (useless and history.score is None) or (fell and not useless):
            earlier = f", and it scored {record:.4g} in training" if fell else ""
            warnings.warn(
                f"teacher {name!r} scores {score:.4g} and random play {base:.4g}{earlier}. If it "
                "was trained under VecNormalize, give its statistics: Teacher(..., statistics=...)",
                stacklevel=2,
            )
        return useless and fell
    episodes = own.episodes + chance.episodes
    odds = _odds(history, episodes) + 8 * _impossible(history, episodes, env.observation_space)
    if history.wrapped:  # few who use VecNormalize turn norm_obs off
        return odds > (-4 if fell else 1)
    return odds > (-2 if fell else 1 if useless else 4)


def _odds(history: History, episodes: list[np.ndarray]) -> float:
    """The log odds that the agent's last input was normalised."""
    last = numbers(history.last)
    if history.wrapped:
        seen = np.concatenate(episodes)
        return float(odds_of_normalized(last, seen.mean(0), seen.std(0)).sum())
    # If it is raw, it is one step on from `original`, or else an episode's first.
    moves = np.concatenate([np.diff(episode, axis=0) for episode in episodes])
    starts = np.array([episode[0] for episode in episodes])
    as_step = odds_of_normalized(last, numbers(history.original), np.sqrt((moves**2).mean(0)))
    as_start = odds_of_normalized(last, starts.mean(0), starts.std(0))
    return float(np.minimum(as_step, as_start).sum())


def _impossible(history: History, episodes: list[np.ndarray], space: gym.Space) -> bool:
    """Whether the last input breaks bounds that play keeps, or has a fraction for a flag."""
    last, seen = numbers(history.last), np.concatenate(episodes)
    boxes = {key: part for key, part in leaves(space).items() if isinstance(part, Box)}
    low = numbers({key: box.low[None] for key, box in boxes.items()})
    high = numbers({key: box.high[None] for key, box in boxes.items()})
    rules = (lambda x: (low <= x) & (x <= high), lambda x: (x == x.round()) & (seen.std(0) > 0))
    return any((rule(seen).all(0) & ~rule(last)).any() for rule in rules)


def _play(env: VecEnv, act: Act) -> Play:
    play, masked = Play(), has_masks(env)
    env.seed(0)
    env.action_space.seed(0)
    obs = env.reset()
    while len(play.returns) < EPISODES and sum(map(len, play.episodes)) < STEPS:
        seen: list[Any] = []
        total, done = 0.0, False
        while not done and len(seen) < 2 * STEPS:
            seen.append(numbers(obs)[0])
            masks = read_masks(env) if masked else None
            obs, rewards, (done,), _ = env.step(act(obs, masks))
            total += float(rewards[0])
        play.episodes.append(np.array(seen))
        play.returns.append(total)
        play.cut |= not done
    return play


def _at_random(space: gym.Space, obs: Obs, masks: np.ndarray | None) -> np.ndarray:
    return np.array([space.sample(None if masks is None else masks[0].astype(np.int8))])


def _private_copy(env: Any) -> VecEnv:
    """A new environment with `env`'s observations, and nothing that records or draws."""
    if isinstance(env, VecEnv):
        inner = env.unwrapped
        single = inner.envs[0] if isinstance(inner, DummyVecEnv) else None
        spec = single.spec if single else env.get_attr("spec", 0)[0]
    else:
        single, spec = env, env.spec
    if spec is not None:
        kwargs = {key: value for key, value in spec.kwargs.items() if key != "render_mode"}
        made = gym.make(replace(spec, additional_wrappers=(), kwargs=kwargs))
    else:
        made = deepcopy(single.unwrapped)  # type: ignore[union-attr]
        made.render_mode = None
    for wrapper in reversed(list(_layers(single))):
        if _reshapes(wrapper):  # its own settings, around the new environment
            made = deepcopy(wrapper, {id(wrapper.env): made})
    copy: VecEnv = DummyVecEnv([lambda: made])
    frames = flatdim(env.observation_space) // flatdim(copy.observation_space)
    copy = VecFrameStack(copy, frames) if frames > 1 else copy
    if layout_of(copy.observation_space) != layout_of(env.observation_space):
        raise ValueError("its wrappers cannot be copied")
    return copy


def _layers(env: Any) -> Iterator[gym.Wrapper]:
    while isinstance(env, gym.Wrapper):
        yield env
        env = env.env


def _reshapes(wrapper: gym.Wrapper) -> bool:
    """Whether a wrapper decides what the agent sees or does, or when an episode ends."""
    kinds = (gym.ObservationWrapper, gym.ActionWrapper, gym.wrappers.TimeLimit)
    return isinstance(wrapper, kinds) or wrapper.observation_space != wrapper.env.observation_space


@contextmanager
def _private_generators() -> Iterator[None]:
    """Seed the global generators, which environments may draw from, and put them back."""
    python, numpy = random.getstate(), np.random.get_state()
    with torch.random.fork_rng(devices=[]), warnings.catch_warnings():
        warnings.simplefilter("ignore")
        random.seed(0)
        np.random.seed(0)
        torch.default_generator.manual_seed(0)
        try:
            yield
        finally:
            random.setstate(python)
            np.random.set_state(numpy)
