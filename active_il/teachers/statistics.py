"""A teacher's frozen VecNormalize statistics, read without running the pickle that holds them."""

import io
import pickle
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.errors import InputError

MAX_FILE_BYTES = 256 * 2**20

# For each normalised part of the observation: mean, deviation and clip.
Statistics = dict[str, dict[str, Any]]


def statistics_of(normalizer: Any) -> Statistics:
    """From a VecNormalize, or None."""
    if normalizer is None or not normalizer.norm_obs:
        return {}
    return {
        key: {
            "mean": np.asarray(moments.mean, float),
            "deviation": np.sqrt(np.asarray(moments.var, float) + normalizer.epsilon),
            "clip": float(normalizer.clip_obs),
        }
        for key, moments in leaves(normalizer.obs_rms).items()
    }


def normalize(obs: Obs, statistics: Statistics) -> Obs:
    parts = leaves(obs)
    for key, s in statistics.items():
        scaled = (parts[key] - s["mean"]) / s["deviation"]
        parts[key] = np.clip(scaled, -s["clip"], s["clip"]).astype(np.float32)
    return from_leaves(parts)


def read_statistics(path: Path, space: spaces.Space) -> Statistics:
    if path.stat().st_size > MAX_FILE_BYTES:
        raise InputError(f"{path} is oversized: statistics may have at most 256 MB")
    try:
        statistics = statistics_of(inert_loads(path.read_bytes()))
    except Exception as error:
        raise InputError(f"{path} is truncated or holds no VecNormalize: {error}") from error
    shapes = {key: part.shape for key, part in leaves(space).items()}
    for key, entry in statistics.items():
        if entry["mean"].shape != shapes.get(key):
            raise InputError(
                f"{path} has statistics of shape {entry['mean'].shape}, but the teacher sees "
                f"{shapes.get(key)}; use the file that was saved with it"
            )
    return statistics


def inert_loads(data: bytes) -> Any:
    """Unpickle plain values and numeric arrays. Every other name becomes a `Stub`."""
    return _InertUnpickler(io.BytesIO(data)).load()


class Stub:
    """Stands for any class or function: it keeps what it is given and does nothing."""

    origin = ""

    def __init__(self, *args: Any, **kwargs: Any) -> None:
        self.args = args

    def __call__(self, *args: Any, **kwargs: Any) -> "Stub":
        return Stub()

    def __setstate__(self, state: Any) -> None:
        self.state = state
        if isinstance(state, dict):
            vars(self).update({k: v for k, v in state.items() if isinstance(k, str)})

    def __setitem__(self, key: Any, value: Any) -> None:
        vars(self).setdefault("entries", {})[key] = value

    def append(self, item: Any) -> None:
        """Pickles of list-like classes call this."""


class _Array(Stub):
    """NumPy's own __setstate__ trusts its input, so arrays are rebuilt from checked bytes."""

    def __array__(self, dtype: Any = None, copy: Any = None) -> np.ndarray:
        if self.origin.endswith("_frombuffer"):
            data, kind, shape, order = self.args[:4]
        else:
            _, shape, kind, fortran, data = self.state
            order = "F" if fortran else "C"
        return _numbers(kind, data).reshape(shape, order=order).astype(dtype)


def _numbers(kind: Stub, data: bytes) -> np.ndarray:
    dtype = np.dtype(kind.state[1] + kind.args[0])
    if dtype.kind not in "biuf":
        raise ValueError(f"an array of {dtype}")
    return np.frombuffer(data, dtype)


class _InertUnpickler(pickle.Unpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return dict
        if module.startswith("numpy") and name == "scalar":
            return lambda kind, data: _numbers(kind, data)[0].item()
        is_array = module.startswith("numpy") and name in ("_reconstruct", "_frombuffer")
        return type("Stub", (_Array if is_array else Stub,), {"origin": f"{module}.{name}"})
