"""Reads run folders, finished or not."""

import os
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path

from active_il.errors import InputError
from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder, Summary

_MARKS = {"advice.log", "summary.json", "progress.json", "checkpoint.zip"}


@dataclass
class Run:
    folder: RunFolder
    config: Config
    summary: Summary
    finished: bool


def read_runs(paths: Iterable[str | Path]) -> tuple[list[Run], dict[Path, str]]:
    """The runs under `paths`, and why each other run folder has nothing to show."""
    paths = list(paths)
    found: dict[Path, Path] = {}
    for path in paths:
        if not Path(path).is_dir():
            raise InputError(f"{path} is not a folder; name run folders, or a folder of them")
        for where, _, files in os.walk(path):
            if "config.toml" in files and _MARKS & set(files):
                found.setdefault(Path(where).resolve(), Path(where))
    runs, unread = [], {}
    for folder in map(RunFolder, sorted(found.values())):
        try:
            finished = folder.summary.exists()
            if summary := folder.read_summary() if finished else folder.read_progress():
                runs.append(Run(folder, folder.read_config(), summary, finished))
            else:
                unread[folder.path] = "it stopped before it wrote any figures"
        except InputError as error:
            unread[folder.path] = str(error)
    if not runs:
        causes = "".join(f"; {path}: {why}" for path, why in list(unread.items())[:3])
        raise InputError(f"no run to report in {', '.join(map(str, paths)) or 'no folder'}{causes}")
    return runs, unread
