"""A student as one torch module, from the environment's raw observations to its actions."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from torch import nn

from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.networks.encoder import OneHot
from active_il.teachers.statistics import raw_space
from active_il.teachers.students import Student


class DeployedPolicy(nn.Module):
    """`layout` has the shape and type of each part of one observation, as it takes them."""

    def __init__(self, student: Student) -> None:
        super().__init__()
        self.actions: Any = student.action_space
        parts = leaves(raw_space(student.observation_space, student.statistics))
        transposed = student.transposed
        if transposed is None:  # nearly every environment gives one frame channels-last
            images = (key for key, part in parts.items() if is_image_space(part))
            transposed = [key for key in images if parts[key].shape[0] in (1, 3)]
            transposed = [key for key in transposed if key not in student.statistics]
        self.inputs = nn.ModuleList(
            _Input(key in transposed, student.statistics.get(key)) for key in parts
        )
        self.layout = {
            key: ((*part.shape[1:], part.shape[0]) if key in transposed else part.shape, part.dtype)
            for key, part in parts.items()
        }
        self.network = student.network or _Linear(student.observation_space, student.weights)

    def example(self, count: int) -> Obs:
        """A batch of the right shapes and types."""
        arrays = {
            key: np.zeros((count, *shape), dtype) for key, (shape, dtype) in self.layout.items()
        }
        return from_leaves({key: torch.from_numpy(array) for key, array in arrays.items()})

    def forward(self, obs: Obs, masks: torch.Tensor | None = None) -> torch.Tensor:
        given = leaves(obs)
        parts = {key: part(given[key]) for key, part in zip(self.layout, self.inputs, strict=True)}
        if isinstance(self.actions, spaces.Box):
            outputs = self.network(from_leaves(parts), deterministic=True)
            low, high = (
                outputs.new_tensor(bound) for bound in (self.actions.low, self.actions.high)
            )
            shares = (outputs.reshape(-1, *self.actions.shape) + 1) / 2
            return (low + shares * (high - low)).clamp(low, high)
        values = self.network(from_leaves(parts))[:, : int(self.actions.n)]  # no query options
        if masks is not None:
            values = values.masked_fill(~masks, -torch.inf)
        return values.argmax(dim=1) + int(self.actions.start)


class _Input(nn.Module):
    """What VecNormalize, VecFrameStack's padding and VecTransposeImage do to one part."""

    mean: torch.Tensor
    deviation: torch.Tensor

    def __init__(self, transposed: bool, statistics: dict[str, Any] | None) -> None:
        super().__init__()
        self.transposed, self.statistics = transposed, statistics
        for name in ("mean", "deviation") if statistics else ():
            self.register_buffer(name, torch.tensor(statistics[name]))  # type: ignore[index]

    def forward(self, raw: torch.Tensor) -> torch.Tensor:
        raw = raw.permute(0, 3, 1, 2) if self.transposed else raw
        if not (s := self.statistics):
            return raw
        raw = raw.to(torch.float64 if raw.dtype == torch.float64 else torch.float32)
        scaled = ((raw - self.mean.to(raw.dtype)) / self.deviation.to(raw.dtype)).float()
        scaled = scaled.clamp(-s["clip"], s["clip"])
        if "frames" not in s:
            return scaled
        *older, newest = scaled.chunk(s["frames"], s["axis"])
        begun: Any = 0
        for i, frame in enumerate(raw.chunk(s["frames"], s["axis"])[:-1]):
            begun = begun + frame.abs().sum(tuple(range(1, raw.ndim)), keepdim=True)
            older[i] = older[i] * (begun > 0)
        return torch.cat([*older, newest], s["axis"])


class _Linear(nn.Module):
    """EfD's values over its default features, in double precision as it has them."""

    weights: torch.Tensor

    def __init__(self, space: spaces.Space, weights: np.ndarray) -> None:
        super().__init__()
        self.keys, self.has_bias = list(leaves(space)), not isinstance(space, spaces.Discrete)
        self.parts = nn.ModuleList(map(_flattening, leaves(space).values()))
        self.register_buffer("weights", torch.tensor(weights.T.copy(), dtype=torch.float64))

    def forward(self, obs: Obs) -> torch.Tensor:
        given = leaves(obs)
        parts = [part(given[key]) for key, part in zip(self.keys, self.parts, strict=True)]
        x = torch.cat([part.reshape(part.shape[0], -1).double() for part in parts], dim=1)
        return x @ self.weights[:-1] + self.weights[-1] if self.has_bias else x @ self.weights


def _flattening(space: spaces.Space) -> nn.Module:
    if not isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        return nn.Identity()
    counts = space.n if isinstance(space, spaces.Discrete) else space.nvec
    return OneHot(*(torch.tensor(x).long().reshape(-1) for x in (counts, space.start)))
