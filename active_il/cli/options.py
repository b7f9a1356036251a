"""The keys of a config as options, and values as people type them."""

import ast
import re
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import field, make_dataclass
from typing import Annotated, Any

from tyro.conf import DisallowNone, Positional, arg

from active_il.errors import InputError
from active_il.experiments.config import KEYS

_FORMS = {int: "INT", float: "FLOAT", dict: "KEY=VALUE", bool: "[true|false]"}


def text_option(form: str, about: str, *, repeated: bool = False) -> Any:
    """The type of an option that is empty unless typed. Numbers too are parsed here, as text."""
    annotated: Any = Annotated
    named = arg(metavar=form, help=about, help_behavior_hint="(repeatable)" * repeated)
    return (
        annotated[tuple[str, ...], named]
        if repeated
        else annotated[str | None, named, DisallowNone]
    )


def config_options(*keys: str, **own_help: str) -> Any:
    """A base class with these keys of `Config` as options, some with help of their own."""
    options, annotated = [], Annotated
    for key in (*keys, *own_help):
        facts = KEYS[key].metadata
        kind, about = facts["kind"], own_help.get(key, facts["help"])
        repeated = KEYS[key].default == () or kind is dict
        option = text_option(facts["form"] or _FORMS.get(kind, "TASK"), about, repeated=repeated)
        if kind is bool and not repeated:
            option = annotated[bool | None, arg(help=about, help_behavior_hint=""), DisallowNone]
        elif key == "task" and key not in own_help:
            option = annotated[option, Positional]
        options.append((key, option, field(default=() if repeated else None)))
    return make_dataclass("Options", options, kw_only=True)


def given(command: Any) -> dict[str, Any]:
    """The keys of `Config` that were typed, with their values."""
    values = {}
    for key, typed in vars(command).items():
        if key not in KEYS or typed in (None, ()):
            continue
        kind = KEYS[key].metadata["kind"]
        if kind is dict:
            typed = pairs(typed)
        elif kind is not str and not isinstance(typed, bool):
            typed = list(map(_number, typed)) if isinstance(typed, tuple) else _number(typed)
        values[key] = typed
    return values


def with_bare_flags_filled(arguments: Iterable[str]) -> list[str]:
    """`--background` may take a value, so that teachers can differ, but needs none."""
    words = list(arguments)
    filled = []
    for word, following in zip(words, [*words[1:], ""], strict=False):
        if word == "--no-background":
            word = "--background=false"
        elif word == "--background" and following.lower() not in ("true", "false", "none"):
            word = "--background=true"
        filled.append(word)
    return filled


def _number(text: str) -> Any:
    """Also 1e5, .001 and 100,000. What is no number comes back for its user to refuse."""
    if re.fullmatch(r"[1-9]\d{0,2}(,\d{3})+", text.strip()):
        text = text.replace(",", "")
    return value_of(text)


def pairs(items: Iterable[str]) -> dict[str, Any]:
    """KEY=VALUE. A key with dots names a value inside a table."""
    from active_il.experiments.grid import nest

    values = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not equals:
            raise InputError(f"write {item!r} as KEY=VALUE")
        values[key.strip()] = value_of(text)
    return nest(values)


def value_of(text: str) -> Any:
    """A value as in TOML or in Python. A bare word is text."""
    with suppress(tomllib.TOMLDecodeError, RecursionError):
        return tomllib.loads(f"value = {text}")["value"]
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        if (value := ast.literal_eval(text.strip())) is not None:
            return value
    return text
