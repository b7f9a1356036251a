"""The deep methods. Each is a strategy for asking, and a choice of losses."""

from dataclasses import dataclass, field
from typing import Any, Literal

from active_il.asking import baselines
from active_il.asking.clone import CloneAndReuse, PretrainingSettings
from active_il.asking.coverage import PacedCoverage
from active_il.asking.pacer import Paced
from active_il.asking.strategy import Strategy
from active_il.imitation.weights import TeacherSettings


@dataclass(frozen=True)
class Method:
    """
    :param options: how the query options' values are learned: not at all, as in the paper, or as
        a difference from the best action's value
    :param imitation: the loss on kept answers
    :param reinforce: whether the TD loss is used
    :param warm_start: whether it spends the budget first, then pretrains on what it recorded
    :param defaults: settings that differ from the shared ones
    """

    strategy: type[Strategy]
    options: Literal["paper", "anchored"] | None = None
    imitation: Literal["cross-entropy", "margin"] | None = "cross-entropy"
    reinforce: bool = True
    warm_start: bool = False
    defaults: dict[str, Any] = field(default_factory=dict)

    @property
    def asks(self) -> bool:
        return self.strategy is not Strategy

    @property
    def judges(self) -> bool:
        """Whether it learns what each teacher is worth. The baselines trust them all."""
        return issubclass(self.strategy, Paced)

    @property
    def settings(self) -> list[Any]:
        """The classes of the settings that it reads, beside the learner's and the loss's."""
        return [
            self.strategy.SETTINGS,
            *[PretrainingSettings] * self.warm_start,
            *[TeacherSettings] * self.judges,
        ]


PUBLISHED = {"n_steps": 1, "action_gap": 0.0, "averaging": 0, "priority": 0.0, "keep_best": False}
METHODS = {
    "query": Method(PacedCoverage, "anchored"),
    "query-paper": Method(baselines.QueryOption, "paper", imitation=None, defaults=PUBLISHED),
    "dqn": Method(Strategy, imitation=None),
    "early": Method(baselines.Early),
    "random": Method(baselines.AtRandom),
    "ask-for-help": Method(baselines.AskForHelp),
    "dagger": Method(baselines.Dagger, reinforce=False),
    "dqfd": Method(baselines.Early, imitation="margin", warm_start=True),
    "air": Method(CloneAndReuse, imitation=None),
}
# A user's rule takes the place of the default method's.
OWN_RULE = Method(Paced, "anchored")
