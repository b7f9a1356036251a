"""SB3's DQN policy, widened by one output for each teacher."""

from copy import deepcopy
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from active_il.envs.observations import Obs, map_obs
from active_il.networks.encoder import Encoder
from active_il.networks.encodings import Encodings
from active_il.networks.kept import Kept, player_of
from active_il.networks.optimizer import with_fused_adam
from active_il.networks.policy_parts import rescale, with_encoder
from active_il.networks.q_network import OptionNetwork


class QueryPolicy(DQNPolicy):
    """Takes `DQNPolicy`'s arguments, and `dueling` and `layer_norm`, which are on by default.

    :param convolutions: "CnnPolicy" was asked for, so give convolutions or refuse
    :param encodings: those of a stored model, from its `head`; otherwise they are chosen here
    """

    q_net: OptionNetwork
    q_net_target: OptionNetwork

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Discrete,
        lr_schedule: Schedule,
        *,
        n_options: int = 0,
        anchored: bool = False,
        averaged: bool = False,
        keeps_best: bool = False,
        scaled: bool = False,
        dueling: bool = True,
        layer_norm: bool = True,
        convolutions: bool = False,
        encodings: Encodings | None = None,
        **kwargs: Any,
    ) -> None:
        self.head: dict[str, Any] = {"n_options": n_options, "anchored": anchored, "scaled": scaled}
        observation_space, encodings = with_encoder(
            kwargs, observation_space, encodings, convolutions
        )
        self.head |= {"dueling": dueling, "layer_norm": layer_norm, "encodings": encodings}
        if kwargs["features_extractor_class"] is Encoder:
            pictures = any(item["kind"] == "picture" for item in encodings)
            kwargs.setdefault("net_arch", [128] if pictures else [128, 128])
        super().__init__(observation_space, action_space, lr_schedule, **with_fused_adam(kwargs))
        self.q_net_average = deepcopy(self.q_net_target) if averaged else None
        self.kept = Kept(deepcopy(self.q_net_target)) if keeps_best else None
        self.has_modes = self.q_net.has_modes

    @property
    def player(self) -> OptionNetwork:
        """The network that predicts: `acting`, or the kept copy while that is clearly better."""
        return player_of(self.acting, self.kept)

    @property
    def acting(self) -> OptionNetwork:
        """The network that acts in training: `q_net`, or the running average of its weights."""
        return self.q_net if self.q_net_average is None else self.q_net_average

    @property
    def networks(self) -> list[OptionNetwork]:
        return [net for net in self.children() if isinstance(net, OptionNetwork)]

    def _predict(self, obs: Obs, deterministic: bool = True) -> torch.Tensor:
        return self.player._predict(obs)

    def make_q_net(self) -> OptionNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        head = {name: value for name, value in self.head.items() if name != "encodings"}
        return OptionNetwork(**head, **arguments).to(self.device)

    def new_network(self) -> OptionNetwork:
        return self.make_q_net()

    @property
    def trained_network(self) -> nn.Module:
        return self.q_net

    @property
    def n_trained_weights(self) -> int:
        return sum(weight.numel() for weight in self.q_net.parameters())

    def values_for(self, obs: Obs) -> tuple[np.ndarray, bool]:
        """The actions' values for one observation or a batch, and whether it was a batch."""
        if self.training:
            self.set_training_mode(False)
        tensors, batched = self.obs_to_tensor(obs)
        values = self.player.look(map_obs(lambda x: x.cpu().numpy(), tensors))[0]
        return values[:, : self.q_net.n_actions], batched

    def look(self, obs: Obs) -> tuple[np.ndarray, np.ndarray]:
        return self.acting.look(obs)

    @property
    def reward_scale(self) -> float:
        return self.q_net.scale

    def set_reward_scale(self, scale: float, *, keep_values: bool = False) -> None:
        rescale(self.networks, scale, keep_values)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return (
            super()._get_constructor_parameters()
            | self.head
            | {"averaged": self.q_net_average is not None, "keeps_best": self.kept is not None}
        )
