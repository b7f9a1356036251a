"""Records the operations of a function on the CPU, as a CUDA graph does on a GPU.

On a small network most of torch's time goes to Python, autograd and allocation. A recording makes
the same kernels' calls into the same tensors again, with none of those.
"""

from collections.abc import Callable
from functools import cache, partial
from typing import Any

import torch
from torch.utils._python_dispatch import TorchDispatchMode

Tensor = torch.Tensor


class Recording(TorchDispatchMode):
    """Run the function within it, which also has its effects; `replay` then repeats them."""

    def __init__(self) -> None:
        super().__init__()
        self._calls: list[Callable[[], Any]] = []

    def replay(self) -> None:
        with torch.inference_mode():
            for call in self._calls:
                call()

    @classmethod
    def _should_skip_dynamo(cls) -> bool:
        return False  # or the first operation would import torch's compiler, which takes a second

    def __torch_dispatch__(self, op: Any, types: Any, args: Any = (), kwargs: Any = None) -> Any:
        kwargs = kwargs or {}
        if torch.Tag.data_dependent_output in op.tags or torch.Tag.dynamic_output_shape in op.tags:
            raise RuntimeError(f"{op} depends on a tensor's values, so it cannot be recorded")
        result = op(*args, **kwargs)
        if op.namespace == "profiler" or torch.Tag.inplace_view in op.tags:
            return result
        results = list(result) if isinstance(result, tuple | list) else [result]
        call = partial(op.op, *_aliases(args), **{k: _aliases(v) for k, v in kwargs.items()})
        if op._schema.is_mutable:
            self._calls.append(call)
        elif not _is_view(results, args):  # a view stays true by itself
            self._calls.append(_into(op, call, _aliases(results)))
        return result


def _aliases(value: Any) -> Any:
    """The same memory, with shapes that later operations cannot change."""
    if isinstance(value, tuple | list):
        return [_aliases(item) for item in value]
    return value.detach() if isinstance(value, Tensor) else value


def _is_view(results: list[Any], args: Any) -> bool:
    first, source = results[0], args[0] if args else None
    if not (isinstance(first, Tensor) and isinstance(source, Tensor)):
        return False
    return first.untyped_storage().data_ptr() == source.untyped_storage().data_ptr()


def _into(op: Any, call: partial, results: list[Any]) -> Callable[[], Any]:
    """The call, with its results written where they were the first time."""
    if variant := _out_variant(op):
        out_op, names = variant
        if len(names) == len(results) and all(isinstance(x, Tensor) for x in results):
            outs = dict(zip(names, results, strict=True))
            return partial(out_op.op, *call.args, **call.keywords, **outs)

    def copying() -> None:
        new = call()
        for old, value in zip(results, [new] if isinstance(new, Tensor) else new, strict=True):
            if old is not None:
                old.copy_(value)

    return copying


@cache
def _out_variant(op: Any) -> tuple[Any, list[str]] | None:
    """The overload that takes `out` tensors, and their names."""

    def inputs(each: Any) -> list[tuple[str, str]]:
        return [(a.name, str(a.type)) for a in each._schema.arguments if not a.is_out]

    if ("reduction", "int") in inputs(op):  # a loss resizes `out`, to use it as scratch
        return None
    for name in op.overloadpacket.overloads():
        other = getattr(op.overloadpacket, name)
        outs = [a for a in other._schema.arguments if a.is_out]
        if outs and inputs(other) == inputs(op) and all(str(a.type) == "Tensor" for a in outs):
            return other, [a.name for a in outs]
    return None
