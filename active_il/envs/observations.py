"""One way to handle array and Dict observations, and to store their spaces as data."""

from collections.abc import Callable
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.errors import InputError

# An array, or a dict of arrays. Batches have a leading axis on each array.
Obs = Any
# The shape and dtype of each array of an observation. A plain array has the key "".
Layout = dict[str, tuple[tuple[int, ...], np.dtype]]


def leaves(value: Any) -> dict[str, Any]:
    """The parts of an observation or of a space, by key."""
    return dict(value.items()) if isinstance(value, dict | spaces.Dict) else {"": value}


def from_leaves(parts: dict[str, Any]) -> Obs:
    return parts.get("", parts)


def map_obs(function: Callable[[Any], Any], obs: Obs) -> Obs:
    if isinstance(obs, dict):
        return {key: function(value) for key, value in obs.items()}
    return function(obs)


def take(batch: Obs, index: Any) -> Obs:
    return map_obs(lambda array: array[index], batch)


def batch_of_one(obs: Obs) -> Obs:
    return map_obs(lambda array: np.asarray(array)[None], obs)


def batch_length(batch: Obs) -> int:
    return len(next(iter(leaves(batch).values())))


def layout_of(space: spaces.Space) -> Layout:
    return {key: (tuple(part.shape), np.dtype(part.dtype)) for key, part in leaves(space).items()}


def describe(space: spaces.Space) -> str:
    """A space's shape, for messages."""
    if isinstance(space, spaces.Dict):
        return "{" + ", ".join(f"{key}: {describe(part)}" for key, part in space.items()) + "}"
    return str(space.shape if isinstance(space, spaces.Box | spaces.MultiBinary) else space)


def space_to_data(space: spaces.Space) -> dict[str, Any]:
    """A space as JSON values."""
    if isinstance(space, spaces.Dict):
        return {"kind": "Dict", "spaces": {key: space_to_data(part) for key, part in space.items()}}
    data: dict[str, Any] = {"dtype": str(space.dtype), "shape": list(space.shape or ())}
    if isinstance(space, spaces.Box):
        return data | {"kind": "Box", "low": _bound(space.low), "high": _bound(space.high)}
    if isinstance(space, spaces.Discrete):
        return data | {"kind": "Discrete", "n": int(space.n), "start": int(space.start)}
    if isinstance(space, spaces.MultiDiscrete):
        counts = {"nvec": space.nvec.tolist(), "start": space.start.tolist()}
        return data | {"kind": "MultiDiscrete", **counts}
    if isinstance(space, spaces.MultiBinary):
        return data | {"kind": "MultiBinary", "n": np.asarray(space.n).tolist()}
    raise InputError(
        f"{type(space).__name__} observations are not supported; "
        "wrap the environment in gymnasium.wrappers.FlattenObservation"
    )


def space_from_data(data: dict[str, Any]) -> spaces.Space:
    match data["kind"]:
        case "Dict":
            return spaces.Dict([(key, space_from_data(v)) for key, v in data["spaces"].items()])
        case "Box":
            low, high = (np.full(data["shape"], data[k], data["dtype"]) for k in ("low", "high"))
            return spaces.Box(low, high, dtype=data["dtype"])
        case "Discrete":
            return spaces.Discrete(data["n"], start=data["start"], dtype=data["dtype"])
        case "MultiDiscrete":
            return spaces.MultiDiscrete(data["nvec"], data["dtype"], start=data["start"])
        case "MultiBinary":
            return spaces.MultiBinary(data["n"])
    raise InputError(f"unknown kind of space {data['kind']!r}")


def _bound(bound: np.ndarray) -> Any:
    return bound.flat[0].item() if (bound == bound.flat[0]).all() else bound.tolist()


def is_finite(obs: Obs) -> bool:
    """Whether every number is one that float32 can hold."""
    if isinstance(obs, dict):
        return all(map(is_finite, obs.values()))
    array = np.asarray(obs)
    if array.dtype.kind != "f":
        return True
    if array.size <= 32:  # quicker than NumPy's calls, and this runs at every step
        return sum(map(abs, array.ravel().tolist())) < 3e38
    return float(np.abs(array).max()) < 3e38
