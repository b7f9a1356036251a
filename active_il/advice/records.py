"""One call to a teacher as it is kept, and the packing of its observations."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, field
from enum import StrEnum
from typing import Any

import numpy as np
import zstandard
from gymnasium import spaces

from active_il.envs.observations import Obs, from_leaves, layout_of, leaves, take
from active_il.errors import InputError


class Status(StrEnum):
    """How a call ended. The log stores each by its position here."""

    PENDING = "pending"  # under way, or cut short by a kill
    ANSWERED = "answered"
    DECLINED = "declined"  # "I don't know"
    FAILED = "failed"
    WITHDRAWN = "withdrawn"  # it never reached the teacher
    LOST = "lost"  # it was paid for, and nothing else is known of it


class Packer:
    """Turns an observation into compressed bytes: its arrays, in the order of their keys."""

    def __init__(self, space: spaces.Space, *, sort_keys: bool = True) -> None:
        parts = layout_of(space).items()
        self.layout = dict(sorted(parts) if sort_keys else parts)
        self.n_bytes = sum(math.prod(shape) * dtype.itemsize for _, (shape, dtype) in parts)

    def pack(self, obs: Obs) -> bytes:
        parts = leaves(obs)
        arrays = (np.asarray(parts[key], dtype) for key, (_, dtype) in self.layout.items())
        return zstandard.compress(b"".join(array.tobytes() for array in arrays), 1)

    def unpack(self, packed: bytes) -> Obs:
        return take(self.unpack_batch([packed]), 0)

    def unpack_batch(self, packed: Sequence[bytes]) -> Obs:
        return self.from_rows(self.to_rows(packed))

    def to_rows(self, packed: Sequence[bytes]) -> np.ndarray:
        """One row of raw bytes for each packed observation."""
        rows, reader = np.empty((len(packed), self.n_bytes), np.uint8), zstandard.ZstdDecompressor()
        try:
            for row, data in zip(rows, packed, strict=True):
                if reader.stream_reader(data).readinto(row.data) != self.n_bytes:
                    raise zstandard.ZstdError("too short")
        except zstandard.ZstdError as error:
            raise InputError(f"the advice holds a damaged observation: {error}") from error
        return rows

    def from_rows(self, rows: np.ndarray) -> Obs:
        parts, start = {}, 0
        for key, (shape, dtype) in self.layout.items():
            end = start + math.prod(shape) * dtype.itemsize
            parts[key] = np.ascontiguousarray(rows[:, start:end]).view(dtype).reshape(-1, *shape)
            start = end
        return from_leaves(parts)


@dataclass(slots=True)
class Outcome:
    """What followed an advised action."""

    reward: float
    terminated: bool
    truncated: bool
    packed_obs: bytes = field(repr=False)


@dataclass(slots=True, eq=False)
class Query:
    """A question, and what came of it. Actions are as the environment takes them.

    :param identity: a fingerprint of the teacher, which does not change with its name
    :param env: the index of the environment, or for EfD the number of the demonstration
    :param student_action: what the student would have done unaided
    :param masked: the actions, counted from 0, that the environment did not allow
    :param inherited: whether an earlier run paid for it
    :param action: the answer, or None if there was none
    :param scores: the teacher's score for every action, if it gave them
    """

    teacher: str = ""
    identity: str = ""
    step: int = 0
    env: int = 0
    cost: float = 0.0
    reason: str = ""
    student_action: Any = None
    masked: Sequence[int] = ()
    inherited: bool = False
    packed_obs: bytes = field(default=b"", repr=False)
    status: Status = Status.PENDING
    action: Any = None
    seconds: float = 0.0
    error: str | None = None
    scores: list[float] | None = None
    outcome: Outcome | None = None
    number: int = field(default=0, repr=False)
    slot: int | None = field(default=None, repr=False)  # where the file keeps its answer
    packer: Packer | None = field(default=None, repr=False)

    @property
    def obs(self) -> Obs:
        """What the student saw."""
        return self.packer.unpack(self.packed_obs) if self.packer and self.packed_obs else None

    @property
    def charged(self) -> bool:
        """Whether it counts against the budget. A call does, however it ended."""
        return not self.inherited and self.status != Status.WITHDRAWN
