"""QuerySAC's update: SAC's three losses, with the imitation loss added to the actor's."""

import math
from collections.abc import Callable
from typing import Any

import numpy as np
import torch
import torch.nn.functional as F

from active_il.advice.dataset import AnswerSet
from active_il.deep.batches import interleave
from active_il.deep.methods import Method
from active_il.deep.replay import Batch, OptionReplay
from active_il.deep.sac_settings import CloningSettings
from active_il.envs.observations import Obs
from active_il.imitation.losses import distance_loss
from active_il.networks.optimizer import descend
from active_il.networks.sac_policy import QuerySACPolicy
from active_il.networks.tensors import to_tensors

Tensor = torch.Tensor


def critic_loss(values: Tensor, targets: Tensor) -> Tensor:
    """Haarnoja et al., Eq. 5: half the squared error, summed over critics."""
    return F.mse_loss(values, targets[:, None].expand_as(values)) * (values.shape[1] / 2)


def actor_loss(values: Tensor, log_densities: Tensor, temperature: Tensor) -> Tensor:
    """Eq. 7, with the least of the critics' values."""
    return (temperature * log_densities - values.min(dim=1).values).mean()


def temperature_loss(log_temperature: Tensor, log_densities: Tensor, entropy: float) -> Tensor:
    """Eq. 18, on the logarithm as in SB3."""
    return -log_temperature[0] * (log_densities.detach().mean() + entropy)


def option_loss(options: Tensor, teachers: Tensor, gains: Tensor) -> Tensor:
    """The option that advised a step learns by how much its action beat the actor's, less its
    price. That is Eq. 1 of Schaff et al. for a turn of one step, less the state's own value."""
    return F.smooth_l1_loss(options.gather(1, teachers[:, None])[:, 0], gains)


class Temperature:
    """The entropy coefficient: fixed, or learned so that the policy has the wanted entropy."""

    def __init__(self, log_value: Tensor, entropy: float, optimizer: Any) -> None:
        self.log_value, self.entropy, self.optimizer = log_value, entropy, optimizer

    def step(self, log_densities: Tensor) -> Tensor:
        """Returns the coefficient from before the step."""
        value = self.log_value.detach().exp()
        if self.optimizer is not None:
            descend(self.optimizer, temperature_loss(self.log_value, log_densities, self.entropy))
        return value


class SACUpdate:
    """`losses` holds the last update's, for the log."""

    def __init__(
        self,
        policy: QuerySACPolicy,
        temperature: Temperature,
        method: Method,
        imitation: CloningSettings,
        rng: np.random.Generator,
        normalize: Callable[[Obs], Obs],
    ) -> None:
        self.policy, self.temperature, self.method = policy, temperature, method
        self.imitation, self.rng, self.normalize = imitation, rng, normalize
        self.device, self._n_actions = policy.device, math.prod(policy.action_space.shape or ())
        self.losses: dict[str, Tensor] = {}

    def step(
        self,
        batch_size: int,
        replay: OptionReplay,
        prices: np.ndarray,
        answers: AnswerSet,
        weights: np.ndarray,
    ) -> None:
        """:param weights: of each of the answers' teachers"""
        actor, parts, losses = self.policy.actor, [], {}
        n_steps = batch_size if self.method.reinforce else 0
        if n_steps:
            batch = replay.draw(n_steps, self.rng)
            parts.append(self.normalize(batch.obs))
        if imitating := self.method.imitation and weights[answers.counts > 0].any():
            labels = answers.sample(self.imitation.imitation_batch, self.rng)
            parts.append(labels.obs)
        if not parts:
            return
        features = actor.features(to_tensors(interleave(parts, 1), self.device))
        if n_steps:
            losses = self._reinforce(batch, parts[0], features[:n_steps], prices)
        if imitating:
            shares = (
                weights[labels.teachers] * self.imitation.imitation_weight / len(labels.actions)
            )
            distances = distance_loss(actor.modes(features[n_steps:]), self._tensor(labels.actions))
            losses["imitation_loss"] = distances @ self._tensor(shares)
        first, *others = (loss for name, loss in losses.items() if name != "critic_loss")
        descend(actor.optimizer, sum(others, first), only_own=True)
        self.losses = {name: loss.detach() for name, loss in losses.items()}

    def noise(self, rows: int) -> Tensor:
        """From the learner's own generator, so that a resumed run draws the same."""
        return self._tensor(self.rng.standard_normal((rows, self._n_actions), np.float32))

    def _reinforce(
        self, batch: Batch, obs: Obs, features: Tensor, prices: np.ndarray
    ) -> dict[str, Tensor]:
        """Steps the temperature and the critics, and returns their loss and the actor's."""
        actor, critic = self.policy.actor, self.policy.critic
        if actor.use_sde:
            actor.reset_noise()
        actions, log_densities = actor.draw(features, self.noise(len(features)))
        temperature = self.temperature.step(log_densities)
        encoded = critic.encode(to_tensors(obs, self.device))
        taken = critic.values(encoded, self._tensor(batch.actions))
        losses = {"critic_loss": critic_loss(taken, self._targets(batch, temperature))}
        descend(critic.optimizer, losses["critic_loss"])
        own = critic.values(encoded.detach(), actions)
        losses["actor_loss"] = actor_loss(own, log_densities, temperature)
        if actor.options is not None and len(rows := (batch.teachers >= 0).nonzero()[0]):
            teachers = batch.teachers[rows].astype(np.int64)
            gains = (taken.detach() - own.detach())[rows].mean(1) - self._tensor(prices[teachers])
            options = actor.options.forward(features.detach()[rows])
            losses["option_loss"] = option_loss(
                options, torch.from_numpy(teachers).to(self.device), gains
            )
        return losses

    @torch.no_grad()
    def _targets(self, batch: Batch, temperature: Tensor) -> Tensor:
        """Eq. 3 and 6, over n steps."""
        actor, critic, windows = self.policy.actor, self.policy.critic_target, batch.windows
        obs = to_tensors(self.normalize(batch.next_obs), self.device)
        actions, log_densities = actor.draw(actor.features(obs), self.noise(len(batch.actions)))
        after = critic.values(critic.encode(obs), actions).amin(dim=1) - temperature * log_densities
        returns = self._tensor(windows.returns / self.policy.reward_scale)
        return returns.addcmul_(self._tensor(windows.discounts), after)

    def _tensor(self, array: np.ndarray) -> Tensor:
        return torch.from_numpy(array.astype(np.float32, copy=False)).to(self.device)
