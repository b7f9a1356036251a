"""The shortest-path oracle of Subramanian et al."""

from typing import Any

from stable_baselines3.common.vec_env import VecEnv

from active_il.envs.world import World
from active_il.errors import InputError
from active_il.teachers.teacher import Advisor, Request


def oracle_advisor(env: Any) -> Advisor:
    """Leads to a request's target, and otherwise to the goal. It reads the environment itself."""
    vectorized = isinstance(env, VecEnv)
    if not (env.has_attr("route") if vectorized else isinstance(env.unwrapped, World)):
        raise InputError(
            "the oracle knows only the gridworld, Frogger and other subclasses of "
            "active_il.envs.world.World; give a checkpoint or a function as the teacher"
        )

    def look(request: Request) -> int | None:
        if vectorized:
            action = env.env_method("route", indices=request.env)[0]
        else:
            action = env.unwrapped.route(request.target)
        # Outside a demonstration an answer is owed, even where every action loses.
        return 0 if action is None and request.reason is None else action

    return Advisor.looking("oracle", look)
