"""The pacer, which turns a rule's scores, the price and the budget into questions."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from active_il.asking.rule import AskRule, checked_scores
from active_il.asking.strategy import Strategy
from active_il.asking.view import Offer, Tools, View
from active_il.maths.choice import best_allowed
from active_il.maths.options import NO_TEACHER
from active_il.settings import Settings, setting

WINDOW = 200
FIRST_ANSWERS = 5
LEAST_SHARE = 0.1
UNBUDGETED = 500  # with no budget, this many queries halve the rate
CHEAP = 0.01  # in multiples of the reward scale


@dataclass(frozen=True)
class PacerSettings(Settings):
    query_rate: float = setting(0.1, 0, 1)


class Pacer:
    """Asks where a score is among the highest of late, and ever less often as the budget goes."""

    def __init__(self, settings: PacerSettings, rng: np.random.Generator) -> None:
        self.settings, self.rng, self.latest = settings, rng, np.empty(0)

    def wants(self, scores: np.ndarray, prices: np.ndarray, offer: Offer) -> np.ndarray:
        self.latest = np.concatenate([self.latest, scores])[-max(WINDOW, len(scores)) :]
        above, equal = ((f(self.latest, scores[:, None])).sum(1) for f in (np.greater, np.equal))
        ranks = (above + self.rng.random(len(scores)) * equal) / len(self.latest)
        if offer.budget < math.inf:
            left = max(offer.budget_left / offer.budget, LEAST_SHARE)
        else:
            left = 1 / (1 + offer.n_queries / UNBUDGETED)
        rates = self.settings.query_rate * left * np.sqrt(CHEAP / np.maximum(prices, CHEAP))
        first = offer.n_queries + np.arange(len(scores)) < FIRST_ANSWERS
        return (first | (ranks < rates)) & (scores > -np.inf)


class Paced(Strategy):
    """A rule, with the pacer."""

    SETTINGS = PacerSettings

    def __init__(self, tools: Tools, settings: PacerSettings, rule: AskRule) -> None:
        super().__init__(tools, settings)
        self.rule, self.pacer = rule, Pacer(settings, tools.rng)

    def ask(self, view: View, offer: Offer) -> tuple[np.ndarray, np.ndarray]:
        scores = checked_scores(self.rule, view)
        teachers = best_allowed(view.option_values, offer.available)
        wanted = self.pacer.wants(scores, np.where(offer.priced, offer.prices, 0)[teachers], offer)
        return np.where(wanted, teachers, NO_TEACHER), scores

    def get_state(self) -> dict[str, Any]:
        return {"rule": self.rule.get_state(), "latest": self.pacer.latest}

    def set_state(self, state: dict[str, Any]) -> None:
        self.rule.set_state(state["rule"])
        self.pacer.latest = state["latest"]
