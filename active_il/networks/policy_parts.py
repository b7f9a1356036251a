"""What the policies of both learners do in the same way."""

from collections.abc import Iterable
from typing import Any

import torch
from gymnasium import spaces

from active_il.networks.encoder import Encoder
from active_il.networks.encodings import Encodings, choose_encodings, in_order


def with_encoder(
    kwargs: dict[str, Any], space: spaces.Space, encodings: Encodings | None, convolutions: bool
) -> tuple[spaces.Space, Encodings]:
    """Makes `Encoder` the default extractor in a policy's arguments.

    Returns the encodings, and the space with its keys in their order, for users' extractors too.
    """
    own = kwargs.setdefault("features_extractor_class", Encoder) is Encoder
    encodings = encodings or choose_encodings(space, convolutions=convolutions and own)
    if own:
        given = kwargs.get("features_extractor_kwargs") or {}
        kwargs["features_extractor_kwargs"] = given | {"encodings": encodings}
    return in_order(space, encodings), encodings


@torch.no_grad()
def rescale(networks: Iterable[Any], scale: float, keep_values: bool) -> None:
    """With `keep_values`, Q stays as it is in the environment's reward (as in PopArt)."""
    for network in networks:
        for weight in network.output_weights() if keep_values else ():
            weight *= network.reward_scale.item() / scale
        network.reward_scale.fill_(scale)


def network_alone(policy: type, space: spaces.Space, actions: spaces.Space, arguments: Any) -> Any:
    """A policy's network. Making a real optimiser would import torch's compiler: a second."""
    inert = {"optimizer_class": lambda *args, **kwargs: None}
    return policy(space, actions, lambda _: 0.0, **arguments | inert).trained_network
