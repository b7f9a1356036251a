"""Reinforcement learning with a teacher whose advice costs something."""

from importlib import import_module
from typing import TYPE_CHECKING, Any

from active_il.envs.registration import register_envs

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN
    from active_il.envs.make import make_env
    from active_il.linear.efd import EfD
    from active_il.teachers.loading import load_teacher
    from active_il.teachers.teacher import Teacher

__all__ = ["EfD", "QueryDQN", "Teacher", "load_teacher", "make_env"]

# Imported on first use: torch takes seconds, and `active-il --help` must not wait for it.
_HOMES = {
    "EfD": "linear.efd",
    "QueryDQN": "deep.query_dqn",
    "Teacher": "teachers.teacher",
    "load_teacher": "teachers.loading",
    "make_env": "envs.make",
}

register_envs()


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_HOMES[name]}"), name)
