"""The teachers that a config names, at the start of a run and when it is resumed."""

import warnings
from collections.abc import Mapping
from pathlib import Path
from typing import Any

from active_il.advice.pool import TeacherPool
from active_il.errors import InputError
from active_il.experiments.config import NO_TEACHER, Config
from active_il.experiments.fingerprints import find_moved, fingerprint_of
from active_il.teachers.human import as_human
from active_il.teachers.loading import as_teacher
from active_il.teachers.locate import is_file_spec
from active_il.teachers.teacher import Teacher

SCORING = "scoring"  # the reason that is logged with a question asked only to score the teacher


def teachers_of(config: Config, files: Mapping[str, str] = {}) -> list[Teacher]:
    """:param files: paths to read in place of the config's, which still name the teachers"""
    if config.port is not None and not any(map(as_human, config.teacher)):
        raise InputError("--port is for the teaching page; give --teacher human too")
    teachers = []
    for index, spec in enumerate(_needed(config)):
        options: dict[str, Any] = {"name": spec} | config.teacher_options(index)
        if path := options.get("statistics"):
            options["statistics"] = False if path.lower() == "false" else files.get(path, path)
        person = None if config.port is None else as_human(spec, port=config.port)
        teachers.append(as_teacher(Teacher(person or files.get(spec, spec), **options)))
    return teachers


def find_checkpoints(config: Config, folder: Path, files: Mapping[str, str]) -> dict[str, str]:
    """Where the checkpoints that taught a run are now. Refuses one that is gone or replaced."""
    found = dict(files)
    known = config.fingerprints if len(config.fingerprints) == len(config.teacher) else ()
    for index, spec in enumerate(_needed(config)):
        mark, path = known[index] if known else "", files.get(spec, spec)
        if not Path(spec).is_absolute():
            continue
        if is_file_spec(path) and (not mark or fingerprint_of(path) == mark):
            continue
        if (moved := find_moved(spec, mark, folder)) is None:
            problem = "is not the one that taught this run" if is_file_spec(path) else "is gone"
            raise InputError(
                f"the teacher {spec} {problem}; name the teacher to carry on with by --teacher, "
                "or carry on without one by --budget 0"
            )
        warnings.warn(f"the teacher {spec} has moved to {moved}", stacklevel=2)
        found[spec] = moved
    return found


def warn_of_changed_teachers(pool: TeacherPool) -> None:
    """Mending a function and carrying on is usual, so this is no refusal."""
    for teacher in pool.teachers:
        asked = (q for q in pool.ledger.log.queries if q.charged and q.reason != SCORING)
        earlier = [query.identity for query in asked if query.teacher == teacher.name]
        if teacher.source and earlier and earlier[-1] not in ("", teacher.identity):
            warnings.warn(
                f"the teacher {teacher.name} has changed since it was last asked", stacklevel=2
            )


def _needed(config: Config) -> tuple[str, ...]:
    """A method without a teacher may still be measured against the first."""
    scored = config.match_teacher and config.teacher_score is None
    return config.teacher[: int(scored)] if config.method in NO_TEACHER else config.teacher
