"""Reads stored advice, for users and for learners that start from it."""

import os
from typing import Any

from active_il.advice.log import AdviceLog
from active_il.advice.minari_io import from_minari
from active_il.advice.records import Query, Status
from active_il.errors import InputError, as_list
from active_il.teachers.locate import resolve


def read_advice(source: str | os.PathLike[str]) -> list[Query]:
    """Every question in a run folder, an advice log, a saved model or `minari:ID`, in order.

    Each has `obs`, `action`, `teacher`, `step`, `reason`, `student_action` and `status`. The
    action is None if the teacher declined or failed.
    """
    unknown = Status.WITHDRAWN, Status.LOST
    return [query for query in read_log(source).queries if query.status not in unknown]


def read_log(source: str | os.PathLike[str]) -> AdviceLog:
    if not isinstance(source, str | os.PathLike):
        raise InputError(
            f"advice is a run folder, a log, a model file or minari:ID, not {source!r}"
        )
    spec = os.fspath(source)
    if spec.startswith("minari:"):
        return from_minari(spec.removeprefix("minari:"))
    return AdviceLog.read(resolve(spec))


def read_logs(sources: Any) -> list[tuple[AdviceLog, str]]:
    """Each log of one source or several, with its name for messages."""
    return [(read_log(source), str(source)) for source in as_list(sources)]
