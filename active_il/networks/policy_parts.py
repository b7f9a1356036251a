"""What the policies of both learners do in the same way."""

from typing import Any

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
