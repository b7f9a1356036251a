"""Rules for when to ask a teacher."""

from __future__ import annotations

from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from active_il.maths.choice import best_allowed, random_allowed
from active_il.maths.leverage import add_row, gram_inverse, leverages
from active_il.maths.options import NO_TEACHER
from active_il.maths.trust import evidence_from, is_open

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
    """The query option, plus a bonus for what the student stands to learn from the answer.

    Leverage is taken on the last hidden layer, against the states already asked about.
    """

    SAMPLE = 512
    LEAST_DOUBT = 0.15  # a network is often sure where it has never been
    # Few environments are driven, so that the lead-in reaches deep into an episode.
    DRIVEN = 2
    # A teacher is checked where the student is surer than usual, in a state this familiar, and at
    # most once in this many steps.
    CHECK_LEVERAGE, CHECK_EVERY = 0.5, 3

    def __init__(self, model: QueryDQN) -> None:
        super().__init__(model)
        self._scratch = np.empty(model.q_net.width)
        self._inverse = np.empty((0, 0))
        self._refit_at = self._check_at = 0
        self._usual_doubt = 0.0
        self._checkable = np.zeros(model.n_envs, bool)

    def ask(self, view: View) -> np.ndarray:
        model = self.model
        best = view.q.max(axis=1, keepdims=True)
        # An answer is one of the student's own actions: at most the best one, less the price.
        costs = np.array([seat.cost for seat in model.panel.seats]) / model.q_net.unit
        worth = np.minimum(view.q_options - best, -costs) + self._bonus(view, view.q - best)
        teachers = best_allowed(worth, view.available)
        return np.where(worth[np.arange(len(teachers)), teachers] > 0, teachers, NO_TEACHER)

    def _bonus(self, view: View, behind: np.ndarray) -> np.ndarray:
        """For each environment and teacher. `behind` is each action's Q less the best one's."""
        model, extras, memory = self.model, self.model.extras, self.model.memory
        if model.n_updates >= self._refit_at:
            self._refit()
        leverage = leverages(self._inverse, view.features.astype(np.float64))
        doubt = 1 - 1 / np.exp(behind / extras.imitation_temperature).sum(axis=1)
        gain = np.log1p(leverage * (doubt + self.LEAST_DOUBT))
        if budget := model.panel.budget:
            gain *= model.panel.remaining / budget
        # Optimism about a teacher who has said little: it drives at first, and shows what pays.
        lead_in = min(extras.lead_in, (budget or np.inf) / 2) / len(view.available)
        unheard = np.maximum(1 - (memory.counts[:-1] + memory.counts[-1]) / max(lead_in, 1), 0)
        gains = gain[:, None] + np.outer(np.arange(len(gain)) < self.DRIVEN, unheard)
        checks = self._checks(doubt, leverage)[:, None] & is_open(memory.evidence[:-1])
        return extras.bonus * np.maximum(gains * memory.trust[:-1], checks)

    def heard(self, view: View, teacher: int, envs: np.ndarray, advised: np.ndarray) -> None:
        for row in view.features[envs].astype(np.float64):
            add_row(self._inverse, row, self._scratch)
        memory, checked = self.model.memory, self._checkable[envs]
        if checked.any() and is_open(memory.evidence)[teacher]:
            q = view.q[envs][checked]
            found = evidence_from(
                q.argmax(axis=1) == advised[checked], 1 / np.isfinite(q).sum(axis=1)
            )
            memory.judge(teacher, memory.evidence[teacher] + found)
            self._check_at = self.model.num_timesteps + self.CHECK_EVERY * self.model.n_envs

    def _checks(self, doubt: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """Where an answer would test its teacher. Where the student is unsure, it says nothing."""
        model = self.model
        due = model.n_updates >= model.extras.check_after and model.num_timesteps >= self._check_at
        self._usual_doubt += 0.05 * (doubt.mean() - self._usual_doubt)
        fit = due & (doubt <= self._usual_doubt) & (leverage < self.CHECK_LEVERAGE)
        self._checkable = fit & (fit.cumsum() == 1)  # one at a time: neighbours are alike
        return self._checkable

    def _refit(self) -> None:
        """The features drift as the network learns, so the inverse is rebuilt from a sample."""
        model, size = self.model, self.model.memory.size
        rows = np.empty((0, model.q_net.width))
        if size:
            chosen = model.rng.choice(size, min(size, self.SAMPLE), replace=False)
            obs = model.normalized(model.memory.get(chosen)[0])
            rows = model.policy.player.look(obs)[1] * np.sqrt(size / len(chosen))
        self._inverse = gram_inverse(rows.astype(np.float64), float(model.extras.ridge))
        self._refit_at = model.n_updates + min(10 + model.n_updates // 10, 200)
