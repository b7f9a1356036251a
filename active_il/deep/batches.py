"""Prepares the batches of several updates together, which is quicker than one at a time."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from active_il.envs.observations import Obs, from_leaves, leaves, take

# As many as stay within the processor's cache.
BULK_BYTES, BULK_ROWS = 2**20, 1024


def bulk_sizes(count: int, batch_size: int, obs_bytes: int) -> list[int]:
    """Splits `count` updates into groups."""
    most = max(min(BULK_ROWS, BULK_BYTES // obs_bytes) // batch_size, 1)
    return [min(most, count - done) for done in range(0, count, most)]


def by_update(columns: tuple[Any, ...], count: int) -> Iterator[tuple[Any, ...]]:
    """Each update's rows of these arrays, dicts of arrays or Nones."""
    if count == 1:
        return iter([columns])

    def split(column: Obs) -> list[Any]:
        size = len(next(iter(leaves(column).values()))) // count
        return [take(column, slice(i * size, (i + 1) * size)) for i in range(count)]

    return zip(*([None] * count if x is None else split(x) for x in columns), strict=True)


def interleave(parts: list[Obs], count: int) -> Obs:
    """Join batches so that each update's rows, from all of them, lie side by side."""
    if len(parts) == 1:
        return parts[0]
    joined = {}
    for key, first in leaves(parts[0]).items():
        shape = first.shape[1:]
        split = [leaves(part)[key].reshape(count, -1, *shape) for part in parts]
        joined[key] = np.concatenate(split, axis=1).reshape(-1, *shape)
    return from_leaves(joined)
