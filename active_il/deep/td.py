"""The TD loss of QueryDQN, over primitive actions and query options."""

from typing import NamedTuple

import numpy as np
import torch
import torch.nn.functional as F

from active_il.deep.replay import Batch
from active_il.imitation.losses import mask_logits
from active_il.maths.options import NO_TEACHER, option_targets


class Options(NamedTuple):
    """Each teacher's query option. Prices are in multiples of the reward scale.

    :param bootstrapped: whether the target's maximum takes in the options, as in the paper
    """

    prices: np.ndarray
    terminations: np.ndarray
    available: np.ndarray
    bootstrapped: bool


def bootstrap_targets(
    batch: Batch, next_values: np.ndarray, options: Options, reward_scale: float
) -> tuple[np.ndarray, np.ndarray]:
    """Eq. 1 of Schaff et al.: a target for the action taken and for the option that advised it.

    Returns them in the shape of Q, and flags for those entries.
    """
    n_actions, rows = batch.next_masks.shape[1], np.arange(len(next_values))
    allowed = np.zeros(next_values.shape, bool)
    allowed[:, :n_actions] = batch.next_masks
    if options.bootstrapped:
        allowed[:, n_actions:] = options.available
    # The masks after a time limit are unknown, and guessing could bootstrap from a masked action.
    known = batch.next_masks.any(axis=1) | (batch.windows.discounts == 0)
    asked = (batch.teachers != NO_TEACHER) & (next_values.shape[1] > n_actions)
    teachers = np.where(asked, batch.teachers, NO_TEACHER)
    prices = np.append(options.prices, 0.0)[teachers]
    endings = np.append(np.where(options.available, options.terminations, 1.0), 1.0)[teachers]
    columns = np.where(asked, n_actions + teachers, 0)
    windows = batch.windows._replace(returns=batch.windows.returns / reward_scale)
    primitive, query = option_targets(windows, next_values, allowed, columns, prices, endings)
    targets, used = np.zeros_like(next_values), np.zeros(next_values.shape, bool)
    targets[rows, columns], used[rows, columns] = query, asked & known
    targets[rows, batch.actions], used[rows, batch.actions] = primitive, known
    return targets, used


def final_targets(
    q: torch.Tensor,
    targets: torch.Tensor,
    used: torch.Tensor,
    masks: torch.Tensor | None,
    n_actions: int,
    *,
    action_gap: float,
    anchored: bool,
) -> torch.Tensor:
    """What each entry of Q moves towards; where `used` is false, that is itself."""
    targets, own = torch.where(used, targets, q), q[:, :n_actions]
    if anchored and q.shape[1] > n_actions:
        # Both targets share the noise of the return. Taking out the action's own TD error leaves
        # the option's value relative to that action, which is all that asking depends on.
        error = (own - targets[:, :n_actions]).sum(dim=1, keepdim=True)
        targets[:, n_actions:].addcmul_(error, used[:, n_actions:])
    if action_gap:
        # Advantage learning (Bellemare et al.): the same best action, by a wider lead.
        behind = mask_logits(own, masks).amax(dim=1, keepdim=True) - own
        targets[:, :n_actions].addcmul_(behind, used[:, :n_actions], value=-action_gap)
    return targets


def td_loss(q: torch.Tensor, targets: torch.Tensor, weights: torch.Tensor | None) -> torch.Tensor:
    """The Huber loss (Mnih et al.), summed over each step's entries and averaged over steps."""
    if weights is None:
        return F.smooth_l1_loss(q, targets, reduction="sum") / len(q)
    return (F.smooth_l1_loss(q, targets, reduction="none") * weights[:, None]).sum() / len(q)
