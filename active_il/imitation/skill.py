"""Whether a teacher looks at the state: a free test, made on the answers as they arrive."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np

from active_il.maths.leverage import add_row, unit_rows

RIDGE = 0.15
UNVARIED = 0.5  # the correlation that an answer counts against a teacher who has never varied


def _nothing() -> np.ndarray:
    return np.zeros((1, 1))


@dataclass
class Skill:
    """Each answer is predicted by a ridge regression on the teacher's earlier ones.

    The student's own prediction will not do. It learns its few answers by heart, so that it
    guesses new ones no better than by chance, and it predicts a constant teacher perfectly.
    """

    count: int = 0
    apart: int = 0  # the answers that did not follow straight on another
    inverse: np.ndarray = field(default_factory=_nothing)
    coefficients: np.ndarray = field(default_factory=_nothing)
    # Of the predictions and the answers: their means, and their centred products.
    means: np.ndarray = field(default_factory=_nothing)
    products: np.ndarray = field(default_factory=_nothing)

    def add(self, features: np.ndarray, answer: np.ndarray, *, apart: bool = True) -> None:
        """:param answer: a one-hot or a continuous action, which the student has not trained on"""
        row = np.append(unit_rows(features[None]), 1.0)  # with an intercept
        if not self.count:
            self.inverse, self.products = np.eye(len(row)) / RIDGE, np.zeros((2, 2))
            self.coefficients = np.zeros((len(row), len(answer)))
        predicted, gain = row @ self.coefficients, np.empty(len(row))
        leverage = add_row(self.inverse, row, gain)
        self.coefficients += np.outer(gain / (1 + leverage), answer - predicted)
        self.count, self.apart = self.count + 1, self.apart + apart
        pair = np.stack([predicted, answer])
        change = pair - self.means  # Welford's update
        self.means = self.means + change / self.count
        self.products += change @ (pair - self.means).T

    @property
    def correlation(self) -> float:
        """Between predictions and answers. It is near 0 for a random or a constant teacher."""
        spread = np.sqrt(np.diag(self.products).prod())
        return float(self.products[0, 1] / spread) if spread else 0.0

    def evidence(self, least: float) -> float:
        """The log likelihood ratio of a correlation of twice `least` against one of 0.

        Always giving the same answer counts for more, but not from one step to the next: good
        teachers hold an action too.
        """
        unvaried = self.apart * (self.count > 1 and not self.products[1, 1])
        return 2 * least * (self.count * (self.correlation - least) - UNVARIED * unvaried)

    def get_state(self) -> dict[str, Any]:
        return dict(vars(self))


def answer_vectors(actions: np.ndarray, masks: np.ndarray | None, n_actions: int) -> np.ndarray:
    """Actions as rows. Discrete ones are one-hot, less what a blind choice would give on average,
    so that keeping to the masks is not taken for skill."""
    if actions.ndim > 1:
        return actions.reshape(len(actions), -1).astype(float)
    blind = 1 / n_actions if masks is None else masks / masks.sum(axis=1, keepdims=True)
    return np.eye(n_actions)[actions] - blind
