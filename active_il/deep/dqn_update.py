"""QueryDQN's update: the TD loss on the replay plus the imitation loss on kept answers."""

from collections.abc import Callable
from typing import Any

import numpy as np
import torch

from active_il.advice.dataset import AnswerSet
from active_il.deep import td
from active_il.deep.batches import bulk_sizes, by_update, interleave
from active_il.deep.methods import Method
from active_il.deep.replay import Batch, OptionReplay
from active_il.deep.settings import DQNSettings
from active_il.envs.observations import Obs, take
from active_il.imitation.losses import ImitationSettings, cross_entropy_loss, margin_loss
from active_il.networks.optimizer import descend
from active_il.networks.policy import QueryPolicy
from active_il.networks.runtime import has_fast_bfloat16
from active_il.networks.tensors import to_tensors


class DQNUpdate:
    """`losses` holds the last update's, for the log.

    :param normalize: turns the replay's raw observations into those that the student sees
    """

    def __init__(
        self,
        policy: QueryPolicy,
        method: Method,
        settings: DQNSettings,
        imitation: ImitationSettings,
        rng: np.random.Generator,
        normalize: Callable[[Obs], Obs],
    ) -> None:
        self.policy, self.method, self.settings, self.imitation = (
            policy,
            method,
            settings,
            imitation,
        )
        self.rng, self.normalize, self.device = rng, normalize, policy.device
        self.half = settings.bfloat16 and self.device.type == "cpu" and has_fast_bfloat16()
        self.losses: dict[str, torch.Tensor] = {}

    def run(
        self,
        count: int,
        batch_size: int,
        max_grad_norm: float,
        replay: OptionReplay,
        options: td.Options,
        answers: AnswerSet,
        weights: np.ndarray,
    ) -> None:
        """:param weights: of each of the answers' teachers"""
        policy, net = self.policy, self.policy.q_net
        imitating = self.method.imitation and weights[answers.counts > 0].any()
        n_answers = self.imitation.imitation_batch if imitating else 0
        n_steps = batch_size if self.method.reinforce else 0
        # A weighted mean, so that the gradient keeps its size when imitation starts or stops.
        share = 1 / (1 + self.imitation.imitation_weight)
        if policy.has_modes:
            policy.set_training_mode(True)
        # The target network stands still meanwhile, so several batches are prepared at once.
        for bulk in bulk_sizes(count, batch_size, answers.log.packer.n_bytes) * bool(
            n_steps + n_answers
        ):
            parts, terms = [], {}
            if n_steps:
                batch = replay.draw(bulk * n_steps, self.rng, self.settings.priority)
                terms["loss"] = self._td_term(batch, bulk, options, replay), slice(n_steps)
                parts.append(self.normalize(batch.obs))
            if n_answers:
                labels = answers.sample(bulk * n_answers, self.rng)
                term = self._imitation_term(labels, weights[labels.teachers], bulk)
                terms["imitation_loss"] = term, slice(n_steps, None)
                parts.append(labels.obs)
            obs, size = to_tensors(interleave(parts, bulk), self.device), n_steps + n_answers
            for i in range(bulk):
                rows = take(obs, slice(i * size, (i + 1) * size))
                with net.shifting(n_steps, self._draw_shift() if n_answers else (0, 0)):
                    q = net.values(net.features(rows, half=self.half))
                losses = {
                    name: term(q[own] if len(terms) > 1 else q, i)
                    for name, (term, own) in terms.items()
                }
                first, *others = losses.values()
                descend(
                    policy.optimizer, sum(others, first) * share if others else first, max_grad_norm
                )
            self.losses = {name: loss.detach() for name, loss in losses.items()}
        if policy.has_modes:
            policy.set_training_mode(False)

    @torch.no_grad()
    def targets(self, batch: Batch, options: td.Options) -> tuple[np.ndarray, np.ndarray]:
        net = self.policy.q_net_target
        next_obs = to_tensors(self.normalize(batch.next_obs), self.device)
        values = net.values(net.features(next_obs, half=self.half)).cpu().numpy()
        return td.bootstrap_targets(batch, values, options, net.scale)

    def _td_term(self, batch: Batch, bulk: int, options: td.Options, replay: OptionReplay) -> Any:
        columns = *self.targets(batch, options), None if batch.masks.all() else batch.masks
        targets, used, masks, weights = (
            by_update(x, bulk, self.device) for x in (*columns, batch.weights)
        )
        how: Any = {
            "action_gap": self.settings.action_gap,
            "anchored": self.method.options == "anchored",
        }

        def loss(q: torch.Tensor, i: int) -> torch.Tensor:
            fixed = q.detach()
            goal = td.final_targets(
                fixed, targets[i], used[i], masks[i], batch.masks.shape[1], **how
            )
            if batch.weights is not None:
                errors = (fixed - goal).abs().amax(dim=1).cpu().numpy()
                replay.errors.flat[batch.indices.reshape(bulk, -1)[i]] = errors
            return td.td_loss(q, goal, weights[i])

        return loss

    def _imitation_term(self, labels: Any, weights: np.ndarray, bulk: int) -> Any:
        settings, n_actions = self.imitation, self.policy.q_net.n_actions
        shares = (weights * settings.imitation_weight / settings.imitation_batch).astype(np.float32)
        actions, masks, shares = (
            by_update(x, bulk, self.device) for x in (labels.actions, labels.masks, shares)
        )

        def loss(q: torch.Tensor, i: int) -> torch.Tensor:
            given = q[:, :n_actions], actions[i], masks[i]
            if self.method.imitation == "margin":
                return margin_loss(*given) @ shares[i]
            return cross_entropy_loss(*given, settings.imitation_temperature) @ shares[i]

        return loss

    def _draw_shift(self) -> tuple[int, int]:
        """Advised images are moved by a pixel or so, or the network would learn them by heart."""
        most = self.imitation.shift
        down, right = self.rng.integers(-most, most + 1, 2).tolist() if most else (0, 0)
        return down, right
