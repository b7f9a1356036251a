"""Gradient updates: the intra-option TD loss, and the losses that imitate kept answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F
from stable_baselines3.common.utils import update_learning_rate

from active_il.deep.replay import Batch
from active_il.deep.schedules import imitation_strength, learning_rate
from active_il.envs.observations import Obs, from_leaves, leaves, take
from active_il.maths.options import NO_TEACHER, option_targets
from active_il.networks.tensors import to_tensors

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN

# The target network is frozen during a run of updates, so their batches are prepared together,
# as far as that stays within the processor's cache.
BULK_BYTES, BULK_ROWS = 2**20, 1024
CALIBRATION_ROWS = 128
MARGIN = 0.8  # Hester et al.


def td_gradient(errors: torch.Tensor) -> torch.Tensor:
    """The gradient of the Huber loss, for each row. Written out, it spares autograd five steps."""
    return errors.clamp(-1, 1).div_(len(errors))


def cross_entropy_loss(q: torch.Tensor, actions: torch.Tensor, temperature: float) -> torch.Tensor:
    return F.cross_entropy(q / temperature, actions, reduction="none")


def margin_loss(q: torch.Tensor, actions: torch.Tensor, margin: float) -> torch.Tensor:
    """The advised action must lead every other by `margin` (Hester et al.)."""
    others = margin * (1 - F.one_hot(actions, q.shape[1]))
    return (q + others).amax(dim=1) - q.gather(1, actions[:, None])[:, 0]


def run_updates(model: QueryDQN, count: int, batch_size: int) -> torch.Tensor | None:
    """Make `count` updates, and return the last one's TD errors."""
    policy = model.policy
    if model.n_updates >= model.counters.calibrate_at:
        _calibrate(model)
    update_learning_rate(policy.optimizer, learning_rate(model))
    together = max(min(BULK_ROWS, BULK_BYTES // model.panel.log.obs_bytes) // batch_size, 1)
    if policy.has_modes:
        policy.set_training_mode(True)
    for done in range(0, count, together):
        errors = _update_together(model, min(together, count - done), batch_size)
    if policy.has_modes:
        policy.set_training_mode(False)
    if policy.q_net_average is not None:
        span = min(model.extras.averaging, (model.n_updates + count) / 3)  # forget the start soon
        policy.q_net_average.follow(model.q_net, min(count / span, 1.0))
    return errors


def _calibrate(model: QueryDQN) -> None:
    """Fit the input scaling to the replay: often at first, then ever more rarely."""
    sample = model.normalized(model.replay.draw(CALIBRATION_ROWS, model.rng).obs)
    for network in model.policy.networks:
        network.calibrate(to_tensors(sample, model.device))
    model.counters.calibrate_at = int(1.1 * model.n_updates) + 10


def _update_together(model: QueryDQN, count: int, batch_size: int) -> torch.Tensor | None:
    net, extras, recipe, device = model.q_net, model.extras, model.recipe, model.device
    strength = imitation_strength(model)
    n_advice = extras.imitation_batch if strength else 0
    n_replay = batch_size if recipe.reinforce else 0
    parts = []
    if n_replay:
        batch = model.replay.draw(count * n_replay, model.rng, extras.priority)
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
        return None
    obs = to_tensors(model.normalized(_interleave(parts, count)), device)
    size = n_replay + n_advice
    for i in range(count):
        rows = take(obs, slice(i * size, (i + 1) * size))
        with net.shifting(n_replay, _draw_shift(model) if n_advice else (0, 0)):
            q = net.values(net.features(rows, half=model.half))
        outputs, gradients = [], []
        if n_replay:
            outputs.append(q[:n_replay] if n_advice else q)
            errors = _td_errors(model, outputs[0].detach(), targets[i], used[i])
            gradients.append(td_gradient(errors))
            if batch.weights is not None:
                own = slice(i * n_replay, (i + 1) * n_replay)
                gradients[0] *= torch.from_numpy(batch.weights[own, None]).to(device)
                model.replay.errors.flat[batch.indices[own]] = errors.abs().amax(1).cpu().numpy()
        if n_advice:
            advised = q[n_replay:, : net.n_actions]
            if recipe.imitation == "margin":
                outputs.append(margin_loss(advised, labels[i], MARGIN))
            else:
                outputs.append(cross_entropy_loss(advised, labels[i], extras.imitation_temperature))
            gradients.append(label_weights[i])
        model.policy.descend(outputs, gradients, model.max_grad_norm)
    return errors if n_replay else None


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


def _draw_shift(model: QueryDQN) -> tuple[int, int]:
    """Advised images are moved by a pixel or so, or the network would learn them by heart."""
    most = model.extras.shift
    down, right = model.rng.integers(-most, most + 1, 2).tolist() if most else (0, 0)
    return down, right


def _td_errors(
    model: QueryDQN, q: torch.Tensor, targets: torch.Tensor, used: torch.Tensor
) -> torch.Tensor:
    """Q less its target, where `used` flags an entry, and 0 elsewhere."""
    n, gap = model.q_net.n_actions, model.extras.action_gap
    errors = (q - targets).mul_(used)
    if model.recipe.options == "anchored" and q.shape[1] > n:
        # Both targets share the noise of the return. Taking out the action's own TD error leaves
        # the option's value relative to that action, which is all that asking depends on.
        errors[:, n:].addcmul_(used[:, n:], errors[:, :n].sum(dim=1, keepdim=True), value=-1)
    if gap:
        # Advantage learning (Bellemare et al.): the same best action, by a wider lead.
        behind = q[:, :n].amax(dim=1, keepdim=True) - q[:, :n]
        errors[:, :n].addcmul_(behind, used[:, :n], value=gap)
    return errors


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
