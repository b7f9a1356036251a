"""What each teacher is worth, as learned from its answers and from the student's returns."""

import math
from collections.abc import Sequence
from dataclasses import asdict, dataclass
from typing import Any

import numpy as np

from active_il.imitation.returns import Best, Episode, Returns
from active_il.imitation.skill import Skill
from active_il.settings import Settings, setting

PRIOR = 1.5  # the log odds that a teacher who has said nothing looks at the state
CERTAIN = 4.0  # log odds beyond this make no difference
OUTCLASSED = math.exp(CERTAIN - PRIOR)  # by odds this many times its own
ALLOWED_LOSS = 0.5  # of all that has been gained, at the start of a trial
FIRST_TRIAL = 1_000  # steps
# `min_skill` is for this budget or less. A larger one speaks of a teacher who is harder to predict.
SMALL_BUDGET, UNBUDGETED = 100, 400


@dataclass(frozen=True)
class TeacherSettings(Settings):
    min_skill: float = setting(0.2, 0, 1)
    plateau: float = setting(0.3, 0, 1)


UNJUDGED = TeacherSettings(0, 0)


def agreement(answers: np.ndarray, own: np.ndarray) -> np.ndarray:
    """From 0 to 1: whether two actions are the same, or how near two continuous ones are."""
    return (answers == own) * 1.0 if answers.ndim == 1 else 1 - np.abs(answers - own).mean(1) / 2


class TeacherWeights:
    """Kept by identity, so that a name neither passes a verdict on nor escapes one.

    A teacher is left when its answers show no skill, or on trial when returns level off. Either
    way it is taken back if the student does clearly worse alone. docs/method.md has the rules.
    """

    def __init__(self, settings: TeacherSettings, budget: float = math.inf) -> None:
        budget = max(budget if budget < math.inf else UNBUDGETED, SMALL_BUDGET)
        self._least = settings.min_skill * math.sqrt(SMALL_BUDGET / budget)
        self.settings, self.returns, self.best = settings, Returns(), Best()
        self.skills: dict[str, Skill] = {}
        self.on_trial: list[str] = []  # the teachers that the student is trying to do without
        self._missed: list[str] = []  # those that it did worse without, whatever their skill
        self._level: float | None = None  # its score when it last had a teacher
        self._log_odds: dict[str, float] = {}
        self._dropped: set[str] = set()

    def of(self, identities: Sequence[str]) -> np.ndarray:
        """1 for each teacher whose answers are imitated, and 0 for the others. Nothing between
        will do: given time, a network learns by heart whatever has any weight at all."""
        return np.array([identity not in self._dropped for identity in identities], float)

    def odds(self, identities: Sequence[str]) -> np.ndarray:
        """The odds that asking each teacher is of any use."""
        logs = [
            -math.inf if i in self.on_trial else self._log_odds.get(i, PRIOR) for i in identities
        ]
        return np.exp(np.minimum(logs, CERTAIN))

    @property
    def steps_alone(self) -> float:
        """Since the student left the last of its teachers; infinite if it has not."""
        return (
            self.returns.step - self.returns.start if self.skills and self._is_alone else math.inf
        )

    def heard(
        self, identity: str, features: np.ndarray, answer: np.ndarray, *, apart: bool = True
    ) -> None:
        """A new answer as `answer_vectors` gives it, with the student's features of its state."""
        self.skills.setdefault(identity, Skill()).add(features, answer, apart=apart)
        if identity in self.on_trial:  # such as a person who has stepped in
            self.on_trial = []
        self._decide()

    def end_episode(self, episode: Episode, n_envs: int, spent: float) -> bool:
        """Returns whether the student is now the one to keep.

        :param spent: the share of the budget; the more answers are to come, the more a trial costs
        """
        returns = self.returns
        if not returns.add(episode, n_envs):
            return False
        keep = self.best.update(returns, on_trial=bool(self.on_trial) and self._is_alone)
        mean, count = returns.recent()
        if not self._is_alone:
            # After a failed trial, the next waits until the run is twice as long.
            due = returns.step >= max(2 * returns.start, FIRST_TRIAL)
            if due and returns.has_levelled(self.settings.plateau * spent**2):
                self.on_trial = list(self.skills)
                if keep := not self.best.is_ahead:
                    self.best = Best(mean, count, is_ahead=True)
        elif self._level is not None:
            # Returns dip before they rise, so a trial may lose much at first, and later nothing.
            left = max(2 - returns.step / returns.start, 0) if self.on_trial else 1
            allowed = ALLOWED_LOSS * left * (self._level - returns.lowest)
            if self._level - mean > allowed + returns.error(count):
                self.on_trial, self._missed = [], list(self.skills)
        self._decide()
        return keep

    def forget_returns(self) -> None:
        """For another environment or other weights, of which earlier returns say nothing."""
        self.returns, self.best = Returns(), Best(is_ahead=self.best.is_ahead)
        self.on_trial, self._level = [], None
        self._weigh()

    def get_state(self) -> dict[str, Any]:
        return {
            "skills": [[identity, skill.get_state()] for identity, skill in self.skills.items()],
            "returns": asdict(self.returns),
            "best": asdict(self.best),
            "on_trial": self.on_trial,
            "missed": self._missed,
            "level": self._level,
        }

    def set_state(self, state: dict[str, Any]) -> None:
        self.skills = {identity: Skill(**skill) for identity, skill in state["skills"]}
        self.returns, self.best = Returns(**state["returns"]), Best(**state["best"])
        self.on_trial = state["on_trial"] if self.settings.plateau else []
        self._missed, self._level = state["missed"], state["level"]
        self._weigh()

    @property
    def _is_alone(self) -> bool:
        return len(self._dropped) == len(self.skills)

    def _decide(self) -> None:
        """Returns from before and after the student gains or loses its teachers are kept apart."""
        was_alone = len(self._dropped) == len(self._log_odds)
        self._weigh()
        if self._is_alone != was_alone:
            self._level = self.returns.recent()[0] if self.returns.scores else None
            self.returns.restart()

    def _weigh(self) -> None:
        self._log_odds = {
            name: PRIOR + skill.evidence(self._least) for name, skill in self.skills.items()
        }
        self._log_odds |= {name: max(self._log_odds[name], 0) for name in self._missed}
        names = list(self.skills)
        odds = self.odds(names)
        followed = odds >= max(odds.max(initial=0) / OUTCLASSED, 1)
        self._dropped = {name for name, yes in zip(names, followed, strict=True) if not yes}
