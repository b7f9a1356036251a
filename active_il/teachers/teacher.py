"""A teacher with its price, and the form that every source of advice takes once loaded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from active_il.envs.observations import Obs, batch_length, batch_of_one
from active_il.errors import check_number

DEFAULT_COST = 0.01


@dataclass(frozen=True)
class Teacher:
    """A source of advice with its own terms.

    :param source: anything `load_teacher` takes
    :param cost: the price of each advised action, in reward; by default the learner's `query_cost`
    :param termination: the chance that its turn ends after each step; 1 is one-step advice
    :param name: what messages and the advice log call it
    :param noise: the share of its answers that are replaced by random actions
    """

    source: Any
    cost: float | None = None
    termination: float = 1.0
    name: str | None = None
    noise: float = 0.0

    def __post_init__(self) -> None:
        if self.cost is not None:
            check_number("a teacher's cost", self.cost)
        check_number("a teacher's termination", self.termination, 0, 1)
        check_number("a teacher's noise", self.noise, 0, 1)


class Request(NamedTuple):
    """What is asked of a teacher that looks at the environment itself: a person or an oracle."""

    start: tuple[int, int] | None = None
    target: tuple[int, int] | None = None
    reason: str | None = None  # why a demonstration is wanted; None for a single action
    demonstrations_left: int = 0
    given: int = 0  # actions so far in this demonstration
    env: int = 0
    budget_left: float = math.inf


@dataclass(frozen=True)
class Advisor:
    """A loaded teacher. Calling it maps one observation to an action.

    :param act: maps a batch of observations, and the batch's action masks or None, to actions
    :param batched: whether one call for many observations is faster. Other advisors are asked one
        observation at a time, so that each answer is logged before the next question.
    :param look: asked in place of `act` if present. It may end a demonstration by returning None.
    """

    name: str
    act: Callable[[Obs, np.ndarray | None], Sequence[Any] | np.ndarray]
    batched: bool = True
    look: Callable[[Request], Any] | None = None

    @classmethod
    def looking(cls, name: str, look: Callable[[Request], Any]) -> "Advisor":
        def act(obs: Obs, masks: np.ndarray | None) -> list[Any]:
            return [look(Request(env=i)) for i in range(batch_length(obs))]

        return cls(name, act, batched=False, look=look)

    def __call__(self, obs: Obs) -> Any:
        return self.act(batch_of_one(obs), None)[0]
