"""The deep methods. Each is a rule for when to ask plus a choice of losses."""

from dataclasses import dataclass, field
from typing import Any, Literal

from active_il.deep import rules
from active_il.deep.clone import CloneAndReuse
from active_il.deep.query_rule import QueryBonus


@dataclass(frozen=True)
class Method:
    """
    :param options: how the query options' values are learned: not at all, as in the paper, or as
        a difference from the best action's value that is never above minus the price
    :param imitation: the loss on kept answers
    :param reinforce: whether the TD loss is used
    :param warm_start: whether it spends the budget first, then pretrains on what it recorded
    :param defaults: settings that differ from the shared ones
    """

    rule: type[rules.Rule]
    options: Literal["paper", "anchored"] | None = None
    imitation: Literal["cross-entropy", "margin"] | None = "cross-entropy"
    reinforce: bool = True
    warm_start: bool = False
    defaults: dict[str, Any] = field(default_factory=dict)


PUBLISHED = {"n_steps": 1, "action_gap": 0.0, "averaging": 0, "priority": 0.0}
METHODS = {
    "query": Method(QueryBonus, "anchored"),
    "query-paper": Method(rules.QueryOption, "paper", imitation=None, defaults=PUBLISHED),
    "dqn": Method(rules.Rule, imitation=None),
    "early": Method(rules.Early),
    "random": Method(rules.AtRandom),
    "ask-for-help": Method(rules.AskForHelp),
    "dagger": Method(rules.Dagger, reinforce=False),
    "dqfd": Method(rules.Early, imitation="margin", warm_start=True),
    "air": Method(CloneAndReuse, imitation=None),
}
