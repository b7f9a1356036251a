"""The base of each part's settings, which are keyword arguments of the learners."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, field, fields
from typing import Any, ClassVar, Self

from active_il.errors import InputError, check_number, whole_number


def setting(default: Any, low: float = 0, high: float = math.inf) -> Any:
    return field(default=default, metadata={"range": (low, high)})


@dataclass(frozen=True)
class Settings:
    """Numbers and flags, checked when they are given. The defaults are those for vectors."""

    FOR_IMAGES: ClassVar[dict[str, Any]] = {}

    def __post_init__(self) -> None:
        for item in fields(self):
            value, (low, high) = getattr(self, item.name), item.metadata.get("range", (0, math.inf))
            if item.type is int:
                value = whole_number(item.name, value, low, high)
            elif item.type is float:
                check_number(item.name, value, low, high)
                value = float(value)
            elif value not in (True, False):
                raise InputError(f"{item.name} must be true or false, not {value!r}")
            object.__setattr__(self, item.name, bool(value) if item.type is bool else value)

    @classmethod
    def names(cls) -> list[str]:
        return [item.name for item in fields(cls)]

    @classmethod
    def from_values(cls, values: Mapping[str, Any], *, images: bool = False) -> Self:
        """Takes its own from among others."""
        own = {name: values[name] for name in cls.names() if name in values}
        return cls(**(cls.FOR_IMAGES if images else {}) | own)
