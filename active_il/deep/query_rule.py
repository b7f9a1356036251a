"""The default rule for asking: the query option, plus a bonus for what an answer may teach."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np

from active_il.deep.rules import Rule, View
from active_il.deep.schedules import imitation_strength
from active_il.deep.vetting import Vetting
from active_il.maths.choice import best_allowed
from active_il.maths.leverage import add_row, gram_inverse, leverages
from active_il.maths.options import NO_TEACHER
from active_il.maths.rank import Rank
from active_il.maths.stakes import Shortfall
from active_il.maths.trust import is_open

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN

REFIT_SAMPLE = 512
UNBUDGETED = 5_000  # with no budget to slow the trickle, this many answers slow it by e
URGENT = 10.0  # the gain of a lead-in's first answer, and of a check
DRIVEN = 2  # few environments are driven, so that the lead-in reaches deep into an episode


class QueryBonus(Rule):
    """Asks where a teacher's option, with its bonus, is worth more than the best own action."""

    def __init__(self, model: QueryDQN) -> None:
        super().__init__(model)
        self._scratch = np.empty(model.q_net.width)
        self._inverse = np.empty((0, 0))
        self._refit_at = 0
        self._shortfall, self._rank = Shortfall(), Rank()
        self.vetting = Vetting(model)
        self._checkable = np.zeros(model.n_envs, bool)

    def ask(self, view: View) -> np.ndarray:
        model = self.model
        best = view.q.max(axis=1, keepdims=True)
        costs = np.array([seat.cost for seat in model.panel.seats]) / model.q_net.unit
        # An answer is one of the student's own actions, so by its values it can only be worse.
        worse = np.minimum(view.q_options + costs - best, 0)
        # While the student defers to a teacher, that is a reason to listen and not a loss.
        deference = imitation_strength(model) * model.memory.trust[:-1]
        # A teacher gets no credit for being cheap until it has passed its checks.
        evidence = model.memory.evidence[:-1]
        dearest = costs.max(initial=0, where=view.available & (model.memory.trust[:-1] > 0))
        prices = np.where(is_open(evidence), np.maximum(costs, dearest), costs)
        worth = (1 - deference) * worse - prices + model.extras.bonus * self._gains(view)
        # A tie goes to the better record, then to the teacher who has said less.
        ties = 1e-9 * (evidence - 1e-3 * model.memory.counts[:-1])
        teachers = best_allowed(worth + ties, view.available)
        return np.where(worth[np.arange(len(teachers)), teachers] > 0, teachers, NO_TEACHER)

    def heard(self, view: View, teacher: int, envs: np.ndarray, advised: np.ndarray) -> None:
        for row in view.features[envs].astype(np.float64):
            add_row(self._inverse, row, self._scratch)
        checked = self._checkable[envs]
        if checked.any() and is_open(self.model.memory.evidence)[teacher]:
            self.vetting.check(teacher, view.q[envs][checked][0], int(advised[checked][0]))

    def wants_repeat(self, teacher: int) -> bool:
        return self.vetting.wants_repeat(teacher)

    def heard_again(self, teacher: int, q: np.ndarray, *, same: bool) -> None:
        self.vetting.repeated(teacher, q, same=same)

    def _gains(self, view: View) -> np.ndarray:
        """What an answer may teach, for each environment and teacher."""
        model, extras, memory = self.model, self.model.extras, self.model.memory
        if model.n_updates >= self._refit_at:
            self._refit()
        # Most in a state that is unlike those asked about, and where things are going badly.
        leverage = leverages(self._inverse, view.features.astype(np.float64))
        gain = leverage * np.exp(extras.stakes * self._shortfall.of(view.q.max(axis=1)))
        budget = model.panel.budget
        left = model.panel.remaining / budget if budget else 1.0
        if extras.trickle:
            gain = self._trickle(gain, left if budget else np.exp(-memory.size / UNBUDGETED))
        else:
            gain *= left
        # Optimism about a teacher who has said little: it drives at first, and shows what pays.
        lead_in = min(extras.lead_in, (budget or np.inf) / 2) / len(view.available)
        unheard = np.maximum(1 - (memory.counts[:-1] + memory.counts[-1]) / max(lead_in, 1e-9), 0)
        gains = gain[:, None] + URGENT * np.outer(np.arange(len(gain)) < DRIVEN, unheard)
        self._checkable = self.vetting.checkable(view.q, leverage)
        tests = self._checkable[:, None] & is_open(memory.evidence[:-1])
        tests[0] |= self.vetting.on_appeal()  # any state will do for a repeat
        return np.maximum(gains * memory.trust[:-1], URGENT * tests)

    def _trickle(self, gain: np.ndarray, left: float) -> np.ndarray:
        """Leverage falls as answers gather, even while the student is stuck. Its rank does not."""
        model, ranks = self.model, self._rank.share_above(gain)
        # Hard states alone teach a lopsided policy, so more and more ranks are drawn by lot.
        lots, coins = 1 - model.rng.random((2, len(gain)))
        ranks = np.where(coins <= left**2, ranks, lots)
        return model.extras.trickle * imitation_strength(model) * left / ranks

    def _refit(self) -> None:
        """Leverage is taken on the last hidden layer, which drifts, so its inverse is rebuilt."""
        model, size = self.model, self.model.memory.size
        rows = np.empty((0, model.q_net.width))
        if size:
            chosen = model.rng.choice(size, min(size, REFIT_SAMPLE), replace=False)
            obs = model.normalized(model.memory.get(chosen)[0])
            rows = model.policy.player.look(obs)[1] * np.sqrt(size / len(chosen))
        self._inverse = gram_inverse(rows.astype(np.float64), float(model.extras.ridge))
        self._refit_at = model.n_updates + min(10 + model.n_updates // 10, 200)
