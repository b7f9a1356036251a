"""SB3's DQN policy, widened by one output for each teacher."""

from copy import deepcopy
from functools import cache, cached_property
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import is_image_space
from stable_baselines3.common.torch_layers import NatureCNN, create_mlp
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy, QNetwork
from torch import nn

from active_il.envs.observations import Obs, leaves, map_obs
from active_il.maths.choice import best_allowed
from active_il.networks.encoder import Encoder
from active_il.networks.tensors import to_tensors


def has_images(space: spaces.Space) -> bool:
    return any(is_image_space(part) for part in leaves(space).values())


class OptionNetwork(QNetwork):
    """Q-values: a column for each primitive action, then one for each query option.

    The layers work in multiples of `unit`, the scale of the rewards; calling the network gives
    values in the environment's own reward. With `anchored`, an option's value is learned as its
    difference from the best action's, and its loss leaves the shared layers alone.
    """

    def __init__(
        self, *, n_options: int, dueling: bool, layer_norm: bool, anchored: bool, **kwargs: Any
    ) -> None:
        super().__init__(**kwargs)
        self.n_actions = int(self.action_space.n)
        self.unit, self.anchored = 1.0, anchored
        if layer_norm:
            sizes = (self.features_dim, self.n_actions, self.net_arch, self.activation_fn)
            self.q_net = nn.Sequential(*create_mlp(*sizes, post_linear_modules=[nn.LayerNorm]))
        self._layers = list(self.q_net)  # a plain list is quicker to walk
        self.width = self.net_arch[-1] if self.net_arch else self.features_dim
        self.value = nn.Linear(self.width, 1) if dueling else None
        self.options = nn.Linear(self.width, n_options) if n_options else None
        if self.options is not None and anchored:
            nn.init.zeros_(self.options.weight)
            nn.init.zeros_(self.options.bias)
        if type(self.features_extractor) is NatureCNN:
            self.features_extractor.cnn[-1] = _Flatten()
        self.to(memory_format=torch.channels_last)  # type: ignore[call-overload]

    def features(self, obs: Obs, *, half: bool = False) -> torch.Tensor:
        """The last hidden layer. With `half`, the layers below it may run in bfloat16."""
        if half:
            with torch.autocast("cpu", cache_enabled=False):
                return self.features(obs).float()
        extractor = self.features_extractor
        assert extractor is not None
        own = isinstance(extractor, Encoder)
        x = extractor.forward(obs) if own else self.extract_features(obs, extractor)
        for layer in self._layers[:-1]:
            x = layer.forward(x.float() if type(layer) is nn.LayerNorm else x)
        return x

    def values(self, features: torch.Tensor) -> torch.Tensor:
        """Q-values in multiples of `unit`."""
        q = self._layers[-1].forward(features)
        base = None
        if self.value is not None:
            base = self.value.forward(features) - q.mean(dim=1, keepdim=True)
            q = q + base
        if self.options is None:
            return q
        if self.anchored:
            asking = self.options.forward(features.detach()) + q.detach().amax(dim=1, keepdim=True)
        else:
            asking = self.options.forward(features) + (0 if base is None else base)
        return torch.cat([q, asking], dim=1)

    def forward(self, obs: Obs) -> torch.Tensor:
        return self.values(self.features(obs)) * self.unit

    @torch.no_grad()
    def look(self, obs: Obs) -> tuple[np.ndarray, np.ndarray]:
        """`values` and `features` for a batch of arrays, from one forward pass."""
        features = self.features(to_tensors(obs, self._device))
        return self.values(features).cpu().numpy(), features.cpu().numpy()

    def greedy(self, obs: Obs, masks: np.ndarray | None = None) -> np.ndarray:
        """The best primitive actions (Eq. 3), numbered as the environment numbers them."""
        return best_allowed(self.look(obs)[0][:, : self.n_actions], masks) + self.action_space.start

    @property
    def _device(self) -> torch.device:
        return self._layers[-1].weight.device  # type: ignore[return-value]

    @torch.no_grad()
    def follow(self, other: "OptionNetwork", share: float) -> None:
        """Move a share of the way to another network's weights, and take its buffers."""
        (weights, buffers), (other_weights, other_buffers) = self._tensors, other._tensors
        torch._foreach_lerp_(weights, other_weights, share)
        if buffers:
            torch._foreach_copy_(buffers, other_buffers)

    @cached_property
    def _tensors(self) -> tuple[list[torch.Tensor], list[torch.Tensor]]:
        return list(self.parameters()), list(self.buffers())

    def calibrate(self, obs: Obs) -> None:
        if isinstance(self.features_extractor, Encoder):
            self.features_extractor.calibrate(obs)

    def _predict(self, observation: Obs, deterministic: bool = True) -> torch.Tensor:
        return self(observation)[:, : self.n_actions].argmax(dim=1) + int(self.action_space.start)


