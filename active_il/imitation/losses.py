"""Losses on a teacher's answers. Each gives one number for each answer."""

from dataclasses import dataclass
from typing import Any, ClassVar

import torch
import torch.nn.functional as F

from active_il.settings import Settings, setting

MARGIN = 0.8  # Hester et al.


@dataclass(frozen=True)
class ImitationSettings(Settings):
    imitation_weight: float = 20.0
    imitation_batch: int = setting(32, 1, 2**16)
    imitation_temperature: float = setting(0.1, 1e-9)
    shift: int = 0
    FOR_IMAGES: ClassVar[dict[str, Any]] = {
        "imitation_weight": 0.2,
        "imitation_batch": 16,
        "imitation_temperature": 0.2,
        "shift": 1,
    }


def mask_logits(q: torch.Tensor, masks: torch.Tensor | None) -> torch.Tensor:
    return q if masks is None else q.masked_fill(~masks, -torch.inf)


def cross_entropy_loss(
    q: torch.Tensor, actions: torch.Tensor, masks: torch.Tensor | None, temperature: float
) -> torch.Tensor:
    """Minus the log of the answer's probability under softmax(Q / temperature), over the allowed
    actions. It is policy distillation's loss (Rusu et al.) with one action for a label."""
    return F.cross_entropy(mask_logits(q / temperature, masks), actions, reduction="none")


def margin_loss(
    q: torch.Tensor, actions: torch.Tensor, masks: torch.Tensor | None, margin: float = MARGIN
) -> torch.Tensor:
    """The advised action must lead every other allowed one by `margin` (Hester et al., DQfD)."""
    others = torch.full_like(q, margin).scatter_(1, actions[:, None], 0.0)
    return mask_logits(q + others, masks).amax(dim=1) - q.gather(1, actions[:, None])[:, 0]


def distance_loss(actions: torch.Tensor, answers: torch.Tensor) -> torch.Tensor:
    """The mean squared distance between continuous actions: behavioural cloning, as in TD3+BC
    (Fujimoto and Gu)."""
    return F.mse_loss(actions, answers, reduction="none").mean(dim=1)
