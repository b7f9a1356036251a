"""Reinforcement learning with a teacher whose advice costs something."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from active_il.envs.registration import register_envs

if TYPE_CHECKING:
    from active_il.advice.reading import read_advice
    from active_il.asking.rule import AskRule
    from active_il.deep.query_dqn import QueryDQN
    from active_il.deep.query_sac import QuerySAC
    from active_il.envs.make import make_env, make_gym_env
    from active_il.linear.efd import EfD
    from active_il.teachers.human import Human
    from active_il.teachers.loading import load_teacher
    from active_il.teachers.teacher import Teacher

__all__ = [
    "AskRule",
    "EfD",
    "Human",
    "QueryDQN",
    "QuerySAC",
    "Teacher",
    "load_teacher",
    "make_env",
    "make_gym_env",
    "read_advice",
]

# Imported on first use: torch takes seconds, and `active-il --help` must not wait for it.
_HOMES = {
    "AskRule": "asking.rule",
    "EfD": "linear.efd",
    "Human": "teachers.human",
    "QueryDQN": "deep.query_dqn",
    "QuerySAC": "deep.query_sac",
    "Teacher": "teachers.teacher",
    "load_teacher": "teachers.loading",
    "make_env": "envs.make",
    "make_gym_env": "envs.make",
    "read_advice": "advice.reading",
}

register_envs()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
