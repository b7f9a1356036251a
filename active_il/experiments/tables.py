"""CSV files in which text stays text, and names that hold nothing of this machine."""

import csv
import io
import re
from collections.abc import Iterable, Sequence
from pathlib import Path

from active_il.storage.archive import atomic_write

_FORMULA = re.compile(r"[\t\r]|\s*[-=+@\uff0d\uff1d\uff0b\uff20]")
_PATH = re.compile(r"[/\\~]|\.\.[/\\]|[A-Za-z]:[/\\]")
_GENERIC = ("model", "best_model", "checkpoint")


def write_csv(path: Path, header: Sequence[str], rows: Iterable[Sequence[object]]) -> None:
    """The byte-order mark tells spreadsheets that it is UTF-8."""
    with atomic_write(path) as file:
        text = io.TextIOWrapper(file, "utf-8-sig", "replace", newline="")
        writer = csv.writer(text)
        writer.writerow(map(_as_text, header))
        writer.writerows(map(_as_text, row) for row in rows)
        text.detach()


def _as_text(value: object) -> object:
    """A spreadsheet would run a name that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and _FORMULA.match(value) else value


def path_parts(name: str) -> list[str] | None:
    """The folders and the stem of a name that is a path on some machine, or else None."""
    if not _PATH.match(name):
        return None
    parts = [part for part in re.split(r"[/\\]", name.removesuffix(".zip")) if part]
    return (parts[:-1] if len(parts) > 1 and parts[-1] in _GENERIC else parts) or ["teacher"]


def public_names(names: Iterable[str]) -> dict[str, str]:
    """Each name, or for a path its last part. Different names stay different."""
    unique = list(dict.fromkeys(names))
    public = {name: name for name in unique if path_parts(name) is None}
    for name in unique:
        if parts := path_parts(name):
            numbered = (f"{parts[-1]} ({n})" for n in range(2, len(unique) + 2))
            public[name] = next(n for n in (parts[-1], *numbered) if n not in public.values())
    return public
