"""Chooses how each part of an observation is encoded. The choice is data, stored with a model."""

import math
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space

from active_il.envs.observations import describe, leaves
from active_il.errors import InputError

# One for each key, in the order of the features: its "key", its "kind" (one_hot, vector, grid or
# picture) and, for the last two kinds, whether it has "channels_last".
Encodings = list[dict[str, Any]]

# Up to the size of BabyAI's mazes, each cell means something by itself. Larger arrays are pictures.
_MOST_CELLS = 22 * 22


def choose_encodings(space: spaces.Space, *, convolutions: bool = False) -> Encodings:
    """With `convolutions`, as for "CnnPolicy", every array of two or more axes gets them."""
    chosen = [{"key": key} | _choose(part, convolutions) for key, part in leaves(space).items()]
    if convolutions and not any(item["kind"] in ("grid", "picture") for item in chosen):
        raise InputError(
            f"CnnPolicy needs images or grids, but the observations are {describe(space)}; "
            'use "MlpPolicy"'
        )
    return chosen


def version_1_encodings(space: spaces.Space) -> Encodings:
    """How every model was built before the choice was stored."""

    def kind(part: spaces.Space) -> dict[str, Any]:
        if is_image_space(part):
            return {"kind": "picture", "channels_last": False}
        counted = isinstance(part, spaces.Discrete | spaces.MultiDiscrete)
        return {"kind": "one_hot" if counted else "vector"}

    return [{"key": key} | kind(part) for key, part in leaves(space).items()]


def upgrade_head(head: dict[str, Any], stored_space: spaces.Space) -> dict[str, Any]:
    """A stored `QueryPolicy.head`, with the encodings that a version 1 model leaves unsaid."""
    return {"encodings": version_1_encodings(stored_space)} | head


def has_images(space: spaces.Space) -> bool:
    """Whether any part is a picture. Small grids of symbols, flags or numbers are not."""
    return any(item["kind"] == "picture" for item in choose_encodings(space))


def in_order(space: spaces.Space, encodings: Encodings) -> spaces.Space:
    """The space with its keys in the encodings' order, which equal Dict spaces need not share."""
    keys = [item["key"] for item in encodings]
    if sorted(keys) != sorted(leaves(space)):
        raise InputError(f"the network reads the keys {keys}, not those of {describe(space)}")
    if not isinstance(space, spaces.Dict):
        return space
    return spaces.Dict([(key, space[key]) for key in keys])


def planes_shape(shape: tuple[int, ...], channels_last: bool) -> tuple[int, int, int]:
    """Channels, height and width. The axis of a frame stack counts as more channels."""
    height, width = shape[-3:-1] if channels_last else shape[-2:]
    return math.prod(shape) // (height * width), height, width


def _choose(space: spaces.Space, convolutions: bool) -> dict[str, Any]:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return {"kind": "one_hot"}
    shape = space.shape or ()
    if len(shape) < 2:
        return {"kind": "vector"}
    channels_last = _has_channels_last(space)
    _, height, width = planes_shape(shape, channels_last)
    if len(shape) > 2:
        spatial = min(height, width) >= 3
    else:  # a board or a grey frame, and not a table of numbers or a stack of vectors
        squarish = min(shape) >= 5 and max(shape) <= 3 * min(shape)
        spatial = squarish and np.dtype(space.dtype).kind != "f"
    large = height * width > _MOST_CELLS
    if not (spatial or convolutions or (large and is_image_space(space))):
        return {"kind": "vector"}
    return {"kind": "picture" if large else "grid", "channels_last": channels_last}


def _has_channels_last(space: spaces.Space) -> bool:
    shape = space.shape or ()
    if len(shape) < 3:
        return False
    first, middle, last = shape[-3:]
    if is_image_space(space) and (middle * last > _MOST_CELLS or first != middle):
        return first > min(middle, last)  # as SB3 guesses; its learners have transposed by now
    if (first == middle) != (middle == last):  # the two equal sides are the grid's
        return first == middle
    return last <= first
