"""A fingerprint of a function or an object, which tells two lambdas apart and ignores names."""

import dis
import hashlib
import inspect
from collections.abc import Iterator
from contextlib import suppress
from functools import partial
from types import CodeType
from typing import Any

DEPTH = 4


def identity_of(*things: Any) -> str:
    text = "\n".join(fact for thing in things for fact in _facts(thing, DEPTH))
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:12]


def _facts(thing: Any, depth: int) -> Iterator[str]:
    """Its code and its fixed settings. What it changes as it runs, such as a count, is left out."""
    if isinstance(thing, int | float | str | bytes | None):
        yield repr(thing)
    elif depth:
        for part in _parts(thing):
            yield from _facts(part, depth - (not isinstance(thing, CodeType | tuple)))


def _parts(thing: Any) -> list[Any]:
    if isinstance(thing, tuple):
        return list(thing)
    if isinstance(thing, CodeType):
        return [thing.co_code, thing.co_names, thing.co_consts]
    if isinstance(thing, partial):
        return [thing.func, thing.args, tuple(thing.keywords.items())]
    if inspect.ismethod(thing):
        return [thing.__func__, thing.__self__]
    if inspect.isfunction(thing):
        code, changed = thing.__code__, _assigned(thing)
        parts: list[Any] = [code, thing.__defaults__]
        for name, cell in zip(code.co_freevars, thing.__closure__ or (), strict=True):
            with suppress(ValueError):  # not yet bound
                parts += [] if name in changed else [cell.cell_contents]
        return parts
    kind = thing if isinstance(thing, type) else type(thing)
    methods = [f for key, f in vars(kind).items() if inspect.isfunction(f) and key != "__init__"]
    changed = set().union(*map(_assigned, methods))
    state = {} if thing is kind else getattr(thing, "__dict__", {})
    settings = [value for key, value in state.items() if key not in changed]
    return [getattr(thing, "__name__", kind.__name__), *methods, *settings]


def _assigned(function: Any) -> set[str]:
    stores = "STORE_DEREF", "STORE_ATTR"
    return {step.argval for step in dis.get_instructions(function) if step.opname in stores}
