"""Prepares the batches of several updates together, which is quicker than one at a time."""

import numpy as np
import torch

from active_il.envs.observations import Obs, from_leaves, leaves

# As many as stay within the processor's cache.
BULK_BYTES, BULK_ROWS = 2**20, 1024


def bulk_sizes(count: int, batch_size: int, obs_bytes: int) -> list[int]:
    """Splits `count` updates into groups."""
    most = max(min(BULK_ROWS, BULK_BYTES // obs_bytes) // batch_size, 1)
    return [min(most, count - done) for done in range(0, count, most)]


def by_update(array: np.ndarray | None, count: int, device: torch.device) -> tuple:
    """A tensor for each update, or None for each."""
    if array is None:
        return (None,) * count
    split = np.ascontiguousarray(array).reshape(count, -1, *array.shape[1:])
    return torch.from_numpy(split).to(device, non_blocking=True).unbind()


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
