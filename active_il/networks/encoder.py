"""The default features extractor: convolutions for pictures and grids, scaling for the rest."""

import math
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F
from gymnasium import spaces
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from active_il.envs.observations import Obs, leaves
from active_il.networks.encodings import Encodings, choose_encodings, planes_shape

# The most values of a cell that each get a plane of their own. MiniGrid has 11.
_MOST_SYMBOLS = 16


class Encoder(BaseFeaturesExtractor):
    """Takes raw observations of any supported space. `calibrate` fits it to what has been seen.

    :param channels: the widths of the convolutions for pictures
    :param preprocessed: it serves in one of SB3's own networks, which make Discrete observations
        one-hot themselves; give that policy `normalize_images=False`
    """

    def __init__(
        self,
        observation_space: spaces.Space,
        channels: tuple[int, int, int] = (16, 32, 32),
        encodings: Encodings | None = None,
        preprocessed: bool = False,
    ) -> None:
        given = leaves(observation_space)
        parts = {
            item["key"]: _part(given[item["key"]], item, channels, preprocessed)
            for item in encodings or choose_encodings(observation_space)
        }
        super().__init__(observation_space, sum(part.width for part in parts.values()))
        self._by_key = parts
        self.parts = nn.ModuleList(parts.values())

    def forward(self, obs: Obs) -> torch.Tensor:
        given = leaves(obs)
        features = [part.forward(given[key]) for key, part in self._by_key.items()]
        return features[0] if len(features) == 1 else torch.cat(features, dim=1)

    @torch.no_grad()
    def calibrate(self, obs: Obs) -> None:
        for key, part in self._by_key.items():
            part.calibrate(leaves(obs)[key])


class Part(nn.Module):
    width: int

    def calibrate(self, batch: torch.Tensor) -> None:
        """Nothing to fit, unless a subclass says so."""


