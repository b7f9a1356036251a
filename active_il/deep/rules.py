"""Rules for when to ask a teacher."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from active_il.maths.choice import random_allowed
from active_il.maths.options import NO_TEACHER

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN


class View(NamedTuple):
    """What the student knows about the present step of each environment."""

    q: np.ndarray  # primitive actions, in units of the reward scale; -inf where masked
    q_options: np.ndarray
    features: np.ndarray
    masks: np.ndarray | None
    exploring: np.ndarray
    available: np.ndarray  # by teacher


class Rule:
    """Never asks. Subclasses say when to."""

    def __init__(self, model: QueryDQN) -> None:
        self.model = model

    def ask(self, view: View) -> np.ndarray:
        """The teacher to ask in each environment, or NO_TEACHER."""
        teachers = random_allowed(
            self.model.rng, (len(view.q), len(view.available)), view.available
        )
        return np.where(self.wants(view), teachers, NO_TEACHER)

    def wants(self, view: View) -> np.ndarray:
        return np.zeros(len(view.q), bool)

    def heard(self, view: View, teacher: int, envs: np.ndarray, advised: np.ndarray) -> None:
        """Answers came for these environments."""

    def wants_repeat(self, teacher: int) -> bool:
        """Whether to put one of the questions just answered to this teacher again."""
        return False

    def heard_again(self, teacher: int, q: np.ndarray, *, same: bool) -> None:
        """The repeated question was answered. `q` holds the student's values in its state."""

    def follows(self, count: int) -> np.ndarray:
        """Which of `count` answers are carried out."""
        return np.ones(count, bool)

    def own_actions(self, actions: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        """What the student does where it gets no answer."""
        return actions


class Early(Rule):
    def wants(self, view: View) -> np.ndarray:
        return np.ones(len(view.q), bool)


class AtRandom(Rule):
    def wants(self, view: View) -> np.ndarray:
        return self.model.rng.random(len(view.q)) < self.model.extras.ask_probability


class AskForHelp(Rule):
    """Clouse: ask when the best and the worst Q-value are close."""

    def wants(self, view: View) -> np.ndarray:
        worst = np.where(np.isfinite(view.q), view.q, np.inf).min(axis=1)
        return view.q.max(axis=1) - worst < self.model.extras.help_gap


class Dagger(Early):
    """Label every state. The teacher drives the first tenth of the budget, then half as often."""

    def follows(self, count: int) -> np.ndarray:
        panel = self.model.panel
        rounds = 10 * (panel.n_queries - 1) // (panel.budget or 10_000)
        return self.model.rng.random(count) < 0.5**rounds


class QueryOption(Rule):
    """Schaff et al.: epsilon-greedy over the primitive actions and the query options."""

    def ask(self, view: View) -> np.ndarray:
        values = np.hstack([view.q, np.where(view.available, view.q_options, -np.inf)])
        allowed = np.isfinite(values)
        random = random_allowed(self.model.rng, values.shape, allowed)
        columns = np.where(view.exploring, random, values.argmax(axis=1))
        return np.maximum(columns - view.q.shape[1], NO_TEACHER)
