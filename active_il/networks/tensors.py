"""Turns batches of observations into tensors, with images channels-last."""

import numpy as np
import torch

from active_il.envs.observations import Obs, map_obs
from active_il.maths.jit import jit


def to_tensors(batch: Obs, device: torch.device, *, channels_last: bool = True) -> Obs:
    """Turn `channels_last` off for a network of which `takes_channels_last` is not true."""
    convert = _to_tensor if channels_last else _plain_tensor
    return map_obs(lambda array: convert(array).to(device, non_blocking=True), batch)


def in_usual_layout(batch: Obs) -> Obs:
    # A copy, since `contiguous` leaves the strides of a single channel as they are.
    return map_obs(lambda x: x.clone(memory_format=torch.contiguous_format), batch)


def _plain_tensor(array: np.ndarray) -> torch.Tensor:
    return torch.from_numpy(np.array(array, order="C"))


def _to_tensor(array: np.ndarray) -> torch.Tensor:
    if _is_pixels(array):
        return torch.from_numpy(laid_out(array))
    return torch.from_numpy(np.require(array, requirements=("C", "W")))


def laid_out(array: np.ndarray) -> np.ndarray:
    """The same array; but a batch of images is channels-last in memory."""
    if not _is_pixels(array):
        return array
    count, channels, height, width = array.shape
    if channels == 4 and array.flags.c_contiguous:
        packed = _interleave(array.reshape(count, 4, -1)).view(np.uint8)
    else:
        packed = np.require(array.transpose(0, 2, 3, 1), requirements=("C", "W"))
    return packed.reshape(count, height, width, channels).transpose(0, 3, 1, 2)


def _is_pixels(array: np.ndarray) -> bool:
    return array.ndim == 4 and array.dtype == np.uint8


@jit
def _interleave(planes: np.ndarray) -> np.ndarray:
    """Four planes as one of 4-byte pixels: many times faster than a strided byte copy."""
    pixels = np.empty((len(planes), planes.shape[2]), np.uint32)
    for i in range(len(planes)):
        a, b, c, d, out = planes[i, 0], planes[i, 1], planes[i, 2], planes[i, 3], pixels[i]
        for j in range(len(out)):
            out[j] = a[j] | b[j] << 8 | c[j] << 16 | d[j] << 24
    return pixels
