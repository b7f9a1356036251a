"""What a person acts with: buttons and their keys for discrete actions, sliders for others."""

import math
import string
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from active_il.errors import InputError

MAX_BUTTONS, MAX_SLIDERS = 1000, 64
_JOYSTICK = {"UP": "up", "DOWN": "down", "LEFT": "left", "RIGHT": "right", "FIRE": "space"}
_PLAIN = string.digits + string.ascii_lowercase


@dataclass(frozen=True)
class Buttons:
    """Discrete actions, counted from 0."""

    names: Sequence[str]

    def __post_init__(self) -> None:
        if len(self.names) > MAX_BUTTONS:
            raise InputError(
                f"a person can choose among {MAX_BUTTONS:,} actions, not {len(self.names):,}"
            )

    def describe(self) -> dict[str, Any]:
        """Each button lists its chords, the sets of keys that choose it, with the best first."""
        names = [str(name) for name in self.names]
        sticks = [_joystick_keys(name.upper()) for name in names]
        sticks = [keys if keys not in sticks[:i] else None for i, keys in enumerate(sticks)]
        places = _places([keys for keys in sticks if keys]) if all(sticks) else None
        buttons = []
        for i, (name, keys) in enumerate(zip(names, sticks, strict=True)):
            chords = [chord for chord in (keys, list(_PLAIN[i : i + 1])) if chord]
            if keys == ["enter"] and ["space"] not in sticks:
                chords.append(["space"])
            buttons.append({"name": name, "chords": chords, "place": places and places[i]})
        return {
            "buttons": buttons,
            "idle": sticks.index(["enter"]) if ["enter"] in sticks else None,
        }

    def accepts(self, action: Any) -> bool:
        return type(action) is int and 0 <= action < len(self.names)


@dataclass(frozen=True)
class Sliders:
    """Continuous actions, as a flat list of numbers."""

    names: Sequence[str]
    low: Sequence[float]
    high: Sequence[float]

    def __post_init__(self) -> None:
        if len(self.names) > MAX_SLIDERS:
            raise InputError(f"a person can set {MAX_SLIDERS} sliders, not {len(self.names):,}")
        if not all(map(math.isfinite, [*self.low, *self.high])):
            raise InputError("a person's sliders need an action space with finite bounds")

    def describe(self) -> dict[str, Any]:
        rows = zip(self.names, self.low, self.high, strict=True)
        return {"sliders": [{"name": str(n), "low": low, "high": high} for n, low, high in rows]}

    def accepts(self, action: Any) -> bool:
        return (
            type(action) is list
            and len(action) == len(self.names)
            and all(
                type(value) in (int, float) and low <= value <= high
                for value, low, high in zip(action, self.low, self.high, strict=True)
            )
        )


Controls = Buttons | Sliders


def _joystick_keys(name: str) -> list[str] | None:
    """The keys for a name such as UPLEFTFIRE, or None for a name that is not a joystick's."""
    if name == "NOOP":
        return ["enter"]
    words = [word for word in _JOYSTICK if word in name]
    whole = words and sum(map(len, words)) == len(name)
    return [_JOYSTICK[word] for word in words] if whole else None


def _places(sticks: list[list[str]]) -> list[tuple[int, int]] | None:
    """Rows and columns, from 1, that lay buttons out as a pad, with those that fire below it."""
    cells = [
        (
            3 * ("space" in keys) + ("down" in keys) - ("up" in keys),
            ("right" in keys) - ("left" in keys),
        )
        for keys in sticks
    ]
    if len(set(cells)) < len(cells):
        return None
    rows, columns = (sorted(set(axis)) for axis in zip(*cells, strict=True))
    return [(rows.index(row) + 1, columns.index(column) + 1) for row, column in cells]
