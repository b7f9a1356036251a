"""The shortest-path oracle of Subramanian et al."""

from typing import Any

from active_il.envs.make import call_method, has_attribute
from active_il.errors import InputError
from active_il.teachers.teacher import Advisor, Request


def oracle_advisor(env: Any) -> Advisor:
    """Leads to a request's target, and otherwise to the goal. It reads the environment itself."""
    if not has_attribute(env, "route"):
        raise InputError(
            "the oracle knows only the gridworld, Frogger and other subclasses of "
            "active_il.envs.world.World; give a checkpoint or a function as the teacher"
        )

    def look(request: Request) -> int | None:
        action = call_method(env, "route", request.target, index=request.env)[0]
        # Outside a demonstration an answer is owed, even where every action loses.
        return 0 if action is None and request.reason is None else action

    return Advisor.looking("oracle", look)
