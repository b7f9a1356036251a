"""SB3's DQN policy, widened by one output for each teacher."""

from copy import deepcopy
from functools import cache
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.type_aliases import Schedule
from stable_baselines3.dqn.policies import DQNPolicy
from torch import nn

from active_il.envs.observations import Obs, map_obs
from active_il.networks.encoder import Encoder
from active_il.networks.encodings import Encodings, choose_encodings, has_images, in_order  # noqa: F401
from active_il.networks.layers import is_known
from active_il.networks.q_network import OptionNetwork

# Switching modes walks every module, so it is skipped where it is known to change nothing.
_MODAL = (nn.modules.batchnorm._NormBase, nn.modules.dropout._DropoutNd, nn.RReLU)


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
        dueling: bool = True,
        layer_norm: bool = True,
        convolutions: bool = False,
        encodings: Encodings | None = None,
        **kwargs: Any,
    ) -> None:
        self.head: dict[str, Any] = {"n_options": n_options, "anchored": anchored}
        own = kwargs.setdefault("features_extractor_class", Encoder) is Encoder
        encodings = encodings or choose_encodings(
            observation_space, convolutions=convolutions and own
        )
        self.head |= {"dueling": dueling, "layer_norm": layer_norm, "encodings": encodings}
        observation_space = in_order(observation_space, encodings)  # for users' extractors too
        if own:
            pictures = any(item["kind"] == "picture" for item in encodings)
            kwargs.setdefault("net_arch", [128] if pictures else [128, 128])
            given = kwargs.get("features_extractor_kwargs") or {}
            kwargs["features_extractor_kwargs"] = given | {"encodings": encodings}
        if kwargs.get("optimizer_class", torch.optim.Adam) in (torch.optim.Adam, torch.optim.AdamW):
            given = kwargs.get("optimizer_kwargs") or {}
            kwargs["optimizer_kwargs"] = {"fused": not given.get("foreach")} | given
        super().__init__(observation_space, action_space, lr_schedule, **kwargs)
        self.q_net_average = deepcopy(self.q_net_target) if averaged else None
        self.has_modes = any(
            isinstance(module, _MODAL) or not is_known(module) for module in self.q_net.modules()
        )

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
        head = {name: value for name, value in self.head.items() if name != "encodings"}
        return OptionNetwork(**head, **arguments).to(self.device)

    def greedy(self, obs: Obs, masks: np.ndarray | None = None) -> tuple[np.ndarray, bool]:
        """The actions for one observation or a batch, and whether it was a batch."""
        if self.training:
            self.set_training_mode(False)
        tensors, batched = self.obs_to_tensor(obs)
        return self.player.greedy(map_obs(lambda x: x.cpu().numpy(), tensors), masks), batched

    def descend(
        self, outputs: list[torch.Tensor], slopes: list[torch.Tensor], max_norm: float
    ) -> None:
        """One step of the optimiser, given the loss's slope at some outputs. Clips as SB3 does."""
        optimizer = self.optimizer
        weights = [
            w for group in optimizer.param_groups for w in group["params"] if w.requires_grad
        ]
        for weight in weights:
            weight.grad = None
        torch.autograd.backward(outputs, slopes)
        gradients = [grad for weight in weights if (grad := weight.grad) is not None]
        norm = torch.linalg.vector_norm(torch.stack(torch._foreach_norm(gradients)))
        # On a CPU looking is free, and saves a pass over the gradients.
        if not norm.is_cpu or norm.item() > max_norm:
            torch._foreach_mul_(gradients, (max_norm / (norm + 1e-6)).clamp_(max=1.0))
        if not _adam_step(optimizer, weights, gradients):
            optimizer.step()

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


def _adam_step(
    optimizer: torch.optim.Optimizer, weights: list[torch.Tensor], gradients: list[torch.Tensor]
) -> bool:
    """Call fused Adam's kernel directly, if that is all that `step` would do.

    On a small network, `step`'s bookkeeping takes longer than the kernel.
    """
    group, *other_groups = optimizer.param_groups
    plain = type(optimizer) in (torch.optim.Adam, torch.optim.AdamW) and not other_groups
    if not (plain and group["fused"] and not group["amsgrad"]):
        return False
    if not len(optimizer.state) == len(gradients) == len(weights):  # the first step makes the state
        return False
    steps, means, squares = (
        [state[name] for state in map(optimizer.state.get, weights) if state]
        for name in ("step", "exp_avg", "exp_avg_sq")
    )
    torch._foreach_add_(steps, 1)
    kernel = torch._fused_adamw_ if group["decoupled_weight_decay"] else torch._fused_adam_
    settings = {name: group[name] for name in ("lr", "weight_decay", "eps", "amsgrad", "maximize")}
    settings["beta1"], settings["beta2"] = group["betas"]
    with torch.no_grad():
        kernel(weights, gradients, means, squares, [], steps, **settings)
    return True


def make_network(space: spaces.Space, actions: spaces.Discrete, arguments: Any) -> OptionNetwork:
    """A policy's network alone. Making a real optimiser imports torch's compiler: a second."""
    inert = {"optimizer_class": lambda *args, **kwargs: None}
    return QueryPolicy(space, actions, lambda _: 0.0, **arguments | inert).q_net


@cache
def has_fast_bfloat16() -> bool:
    capabilities = torch.cpu.get_capabilities()
    return bool(capabilities.get("avx512_bf16") or capabilities.get("amx_bf16"))
