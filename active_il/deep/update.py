"""Gradient updates: the intra-option TD loss, and the losses that imitate kept answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F

from active_il.deep.replay import Batch
from active_il.envs.observations import Obs, from_leaves, leaves, take
from active_il.maths.options import NO_TEACHER, option_targets
from active_il.networks.encoder import CompactCNN
from active_il.networks.tensors import to_tensors

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN

# The target network is frozen during a run of updates, so their batches are prepared together,
# as far as that stays within the processor's cache.
BULK_BYTES, BULK_ROWS = 2**20, 2048
MARGIN = 0.8  # Hester et al.


def td_loss(q: torch.Tensor, targets: torch.Tensor, used: torch.Tensor) -> torch.Tensor:
    """Huber loss on the entries flagged in `used`, for each row. `targets` is 0 elsewhere."""
    return F.smooth_l1_loss(q * used, targets, reduction="sum") / len(q)


def cross_entropy_loss(q: torch.Tensor, actions: torch.Tensor, temperature: float) -> torch.Tensor:
    return F.cross_entropy(q / temperature, actions, reduction="none")


def margin_loss(q: torch.Tensor, actions: torch.Tensor, margin: float) -> torch.Tensor:
    """The advised action must lead every other by `margin` (Hester et al.)."""
    others = margin * (1 - F.one_hot(actions, q.shape[1]))
    return (q + others).amax(dim=1) - q.gather(1, actions[:, None])[:, 0]


def run_updates(model: QueryDQN, count: int, batch_size: int) -> torch.Tensor:
    """Make `count` updates, and return the last one's loss without waiting for the device."""
    rows = min(BULK_ROWS, BULK_BYTES // model.panel.log.obs_bytes)
    together = max(rows // batch_size, 1)
    for done in range(0, count, together):
        loss = _update_together(model, min(together, count - done), batch_size)
    return loss


def _update_together(model: QueryDQN, count: int, batch_size: int) -> torch.Tensor:
    net, extras, recipe, device = model.q_net, model.extras, model.recipe, model.device
    strength = model.imitation_strength
    n_advice = extras.imitation_batch if strength else 0
    n_replay = batch_size if recipe.reinforce else 0
    parts = []
    if n_replay:
        batch = model.replay.draw(count * n_replay, model.rng)
        targets, used = (_by_update(x, count, device) for x in batch_targets(model, batch))
        parts.append(batch.obs)
    if n_advice:
        drawn = model.rng.integers(model.memory.size, size=count * n_advice)
        advice_obs, actions, seats = model.memory.get(drawn)
        weights = (
            model.memory.trust[seats] * strength * extras.imitation_weight / n_advice
        ).astype("f4")
        labels, label_weights = (_by_update(x, count, device) for x in (actions, weights))
        parts.append(advice_obs)
    if not parts:
        return torch.zeros(())
    obs = to_tensors(model.normalized(_interleave(parts, count)), device)
    size = n_replay + n_advice
    optimizer = model.policy.optimizer
    cnns = [m for m in net.modules() if isinstance(m, CompactCNN)] if extras.shift else []
    for i in range(count):
        for cnn in cnns:
            cnn.first_shifted = 0 if (extras.x or {}).get("all") else n_replay
            cnn.shift = tuple(model.rng.integers(-extras.shift, extras.shift + 1, 2).tolist())
        q = net.values(net.features(take(obs, slice(i * size, (i + 1) * size)), half=model.half))
        for cnn in cnns:
            cnn.shift = (0, 0)
        losses = []
        if n_replay:
            _refine(model, q.detach()[:n_replay], targets[i], used[i])
            losses.append(td_loss(q[:n_replay], targets[i], used[i]))
        if n_advice:
            advised = q[n_replay:, : net.n_actions]
            if recipe.imitation == "margin":
                each = margin_loss(advised, labels[i], MARGIN)
            else:
                each = cross_entropy_loss(advised, labels[i], extras.imitation_temperature)
            losses.append(each @ label_weights[i])
        loss = sum(losses[1:], losses[0])
        optimizer.zero_grad()
        loss.backward()
        torch.nn.utils.clip_grad_norm_(
            optimizer.param_groups[0]["params"], model.max_grad_norm, foreach=True
        )
        optimizer.step()
    return loss.detach()


@torch.no_grad()
def batch_targets(model: QueryDQN, batch: Batch) -> tuple[np.ndarray, np.ndarray]:
    """A target for each option consistent with the action taken, and flags for those entries."""
    net, panel, unit = model.q_net_target, model.panel, model.q_net.unit
    next_obs = to_tensors(model.normalized(batch.next_obs), model.device)
    values = net.values(net.features(next_obs, half=model.half)).cpu().numpy()
    allowed = np.zeros(values.shape, bool)
    allowed[:, : net.n_actions] = batch.next_masks
    # The masks after a time limit are unknown, and guessing could bootstrap from a masked action.
    known = batch.next_masks.any(axis=1) | (batch.windows.discounts == 0)
    asked = (batch.teachers != NO_TEACHER) & (values.shape[1] > net.n_actions)
    seats = np.where(asked, batch.teachers, -1)
    available = panel.available()
    if model.recipe.options == "paper":
        allowed[:, net.n_actions :] = available
    costs = np.array([*(seat.cost / unit for seat in panel.seats), 0.0])[seats]
    terminations = np.where([*available, False], [*(s.termination for s in panel.seats), 1.0], 1.0)
    columns = np.where(asked, net.n_actions + seats, 0)
    windows = batch.windows._replace(returns=batch.windows.returns / unit)
    primitive, query = option_targets(windows, values, allowed, columns, costs, terminations[seats])
    targets, used = np.zeros_like(values), np.zeros_like(values)
    rows = np.arange(len(values))
    targets[rows, columns], used[rows, columns] = query, asked & known
    targets[rows, batch.actions], used[rows, batch.actions] = primitive, known
    return targets * used, used


def _refine(model: QueryDQN, q: torch.Tensor, targets: torch.Tensor, used: torch.Tensor) -> None:
    """The parts of the targets that depend on the present Q-values, added in place."""
    n, gap = model.q_net.n_actions, model.extras.action_gap
    own, taken, primitive = q[:, :n], used[:, :n], targets[:, :n]
    if model.recipe.options == "anchored" and q.shape[1] > n:
        # Both targets share the noise of the return. Taking out the action's own TD error leaves
        # the option's value relative to that action, which is all that asking depends on.
        error = (own * taken - primitive).sum(dim=1, keepdim=True)
        targets[:, n:].addcmul_(used[:, n:], error)
    if gap:
        # Advantage learning (Bellemare et al.): the same best action, by a wider lead.
        primitive.addcmul_(own - own.amax(dim=1, keepdim=True), taken, value=gap)


def _by_update(array: np.ndarray, count: int, device: torch.device) -> tuple[torch.Tensor, ...]:
    split = np.ascontiguousarray(array).reshape(count, -1, *array.shape[1:])
    return torch.from_numpy(split).to(device, non_blocking=True).unbind()


def _interleave(parts: list[Obs], count: int) -> Obs:
    """Join batches so that each update's rows, from all of them, lie side by side."""
    if len(parts) == 1:
        return parts[0]
    joined = {}
    for key, first in leaves(parts[0]).items():
        shape = first.shape[1:]
        split = [leaves(part)[key].reshape(count, -1, *shape) for part in parts]
        joined[key] = np.concatenate(split, axis=1).reshape(-1, *shape)
    return from_leaves(joined)
