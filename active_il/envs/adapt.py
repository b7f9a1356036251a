"""Shows one learner's observations to another that lays out or scales its images differently."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.observations import Obs, describe, from_leaves, leaves
from active_il.errors import InputError

_BYTES = (0.0, 255.0)
# The ranges in which pixels are commonly given as floats.
_PIXEL_RANGES = (_BYTES, (0.0, 1.0), (-1.0, 1.0), (-0.5, 0.5))


def match_layout(given: spaces.Space, wanted: spaces.Space, name: object) -> Callable[[Obs], Obs]:
    """A function from observations of `given`, single or batched, to those of `wanted`.

    Bounds change between Gymnasium versions, so they count only where they give the range of
    pixels. `name` is the teacher or file that is refused when the two cannot be matched.
    """
    sources, targets = leaves(given), leaves(wanted)
    moves = {key: _move(sources[key], part) for key, part in targets.items() if key in sources}
    if len(moves) < len(targets) or None in moves.values():
        raise InputError(
            f"{name} does not fit: observations of shape {describe(wanted)} are needed and "
            f"{describe(given)} are given; use the same task, wrappers and frame stack for both"
        )
    scales = {key: _rescale(sources[key], part, name) for key, part in targets.items()}

    def convert(obs: Obs) -> Obs:
        parts = leaves(obs)
        scaled = {key: scale(np.asarray(parts[key])) for key, scale in scales.items()}
        return from_leaves(
            {key: np.moveaxis(scaled[key], *m) if m else scaled[key] for key, m in moves.items()}
        )

    return convert


def space_like(sample: Obs, wanted: spaces.Space) -> spaces.Space:
    """The space of a sample that a user made for `wanted`, whose bounds it is taken to have."""
    parts: dict[str, spaces.Space] = {}
    targets = leaves(wanted)
    for key, value in leaves(sample).items():
        array, target = np.asarray(value), targets.get(key)
        if array.dtype.kind not in "biuf":
            continue  # nothing that a network could read
        if array.dtype == np.uint8 and array.ndim > 1:
            parts[key] = spaces.Box(0, 255, array.shape, np.uint8)
        elif target is None or (_is_byte_image(target) and array.dtype.kind == "f"):
            parts[key] = spaces.Box(-np.inf, np.inf, array.shape)
        elif array.shape == target.shape:
            parts[key] = target
        else:
            parts[key] = spaces.Box(*_pixel_range(target) or (-np.inf, np.inf), array.shape)
    return parts[""] if "" in parts else spaces.Dict(parts)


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


def _rescale(given: Any, wanted: Any, name: object) -> Callable[[np.ndarray], np.ndarray]:
    """A function from the numbers of `given` to those of `wanted`."""
    source, target = _pixel_range(given), _pixel_range(wanted)
    # Vectors lie in [0, 1] or [-1, 1] for many reasons; only bytes, such as Atari's RAM, tell.
    if source and target and (len(wanted.shape) > 1 or _BYTES in (source, target)):
        if (source, given.dtype) == (target, wanted.dtype):
            return lambda values: values
        factor = (target[1] - target[0]) / (source[1] - source[0])

        def rescale(values: np.ndarray) -> np.ndarray:
            scaled = (values.astype(np.float64) - source[0]) * factor + target[0]
            whole = wanted.dtype.kind != "f"
            return (np.rint(scaled).clip(*target) if whole else scaled).astype(wanted.dtype)

        return rescale
    if any(
        _is_byte_image(a) and b.dtype.kind == "f" for a, b in ((given, wanted), (wanted, given))
    ):
        raise InputError(
            f"{name} does not fit: images of {_kind(wanted)} are needed and {_kind(given)} are "
            "given; give both the same pixels, or declare floats from 0 to 1, -1 to 1 or 0 to 255"
        )
    return lambda values: values


def _pixel_range(space: spaces.Space) -> tuple[float, float] | None:
    if not isinstance(space, spaces.Box):
        return None
    # Whole numbers from 0 to 1 are flags.
    ranges = _PIXEL_RANGES if space.low.dtype.kind == "f" else (_BYTES,)
    return next(
        (r for r in ranges if (space.low == r[0]).all() and (space.high == r[1]).all()), None
    )


def _is_byte_image(space: Any) -> bool:
    return space.dtype == np.uint8 and len(space.shape) > 1 and _pixel_range(space) == _BYTES


def _kind(space: spaces.Box) -> str:
    return f"{space.dtype} from {space.low.min():g} to {space.high.max():g}"
