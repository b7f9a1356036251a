"""Knows a teacher's checkpoint by its content, so that one that has moved or changed is noticed."""

import itertools
from contextlib import suppress
from pathlib import Path

from active_il.errors import InputError
from active_il.teachers.locate import is_file_spec

MAX_CANDIDATES = 100


def fingerprint_of(spec: str) -> str:
    """Of the weights. It is empty for a teacher that is no checkpoint on this machine's disk."""
    if is_file_spec(spec):
        from active_il.teachers.checkpoints import fingerprint

        with suppress(InputError):  # loading it will say what is wrong
            return fingerprint(spec, statistics=False) or ""
    return ""


def find_moved(spec: str, fingerprint: str, run_folder: Path) -> str | None:
    """The same checkpoint near where it was, near the run or in the working folder."""
    old, here = Path(spec), run_folder.absolute()
    tails = [old.parts[start:] for start in range(1, len(old.parts))]
    moved = (base.joinpath(*tail) for base in (Path.cwd(), here, *here.parents) for tail in tails)
    patterns, folders = ("*.zip", "*/*.zip"), (old.parent, Path.cwd())
    renamed = (file for pattern in patterns for folder in folders for file in folder.glob(pattern))
    candidates = map(str, itertools.chain(moved, itertools.islice(renamed, MAX_CANDIDATES)))
    return next((c for c in candidates if fingerprint and fingerprint_of(c) == fingerprint), None)
