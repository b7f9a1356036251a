"""Tests of whether a teacher is any use: checks against the student, and repeated questions."""

from __future__ import annotations

from collections import deque
from typing import TYPE_CHECKING

import numpy as np

from active_il.deep.schedules import start_afresh
from active_il.maths.trust import ACCEPT, PRIOR, REJECT, evidence_from, is_open

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN

# A teacher is checked where the student is surer than usual, in a state this familiar, and at
# most once in this many steps.
CHECK_LEVERAGE, CHECK_EVERY = 0.5, 3
ON_APPEAL = REJECT + 0.1  # hardly trusted, but not yet dropped


def _evidence(q: np.ndarray, *, agreed: bool) -> float:
    """What one answer says of its teacher. By luck, each unmasked action is as likely."""
    return evidence_from(np.array(agreed), 1 / np.isfinite(q).sum())


class Vetting:
    """Gathers the evidence that the model's memory turns into trust."""

    def __init__(self, model: QueryDQN) -> None:
        self.model = model
        self._check_at = 0
        self._usual_doubt = 0.0
        self._last_checks = [deque[tuple[int, int]](maxlen=2) for _ in model.panel.seats]
        self._steadiness = np.full(len(model.panel.seats), PRIOR)
        self._failed_checks = np.zeros(len(model.panel.seats), bool)

    def checkable(self, q: np.ndarray, leverage: np.ndarray) -> np.ndarray:
        """Where an answer would test its teacher. Where the student is unsure, it says nothing."""
        model = self.model
        behind = q - q.max(axis=1, keepdims=True)
        doubt = 1 - 1 / np.exp(behind / model.extras.imitation_temperature).sum(axis=1)
        due = model.n_updates >= model.extras.check_after and model.num_timesteps >= self._check_at
        self._usual_doubt += 0.05 * (doubt.mean() - self._usual_doubt)
        fit = due & (doubt <= self._usual_doubt) & (leverage < CHECK_LEVERAGE)
        return fit & (fit.cumsum() == 1)  # one at a time: neighbours are alike

    def check(self, teacher: int, q: np.ndarray, answer: int) -> None:
        model, guess, last = self.model, int(q.argmax()), self._last_checks[teacher]
        # A student may be wrong for a stretch. After the same correction twice, expect it again.
        corrected = len(last) == 2 and last[0] == last[1] and last[0][0] == guess
        expected = last[0][1] if corrected else guess
        last.append((guess, answer))
        found = _evidence(q, agreed=expected == answer)
        self.judge(teacher, model.memory.evidence[teacher] + found)
        self._check_at = model.num_timesteps + CHECK_EVERY * model.n_envs

    def on_appeal(self) -> np.ndarray:
        """The teachers who failed their checks, and whose repeats have not yet settled it."""
        return self._failed_checks & is_open(self.model.memory.evidence[:-1])

    def wants_repeat(self, teacher: int) -> bool:
        """After failed checks; or at once among several, as a random one spoils the student."""
        memory = self.model.memory
        unsettled = is_open(self._steadiness)[teacher] and is_open(memory.evidence)[teacher]
        several = np.count_nonzero(memory.trust[:-1]) > 1
        return bool(unsettled and (several or self._failed_checks[teacher]))

    def repeated(self, teacher: int, q: np.ndarray, *, same: bool) -> None:
        self._steadiness[teacher] += _evidence(q, agreed=same)
        self.judge(teacher, self.model.memory.evidence[teacher])

    def judge(self, teacher: int, evidence: float) -> None:
        """Failed checks may be the student's fault, so alone they drop no steady teacher."""
        memory = self.model.memory
        self._failed_checks[teacher] |= evidence <= REJECT
        if self._steadiness[teacher] <= REJECT:
            evidence = REJECT
        elif self._failed_checks[teacher]:
            evidence = ACCEPT if self._steadiness[teacher] >= ACCEPT else ON_APPEAL
        memory.judge(teacher, evidence)
        if not memory.trust[memory.counts > 0].any():
            start_afresh(self.model)
