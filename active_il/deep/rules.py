"""Rules for when to ask a teacher."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np
from scipy.special import softmax

from active_il.maths.choice import best_allowed, random_allowed
from active_il.maths.leverage import add_row, gram_inverse, leverages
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

    def heard(self, teacher: int, features: np.ndarray) -> None:
        """Answers came for the states with these features."""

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


class LeverageBonus(Rule):
    """The query option, plus a bonus for what the student would learn from the answer.

    Leverage is taken on the last hidden layer, against the states already asked about.
    """

    SAMPLE = 512

    def __init__(self, model: QueryDQN) -> None:
        super().__init__(model)
        self._inverse: np.ndarray | None = None
        self._refit_at = 0
        self._scratch = np.empty(model.q_net.width)

    def ask(self, view: View) -> np.ndarray:
        model, extras = self.model, self.model.extras
        x = extras.x or {}
        if self._inverse is None or model.n_updates >= self._refit_at:
            self._refit()
        leverage = leverages(self._inverse, view.features.astype(np.float64))
        p = softmax(view.q / extras.imitation_temperature, axis=1)
        doubt = (1 - p.max(axis=1)) ** x.get("doubt", 1)
        gain = np.log1p(leverage ** x.get("lev", 1) * doubt)
        if model.panel.budget and x.get("pace", 1):
            gain *= (model.panel.remaining / model.panel.budget) ** x.get("pace", 1)
        costs = np.array([seat.cost for seat in model.panel.seats]) / model.q_net.unit
        # An answer is one of the student's own actions, so it is worth at most the best less its price.
        learned = np.minimum(
            x.get("learned", 1) * (view.q_options - view.q.max(axis=1, keepdims=True)), -costs
        )
        worth = learned + extras.bonus * gain[:, None] * model.memory.trust[:-1]
        best = best_allowed(worth, view.available)
        return np.where(worth[np.arange(len(best)), best] > 0, best, NO_TEACHER)

    def heard(self, teacher: int, features: np.ndarray) -> None:
        if self._inverse is not None:
            for row in features.astype(np.float64):
                add_row(self._inverse, row, self._scratch)

    def _refit(self) -> None:
        """The features drift as the network learns, so the inverse is rebuilt from a sample."""
        model, size = self.model, self.model.memory.size
        rows = np.empty((0, model.q_net.width))
        if size:
            chosen = model.rng.choice(size, min(size, self.SAMPLE), replace=False)
            obs = model.normalized(model.memory.get(chosen)[0])
            rows = model.q_net.look(obs)[1] * np.sqrt(size / len(chosen))
        self._inverse = gram_inverse(rows, model.extras.ridge)
        self._refit_at = model.n_updates + min(10 + model.n_updates // 10, 200)
