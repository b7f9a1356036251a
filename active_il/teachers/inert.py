"""Reads the numbers in a pickle without running it."""

import base64
import io
import pickle
from typing import Any

import numpy as np


def read_field(entry: Any) -> Any:
    """A value in an SB3 zip's `data`, which is pickled there if JSON could not hold it."""
    pickled = isinstance(entry, dict) and ":serialized:" in entry
    try:
        return inert_loads(base64.b64decode(entry[":serialized:"])) if pickled else entry
    except (pickle.UnpicklingError, EOFError) as error:
        raise ValueError(f"a pickled field is cut short or malformed ({error})") from error


def inert_loads(data: bytes) -> Any:
    """Unpickle plain values and numeric arrays. Every other name becomes a `Stub`."""
    return InertUnpickler(io.BytesIO(data)).load()


class Stub:
    """Stands for any class or function: it keeps what it is given and does nothing."""

    origin = ""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args = args

    def __call__(self, *args: Any, **kwargs: Any) -> Stub:
        return Stub()

    def __setstate__(self, state: Any) -> None:
        self.state = state
        if isinstance(state, dict):
            vars(self).update({k: v for k, v in state.items() if isinstance(k, str)})

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self).setdefault("entries", {})[key] = value

    def append(self, item: Any) -> None:
        vars(self).setdefault("items", []).append(item)


class _Array(Stub):
    """NumPy's own __setstate__ trusts its input, so arrays are rebuilt from checked bytes."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.origin.endswith("_frombuffer"):
            data, kind, shape, order = self.args[:4]
        else:
            _, shape, kind, fortran, data = self.state
            order = "F" if fortran else "C"
        return np.array(_numbers(kind, data).reshape(shape, order=order), dtype)


def _numbers(kind: Stub, data: bytes) -> np.ndarray:
    dtype = np.dtype(kind.state[1] + kind.args[0])
    if dtype.kind not in "biuf":
        raise ValueError(f"an array of {dtype}")
    return np.frombuffer(data, dtype)


class InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        if module.startswith("numpy") and name == "scalar":
            return lambda kind, data: _numbers(kind, data)[0].item()
        is_array = module.startswith("numpy") and name in ("_reconstruct", "_frombuffer")
        return type("Stub", (_Array if is_array else Stub,), {"origin": f"{module}.{name}"})
