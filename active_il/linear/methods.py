"""The linear methods, and their settings."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields, replace
from typing import Any, Literal

import gymnasium as gym

from active_il.envs.frogger import Frogger
from active_il.errors import InputError, check_number, unknown, whole_number
from active_il.linear import kernels

# Settings of the first release's `efd`, whose update they tuned.
RETIRED = ("gain", "gain_growth")
_POSITIVE = ("temperature", "ridge", "epsilon_decay", "imitation_ridge")
_AT_LEAST_ONE = ("window", "history", "agreement", "demonstration_length")


@dataclass(frozen=True)
class Settings:
    """Keyword arguments of `EfD`, as the paper has them. docs/efd.md describes each."""

    gamma: float = 0.99
    learning_rate: float = 0.0006
    replays: int | None = 0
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
    # The rest are for planning, which the paper does not have.
    optimism: float = 1.0
    imitation: float = 10.0
    imitation_ridge: float = 3.0
    doubt_threshold: float = 0.3
    agreement: int = 10

    def __post_init__(self) -> None:
        for item in fields(self):
            object.__setattr__(
                self, item.name, _checked(item.name, item.type, vars(self)[item.name])
            )


@dataclass(frozen=True)
class Method:
    """
    :param exploration: what an exploring step does
    :param demonstrations: whether they are asked for at influential states, or all at first
    :param plans: whether least-squares value iteration takes the place of Eq. 2
    :param defaults: settings that differ from the paper's
    """

    exploration: int
    demonstrations: Literal["queried", "first"] | None = None
    plans: bool = False
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def uses_leverage(self) -> bool:
        return self.exploration in (kernels.MIXTURE, kernels.BY_LEVERAGE)


_EFD = {
    "gamma": 0.97,
    "replays": None,
    "ridge": 0.03,
    "epsilon": 0.15,
    "epsilon_decay": 1000.0,
    "temperature": 300.0,
    "leverage_threshold": math.inf,
    "discrepancy_threshold": math.inf,
    "self_play": 0,
}
METHODS = {
    "efd": Method(kernels.MIXTURE, "queried", True, _EFD),
    "efd-paper": Method(kernels.MIXTURE, "queried"),
    "epsilon-greedy": Method(kernels.UNIFORM),
    "softmax": Method(kernels.BOLTZMANN, defaults={"epsilon": 1.0, "epsilon_decay": math.inf}),
    "lfd": Method(kernels.UNIFORM, "first"),
    "td-error": Method(kernels.BY_TD_ERROR),
    "leverage": Method(kernels.BY_LEVERAGE),
}


def reads(method: str, keep_leverage: bool = False) -> list[str]:
    """The settings that make a difference to a method."""
    if not isinstance(method, str) or method not in METHODS:
        raise unknown("method", str(method), METHODS)
    recipe = METHODS[method]
    queried = ("leverage_threshold", "discrepancy_threshold", "window", "self_play")
    planning = ("optimism", "imitation", "imitation_ridge", "doubt_threshold", "agreement")
    needed = {
        "learning_rate": not recipe.plans,
        "temperature": recipe.exploration not in (kernels.UNIFORM, kernels.BY_LEVERAGE),
        "ridge": recipe.uses_leverage or keep_leverage,
        "demonstrations": recipe.demonstrations is not None,
        **dict.fromkeys((*queried, "demonstration_length"), recipe.demonstrations == "queried"),
        **dict.fromkeys(planning, recipe.plans),
    }
    return [item.name for item in fields(Settings) if needed.get(item.name, True)]


def settings_for(method: str, env: gym.Env | None, given: Mapping[str, Any]) -> Settings:
    own = reads(method, bool(given.get("keep_leverage")))
    for name in (name for name in given if name not in own):
        if name in RETIRED:
            raise InputError(f"{name} is gone, since efd now plans by least squares; leave it out")
        if not hasattr(Settings, name):
            raise unknown("argument", name, own)
        users = ", ".join(other for other in METHODS if name in reads(other))
        raise InputError(f"{method} does not use {name}, which is for {users}; leave it out")
    if given.get("replays", 0) is None and not METHODS[method].plans:
        raise InputError(f"replays must be a whole number for {method}, not None")
    return replace(_published(env), **METHODS[method].defaults | dict(given))


def _checked(name: str, kind: Any, value: Any) -> Any:
    """A setting as a plain number, which a model file can hold."""
    if kind is bool:
        if value not in (True, False):
            raise InputError(f"{name} must be true or false, not {value!r}")
        return bool(value)
    if kind is not float:
        automatic = value is None and name == "replays"
        return None if automatic else whole_number(name, value, int(name in _AT_LEAST_ONE), 10**9)
    if not (isinstance(value, float) and value == math.inf and name.endswith(("hold", "_decay"))):
        low = -math.inf if name == "initial_value" else 1e-12 if name in _POSITIVE else 0
        check_number(name, value, low, 1 if name in ("gamma", "epsilon") else math.inf)
    return float(value)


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
