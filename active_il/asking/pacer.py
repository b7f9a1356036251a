"""The pacer, which turns a rule's scores, the teachers' values and the budget into questions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from active_il.asking.rule import AskRule, checked_scores
from active_il.asking.strategy import Strategy
from active_il.asking.view import Offer, Tools, View
from active_il.imitation.weights import OUTCLASSED
from active_il.maths.choice import best_allowed
from active_il.maths.options import NO_TEACHER
from active_il.settings import Settings, setting

WINDOW = 200  # the scores that a new one is ranked among
# The teacher drives at first, for a tenth of the budget within these limits.
FIRST_SHARE, FEWEST_FIRST, MOST_FIRST = 0.1, 5, 400
LEAST_LEFT = 0.1  # so that the budget is spent in the end
LEAST_WORTH = 0.05  # below this, no answer is worth its price
MOST_OWED = 20.0
UNBUDGETED = 500  # with no budget, this many queries halve the rate
# What using up a query costs beside its price, in multiples of the reward scale.
BUDGET_PRICE = 0.05


@dataclass(frozen=True)
class PacerSettings(Settings):
    query_rate: float = setting(0.1, 0, 1)


def share_left(n_queries: int, budget_left: float) -> float:
    left = UNBUDGETED if budget_left == math.inf else budget_left
    return left and left / (n_queries + left)


class Pacer:
    """Asks where a score is among the highest of late, and ever less often as the budget goes.

    `owed` is how far the questions lag behind the rate. It holds them to that rate where scores
    drift, and keeps a run of high scores from buying one answer several times.
    """

    def __init__(self, settings: PacerSettings, rng: np.random.Generator) -> None:
        self.settings, self.rng = settings, rng
        self.latest, self.owed = np.empty(0), 1.0

    def wants(self, scores: np.ndarray, worth: np.ndarray, offer: Offer) -> np.ndarray:
        """:param worth: from 0 to 1, how far the chosen teacher's odds and price lower the rate"""
        self.latest = np.concatenate([self.latest, scores])[-max(WINDOW, len(scores)) :]
        above, equal = (f(self.latest, scores[:, None]).sum(1) for f in (np.greater, np.equal))
        ranks = (above + self.rng.random(len(scores)) * equal) / len(self.latest)
        left = max(
            share_left(offer.n_queries, offer.budget_left), LEAST_LEFT * (offer.budget < math.inf)
        )
        rate = self.settings.query_rate * left * worth * (worth >= LEAST_WORTH)
        first = FIRST_SHARE * offer.budget if offer.budget < math.inf else 0
        if offer.n_queries < min(max(first, FEWEST_FIRST), MOST_FIRST):
            wanted = (rate > 0) & (scores > -np.inf)
            return wanted & (wanted.cumsum() == 1)  # in one environment, so as to get far into it
        wanted = (ranks < rate * self.owed) & (scores > -np.inf)
        self.owed = min(self.owed + float(rate.sum()) - int(wanted.sum()), MOST_OWED)
        return wanted


class Paced(Strategy):
    """A rule, with the pacer. docs/method.md has the equation."""

    SETTINGS = PacerSettings

    def __init__(self, tools: Tools, settings: PacerSettings, rule: AskRule) -> None:
        super().__init__(tools, settings)
        self.rule, self.pacer = rule, Pacer(settings, tools.rng)

    def ask(self, view: View, offer: Offer) -> tuple[np.ndarray, np.ndarray]:
        # A price that the user did not state says nothing about the reward's scale.
        cheapness = BUDGET_PRICE / (BUDGET_PRICE + offer.prices * offer.priced)
        worth = np.minimum(offer.odds, 1) * cheapness
        teachers = self.choose(view, offer, offer.available & (worth >= LEAST_WORTH))
        scores = checked_scores(self.rule, view)
        wanted = self.pacer.wants(scores, (worth * offer.available)[teachers], offer)
        return np.where(wanted, teachers, NO_TEACHER), scores

    def choose(self, view: View, offer: Offer, affordable: np.ndarray) -> np.ndarray:
        """Of the teachers who show skill, the one whose option has the highest learned value."""
        # Each gets the square root of all queries, so that a poor start writes nobody off.
        counts = np.where(affordable, offer.counts, np.inf)
        if counts.min() ** 2 < offer.n_queries:
            return np.full(len(view.values), counts.argmin())
        leader = offer.odds.max(initial=0, where=affordable)
        return best_allowed(view.option_values, affordable & (offer.odds >= leader / OUTCLASSED))

    def get_state(self) -> dict[str, Any]:
        return {"rule": self.rule.get_state(), "latest": self.pacer.latest, "owed": self.pacer.owed}

    def set_state(self, state: dict[str, Any]) -> None:
        self.rule.set_state(state["rule"])
        self.pacer.latest, self.pacer.owed = state["latest"], state["owed"]
