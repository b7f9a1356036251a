"""Which keys mean which action, and the legend that says so."""

import string
from dataclasses import dataclass

from active_il.errors import InputError

_PARTS = {"UP": "up", "DOWN": "down", "LEFT": "left", "RIGHT": "right", "FIRE": "space"}
_PLAIN = string.digits + string.ascii_lowercase
_KEYPAD = {f"[{digit}]": digit for digit in string.digits} | {"enter": "return"}


@dataclass(frozen=True)
class KeyMap:
    """:param chords: the names of keys held together, for each action counted from 0"""

    chords: dict[frozenset[str], int]
    legend: list[tuple[str, str]]

    @classmethod
    def for_actions(cls, names: list[str]) -> "KeyMap":
        """Arrows and space where the names are a joystick's, and otherwise digits and letters."""
        if len(names) > len(_PLAIN):
            raise InputError(f"a person can choose among {len(_PLAIN)} actions, not {len(names)}")
        chords = {frozenset([_PLAIN[i]]): i for i in range(len(names))}
        legend = []
        for i, name in enumerate(names):
            words = [word for word in _PARTS if word in name]
            if name == "NOOP":
                chords[frozenset(["return"])] = i
                chords.setdefault(frozenset(["space"]), i)
                legend.append(("Enter", "wait"))
            elif words and sum(map(len, words)) == len(name):
                chords[frozenset(_PARTS[word] for word in words)] = i
                if len(words) == 1:
                    legend.append((_PARTS[name].capitalize(), name.lower()))
            else:
                legend.append((_PLAIN[i].upper(), name))
        if any(len(chord) > 1 for chord in chords):
            legend.append(("Together", "both at once"))
        return cls(chords, legend)

    def action(self, held: set[str]) -> int | None:
        return self.chords.get(frozenset(_KEYPAD.get(key, key) for key in held))

    @property
    def has_chords(self) -> bool:
        return any(len(chord) > 1 for chord in self.chords)
