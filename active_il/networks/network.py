"""What the networks of both learners share: reading observations, and following another."""

from collections.abc import Hashable
from functools import cached_property
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BaseModel
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn
from torch.optim.swa_utils import get_ema_multi_avg_fn

from active_il.envs.observations import Obs, batch_length, leaves, take
from active_il.networks.captured import Captured, Function
from active_il.networks.encoder import Encoder
from active_il.networks.layers import has_modes, speed_up, takes_channels_last
from active_il.networks.tensors import in_usual_layout

# On a CPU, a larger batch leaves the cache, and its layers fault in new memory at every call.
PIECE_BYTES = 2**20


class Network(BaseModel):
    """List it before one of SB3's networks among a class's bases, and call `finish` last."""

    features_extractor: Any

    def finish(self) -> None:
        self._scales_pixels = self.normalize_images and is_image_space(self.observation_space)
        self._channels_last = takes_channels_last(self.features_extractor)
        speed_up(self, channels_last=self._channels_last)
        self.has_modes, self._captured = has_modes(self), Captured()

    @torch.no_grad()
    def infer(self, function: Function, *inputs: Any, key: Hashable = ()) -> list[np.ndarray]:
        """Call one of its methods on arrays, with no gradient.

        :param key: whatever else the method's operations depend on
        """
        key = None if self.has_modes else (function.__name__, key)
        n_bytes = sum(x.nbytes for x in leaves(inputs[0]).values())
        if n_bytes <= PIECE_BYTES or not self.weights[-1].is_cpu or self.has_modes:
            return self._captured(function, inputs, self.weights, key)
        rows = batch_length(inputs[0])
        size, results = max(PIECE_BYTES * rows // n_bytes, 1), []
        for start in range(0, rows, size):
            piece = [None if x is None else take(x, slice(start, start + size)) for x in inputs]
            results.append(self._captured(function, piece, self.weights, key))
        return [np.concatenate(parts) for parts in zip(*results, strict=True)]

    def encode(self, obs: Obs) -> torch.Tensor:
        """The features extractor's output for raw tensors."""
        extractor = self.features_extractor
        if isinstance(extractor, Encoder):
            return extractor.forward(obs)
        if not self._channels_last:
            return super().extract_features(in_usual_layout(obs), extractor)
        if self._scales_pixels:  # as SB3 does, less one copy of the batch
            return extractor(obs.to(torch.float32, copy=True).div_(255))
        return super().extract_features(obs, extractor)

    def extract_features(self, obs: Obs, features_extractor: Any) -> torch.Tensor:
        return self.encode(obs)

    def calibrate(self, obs: Obs) -> None:
        if isinstance(self.features_extractor, Encoder):
            self.features_extractor.calibrate(obs)

    @torch.no_grad()
    def follow(self, other: Network, share: float) -> None:
        """Move a share of the way to another network's weights, and take its buffers."""
        (weights, buffers), (other_weights, other_buffers) = self._tensors, other._tensors
        get_ema_multi_avg_fn(1 - share)(weights, other_weights, None)
        for own, theirs in zip(buffers, other_buffers, strict=True):
            own.copy_(theirs)

    @property
    def weights(self) -> list[torch.Tensor]:
        return self._tensors[0]

    def _apply(self, fn: Any, recurse: bool = True) -> Any:
        vars(self).pop("_tensors", None)  # moving to another device makes new buffers
        return super()._apply(fn, recurse)

    @cached_property
    def _tensors(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        return list(self.parameters()), list(self.buffers())


def hidden_layers(layers: list[nn.Module], x: torch.Tensor) -> torch.Tensor:
    """Quicker than calling a Sequential. LayerNorm stays in float32 under autocast."""
    for layer in layers:
        x = layer.forward(x.float() if type(layer) is nn.LayerNorm else x)
    return x


def in_place(layers: nn.Sequential) -> list[nn.Module]:
    """The layers as a plain list, with ReLUs that allocate nothing."""
    for layer in layers:
        if type(layer) is nn.ReLU:
            layer.inplace = True
    return list(layers)
