"""The rows and the methods of suite.py."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any
from unittest.mock import patch

import numpy as np
from gymnasium.envs.box2d.lunar_lander import heuristic

from active_il import AskRule, QueryDQN, Teacher
from active_il.asking import pacer
from active_il.asking.pacer import Paced, Pacer

ZOO = os.environ.get("ACTIVE_IL_ZOO", "rl-trained-agents")
HEURISTIC = "gymnasium.envs.box2d.lunar_lander:heuristic"


@dataclass(frozen=True)
class Row:
    """
    :param scale: the teacher whose score counts as 1
    :param others: the teachers, if they are not just that one
    """

    task: str
    scale: str
    budget: int
    steps: int
    others: list[Any] | None = None
    has_curve: bool = False

    def teachers(self) -> list[Any]:
        return [self.scale] if self.others is None else self.others

    @property
    def reference_key(self) -> tuple[str, str]:
        return self.task, Path(self.scale).name


SUITE = {
    "cartpole": Row("CartPole-v1", f"{ZOO}/dqn/CartPole-v1_1", 50, 3_000),
    "acrobot": Row("Acrobot-v1", f"{ZOO}/dqn/Acrobot-v1_1", 25, 2_000),
    "mountaincar": Row("MountainCar-v0", f"{ZOO}/dqn/MountainCar-v0_1", 100, 3_000),
    "lander": Row("LunarLander-v3", HEURISTIC, 100, 6_000),
    "lander-ppo": Row("LunarLander-v3", f"{ZOO}/ppo/LunarLander-v2_1", 200, 6_000),
    "babyai": Row("minigrid:BabyAI-GoToRedBall-v0", "examples.babyai_teacher:plan", 1_000, 15_000),
    "minatar": Row(
        "MinAtar/Breakout-v1", str(Path(__file__).with_name("minatar_teacher.zip")), 1_000, 20_000
    ),
}


def constant(obs: np.ndarray) -> int:
    return 0


def follow_the_fall(obs: np.ndarray) -> int:
    """Keeps CartPole's pole up for about 200 steps."""
    return int(obs[3] > 0)


def push_one_way(obs: np.ndarray) -> int:
    """Swings Acrobot up in about twice the steps that it needs."""
    return 2 if obs[5] > 0 else 1


def ignore_the_pad(env: Any, obs: np.ndarray) -> int:
    """LunarLander's heuristic, blind to where the lander is and drifts sideways."""
    return heuristic(env, obs * [0, 1, 0, 1, 1, 1, 1, 1])


MEDIOCRE = {"cartpole": follow_the_fall, "acrobot": push_one_way, "lander": ignore_the_pad}
POOR, PAIRS = {}, {}
for name, mediocre in MEDIOCRE.items():
    task, good = SUITE[name].task, SUITE[name].scale
    poor = {"mediocre": mediocre, "random": "random", "constant": constant}
    POOR[f"{name}/none"] = Row(task, good, 100, 6_000, [], has_curve=True)
    PAIRS[f"{name}/good"] = Row(task, good, 100, 3_000)
    for kind, teacher in poor.items():
        POOR[f"{name}/{kind}"] = Row(task, good, 100, 6_000, [teacher], has_curve=True)
        pair = [Teacher(teacher, cost=0.001), Teacher(good, cost=0.01)]
        PAIRS[f"{name}/good+{kind}"] = Row(task, good, 100, 3_000, pair)

ROWS = SUITE | POOR | PAIRS
GROUPS = {"suite": [*SUITE], "vectors": [*SUITE][:5], "poor": [*POOR], "pairs": [*PAIRS]}


class Anywhere(AskRule):
    """Every state ties, so the pacer draws lots."""

    def score(self, view: Any) -> np.ndarray:
        return np.zeros(len(view.values))


def given(**arguments: Any) -> Callable[[Row], Any]:
    return lambda row: nullcontext(arguments)


def on_budget(share: float, method: str) -> Callable[[Row], Any]:
    """`random` is told the run's length, so that it can spread its budget. `query` is not."""

    def arguments(row: Row) -> Any:
        budget = int(share * row.budget)
        spread = {"ask_probability": budget / row.steps} if method == "random" else {}
        return nullcontext({"method": method, "query_budget": budget} | spread)

    return arguments


@contextmanager
def cheapest_first(row: Row) -> Iterator[dict[str, Any]]:
    choose = Paced.choose

    def by_price(self: Paced, view: Any, offer: Any, affordable: np.ndarray) -> np.ndarray:
        prices = np.broadcast_to(offer.prices, view.option_values.shape)
        return choose(self, view._replace(option_values=-prices), offer, affordable)

    with patch.object(Paced, "choose", by_price):
        yield {}


@contextmanager
def owing_nothing(row: Row) -> Iterator[dict[str, Any]]:
    with patch.object(Pacer, "owed", property(lambda _: 1.0, lambda *_: None), create=True):
        yield {}


@contextmanager
def without_first_turn(row: Row) -> Iterator[dict[str, Any]]:
    with patch.object(pacer, "FIRST_SHARE", 0):
        yield {}


def with_shared_loss(method: str) -> Callable[[Row], Any]:
    """`dqfd` and `air` score higher with the others' imitation loss than as published."""

    @contextmanager
    def arguments(row: Row) -> Iterator[dict[str, Any]]:
        changed = replace(QueryDQN.METHODS[method], imitation="cross-entropy")
        with patch.dict(QueryDQN.METHODS, {method: changed}):
            yield {"method": method}

    return arguments


BASELINES = ("early", "random", "ask-for-help", "dagger", "dqfd", "air")
METHODS = {name: given(method=name) for name in ("query", *BASELINES, "dqn")} | {
    "ask-for-help": given(method="ask-for-help", help_gap=2.4),
    "dqfd": with_shared_loss("dqfd"),
    "air": with_shared_loss("air"),
    "random": on_budget(1, "random"),
    "random/half": on_budget(0.5, "random"),
    "query/half": on_budget(0.5, "query"),
    "no-coverage": given(method=Anywhere),
    "no-first-turn": without_first_turn,
    "no-owed": owing_nothing,
    "no-option-value": cheapest_first,
    "no-skill": given(min_skill=0),
    "no-trial": given(plateau=0),
}
