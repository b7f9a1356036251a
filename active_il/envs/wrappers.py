"""Applies the wrappers that a user names, as `module:name` or `module:name(key=value, ...)`."""

import ast
import re
from collections.abc import Callable, Iterable
from functools import reduce
from typing import Any

import gymnasium as gym

from active_il.envs.imports import import_named
from active_il.errors import InputError, unknown

Wrapper = str | Callable[[gym.Env], gym.Env]

_SPEC = re.compile(r"\s*([\w.]+):([\w.]+)\s*(\(.*\))?\s*", re.DOTALL)
_WORDS = {"true": True, "false": False, "none": None, "inf": float("inf")}
_LONGEST = 10_000
_EXAMPLE = "gymnasium.wrappers:FrameStackObservation(stack_size=4)"


def wrapper_list(wrappers: Wrapper | Iterable[Wrapper] | None) -> list[Wrapper]:
    if isinstance(wrappers, str) or not isinstance(wrappers, Iterable):
        return [] if wrappers is None else [wrappers]
    return list(wrappers)


def apply_wrapper(env: gym.Env, wrapper: Wrapper) -> gym.Env:
    name = wrapper_name(wrapper)
    function, args, kwargs = _load(wrapper) if isinstance(wrapper, str) else (wrapper, [], {})
    try:
        wrapped = function(env, *args, **kwargs)
    except Exception as error:
        missing = isinstance(wrapper, str) and "missing" in str(error)
        hint = f"; give its arguments as in {_EXAMPLE!r}" if missing else ""
        raise InputError(
            f"cannot apply the wrapper {name}: {type(error).__name__}: {error}{hint}"
        ) from error
    if not isinstance(wrapped, gym.Env):
        raise InputError(
            f"the wrapper {name} must return a gymnasium.Env, not {type(wrapped).__name__}"
        )
    return wrapped


def wrapper_name(wrapper: Wrapper) -> str:
    return getattr(wrapper, "__name__", str(wrapper))


def parse_wrapper(spec: str) -> tuple[str, str, list[Any], dict[str, Any]]:
    """A wrapper's module, name and arguments. Nothing is imported or evaluated."""
    if len(spec) > _LONGEST:
        raise InputError(f"a wrapper may be written in at most {_LONGEST:,} characters")
    if (match := _SPEC.fullmatch(spec)) is None:
        raise InputError(f"write the wrapper {spec!r} as module:name, or as in {_EXAMPLE!r}")
    try:
        call = _BareWords().visit(ast.parse(f"f{match[3] or '()'}", mode="eval").body)
        if not isinstance(call.func, ast.Constant):
            raise ValueError("not one call")
        args = [ast.literal_eval(node) for node in call.args]
        kwargs = {word.arg: ast.literal_eval(word.value) for word in call.keywords}
    except (SyntaxError, ValueError, TypeError, AttributeError, RecursionError, MemoryError) as e:
        raise InputError(
            f"the arguments of the wrapper {spec!r} must be plain values, as in {_EXAMPLE!r}; "
            "for anything else, name a function of your own that takes the environment"
        ) from e
    return match[1], match[2], args, kwargs


def _load(spec: str) -> tuple[Any, list[Any], dict[str, Any]]:
    module_name, name, args, kwargs = parse_wrapper(spec)
    module = import_named(module_name, f"the wrapper {spec!r}")
    try:
        return reduce(getattr, name.split("."), module), args, kwargs
    except AttributeError as error:
        public = [known for known in dir(module) if not known.startswith("_")]
        raise InputError(f"in {module_name}: {unknown('wrapper', name, public)}") from error


class _BareWords(ast.NodeTransformer):
    """Reads a bare word as text, since a shell strips quotes, and true and false as TOML does."""

    def visit_Name(self, node: ast.Name) -> ast.Constant:
        return ast.Constant(_WORDS.get(node.id.lower(), node.id))
