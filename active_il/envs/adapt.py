"""Shows one learner's observations to another that stores its images the other way round."""

from collections.abc import Callable

import numpy as np
from gymnasium import spaces

from active_il.envs.observations import Obs, describe, from_leaves, leaves
from active_il.errors import InputError


def match_layout(given: spaces.Space, wanted: spaces.Space, name: object) -> Callable[[Obs], Obs]:
    """A function from observations of `given`, single or batched, to those of `wanted`.

    Only shapes are compared, since bounds change between Gymnasium versions. `name` is the
    teacher or file that is refused when they cannot be matched.
    """
    sources, targets = leaves(given), leaves(wanted)
    moves = {key: _move(sources[key], part) for key, part in targets.items() if key in sources}
    if len(moves) < len(targets) or None in moves.values():
        raise InputError(
            f"{name} does not fit: observations of shape {describe(wanted)} are needed and "
            f"{describe(given)} are given; use the same task, wrappers and frame stack for both"
        )

    def convert(obs: Obs) -> Obs:
        parts = leaves(obs)
        return from_leaves(
            {key: np.moveaxis(parts[key], *m) if m else parts[key] for key, m in moves.items()}
        )

    return convert


def _move(given: spaces.Space, wanted: spaces.Space) -> tuple[int, ...] | None:
    """The arguments of np.moveaxis, () if none is needed, or None if nothing helps."""
    if not (isinstance(given, spaces.Box) and isinstance(wanted, spaces.Box)):
        return () if describe(given) == describe(wanted) else None
    shape = given.shape
    if shape == wanted.shape:
        return ()
    if len(shape) == 3 and (*shape[1:], shape[0]) == wanted.shape:
        return -3, -1
    if len(shape) == 3 and (shape[2], *shape[:2]) == wanted.shape:
        return -1, -3
    return None
