"""The default features extractor: compact convolutions for images, scaling for the rest."""

import math

import torch
import torch.nn.functional as F
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from active_il.envs.observations import Obs, leaves


class Encoder(BaseFeaturesExtractor):
    """Takes raw observations of any supported space. `calibrate` fits it to what has been seen."""

    def __init__(
        self, observation_space: spaces.Space, channels: tuple[int, int, int] = (16, 32, 32)
    ) -> None:
        parts = {key: _part(space, channels) for key, space in leaves(observation_space).items()}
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

    def __init__(self, shape: tuple[int, ...], channels: tuple[int, int, int]) -> None:
        super().__init__()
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
            self.width = self.forward(self.background).shape[1]

    def forward(self, images: torch.Tensor) -> torch.Tensor:
        device = images.device.type
        dtype = torch.bfloat16 if torch.is_autocast_enabled(device) else torch.float32
        x = images.to(dtype, copy=True).sub_(self.background.to(dtype))
        if self.shift != (0, 0):
            pixels = x.permute(0, 2, 3, 1)[self.first_shifted :]
            pixels.copy_(pixels.roll(self.shift, (1, 2)))
        # Scaling the weights, not the pixels, saves a pass over the batch.
        weight, patch = self.first.weight / 32, self.first.stride[0]
        x = F.conv2d(_fold(x, patch), _fold(weight, patch), self.first.bias, (patch, 1)).relu_()
        x = self.third(self.second(x).relu_()).relu_()
        return x.permute(0, 2, 3, 1).flatten(1)  # in memory order: no copy

    def calibrate(self, batch: torch.Tensor) -> None:
        if not self.calibrated:
            self.background.copy_(batch.median(dim=0, keepdim=True).values)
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
        flat = batch.reshape(len(batch), -1).float()
        return (flat - self.mean).mul_(self.scale).clamp_(-10, 10)

    def calibrate(self, batch: torch.Tensor) -> None:
        flat = batch.reshape(len(batch), -1).double()
        self.count += 1
        self.moments += (torch.stack([flat, flat**2]).mean(dim=1) - self.moments) / self.count
        deviation = (self.moments[1] - self.moments[0] ** 2).clamp(min=0).sqrt()
        # Flags and numbers that have not varied yet are left at their own scale.
        plain = (deviation <= 1e-6 * self.moments[0].abs()) | (self.moments[0] == self.moments[1])
        self.mean.copy_(self.moments[0])
        self.scale.copy_(torch.where(plain, 1.0, 1 / deviation))


class OneHot(Part):
    offsets: torch.Tensor

    def __init__(self, counts: torch.Tensor, starts: torch.Tensor) -> None:
        super().__init__()
        self.width = int(counts.sum())
        self.register_buffer("offsets", counts.cumsum(0) - counts - starts, persistent=False)

    def forward(self, batch: torch.Tensor) -> torch.Tensor:
        columns = batch.reshape(len(batch), -1).long() + self.offsets
        return torch.zeros(len(batch), self.width, device=batch.device).scatter_(1, columns, 1.0)


def _part(space: spaces.Space, channels: tuple[int, int, int]) -> Part:
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
        return OneHot(*(torch.tensor(x).long().reshape(-1) for x in (counts, space.start)))
    assert space.shape is not None
    if is_image_space(space):
        return CompactCNN(space.shape, channels)
    return Standardize(math.prod(space.shape))
