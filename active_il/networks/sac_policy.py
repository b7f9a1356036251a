"""SB3's SAC policy, with one query option for each teacher."""

from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.sac.policies import SACPolicy
from torch import nn

from active_il.envs.observations import Obs
from active_il.networks.actor_critic import OptionActor, ScaledCritic
from active_il.networks.encodings import Encodings
from active_il.networks.kept import Kept, player_of
from active_il.networks.optimizer import with_fused_adam
from active_il.networks.policy_parts import rescale, with_encoder

# Copying a teacher closely takes a larger network than judging actions does.
HIDDEN = {"pi": [256, 256, 256], "qf": [128, 128]}


class QuerySACPolicy(SACPolicy):
    """Takes `SACPolicy`'s arguments, and `layer_norm`, which is on by default.

    :param convolutions: "CnnPolicy" was asked for, so give convolutions or refuse
    :param encodings: those of a stored model, from its `head`; otherwise they are chosen here
    """

    actor: OptionActor
    critic: ScaledCritic
    critic_target: ScaledCritic

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Box,
        lr_schedule: Schedule,
        *,
        n_options: int = 0,
        averaged: bool = False,
        keeps_best: bool = False,
        scaled: bool = False,
        layer_norm: bool = True,
        convolutions: bool = False,
        encodings: Encodings | None = None,
        **kwargs: Any,
    ) -> None:
        observation_space, encodings = with_encoder(
            kwargs, observation_space, encodings, convolutions
        )
        kwargs.setdefault("net_arch", HIDDEN)
        self.head: dict[str, Any] = {"n_options": n_options, "scaled": scaled}
        self.head |= {"layer_norm": layer_norm, "encodings": encodings}
        super().__init__(observation_space, action_space, lr_schedule, **with_fused_adam(kwargs))
        self.optimizer = self.actor.optimizer
        self.actor_average = self.make_actor() if averaged else None
        if self.actor_average is not None:
            self.actor_average.load_state_dict(self.actor.state_dict())
        self.kept = Kept(self.make_actor()) if keeps_best else None
        self.has_modes = self.actor.has_modes or self.critic.has_modes

    @property
    def player(self) -> OptionActor:
        """The actor that predicts: `acting`, or the kept copy while that is clearly better."""
        return player_of(self.acting, self.kept)

    @property
    def acting(self) -> OptionActor:
        """The actor that acts in training: `actor`, or the running average of its weights."""
        return self.actor if self.actor_average is None else self.actor_average

    @property
    def networks(self) -> list[Any]:
        return [net for net in self.children() if isinstance(net, OptionActor | ScaledCritic)]

    @property
    def trained_network(self) -> nn.Module:
        return self.actor

    @property
    def n_trained_weights(self) -> int:
        return sum(w.numel() for part in (self.actor, self.critic) for w in part.parameters())

    @property
    def reward_scale(self) -> float:
        return self.critic.reward_scale.item()

    def set_reward_scale(self, scale: float, *, keep_values: bool = False) -> None:
        rescale((self.critic, self.critic_target), scale, keep_values)

    def make_actor(self, features_extractor: Any = None) -> OptionActor:
        arguments = self._update_features_extractor(self.actor_kwargs, features_extractor)
        own = {name: self.head[name] for name in ("n_options", "layer_norm")}
        return OptionActor(**own, **arguments).to(self.device)

    def make_critic(self, features_extractor: Any = None) -> ScaledCritic:
        arguments = self._update_features_extractor(self.critic_kwargs, features_extractor)
        own = {name: self.head[name] for name in ("scaled", "layer_norm")}
        return ScaledCritic(**own, **arguments).to(self.device)

    def new_network(self) -> OptionActor:
        return self.make_actor()

    def look(self, obs: Obs) -> tuple[np.ndarray, np.ndarray]:
        """The deterministic actions and the actor's features, for a batch of arrays."""
        modes, features, _ = self.acting.act(obs)
        return modes, features

    def _predict(self, observation: Obs, deterministic: bool = False) -> torch.Tensor:
        return self.player(observation, deterministic)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        averaged = {"averaged": self.actor_average is not None, "keeps_best": self.kept is not None}
        return super()._get_constructor_parameters() | self.head | averaged
