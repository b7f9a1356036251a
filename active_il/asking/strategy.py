"""The base of every way of deciding whom to ask, and of what to do with the answer."""

from typing import Any

import numpy as np

from active_il.asking.view import Offer, Tools, View
from active_il.maths.choice import random_allowed
from active_il.maths.options import NO_TEACHER
from active_il.settings import Settings


class Strategy:
    """Never asks. Subclasses say when to."""

    SETTINGS: type[Settings] = Settings
    always_looks = False
    """Whether it needs a view even when no teacher can be asked."""

    def __init__(self, tools: Tools, settings: Any) -> None:
        self.rng, self.settings = tools.rng, settings

    def ask(self, view: View, offer: Offer) -> tuple[np.ndarray, np.ndarray]:
        """For each environment, the teacher to ask or NO_TEACHER, and how much that is wanted."""
        shape = len(view.values), len(offer.available)
        teachers, wanted = random_allowed(self.rng, shape, offer.available), self.wants(view, offer)
        return np.where(wanted, teachers, NO_TEACHER), np.zeros(len(teachers))

    def wants(self, view: View, offer: Offer) -> np.ndarray:
        return np.zeros(len(view.values), bool)

    def follows(self, count: int, offer: Offer) -> np.ndarray:
        """Which of `count` answers are carried out."""
        return np.ones(count, bool)

    def own_actions(self, view: View, offer: Offer, actions: np.ndarray) -> np.ndarray:
        """What the student does where it gets no answer."""
        return actions

    def get_state(self) -> dict[str, Any]:
        return {}

    def set_state(self, state: dict[str, Any]) -> None:
        """Undoes `get_state`."""
