"""SB3's actor and critics for SAC, with LayerNorm and a query option for each teacher."""

import math
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import ContinuousCritic
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.sac.policies import LOG_STD_MAX, LOG_STD_MIN, Actor
from torch import nn

from active_il.envs.actions import to_env
from active_il.envs.observations import Obs
from active_il.networks.network import Network, hidden_layers, in_place

_LOG_ROOT_2PI = 0.5 * math.log(2 * math.pi)


def squashed_gaussian(
    mean: torch.Tensor, log_std: torch.Tensor, noise: torch.Tensor
) -> tuple[torch.Tensor, torch.Tensor]:
    """tanh of a normal draw, and its log density (Haarnoja et al., Eq. 21)."""
    actions = torch.addcmul(mean, log_std.exp(), noise).tanh()
    stretch = torch.log(1 + 1e-6 - actions.square())
    return actions, (-0.5 * noise.square() - _LOG_ROOT_2PI - log_std - stretch).sum(dim=1)


class OptionActor(Network, Actor):
    """Actions are within -1 and 1. Each option's value is learned as its difference from that of
    the actor's own action, from the actor's last hidden layer, which it leaves alone."""

    log_std: Any

    def __init__(self, *, n_options: int, layer_norm: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        if layer_norm:
            sizes = self.features_dim, -1, self.net_arch, self.activation_fn
            self.latent_pi = nn.Sequential(*create_mlp(*sizes, post_linear_modules=[nn.LayerNorm]))
        self._layers = in_place(self.latent_pi)
        self.width = self.net_arch[-1] if self.net_arch else self.features_dim
        self.options = nn.Linear(self.width, n_options) if n_options else None
        for weight in self.options.parameters() if self.options else ():
            nn.init.zeros_(weight)
        self.finish()
        self.has_modes |= self.use_sde

    def features(self, obs: Obs) -> torch.Tensor:
        return hidden_layers(self._layers, self.encode(obs))

    def modes(self, features: torch.Tensor) -> torch.Tensor:
        """The deterministic actions."""
        return self.mu.forward(features).tanh()

    def draw(
        self, features: torch.Tensor, noise: torch.Tensor
    ) -> tuple[torch.Tensor, torch.Tensor]:
        """Random actions and their log densities. gSDE has noise of its own."""
        mean = self.mu.forward(features)
        if self.use_sde:
            return self.action_dist.log_prob_from_params(mean, self.log_std, features)
        log_std = self.log_std.forward(features).clamp(LOG_STD_MIN, LOG_STD_MAX)
        return squashed_gaussian(mean, log_std, noise)

    def forward(self, obs: Obs, deterministic: bool = False) -> torch.Tensor:
        return self.modes(self.features(obs)) if deterministic else super().forward(obs)

    def act(self, obs: Obs, noise: np.ndarray | None = None) -> list[np.ndarray]:
        """For a batch of arrays: the deterministic actions, the features, each option's lead over
        those actions, and with `noise` also random actions."""

        def all_of(tensors: Obs, noise: torch.Tensor | None) -> list[torch.Tensor]:
            features = self.features(tensors)
            leads = features[:, :0] if self.options is None else self.options.forward(features)
            drawn = [] if noise is None else [self.draw(features, noise)[0]]
            return [self.modes(features), features, leads, *drawn]

        return self.infer(all_of, obs, noise)

    def greedy(self, obs: Obs, masks: None = None) -> np.ndarray:
        """The deterministic actions for a batch of arrays, as the environment takes them."""
        return to_env(self.act(obs)[0], self.action_space)


class ScaledCritic(Network, ContinuousCritic):
    """The layers work in multiples of `reward_scale`; calling it gives the environment's reward."""

    reward_scale: torch.Tensor

    def __init__(self, *, layer_norm: bool, scaled: bool, **kwargs: Any) -> None:
        super().__init__(**kwargs)
        for i in range(self.n_critics if layer_norm else 0):
            inputs = self.q_networks[i][0].in_features  # type: ignore[index]
            sizes = inputs, 1, kwargs["net_arch"], kwargs["activation_fn"]
            self.q_networks[i] = nn.Sequential(
                *create_mlp(*sizes, post_linear_modules=[nn.LayerNorm])
            )
            self.add_module(f"qf{i}", self.q_networks[i])
        self._layers = [in_place(network) for network in self.q_networks]  # type: ignore[arg-type]
        self.register_buffer("reward_scale", torch.tensor(1.0, dtype=torch.float64), scaled)
        self.finish()

    def values(self, encoded: torch.Tensor, actions: torch.Tensor) -> torch.Tensor:
        """A column for each critic, in multiples of the reward scale."""
        x = torch.cat([encoded, actions], dim=1)
        return torch.cat([hidden_layers(layers, x) for layers in self._layers], dim=1)

    def judge(self, obs: Obs, actions: np.ndarray) -> np.ndarray:
        """`values` for a batch of arrays."""
        return self.infer(lambda x, a: [self.values(self.encode(x), a)], obs, actions)[0]

    @contextmanager
    def frozen(self) -> Iterator[None]:
        """What is computed within gives gradients to the actions, and spares the critics'."""
        weights = [weight for weight in self.weights if weight.requires_grad]
        for weight in weights:
            weight.requires_grad_(False)
        try:
            yield
        finally:
            for weight in weights:
                weight.requires_grad_(True)

    def forward(self, obs: Obs, actions: torch.Tensor) -> tuple[torch.Tensor, ...]:
        return (self.values(self.encode(obs), actions) * self.reward_scale.float()).split(1, dim=1)

    def output_weights(self) -> list[torch.Tensor]:
        """The weights that Q is proportional to."""
        return [weight for layers in self._layers for weight in layers[-1].parameters()]
