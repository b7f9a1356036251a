"""A copy of the student at its best, which stands in while the one in training is worse."""

from typing import Any

import torch
from torch import nn


class Kept(nn.Module):
    """:param network: a spare one, like the one that acts in training"""

    in_use: torch.Tensor

    def __init__(self, network: Any) -> None:
        super().__init__()
        self.network = network.requires_grad_(False).eval()
        self.register_buffer("in_use", torch.tensor(False))

    def train(self, mode: bool = True) -> Kept:
        """It only ever predicts."""
        return super().train(False)

    def copy_from(self, network: nn.Module) -> None:
        self.network.load_state_dict(network.state_dict())


def player_of(acting: Any, kept: Kept | None) -> Any:
    """The network that predicts, and is saved as the student."""
    return kept.network if kept is not None and kept.in_use else acting
