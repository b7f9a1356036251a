"""What the parts that decide on asking are shown."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any, NamedTuple

import numpy as np

from active_il.advice.dataset import AnswerSet
from active_il.envs.observations import Obs


class View(NamedTuple):
    """What the student knows at this step, with a row for each environment.

    :param obs: the observations, as the student sees them
    :param values: in multiples of the reward scale: each action's value, where a masked action
        shows the worst allowed one's; or, with continuous actions, each critic's for its own action
    :param features: the last hidden layer
    :param step: the steps so far
    :param actions: the student's greedy choice, counted from 0 or within -1 and 1
    :param option_values: each teacher's query option, if the method learns them
    :param masks: the allowed actions, or None
    :param exploring: whether this step is one at random
    :param starts: whether an episode has just begun
    """

    obs: Obs
    values: np.ndarray
    features: np.ndarray
    step: np.ndarray
    actions: np.ndarray
    option_values: np.ndarray
    masks: np.ndarray | None
    exploring: np.ndarray
    starts: np.ndarray


class Offer(NamedTuple):
    """The terms on which teachers can be asked now. Arrays have an entry for each teacher.

    :param prices: in multiples of the reward scale
    :param priced: whether the user stated that price
    :param odds: that an answer is of any use
    :param counts: the queries so far
    :param budget_left: the calls that can still be made; infinite if there is no budget
    """

    available: np.ndarray
    prices: np.ndarray
    priced: np.ndarray
    odds: np.ndarray
    counts: np.ndarray
    n_queries: int
    budget_left: float

    @property
    def budget(self) -> float:
        return self.n_queries + self.budget_left


@dataclass(frozen=True)
class Tools:
    """What a method's parts are built with.

    :param look: maps observations, as the student sees them, to its values and its features
    :param new_network: makes an untrained network like the student's
    """

    rng: np.random.Generator
    answers: AnswerSet
    look: Callable[[Obs], tuple[np.ndarray, np.ndarray]]
    new_network: Callable[[], Any]
    batch_size: int
    n_envs: int