class CompactCNN(Part):
    """Sees what differs from the median frame, so that small moving things stand out."""

    background: torch.Tensor
    calibrated: torch.Tensor

    def __init__(self, space: Any, channels_last: bool, channels: tuple[int, int, int]) -> None:
        super().__init__()
        shape = planes_shape(space.shape, channels_last)
        self.shape, self.channels_last = shape, channels_last
        # Bounded pixels of any type are brought to the range of bytes, and then divided by 32.
        low, high = _bounds(space)
        self.divisor = 32 * (high - low) / 255 if 0 < high - low < 1e6 else 1.0
        # Patches that leave a grid of about 21 by 21, whatever the image's size.
        patch = max(min(shape[1:]) // 21, 1)
        padding = int(min(shape[1:]) < 16)
        self.first = nn.Conv2d(shape[0], channels[0], patch, patch)
        self.second = nn.Conv2d(channels[0], channels[1], 3, 2 - padding, padding)
        self.third = nn.Conv2d(channels[1], channels[2], 3, 1, padding)
        self.register_buffer("background", torch.zeros(1, *shape))
        self.register_buffer("calibrated", torch.tensor(False))
        self.shift, self.first_shifted = (0, 0), 0
        with torch.no_grad():
            self.width = self.forward(torch.zeros(1, *space.shape)).shape[1]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        device = images.device.type
        dtype = torch.bfloat16 if torch.is_autocast_enabled(device) else torch.float32
        images = _planes(images, self.shape, self.channels_last)
        x = images.to(dtype, copy=True).sub_(self.background.to(dtype))
        if self.shift != (0, 0):
            pixels = x.permute(0, 2, 3, 1)[self.first_shifted :]
            pixels.copy_(pixels.roll(self.shift, (1, 2)))
        # Scaling the weights, not the pixels, saves a pass over the batch.
        weight, patch = self.first.weight / self.divisor, self.first.stride[0]
        x = F.conv2d(_fold(x, patch), _fold(weight, patch), self.first.bias, (patch, 1)).relu_()
        x = self.third(self.second(x).relu_()).relu_()
        return x.permute(0, 2, 3, 1).flatten(1)  # in memory order: no copy

    def calibrate(self, batch: torch.Tensor) -> None:
        if not self.calibrated:
            images = _planes(batch, self.shape, self.channels_last).float()
            self.background.copy_(images.median(dim=0, keepdim=True).values)
            self.calibrated.fill_(True)


def _fold(x: torch.Tensor, patch: int) -> torch.Tensor:
    """Each patch's columns as channels: the same memory, and a convolution that vectorises."""
    count, channels, height, width = x.shape
    pixels = x.permute(0, 2, 3, 1)
    pixels = pixels[:, :, : width - width % patch] if width % patch else pixels
    return pixels.reshape(count, height, -1, patch * channels).permute(0, 3, 1, 2)


class Standardize(Part):
    """Centres and scales each number by its running moments."""

    moments: torch.Tensor
    mean: torch.Tensor
    scale: torch.Tensor
    count: torch.Tensor

    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width
        self.register_buffer("moments", torch.zeros(2, width, dtype=torch.float64))
        self.register_buffer("mean", torch.zeros(width))
        self.register_buffer("scale", torch.ones(width))
        self.register_buffer("count", torch.tensor(0))

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        flat = batch.reshape(-1, self.width).float()
        return (flat - self.mean).mul_(self.scale).clamp_(-10, 10)

    def calibrate(self, batch: torch.Tensor) -> None:
        flat = batch.reshape(-1, self.width).double()
        self.count += 1
        self.moments += (torch.stack([flat, flat**2]).mean(dim=1) - self.moments) / self.count
        deviation = (self.moments[1] - self.moments[0] ** 2).clamp(min=0).sqrt()
        # Flags and numbers that have not varied yet are left at their own scale.
        plain = (deviation <= 1e-6 * self.moments[0].abs()) | (self.moments[0] == self.moments[1])
        self.mean.copy_(self.moments[0])
        self.scale.copy_(torch.where(plain, 1.0, 1 / deviation))


class GridCNN(Part):
    """Describes each cell by what it holds and where it lies, with weights shared by all cells.

    The features are each description's maximum over the cells, which finds a thing wherever it
    is, and a few numbers for every cell.
    """

    symbols: torch.Tensor

    def __init__(self, space: Any, channels_last: bool) -> None:
        super().__init__()
        self.shape, self.channels_last = planes_shape(space.shape, channels_last), channels_last
        channels, height, width = self.shape
        low, high = _bounds(space)
        symbolic = np.dtype(space.dtype).kind in "iu" and high - low > 1
        # MiniGrid declares bytes and uses only the lowest. Other values still count as numbers.
        first = int(low if low > -_MOST_SYMBOLS else 0)
        count = int(min(high - first + 1, _MOST_SYMBOLS)) if symbolic else 0
        self.register_buffer("symbols", torch.arange(max(count, 0)).float() + first, False)
        self.span = max(high - low, 1.0)
        self.standardize = Standardize(channels) if self.span > (255 if symbolic else 2) else None
        # From few answers, symbols are learned best cell by cell, and other grids with neighbours.
        side = 1 if symbolic else 3
        self.first = nn.Conv2d(channels * (1 + len(self.symbols)), 32, side, padding=side // 2)
        self.position = nn.Parameter(torch.zeros(1, 32, height, width))
        self.anywhere, self.each_cell = nn.Conv2d(32, 64, 1), nn.Conv2d(32, 4, 1)
        self.symbolic, self.width = symbolic, 64 + 4 * height * width

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        cells = self._cells(batch)
        if self.standardize is None:
            x = cells / self.span
        else:
            x = self.standardize.forward(cells).reshape(cells.shape)
        if self.symbolic:
            x = torch.cat([x, (cells.unsqueeze(4) == self.symbols).flatten(3).float()], dim=3)
        x = (self.first(x.permute(0, 3, 1, 2)) + self.position).relu_()
        anywhere = F.max_pool2d(self.anywhere(x), self.shape[1:]).flatten(1)
        return torch.cat([anywhere, self.each_cell(x).permute(0, 2, 3, 1).flatten(1)], dim=1)

    def calibrate(self, batch: torch.Tensor) -> None:
        if self.standardize is not None:
            self.standardize.calibrate(self._cells(batch))

    def _cells(self, batch: torch.Tensor) -> torch.Tensor:
        return _planes(batch, self.shape, self.channels_last).permute(0, 2, 3, 1).float()


class OneHot(Part):
    offsets: torch.Tensor

    def __init__(self, counts: torch.Tensor, starts: torch.Tensor) -> None:
        super().__init__()
        self.width = int(counts.sum())
        self.register_buffer("offsets", counts.cumsum(0) - counts - starts, persistent=False)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        columns = batch.reshape(-1, self.offsets.shape[0]).long() + self.offsets
        zeros = torch.zeros(columns.shape[0], self.width, device=batch.device)
        return zeros.scatter_(1, columns, 1.0)


class Flat(Part):
    def __init__(self, width: int) -> None:
        super().__init__()
        self.width = width

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        return batch.reshape(-1, self.width)


def _part(
    space: Any, encoding: dict[str, Any], channels: tuple[int, int, int], preprocessed: bool
) -> Part:
    match encoding["kind"]:
        case "one_hot":
            counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
            part = OneHot(*(torch.tensor(x).long().reshape(-1) for x in (counts, space.start)))
            return Flat(part.width) if preprocessed else part
        case "vector":
            return Standardize(math.prod(space.shape))
        case "grid":
            return GridCNN(space, encoding["channels_last"])
        case "picture":
            return CompactCNN(space, encoding["channels_last"], channels)
    raise ValueError(f"unknown kind of encoding {encoding['kind']!r}")


def _bounds(space: spaces.Space) -> tuple[float, float]:
    if isinstance(space, spaces.Box):
        return float(space.low.min()), float(space.high.max())
    return 0.0, 1.0


def _planes(batch: torch.Tensor, shape: tuple[int, ...], channels_last: bool) -> torch.Tensor:
    """A batch with its axes in the order of `planes_shape`."""
    if channels_last:
        batch = batch.transpose(-1, -2).transpose(-2, -3)
    return batch if batch.ndim == 4 else batch.reshape(-1, *shape)
