"""Works out from its parameters what a user's function or class wants to be given."""

import inspect
from collections.abc import Callable
from functools import partial
from inspect import Parameter
from typing import Any

from active_il.errors import InputError

NAMED = ("env", "info", "mask")
_POSITIONAL = (Parameter.POSITIONAL_ONLY, Parameter.POSITIONAL_OR_KEYWORD)
_OPEN = (Parameter.VAR_POSITIONAL, Parameter.VAR_KEYWORD)


class Wants:
    """Parameters named env, info or mask get those, and one other gets `other`.

    :param method: whether `function` still lacks its `self`
    :param eager: whether a function that needs nothing gets `other` all the same, if it takes it
    """

    def __init__(
        self,
        function: Callable[..., Any],
        name: str,
        *,
        other: str = "obs",
        method: bool = False,
        eager: bool = False,
    ) -> None:
        try:
            parameters = list(inspect.signature(function).parameters.values())[int(method) :]
        except ValueError:  # compiled code may not say
            parameters = [Parameter("args", Parameter.VAR_POSITIONAL)]
        bound = function.keywords if isinstance(function, partial) else {}
        parameters = [p for p in parameters if p.name not in bound]
        named = [p for p in parameters if p.name in NAMED]
        rest = [p for p in parameters if p.name not in NAMED]
        others = [p for p in rest if p.default is p.empty and p.kind not in _OPEN]
        others = others or [p for p in rest if p.name in ("obs", "observation")][:1]
        if eager and not (named or others):
            others = [p for p in rest if p.kind != Parameter.VAR_KEYWORD][:1]
        if len(others) > 1 or (eager and not (named or others)):
            raise InputError(
                f"{name} takes ({', '.join(p.name for p in parameters)}), but it gets only "
                f"env, info and mask, by those names, and one other parameter for the {other}"
            )
        self._given = [
            (p, p.name if p in named else other) for p in parameters if p in named + others
        ]
        self.names = {given for _, given in self._given}

    def call(self, function: Callable[..., Any], values: dict[str, Any]) -> Any:
        by_place = Parameter.POSITIONAL_ONLY, Parameter.VAR_POSITIONAL
        args = [values[given] for p, given in self._given if p.kind in by_place]
        named = {p.name: values[given] for p, given in self._given if p.kind not in by_place}
        first = self._given[0][0] if len(self._given) == 1 else None
        if first and first.kind in _POSITIONAL and first.default is first.empty:
            return function(*args, *named.values())  # some decorators pass on no keywords
        return function(*args, **named)


def answering_method(source: Any, name: str) -> str | None:
    """The method that answers: `predict`, `__call__` or the only public one. None: call it."""
    if hasattr(source, "predict"):
        return "predict"
    if callable(source) and not inspect.isclass(source):
        return None
    kind = source if inspect.isclass(source) else type(source)
    methods = [key for key, _ in inspect.getmembers(kind, inspect.isfunction)]
    public = [key for key in methods if not key.startswith("_") and key not in ("reset", "close")]
    chosen = ["__call__"] if "__call__" in methods else public
    if len(chosen) != 1:
        raise InputError(f"{name} has no one method that answers; give it a __call__ method")
    return chosen[0]