class _Flatten(nn.Module):
    """nn.Flatten whose gradient comes back channels-last, which the layers below need for speed."""

    def forward(self, x: torch.Tensor) -> torch.Tensor:
        if x.requires_grad:
            x.register_hook(lambda grad: grad.contiguous(memory_format=torch.channels_last))
        return x.flatten(1)


class QueryPolicy(DQNPolicy):
    """Takes `DQNPolicy`'s arguments, and `dueling` and `layer_norm`, which are on by default."""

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
        dueling: bool = True,
        layer_norm: bool = True,
        **kwargs: Any,
    ) -> None:
        self.head: dict[str, Any] = {"n_options": n_options, "anchored": anchored}
        self.head |= {"dueling": dueling, "layer_norm": layer_norm}
        if kwargs.setdefault("features_extractor_class", Encoder) is Encoder:
            kwargs.setdefault("net_arch", [128] if has_images(observation_space) else [128, 128])
        if kwargs.get("optimizer_class", torch.optim.Adam) in (torch.optim.Adam, torch.optim.AdamW):
            given = kwargs.get("optimizer_kwargs") or {}
            kwargs["optimizer_kwargs"] = {"fused": not given.get("foreach")} | given
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)
        self.q_net_average = deepcopy(self.q_net_target) if averaged else None

    @property
    def player(self) -> OptionNetwork:
        """The network that acts: the running average of `q_net`'s weights, if one is kept."""
        return self.q_net if self.q_net_average is None else self.q_net_average

    @property
    def networks(self) -> list[OptionNetwork]:
        return [net for net in self.children() if isinstance(net, OptionNetwork)]

    def _predict(self, obs: Obs, deterministic: bool = True) -> torch.Tensor:
        return self.player._predict(obs)

    def make_q_net(self) -> OptionNetwork:
        arguments = self._update_features_extractor(self.net_args, features_extractor=None)
        return OptionNetwork(**self.head, **arguments).to(self.device)

    def greedy(self, obs: Obs, masks: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
        """The actions for one observation or a batch, and whether it was a batch."""
        if self.training:
            self.set_training_mode(False)
        tensors, batched = self.obs_to_tensor(obs)
        return self.player.greedy(map_obs(lambda x: x.cpu().numpy(), tensors), masks), batched

    def load_optimizer(self, state: dict[str, Any]) -> None:
        self.optimizer.load_state_dict(state)
        # Fused Adam walks raw memory, so each moment must be laid out as its parameter is.
        for parameter, moments in self.optimizer.state.items():
            for name, value in moments.items():
                if isinstance(value, torch.Tensor) and value.shape == parameter.shape:
                    moments[name] = torch.empty_like(parameter).copy_(value)

    def _get_constructor_parameters(self) -> dict[str, Any]:
        return (
            super()._get_constructor_parameters()
            | self.head
            | {"averaged": self.q_net_average is not None}
        )


def make_network(space: spaces.Space, actions: spaces.Discrete, arguments: Any) -> OptionNetwork:
    """A policy's network alone. Making a real optimiser imports torch's compiler: a second."""
    inert = {"optimizer_class": lambda *args, **kwargs: None}
    return QueryPolicy(space, actions, lambda _: 0.0, **arguments | inert).q_net


@cache
def has_fast_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
