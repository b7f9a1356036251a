"""Checks that an agent suits the student's environment, beyond the shape of its observations."""

from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.attributes import has_attribute
from active_il.envs.observations import leaves
from active_il.errors import InputError
from active_il.teachers.agents import Agent
from active_il.teachers.history import far_outside


def check_gym_normalization(agent: Agent, has_statistics: bool, env: Any, name: str) -> None:
    """Gymnasium's NormalizeObservation saves nothing. Its one trace is a space with no bounds."""
    own, given, last = agent.observation_space, env.observation_space, agent.history.last
    if not (isinstance(own, spaces.Box) and isinstance(given, spaces.Box)):
        return
    unbounded = not (own.bounded_below.any() or own.bounded_above.any())
    way_out = "If it does fit, say Teacher(source, statistics=False)"
    if has_attribute(env, "obs_rms") and (has_statistics or not unbounded):
        raise InputError(
            f"teacher {name!r} needs raw observations, which NormalizeObservation hides from it. "
            f"Use SB3's VecNormalize for the student instead, or give it observe=. {way_out}"
        )
    if last is None or last.shape[1:] != given.shape or has_statistics:
        return
    if unbounded and far_outside(last, given.low, given.high).any():
        raise InputError(
            f"teacher {name!r} was trained on observations far outside this environment's bounds, "
            "as under NormalizeObservation, whose statistics are not saved with a model. Give it "
            f"its own view of the environment with observe=. {way_out}"
        )


def check_actions(own: spaces.Space, wanted: spaces.Space, name: str) -> None:
    if isinstance(own, spaces.Discrete) and isinstance(wanted, spaces.Discrete):
        if own.n != wanted.n:
            raise InputError(
                f"teacher {name!r} chooses among {own.n} actions, but the environment has "
                f"{wanted.n}; use a teacher trained on this task"
            )
    elif not (
        isinstance(own, spaces.Box)
        and isinstance(wanted, spaces.Box)
        and own.shape == wanted.shape
        and np.allclose([own.low, own.high], [wanted.low, wanted.high])
    ):
        raise InputError(
            f"teacher {name!r} has the actions {own}, but the environment has {wanted}; use a "
            "teacher trained on this task, with the same action wrappers"
        )


def has_time_feature(wanted: spaces.Space, given: spaces.Space) -> bool:
    """Whether `wanted` is `given` with one more number, from 0 to 1."""
    longer, shorter = (leaves(s).get("observation", s) for s in (wanted, given))
    if not (isinstance(longer, spaces.Box) and len(shorter.shape or ()) == 1):
        return False
    return longer.shape == (shorter.shape[0] + 1,) and (longer.low[-1], longer.high[-1]) == (0, 1)
