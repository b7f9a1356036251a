"""Failures that a user can mend. The command line prints them as one message."""

import difflib
import math
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from numbers import Integral, Real
from pathlib import Path
from typing import Any

CGROUPS, OWN_CGROUPS = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


class InputError(ValueError):
    """A path, name, number or file is wrong. The message names the cause and the fix."""


class TeacherError(RuntimeError):
    """A teacher raised, or gave an answer that is no action.

    :param brief: what the advice log keeps, if not the message: an exception's text may hold a key
    """

    def __init__(self, message: str, brief: str | None = None) -> None:
        super().__init__(message)
        self.brief = brief or message


class RemoteError(Exception):
    """The name and the text of an exception in another process."""


class TeacherLeft(Exception):
    """Raised by a teacher that will answer no more; training goes on without it."""


class NotAsked(Exception):
    """Raised in place of an answer if the question never reached the teacher. It is not charged."""


class Interrupted(KeyboardInterrupt):
    """A signal stopped a run at a point where its state is whole."""

    def __init__(self, signal: int) -> None:
        super().__init__(signal)
        self.signal = signal


@contextmanager
def teacher_errors(name: str) -> Iterator[None]:
    """Put the teacher's name on whatever it raises."""
    try:
        yield
    except TeacherLeft, NotAsked, TeacherError:
        raise
    except Exception as error:
        kind, text = error.args if isinstance(error, RemoteError) else (type(error).__name__, error)
        raise TeacherError(f"teacher {name!r} raised {kind}: {text}", kind) from error


def unknown(kind: str, name: str, known: Iterable[str]) -> InputError:
    """The error for a mistyped name, with the nearest real one."""
    names = sorted(known)
    nearest = difflib.get_close_matches(name, names, n=1, cutoff=0.5)
    listed = ", ".join(names[:40]) + f" and {len(names) - 40:,} more" * (len(names) > 40)
    hint = f"did you mean {nearest[0]!r}?" if nearest else f"choose from {listed}"
    return InputError(f"unknown {kind} {name!r}; {hint}")


def check_number(
    name: str, value: object, low: float = 0, high: float = math.inf, *, whole: bool = False
) -> None:
    """Refuse anything but a finite number from `low` to `high`."""
    if isinstance(value, Integral if whole else Real) and not isinstance(value, bool):
        number = float(value)
        if math.isfinite(number) and low <= number <= high:
            return
    bounds = f" from {low:,} to {high:,}" if high < math.inf else f" of at least {low:,}"
    kind = "a whole number" if whole else "a number"
    raise InputError(f"{name} must be {kind}{bounds if low > -math.inf else ''}, not {value!r}")


def whole_number(name: str, value: Any, low: float = 0, high: float = math.inf) -> int:
    """A count as people write it: 100, 1e2 or a NumPy integer."""
    value = int(value) if isinstance(value, float) and value.is_integer() else value
    check_number(name, value, low, high, whole=True)
    return int(value)


def check_memory(what: str, n_bytes: int, fix: str) -> None:
    """Refuse now what would be killed for memory hours later."""
    free = _free_memory()
    if n_bytes > free:
        sizes = f"{n_bytes / 1e9:,.1f} GB of memory and {free / 1e9:,.1f} GB is free"
        raise InputError(f"{what} needs {sizes}; {fix}")


def _free_memory() -> float:
    """What the machine has free, within a container's limit."""
    import psutil

    free = psutil.virtual_memory().available
    for file in _memory_limits():
        with suppress(OSError, ValueError):  # no such group, or no limit
            free = min(free, int(file.read_text()) - psutil.Process().memory_info().rss)
    return max(free, 0)


def _memory_limits() -> Iterator[Path]:
    """The files that may limit this process's control group or its parents, in both versions."""
    lines = OWN_CGROUPS.read_text().splitlines() if OWN_CGROUPS.exists() else []
    for _, controllers, path in (line.split(":", 2) for line in lines):
        if name := {"": "memory.max", "memory": "memory.limit_in_bytes"}.get(controllers):
            group = Path(path.lstrip("/"))
            yield from (CGROUPS / controllers / part / name for part in (group, *group.parents))


def as_list(value: Any) -> list[Any]:
    """An argument that may be one thing, several or None."""
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
