"""What a run is resumed from, when any of its files may be missing or damaged.

Nothing here destroys a file: one that is damaged is set aside.
"""

import itertools
import shlex
import warnings
import zipfile
import zlib
from dataclasses import dataclass
from pathlib import Path

from active_il.advice.log import AdviceLog
from active_il.errors import InputError
from active_il.experiments.folder import RunFolder, Summary


@dataclass(frozen=True)
class Restart:
    """:param file: the model to load, or None if the run was stopped before it had saved one"""

    file: Path | None
    summary: Summary | None


def find_restart(folder: RunFolder) -> Restart:
    """The furthest whole model. All answers that the folder holds are gathered in its log."""
    present = [file for file in (folder.checkpoint, folder.model) if file.exists()]
    whole = [file for file in present if _is_whole(file)]
    if not whole and (present or folder.summary.exists()):
        again = ["active-il", "train", "--config", str(folder.config), "--advice", str(folder.path)]
        raise InputError(
            f"{folder.path} has no whole {folder.checkpoint.name} or {folder.model.name} to carry "
            f"on from. Put one back, or train afresh on its answers: {shlex.join(again)}"
        )
    noted = _noted_summary(folder)
    restart = Restart(None, None)
    if folder.checkpoint in whole:
        restart = Restart(folder.checkpoint, folder.read_checkpoint_summary())
    if folder.model in whole and (
        restart.summary is None
        or (noted and folder.summary.exists() and noted.steps > restart.summary.steps)
    ):
        restart = Restart(folder.model, noted)
        warnings.warn(
            f"{folder.checkpoint} is missing, damaged or old; carrying on from {folder.model}, "
            "with an empty replay buffer",
            stacklevel=2,
        )
    if folder.model in whole:
        _restore_answers(folder)
    for file in set(present) - set(whole):
        _set_aside(file)
    return restart


def _is_whole(file: Path) -> bool:
    try:
        with zipfile.ZipFile(file) as archive:
            return archive.testzip() is None
    except zipfile.BadZipFile, zlib.error, EOFError, NotImplementedError, ValueError:
        return False


def _noted_summary(folder: RunFolder) -> Summary | None:
    try:
        return folder.read_summary() if folder.summary.exists() else folder.read_progress()
    except InputError:
        return None


def _restore_answers(folder: RunFolder) -> None:
    """The final model may be their last copy, and is about to be written again."""
    saved = AdviceLog.read(folder.model)
    try:
        saved.attach(folder.advice)
    except InputError as error:
        if not folder.summary.exists():  # the log may hold calls that nothing else has counted
            error.add_note("Move it away to carry on with the answers that the models hold.")
            raise
        _set_aside(folder.advice)
        saved.attach(folder.advice)


def _set_aside(file: Path) -> None:
    names = (file.with_name(f"{file.name}.damaged{n or ''}") for n in itertools.count())
    kept = file.rename(next(name for name in names if not name.exists()))
    warnings.warn(f"{file} is damaged; it is kept as {kept.name}", stacklevel=2)
