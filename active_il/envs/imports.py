"""Imports the modules that a user names, from the working folder too, and nothing else there."""

import importlib
import sys
from importlib.machinery import ModuleSpec, PathFinder
from pathlib import Path
from types import FrameType, ModuleType
from typing import Any

import cloudpickle

from active_il.errors import InputError


def import_named(module: str, purpose: str) -> ModuleType:
    """Import a module that the user named. An installed one comes before the working folder's."""
    if _FINDER not in sys.meta_path:
        sys.meta_path.append(_FINDER)
    importlib.invalidate_caches()  # the file may be newer than Python's listing of its folder
    _FINDER.named = module.partition(".")[0]
    try:
        imported = importlib.import_module(module)
    except (Exception, SystemExit) as error:
        raise InputError(
            f"cannot import {module!r} for {purpose}: {type(error).__name__}: {error}"
        ) from error
    finally:
        _FINDER.named = None
    # Workers of SubprocVecEnv and of Ray could not import these by name.
    for name in _FINDER.folders.keys() & sys.modules.keys():
        cloudpickle.register_pickle_by_value(sys.modules[name])
    return imported


class _WorkingFolderFinder:
    """Finds a named module in the working folder, and the siblings that such a module imports.

    With the folder on `sys.path`, even for one import, a library that tries `import gym` or
    `import tensorflow` would run any file of that name.
    """

    def __init__(self) -> None:
        self.named: str | None = None
        self.folders: dict[str, str] = {}  # where each module that it has found lies

    def find_spec(self, name: str, path: Any = None, target: Any = None) -> ModuleSpec | None:
        if path is not None:  # a package finds its own submodules
            return None
        folder = str(Path.cwd()) if name == self.named else self.folders.get(_importer())
        spec = None if folder is None else PathFinder.find_spec(name, [folder])
        if folder is not None and spec is not None:
            self.folders[name] = folder
        return spec


def _importer() -> str:
    """The top-level name of the module whose code asked for the import in progress."""
    frame: FrameType | None = sys._getframe(2)
    while frame is not None:
        name = str(frame.f_globals.get("__name__")).partition(".")[0]
        if name not in ("importlib", "_frozen_importlib", "_frozen_importlib_external"):
            return name
        frame = frame.f_back
    return ""


_FINDER = _WorkingFolderFinder()
