"""QuerySAC's update: SAC's three losses, with the imitation loss added to the actor's."""

import math
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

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
from active_il.networks.captured import Captured
from active_il.networks.optimizer import capture_key, check_finite, descend, rate_of
from active_il.networks.sac_policy import QuerySACPolicy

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


def option_loss(options: Tensor, shares: Tensor, gains: Tensor) -> Tensor:
    """The option that advised a step learns by how much its action beat the actor's, less its
    price. That is Eq. 1 of Schaff et al. for a turn of one step, less the state's own value.

    :param shares: each step's weight in the column of its teacher, and 0 elsewhere
    """
    errors = F.smooth_l1_loss(options, gains[:, None].expand_as(options), reduction="none")
    return (errors * shares).sum()


@dataclass
class Temperature:
    """The entropy coefficient: fixed, or learned so that the policy has the wanted entropy."""

    log_value: Tensor
    entropy: float
    optimizer: Any


class Steps(NamedTuple):
    """A batch from the replay, first as arrays and then as tensors. Returns and prices are in
    multiples of the reward scale."""

    obs: Any
    actions: Any
    returns: Any
    discounts: Any
    next_obs: Any
    noise: Any  # for the actions in `obs`, and for those in `next_obs`
    option_shares: Any
    prices: Any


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
        self._n_actions = math.prod(policy.action_space.shape or ())
        self.losses: dict[str, np.ndarray] = {}
        self._captured = Captured()

    @property
    def optimizers(self) -> dict[str, Any]:
        named = {"actor": self.policy.actor.optimizer, "critic": self.policy.critic.optimizer}
        return named | ({"entropy": own} if (own := self.temperature.optimizer) else {})

    def step(
        self,
        batch_size: int,
        tau: float,
        replay: OptionReplay,
        prices: np.ndarray,
        answers: AnswerSet,
        weights: np.ndarray,
    ) -> None:
        """
        :param tau: how far the target critics follow afterwards
        :param weights: of each of the answers' teachers
        """
        policy, parts, names = self.policy, [], []
        steps: Any = (None,) * len(Steps._fields)
        advice: Any = None, None
        if self.method.reinforce:
            steps = self._steps(replay.draw(batch_size, self.rng), prices)
            parts.append(steps.obs)
            names += ["critic_loss", "actor_loss", "option_loss"][: 2 + bool(policy.actor.options)]
        if self.method.imitation and weights[answers.counts > 0].any():
            labels = answers.sample(self.imitation.imitation_batch, self.rng)
            shares = weights[labels.teachers] * self.imitation.imitation_weight
            advice = labels.actions.astype(np.float32), (shares / len(shares)).astype(np.float32)
            parts.append(labels.obs)
            names.append("imitation_loss")
        if not parts:
            return
        key = None if policy.has_modes else capture_key(*self.optimizers.values())
        losses = self._captured(
            partial(self._step, tau),
            (rate_of(policy.actor.optimizer), interleave(parts, 1), *advice, *steps),
            policy.actor.weights + policy.critic.weights,
            key and (key, tau, self.temperature.entropy),
        )
        check_finite(*losses)
        self.losses = dict(zip(names, losses, strict=True))

    def noise(self, *rows: int) -> np.ndarray:
        """From the learner's own generator, so that a resumed run draws the same."""
        return self.rng.standard_normal((*rows, self._n_actions), np.float32)

    def _steps(self, batch: Batch, prices: np.ndarray) -> Steps:
        windows, options = batch.windows, self.policy.actor.options
        advised = batch.teachers[:, None] == np.arange(len(prices))
        return Steps(
            self.normalize(batch.obs),
            batch.actions,
            (windows.returns / self.policy.reward_scale).astype(np.float32),
            windows.discounts.astype(np.float32),
            self.normalize(batch.next_obs),
            self.noise(2, len(batch.actions)),
            options and (advised / max(advised.sum(), 1)).astype(np.float32),
            options and (advised @ prices).astype(np.float32),
        )

    def _step(
        self, tau: float, rate: Tensor, obs: Obs, answers: Any, shares: Any, *columns: Any
    ) -> list[Tensor]:
        """Returns the losses.

        :param obs: the steps' observations, then the answers'
        """
        policy, steps = self.policy, Steps(*columns)
        own = advised = policy.actor.features(obs)
        critics, losses = [], []
        if steps.obs is not None:
            if answers is not None:
                own, advised = own.split([len(steps.actions), len(answers)])
            critic, *losses = self._reinforce(steps, own, rate)
            critics.append(critic)
        if answers is not None:
            losses.append(distance_loss(policy.actor.modes(advised), answers) @ shares)
        descend(policy.actor.optimizer, sum(losses[1:], losses[0]), rate)
        if critics and tau:
            policy.critic_target.follow(policy.critic, tau)
        return critics + losses

    def _reinforce(self, steps: Steps, features: Tensor, rate: Tensor) -> list[Tensor]:
        """Steps the temperature and the critics, and returns their loss and the actor's."""
        actor, critic, learned = self.policy.actor, self.policy.critic, self.temperature
        if actor.use_sde:
            actor.reset_noise()
        actions, log_densities = actor.draw(features, steps.noise[0])
        temperature = learned.log_value.detach().exp()
        if learned.optimizer is not None:
            loss = temperature_loss(learned.log_value, log_densities, learned.entropy)
            descend(learned.optimizer, loss, rate)
        encoded = critic.encode(steps.obs)
        taken = critic.values(encoded, steps.actions)
        losses = [critic_loss(taken, self._targets(steps, temperature))]
        descend(critic.optimizer, losses[0], rate)
        with critic.frozen():
            own = critic.values(encoded.detach(), actions)
        losses.append(actor_loss(own, log_densities, temperature))
        if actor.options is not None:
            gains = (taken.detach() - own.detach()).mean(1) - steps.prices
            options = actor.options.forward(features.detach())
            losses.append(option_loss(options, steps.option_shares, gains))
        return losses

    @torch.no_grad()
    def _targets(self, steps: Steps, temperature: Tensor) -> Tensor:
        """Eq. 3 and 6, over n steps."""
        actor, critic, obs = self.policy.actor, self.policy.critic_target, steps.next_obs
        actions, log_densities = actor.draw(actor.features(obs), steps.noise[1])
        after = critic.values(critic.encode(obs), actions).amin(dim=1) - temperature * log_densities
        return steps.returns.addcmul(steps.discounts, after)
