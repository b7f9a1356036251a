"""Reads weights from before PyTorch 1.6, as some of RL Zoo's agents have them.

torch opens that format only by running the file's code.
"""

import io
import pickle
from collections import OrderedDict
from typing import Any

import torch

from active_il.teachers.inert import InertUnpickler, Stub

_MAGIC = 0x1950A86A20F9469CFC6C
_DTYPES = {
    "torch.FloatStorage": torch.float32,
    "torch.DoubleStorage": torch.float64,
    "torch.HalfStorage": torch.float16,
    "torch.LongStorage": torch.int64,
}


def read_old_weights(data: bytes) -> dict[str, torch.Tensor]:
    """The file is five pickles, and then each storage's length and bytes."""
    file = io.BytesIO(data)
    if _Unpickler(file).load() != _MAGIC:
        raise pickle.UnpicklingError("it is no file of weights")
    _version, _system, tensors, keys = (_Unpickler(file).load() for _ in range(4))
    if not isinstance(tensors, dict) or not all(map(_is_tensor, tensors.values())):
        raise pickle.UnpicklingError("it holds more than tensors")
    views = {name: tensor.args[:4] for name, tensor in tensors.items()}
    dtypes, storages = dict(storage for storage, *_ in views.values()), {}
    for key in keys:
        size = int.from_bytes(file.read(8), "little") * dtypes[key].itemsize
        if not 0 < size <= len(data) - file.tell():
            raise EOFError("its weights are cut short")
        storages[key] = torch.frombuffer(bytearray(file.read(size)), dtype=dtypes[key])
    return {
        name: storages[key].as_strided(shape, strides, offset)  # torch checks the bounds
        for name, ((key, _), offset, shape, strides) in views.items()
    }


def _is_tensor(value: Any) -> bool:
    return isinstance(value, Stub) and value.origin == "torch._utils._rebuild_tensor_v2"


class _Unpickler(InertUnpickler):
    def find_class(self, module: str, name: str) -> Any:
        if (module, name) == ("collections", "OrderedDict"):
            return OrderedDict  # a state dict has attributes, which a plain dict cannot hold
        return super().find_class(module, name)

    def persistent_load(self, pid: Any) -> tuple[str, torch.dtype]:
        _, kind, key, *_ = pid
        return key, _DTYPES[kind.origin]
