"""A temporary file for paid answers that have no other home yet, so that a crash loses none."""

import atexit
import os
import sys
import tempfile
from pathlib import Path

from active_il.advice.file import LogFile

# The files in use, by process: True once an error has told the user of one.
_files: dict[tuple[int, Path], bool] = {}


def create() -> Path:
    handle, name = tempfile.mkstemp(".log", "active_il-advice-")
    os.close(handle)
    _files[os.getpid(), path := Path(name).resolve()] = False
    return path


def keep(path: Path) -> str:
    """Keep the file when the process ends. Returns what to tell the user."""
    _files[os.getpid(), path] = True
    return f"Every answer is kept in {path}. To carry on from them, pass advice_log={str(path)!r}."


def remove(path: Path) -> None:
    _files.pop((os.getpid(), path), None)
    for file in (path, LogFile(path).lock_path):
        file.unlink(missing_ok=True)


@atexit.register
def _at_exit() -> None:
    crashed = hasattr(sys, "last_value")  # set when an exception ends the program
    for (process, path), told in list(_files.items()):
        if process != os.getpid() or told:
            continue
        if crashed:
            print(keep(path), file=sys.stderr)
        else:
            remove(path)
