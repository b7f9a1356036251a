"""The linear methods, and their settings."""

import math
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import gymnasium as gym

from active_il.envs.frogger import Frogger
from active_il.errors import check_number, unknown
from active_il.linear import kernels


@dataclass(frozen=True)
class Settings:
    """Keyword arguments of `EfD`. These defaults are the paper's; docs/efd.md describes each."""

    gamma: float = 0.99
    learning_rate: float = 0.0006
    gain: float = 0.0
    replays: int = 0
    gain_growth: float = 0.0
    initial_value: float = 0.0
    epsilon: float = 0.8
    epsilon_decay: float = 1500.0
    temperature: float = 50.0
    ridge: float = 1e-4
    leverage_threshold: float = 0.5
    discrepancy_threshold: float = 2.0
    window: int = 2000
    self_play: int = 500
    demonstrations: int = 10
    demonstration_length: int = 100
    history: int = 20_000
    keep_leverage: bool = False

    def __post_init__(self) -> None:
        for item in fields(self):
            value = getattr(self, item.name)
            unbounded = value == math.inf and item.name.endswith(("_threshold", "_decay"))
            if unbounded or item.type is bool:
                continue
            positive = item.name in ("temperature", "ridge", "epsilon_decay", "window", "history")
            low = -math.inf if item.name == "initial_value" else 1e-12 if positive else 0
            high = 1 if item.name in ("gamma", "epsilon") else math.inf
            check_number(item.name, value, low, high, whole=item.type is int)


@dataclass(frozen=True)
class Method:
    """
    :param exploration: what an exploring step does
    :param demonstrations: whether they are asked for at influential states, or all at first
    :param defaults: settings that differ from the paper's
    """

    exploration: int
    demonstrations: Literal["queried", "first"] | None = None
    defaults: dict[str, Any] = field(default_factory=dict)


_EFD = {
    "gamma": 0.97,
    "gain": 1.0,
    "gain_growth": 0.003,
    "replays": 8,
    "ridge": 0.1,
    "epsilon": 0.7,
    "epsilon_decay": 1000.0,
    "self_play": 50,
}
METHODS = {
    "efd": Method(kernels.MIXTURE, "queried", _EFD),
    "efd-paper": Method(kernels.MIXTURE, "queried"),
    "epsilon-greedy": Method(kernels.UNIFORM),
    "softmax": Method(kernels.BOLTZMANN, None, {"epsilon": 1.0, "epsilon_decay": math.inf}),
    "lfd": Method(kernels.UNIFORM, "first"),
    "td-error": Method(kernels.BY_TD_ERROR),
    "leverage": Method(kernels.BY_LEVERAGE),
}


def settings_for(method: str, env: gym.Env | None, given: dict[str, Any]) -> Settings:
    if method not in METHODS:
        raise unknown("method", method, METHODS)
    names = [item.name for item in fields(Settings)]
    for name in given.keys() - names:
        raise unknown("argument", name, names)
    return replace(_published(env), **METHODS[method].defaults | given)


def _published(env: gym.Env | None) -> Settings:
    """The paper sets some values by the size of Frogger, and a longer step for one-hot features."""
    if env is not None and isinstance(env.observation_space, gym.spaces.Discrete):
        return Settings(learning_rate=0.1)
    if env is None or not isinstance(env.unwrapped, Frogger):
        return Settings()
    rows = env.unwrapped.shape[0]
    if rows <= 10:
        return Settings(demonstrations=5)
    if rows <= 18:
        return Settings(epsilon_decay=2500, self_play=2000, demonstrations=12)
    return Settings(epsilon_decay=5000, self_play=5000, demonstrations=23)
