"""The spaces in an SB3 zip, whether `gym` or Gymnasium pickled them."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.errors import InputError
from active_il.teachers.inert import Stub, read_field


def read_action_space(path: Path, entry: dict[str, Any]) -> spaces.Discrete | spaces.Box:
    kind = entry[":type:"].removesuffix("'>").rpartition(".")[2]
    if kind == "Discrete":
        return spaces.Discrete(int(entry["n"]))
    if kind != "Box":
        raise InputError(f"{path} has {kind} actions; a teacher's must be Discrete or Box")
    return _box(vars(read_field(entry)))


def read_space(stub: Stub) -> spaces.Space:
    fields, kind = vars(stub), stub.origin.rpartition(".")[2]
    match kind:
        case "Dict":
            return spaces.Dict([(key, read_space(part)) for key, part in fields["spaces"].items()])
        case "Discrete":
            return spaces.Discrete(int(fields["n"]))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(np.asarray(fields["nvec"], np.int64))
        case "MultiBinary":
            return spaces.MultiBinary(_shape(fields))
        case "Box":
            return _box(fields)
    raise ValueError(f"{kind} observations are not supported")


def _box(fields: dict[str, Any]) -> spaces.Box:
    shape, dtype = _shape(fields), np.dtype(fields["dtype"].args[0])
    low, high = (np.array(fields[bound], dtype).reshape(shape) for bound in ("low", "high"))
    return spaces.Box(low, high, dtype=dtype.type)


def _shape(fields: dict[str, Any]) -> tuple[int, ...]:
    shape = tuple(fields.get("_shape", fields.get("shape", ())))
    if np.prod(shape, dtype=float) > 2**26:
        raise ValueError(f"its space, of shape {shape}, is oversized")
    return shape
