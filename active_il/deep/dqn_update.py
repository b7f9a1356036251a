"""QueryDQN's update: the TD loss on the replay plus the imitation loss on kept answers."""

from collections.abc import Callable, Hashable
from functools import partial
from typing import Any

import numpy as np
import torch

from active_il.advice.dataset import AnswerSet
from active_il.deep import td
from active_il.deep.batches import bulk_sizes, by_update, interleave
from active_il.deep.methods import Method
from active_il.deep.replay import Batch, OptionReplay
from active_il.deep.settings import DQNSettings
from active_il.envs.observations import Obs
from active_il.imitation.losses import ImitationSettings, cross_entropy_loss, margin_loss
from active_il.networks.captured import Captured
from active_il.networks.optimizer import capture_key, check_finite, descend, rate_of
from active_il.networks.policy import QueryPolicy
from active_il.networks.runtime import has_fast_bfloat16

Tensor = torch.Tensor
# In place of the arguments of the TD loss, and of the imitation loss.
NO_STEPS: tuple[Any, ...] = (None,) * 4
NO_ANSWERS: tuple[Any, ...] = (None,) * 3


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
        self.policy, self.method, self.settings = policy, method, settings
        self.imitation, self.rng, self.normalize = imitation, rng, normalize
        self.half = settings.bfloat16 and policy.device.type == "cpu" and has_fast_bfloat16()
        self.losses: dict[str, np.ndarray] = {}
        self._captured = Captured()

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
        policy = self.policy
        imitating = self.method.imitation and weights[answers.counts > 0].any()
        n_answers = self.imitation.imitation_batch if imitating else 0
        n_steps = batch_size if self.method.reinforce else 0
        if not n_steps + n_answers:
            return
        if policy.has_modes:
            policy.set_training_mode(True)
        # The target network stands still meanwhile, so several batches are prepared at once.
        for bulk in bulk_sizes(count, batch_size, answers.log.packer.n_bytes):
            parts, steps, advice = [], NO_STEPS, NO_ANSWERS
            if n_steps:
                batch = replay.draw(bulk * n_steps, self.rng, self.settings.priority)
                masks = None if batch.masks.all() else batch.masks
                steps = *self.targets(batch, options), masks, batch.weights
                parts.append(self.normalize(batch.obs))
            if n_answers:
                labels = answers.sample(bulk * n_answers, self.rng)
                shares = weights[labels.teachers] * self.imitation.imitation_weight / n_answers
                advice = labels.actions, labels.masks, shares.astype(np.float32)
                parts.append(labels.obs)
            for i, inputs in enumerate(by_update((interleave(parts, bulk), *steps, *advice), bulk)):
                shift = self._draw_shift() if n_answers else (0, 0)
                size, errors, *losses = self._captured(
                    partial(self._step, n_steps, shift, max_grad_norm),
                    (rate_of(policy.optimizer), *inputs),
                    policy.q_net.weights,
                    self._key(shift, max_grad_norm),
                )
                check_finite(size)
                if n_steps and batch.weights is not None:
                    replay.errors.flat[batch.indices.reshape(bulk, -1)[i]] = errors
        names = ["loss"] * bool(n_steps) + ["imitation_loss"] * bool(n_answers)
        self.losses = dict(zip(names, losses, strict=True))
        if policy.has_modes:
            policy.set_training_mode(False)

    def targets(self, batch: Batch, options: td.Options) -> tuple[np.ndarray, np.ndarray]:
        net = self.policy.q_net_target
        values = net.look(self.normalize(batch.next_obs), half=self.half)[0]
        return td.bootstrap_targets(batch, values, options, net.scale)

    def _key(self, *more: Hashable) -> Hashable | None:
        key = None if self.policy.has_modes else capture_key(self.policy.optimizer)
        return key and (key, *more)

    def _step(
        self,
        n_steps: int,
        shift: tuple[int, int],
        max_grad_norm: float,
        rate: Tensor,
        obs: Obs,
        *columns: Any,
    ) -> list[Tensor]:
        """Returns the gradient's size, each step's TD error, and the losses.

        :param obs: the steps' observations, then the answers'
        """
        net, losses, errors = self.policy.q_net, [], rate
        steps, advice = columns[: len(NO_STEPS)], columns[len(NO_STEPS) :]
        with net.shifting(n_steps, shift):
            q = net.values(net.features(obs, half=self.half))
        both = 0 < n_steps < len(q)
        own, advised = q.split([n_steps, len(q) - n_steps]) if both else (q, q)
        if n_steps:
            loss, errors = self._td_loss(own, *steps)
            losses.append(loss)
        if n_steps < len(q):
            losses.append(self._imitation_loss(advised, *advice))
        # A weighted mean, so that the gradient keeps its size when imitation starts or stops.
        share = 1 / (1 + self.imitation.imitation_weight)
        loss = (losses[0] + losses[1]) * share if both else losses[0]
        return [descend(self.policy.optimizer, loss, rate, max_grad_norm), errors, *losses]

    def _td_loss(
        self, q: Tensor, targets: Tensor, used: Tensor, masks: Tensor | None, weights: Tensor | None
    ) -> tuple[Tensor, Tensor]:
        """With `weights`, also each step's error, by which it is drawn again."""
        fixed = q.detach()
        goal = td.final_targets(
            *(fixed, targets, used, masks, self.policy.q_net.n_actions),
            action_gap=self.settings.action_gap,
            anchored=self.method.options == "anchored",
        )
        errors = fixed[:0] if weights is None else (fixed - goal).abs().amax(dim=1)
        return td.td_loss(q, goal, weights), errors

    def _imitation_loss(
        self, q: Tensor, actions: Tensor, masks: Tensor | None, shares: Tensor
    ) -> Tensor:
        given = q[:, : self.policy.q_net.n_actions], actions, masks
        if self.method.imitation == "margin":
            return margin_loss(*given) @ shares
        return cross_entropy_loss(*given, self.imitation.imitation_temperature) @ shares

    def _draw_shift(self) -> tuple[int, int]:
        """Advised images are moved by a pixel or so, or the network would learn them by heart."""
        most = self.imitation.shift
        down, right = self.rng.integers(-most, most + 1, 2).tolist() if most else (0, 0)
        return down, right
