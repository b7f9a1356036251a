"""How much each teacher's answers weigh."""

from collections.abc import Sequence
from typing import Any

import numpy as np


def agreement(answers: np.ndarray, own: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether two actions are the same, or how near two continuous ones are."""
    return (answers == own) * 1.0 if answers.ndim == 1 else 1 - np.abs(answers - own).mean(1) / 2


class TeacherWeights:
    """Kept by identity, so that a name neither passes a verdict on nor escapes one."""

    def __init__(self) -> None:
        self._weights: dict[str, float] = {}

    def of(self, identities: Sequence[str]) -> np.ndarray:
        return np.array([self._weights.get(identity, 1.0) for identity in identities])

    def heard(self, identities: Sequence[str], answers: np.ndarray, own: np.ndarray) -> None:
        """New answers, each with what the student would have done before it saw that answer."""

    def get_state(self) -> dict[str, Any]:
        return dict(self._weights)

    def set_state(self, state: dict[str, Any]) -> None:
        self._weights = dict(state)
