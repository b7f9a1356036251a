"""The shortest-path oracle of Subramanian et al."""

from typing import Any

from active_il.envs.attributes import call_method, has_attribute
from active_il.errors import InputError, NotAsked
from active_il.teachers.teacher import Question, Source


class Oracle(Source):
    """Leads to a demonstration's target, and otherwise to the goal."""

    name = identity = "oracle"
    free = uses_env = reads_env = True

    def __init__(self, env: Any) -> None:
        if not has_attribute(env, "route"):
            raise InputError(
                "the oracle knows only the gridworld, Frogger and other subclasses of "
                "active_il.envs.world.World; give a checkpoint or a function as the teacher"
            )
        self._env = env

    def answer(self, question: Question) -> int:
        wanted = question.demonstration
        action = call_method(self._env, "route", wanted and wanted.target, index=question.env_index)
        if action[0] is None and wanted is not None:
            raise NotAsked  # a target that cannot be reached costs nothing
        return action[0] or 0  # where every action loses, any will do
