"""The base of rules that say how much a state is worth asking about."""

import inspect
from typing import Any

import numpy as np

from active_il.asking.view import View
from active_il.envs.imports import import_named
from active_il.errors import InputError


class AskRule:
    """Subclass it, write `score`, and pass it as `method=`. The pacer spends the budget."""

    def score(self, view: View) -> np.ndarray:
        """A number for each environment; higher is more worth asking. Only their order counts."""
        raise NotImplementedError

    def get_state(self) -> dict[str, Any]:
        """What a saved model keeps of the rule: by default its numbers, text and arrays."""
        return {name: value for name, value in vars(self).items() if _is_data(value)}

    def set_state(self, state: dict[str, Any]) -> None:
        vars(self).update(state)


def load_rule(source: Any) -> AskRule:
    """A rule from itself, from its class or from "module:name"."""
    found = source
    if isinstance(source, str):
        module, _, name = source.partition(":")
        found = getattr(import_named(module, f"method {source!r}"), name, None)
    if isinstance(found, type) and issubclass(found, AskRule):
        try:
            found = found()
        except TypeError as error:
            raise InputError(
                f"method {source} takes arguments; name an instance: {error}"
            ) from error
    if not isinstance(found, AskRule):
        raise InputError(f"method {source!r} is neither a method's name nor an active_il.AskRule")
    try:
        inspect.signature(found.score).bind(None)
        written = type(found).score is not AskRule.score
    except TypeError:
        written = False
    if not written:
        raise InputError(f"{type(found).__name__} needs a method score(self, view)")
    return found


def checked_scores(rule: AskRule, view: View) -> np.ndarray:
    given, count = rule.score(view), len(view.values)
    try:
        scores = np.asarray(given, float).reshape(count)
    except TypeError, ValueError:
        scores = np.full(count, np.nan)
    if np.isnan(scores).any():
        raise InputError(
            f"{type(rule).__name__}.score must give one number for each of the {count} "
            f"environments, and no NaN; it gave {str(given)[:200]}"
        )
    return scores


def _is_data(value: Any) -> bool:
    if isinstance(value, list):
        return all(map(_is_data, value))
    if isinstance(value, dict):
        return all(isinstance(key, str) and _is_data(item) for key, item in value.items())
    if isinstance(value, np.ndarray | np.generic):
        return value.dtype.kind in "biuf"
    return isinstance(value, int | float | str | None)
