"""The Q-network: a value for each primitive action and for each query option."""

from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.torch_layers import create_mlp
from stable_baselines3.dqn.policies import QNetwork
from torch import nn

from active_il.envs.observations import Obs
from active_il.maths.choice import best_allowed
from active_il.networks.encoder import CompactCNN
from active_il.networks.network import Network, hidden_layers, in_place


class OptionNetwork(Network, QNetwork):
    """Q-values: a column for each primitive action, then one for each query option.

    With `scaled`, the layers work in multiples of `reward_scale`; calling the network gives values
    in the environment's own reward. With `anchored`, an option's value is learned as its
    difference from the best action's, and its loss leaves the shared layers alone.
    """

    reward_scale: torch.Tensor

    def __init__(
        self,
        *,
        n_options: int,
        dueling: bool,
        layer_norm: bool,
        anchored: bool,
        scaled: bool,
        **kwargs: Any,
    ) -> None:
        super().__init__(**kwargs)
        self.n_actions = int(self.action_space.n)
        self.anchored = anchored
        self.register_buffer("reward_scale", torch.tensor(1.0, dtype=torch.float64), scaled)
        if layer_norm:
            sizes = (self.features_dim, self.n_actions, self.net_arch, self.activation_fn)
            self.q_net = nn.Sequential(*create_mlp(*sizes, post_linear_modules=[nn.LayerNorm]))
        self._layers = in_place(self.q_net)
        self.width = self.net_arch[-1] if self.net_arch else self.features_dim
        self.value = nn.Linear(self.width, 1) if dueling else None
        self.options = nn.Linear(self.width, n_options) if n_options else None
        if self.options is not None and anchored:
            nn.init.zeros_(self.options.weight)
            nn.init.zeros_(self.options.bias)
        self._image_parts = [part for part in self.modules() if isinstance(part, CompactCNN)]
        self.finish()

    def features(self, obs: Obs, *, half: bool = False) -> torch.Tensor:
        """The last hidden layer. With `half`, the layers below it may run in bfloat16."""
        if half:
            with torch.autocast("cpu", cache_enabled=False):
                return self.features(obs).float()
        return hidden_layers(self._layers[:-1], self.encode(obs))

    def values(self, features: torch.Tensor) -> torch.Tensor:
        """Q-values in multiples of the reward scale."""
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
        return self.values(self.features(obs)) * self.reward_scale.float()

    @property
    def scale(self) -> float:
        return self.reward_scale.item()

    def output_weights(self) -> list[torch.Tensor]:
        """The weights that Q is proportional to."""
        layers = [layer for layer in (self._layers[-1], self.value, self.options) if layer]
        return [weight for layer in layers for weight in layer.parameters()]

    def look(self, obs: Obs, *, half: bool = False) -> tuple[np.ndarray, np.ndarray]:
        """`values` and `features` for a batch of arrays, from one forward pass."""

        def both(tensors: Obs) -> tuple[torch.Tensor, torch.Tensor]:
            features = self.features(tensors, half=half)
            return self.values(features), features

        values, features = self.infer(both, obs, key=half)
        return values, features

    def greedy(self, obs: Obs, masks: np.ndarray | None = None) -> np.ndarray:
        """The best primitive actions (Eq. 3), numbered as the environment numbers them."""
        return best_allowed(self.look(obs)[0][:, : self.n_actions], masks) + self.action_space.start

    @contextmanager
    def shifting(self, first_row: int, shift: tuple[int, int]) -> Iterator[None]:
        """Within this, the default extractor moves the images from `first_row` on."""
        for part in self._image_parts:
            part.first_shifted, part.shift = first_row, shift
        try:
            yield
        finally:
            for part in self._image_parts:
                part.shift = (0, 0)

    def _predict(self, observation: Obs, deterministic: bool = True) -> torch.Tensor:
        return self(observation)[:, : self.n_actions].argmax(dim=1) + int(self.action_space.start)
