"""A person as the teacher."""

from typing import Any

from active_il.errors import InputError
from active_il.teachers.teacher import Source


def as_human(spec: Any) -> Any:
    return spec if isinstance(spec, str) and spec == "human" else None


def human_source(human: Any, env: Any) -> Source:
    raise InputError("teaching by hand needs the teaching page")
