"""The default rule: ask where an answer would cover most of the states met lately."""

from typing import Any

import numpy as np

from active_il.asking.pacer import Paced, PacerSettings
from active_il.asking.rule import AskRule
from active_il.asking.view import Tools, View
from active_il.maths.leverage import add_row, gram_inverse, unit_rows

RECENT = 200
REFIT_SAMPLE = 512
RIDGE = 0.02


class Coverage(AskRule):
    """f'PMPf / (1 + f'Pf): how far an answer at features f would lower the mean leverage, where P
    is the inverse Gram matrix of the answered states and M the second moment of recent ones."""

    def __init__(self, tools: Tools) -> None:
        self._tools = tools
        self.inverse, self.recent = np.empty((0, 0)), np.empty((0, 0), np.float32)
        self.known, self.looks, self.refit_at = 0, 0, 0

    def score(self, view: View) -> np.ndarray:
        features = unit_rows(view.features)
        self.looks += len(features)
        if self.looks >= self.refit_at:
            self._refit(features.shape[1])
        answers = self._tools.answers
        if self.known < len(answers):
            for row in self._features(np.arange(self.known, len(answers))):
                add_row(self.inverse, row, np.empty(len(row)))
            self.known = len(answers)
        earlier = self.recent.reshape(-1, features.shape[1])
        self.recent = np.concatenate([earlier, features])[-max(RECENT, len(features)) :]
        projected = (features @ self.inverse).astype(np.float32)
        lowered = np.square(self.recent @ projected.T).mean(axis=0)
        return lowered / (1 + (projected * features).sum(axis=1))

    def _features(self, indices: np.ndarray) -> np.ndarray:
        return unit_rows(self._tools.look(self._tools.answers.get(indices).obs)[1].astype(float))

    def _refit(self, width: int) -> None:
        """The features drift as the student learns."""
        self.known, rows = len(self._tools.answers), np.empty((0, width))
        if self.known:
            chosen = self._tools.rng.choice(
                self.known, min(self.known, REFIT_SAMPLE), replace=False
            )
            rows = self._features(chosen) * np.sqrt(self.known / len(chosen))
        self.inverse = gram_inverse(rows, RIDGE)
        self.refit_at = self.looks + min(20 + self.looks // 10, 1600)


class PacedCoverage(Paced):
    def __init__(self, tools: Tools, settings: Any) -> None:
        assert isinstance(settings, PacerSettings)
        super().__init__(tools, settings, Coverage(tools))
