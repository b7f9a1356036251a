"""Published ways of asking."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np

from active_il.asking.strategy import Strategy
from active_il.asking.view import Offer, View
from active_il.maths.choice import random_allowed
from active_il.maths.options import NO_TEACHER
from active_il.settings import Settings, setting

UNBUDGETED_DAGGER = 10_000  # the queries over which the teacher hands over, with no budget


class Early(Strategy):
    def wants(self, view: View, offer: Offer) -> np.ndarray:
        return np.ones(len(view.values), bool)


@dataclass(frozen=True)
class RandomSettings(Settings):
    ask_probability: float = setting(0.1, 0, 1)


class AtRandom(Strategy):
    SETTINGS = RandomSettings

    def wants(self, view: View, offer: Offer) -> np.ndarray:
        return self.rng.random(len(view.values)) < self.settings.ask_probability


@dataclass(frozen=True)
class HelpSettings(Settings):
    help_gap: float = 0.2
    FOR_IMAGES: ClassVar[dict[str, Any]] = {"help_gap": 0.8}


class AskForHelp(Strategy):
    """Clouse: ask when the best and the worst Q-value are close."""

    SETTINGS = HelpSettings

    def wants(self, view: View, offer: Offer) -> np.ndarray:
        return np.ptp(view.values, axis=1) < self.settings.help_gap


class Dagger(Early):
    """Ross et al.: label every state. The teacher drives for the first tenth of the budget, and
    half as often in each further tenth."""

    def follows(self, count: int, offer: Offer) -> np.ndarray:
        budget = offer.budget if offer.budget < math.inf else UNBUDGETED_DAGGER
        return self.rng.random(count) < 0.5 ** (10 * offer.n_queries // budget)


class QueryOption(Strategy):
    """Schaff et al.: epsilon-greedy over the primitive actions and the query options."""

    def ask(self, view: View, offer: Offer) -> tuple[np.ndarray, np.ndarray]:
        own = view.values if view.masks is None else np.where(view.masks, view.values, -np.inf)
        values = np.hstack([own, np.where(offer.available, view.option_values, -np.inf)])
        random = random_allowed(self.rng, values.shape, np.isfinite(values))
        columns = np.where(view.exploring, random, values.argmax(axis=1))
        return np.maximum(columns - own.shape[1], NO_TEACHER), np.zeros(len(values))
