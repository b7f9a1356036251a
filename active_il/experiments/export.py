"""`active-il export`: a run's student as a small file, or its advice for other tools."""

from pathlib import Path

from active_il.errors import InputError
from active_il.networks.stored import MODEL_KIND, MODEL_VERSION
from active_il.storage.archive import read_archive, write_archive
from active_il.teachers.advice import AdviceLog
from active_il.teachers.locate import locate


def export(folder: str, target: str) -> str:
    """Write `target`, and say what was written."""
    if target.startswith("minari:"):
        from active_il.teachers.minari_io import to_minari

        log = AdviceLog.read(folder)
        to_minari(log, target.removeprefix("minari:"))
        return f"Wrote {len(log.answers):,} answers to {target}"
    if Path(target).suffix != ".zip":
        raise InputError(f"export to FILE.zip or minari:NAME-v0, not {target!r}")
    if Path(target).exists():
        raise InputError(f"{target} exists; choose another name")
    left_out = ("training", "advice", "replay", "run")
    state = read_archive(locate(folder)[0], MODEL_KIND, MODEL_VERSION, skip=left_out)
    write_archive(target, MODEL_KIND, MODEL_VERSION, state)
    return f"Wrote {target} ({Path(target).stat().st_size / 1e6:.2f} MB)"
