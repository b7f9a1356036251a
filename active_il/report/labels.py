"""Short names for groups of runs: the method, and only what tells it from the others."""

from collections import Counter
from collections.abc import Collection, Iterable
from typing import Any

from active_il.experiments.tables import path_parts

Described = tuple[str, dict[str, Any], Collection[str]]


def labels_for(groups: list[Described]) -> list[str]:
    """A label for each method, settings, and names of the settings that were defaults.

    A setting is named where runs of the same method differ in it, and a teacher where any do.
    """
    names = _names(groups)
    shown = [_shown(settings, names) for _, settings, _ in groups]
    several_teachers = len({values["teacher"] for values in shown if "teacher" in values}) > 1
    telling: dict[str, set[str]] = {}
    for method in {method for method, _, _ in groups}:
        alike = [
            (s, group[2]) for s, group in zip(shown, groups, strict=True) if group[0] == method
        ]
        chosen = {key for values, defaulted in alike for key in values if key not in defaulted}
        telling[method] = {key for key in chosen if len({v.get(key) for v, _ in alike}) > 1}
        telling[method] |= {"teacher"} if several_teachers else set()
    labels, counts = [], Counter[str]()
    for (method, _, _), values in zip(groups, shown, strict=True):
        named = (key for key in values if key in telling[method])
        label = ", ".join([method, *(f"{k.removeprefix('learner.')}={values[k]}" for k in named)])
        counts[label] += 1  # only their defaults differ, as between two releases
        labels.append(label if counts[label] == 1 else f"{label} ({counts[label]})")
    return labels


def _shown(settings: dict[str, Any], names: dict[str, str]) -> dict[str, str]:
    values = dict(settings)
    given, teachers = values.pop("teacher_name", ()), values.get("teacher", ())
    if len(given) == len(teachers) > 0:
        values["teacher"] = tuple(
            t if n == "none" else n for t, n in zip(teachers, given, strict=True)
        )
    return {
        key: "+".join(names.get(str(x), _text(x)) for x in _items(v)) for key, v in values.items()
    }


def _names(groups: list[Described]) -> dict[str, str]:
    """Each path by its last part, and by the nearest folder that differs if that is not enough."""
    values = {str(x) for _, settings, _ in groups for v in settings.values() for x in _items(v)}
    paths = {value: parts[::-1] for value in values if (parts := path_parts(value))}
    names = {}
    for value, parts in paths.items():
        rivals, folders = [p for p in paths.values() if p[0] == parts[0] and p != parts], []
        for depth, folder in enumerate(parts):
            if len(left := [p for p in rivals if p[depth : depth + 1] == [folder]]) < len(rivals):
                folders.append(folder)
            rivals = left
        names[value] = " ".join([*folders[::-1], parts[0]])
    return names


def _items(value: Any) -> Iterable[Any]:
    return value if isinstance(value, tuple) else [value]


def _text(value: Any) -> str:
    if isinstance(value, list):
        return f"[{' '.join(map(_text, value))}]"
    return f"{value:.10g}" if isinstance(value, float) else str(value)
