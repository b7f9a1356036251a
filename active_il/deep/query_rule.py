"""The default rule for asking: the query option, plus a bonus for what an answer may teach."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from active_il.deep.rules import Rule, View
from active_il.deep.schedules import imitation_strength
from active_il.maths.choice import best_allowed
from active_il.maths.leverage import add_row, gram_inverse, leverages
from active_il.maths.options import NO_TEACHER
from active_il.maths.stakes import Shortfall
from active_il.maths.trust import ACCEPT, PRIOR, REJECT, evidence_from, is_open

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN

REFIT_SAMPLE = 512
URGENT = 10.0  # the gain of a lead-in's first answer, and of a check
DRIVEN = 2  # few environments are driven, so that the lead-in reaches deep into an episode
# A teacher is checked where the student is surer than usual, in a state this familiar, and at
# most once in this many steps.
CHECK_LEVERAGE, CHECK_EVERY = 0.5, 3
ON_APPEAL = REJECT + 0.1  # hardly trusted, but still asked


def _evidence(q: np.ndarray, *, agreed: bool) -> float:
    """What one answer says of its teacher. By luck, each unmasked action is as likely."""
    return evidence_from(np.array(agreed), 1 / np.isfinite(q).sum())


class QueryBonus(Rule):
    """Asks where a teacher's option, with its bonus, is worth more than the best own action."""

    def __init__(self, model: QueryDQN) -> None:
        super().__init__(model)
        self._scratch = np.empty(model.q_net.width)
        self._inverse = np.empty((0, 0))
        self._refit_at = self._check_at = 0
        self._shortfall = Shortfall()
        self._usual_doubt = 0.0
        self._checkable = np.zeros(model.n_envs, bool)
        self._last_checks = [deque[tuple[int, int]](maxlen=2) for _ in model.panel.seats]
        self._steadiness = np.full(len(model.panel.seats), PRIOR)
        self._failed_checks = np.zeros(len(model.panel.seats), bool)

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
            self._check(teacher, view.q[envs][checked][0], int(advised[checked][0]))

    def wants_repeat(self, teacher: int) -> bool:
        """After failed checks; or at once among several, as a random one spoils the student."""
        memory = self.model.memory
        unsettled = is_open(self._steadiness)[teacher] and is_open(memory.evidence)[teacher]
        several = np.count_nonzero(memory.trust[:-1]) > 1
        return bool(unsettled and (several or self._failed_checks[teacher]))

    def heard_again(self, teacher: int, q: np.ndarray, *, same: bool) -> None:
        self._steadiness[teacher] += _evidence(q, agreed=same)
        self._judge(teacher, self.model.memory.evidence[teacher])

    def _judge(self, teacher: int, evidence: float) -> None:
        """Failed checks may be the student's fault, so alone they drop no steady teacher."""
        self._failed_checks[teacher] |= evidence <= REJECT
        if self._steadiness[teacher] <= REJECT:
            evidence = REJECT
        elif self._failed_checks[teacher]:
            evidence = ACCEPT if self._steadiness[teacher] >= ACCEPT else ON_APPEAL
        self.model.memory.judge(teacher, evidence)

    def _check(self, teacher: int, q: np.ndarray, answer: int) -> None:
        model, guess, last = self.model, int(q.argmax()), self._last_checks[teacher]
        # A student may be wrong for a stretch. After the same correction twice, expect it again.
        corrected = len(last) == 2 and last[0] == last[1] and last[0][0] == guess
        expected = last[0][1] if corrected else guess
        last.append((guess, answer))
        found = _evidence(q, agreed=expected == answer)
        self._judge(teacher, model.memory.evidence[teacher] + found)
        self._check_at = model.num_timesteps + CHECK_EVERY * model.n_envs

    def _gains(self, view: View) -> np.ndarray:
        """What an answer may teach, for each environment and teacher."""
        model, extras, memory = self.model, self.model.extras, self.model.memory
        if model.n_updates >= self._refit_at:
            self._refit()
        # Most in a state that is unlike those asked about, and where things are going badly.
        leverage = leverages(self._inverse, view.features.astype(np.float64))
        gain = leverage * np.exp(extras.stakes * self._shortfall.of(view.q.max(axis=1)))
        if extras.trickle:  # a few ordinary states too, or a stuck student might never ask again
            luck = 1 / (1 - model.rng.random(len(gain)))
            gain = np.maximum(gain, extras.trickle * imitation_strength(model) * luck)
        if budget := model.panel.budget:
            gain *= model.panel.remaining / budget
        # Optimism about a teacher who has said little: it drives at first, and shows what pays.
        lead_in = min(extras.lead_in, (budget or np.inf) / 2) / len(view.available)
        unheard = np.maximum(1 - (memory.counts[:-1] + memory.counts[-1]) / max(lead_in, 1e-9), 0)
        gains = gain[:, None] + URGENT * np.outer(np.arange(len(gain)) < DRIVEN, unheard)
        checks = self._checks(view.q, leverage)[:, None] & is_open(memory.evidence[:-1])
        return np.maximum(gains * memory.trust[:-1], URGENT * checks)

    def _checks(self, q: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """Where an answer would test its teacher. Where the student is unsure, it says nothing."""
        model = self.model
        behind = q - q.max(axis=1, keepdims=True)
        doubt = 1 - 1 / np.exp(behind / model.extras.imitation_temperature).sum(axis=1)
        due = model.n_updates >= model.extras.check_after and model.num_timesteps >= self._check_at
        self._usual_doubt += 0.05 * (doubt.mean() - self._usual_doubt)
        fit = due & (doubt <= self._usual_doubt) & (leverage < CHECK_LEVERAGE)
        self._checkable = fit & (fit.cumsum() == 1)  # one at a time: neighbours are alike
        return self._checkable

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
