"""The advice log: an append-only record of every question, answer and outcome.

A question is written before the teacher is asked, with a blank for the answer, which is then
filled in place. So a full disk stops a question before it is paid for, and a process killed in
the middle of a call has still counted that call. docs/formats.md gives the byte layout.
"""

import io
import json
import math
import os
import struct
import time
import zlib
from collections.abc import Iterator
from dataclasses import dataclass, replace
from pathlib import Path
from typing import IO

import numpy as np
import zstandard
from gymnasium import spaces

from active_il.envs.observations import (
    Obs,
    from_leaves,
    layout_of,
    leaves,
    space_from_data,
    space_to_data,
    take,
)
from active_il.errors import InputError
from active_il.storage.archive import check_format

FILE_NAME = "advice.log"
KIND, VERSION = "advice", 1
MAX_RECORD_BYTES = 256 * 2**20
SYNC_SECONDS = 1.0

_FRAME = struct.Struct("<IIi")  # payload length, payload CRC-32, action index or a mark below
_QUESTION = struct.Struct("<qidH")  # step, environment, cost, length of the teacher's name
_OUTCOME = struct.Struct("<qd??")  # the question's number, reward, terminated, truncated
_PENDING, _VOID, _IS_OUTCOME = -1, -2, -3

# The step of an answer that an earlier run paid for.
INHERITED = -1


@dataclass(slots=True)
class Outcome:
    """What followed an advised action."""

    reward: float
    terminated: bool
    truncated: bool
    packed_obs: bytes


@dataclass(slots=True)
class Answer:
    """One question and its answer. `action` counts from 0, and is negative if none came."""

    teacher: str
    step: int
    env: int
    cost: float
    packed_obs: bytes
    action: int = _PENDING
    outcome: Outcome | None = None
    number: int = 0
    offset: int = 0

    @property
    def charged(self) -> bool:
        """Whether it counts against this log's budget. A call cut short by a kill does."""
        return self.step != INHERITED and self.action != _VOID


class AdviceLog:
    """All questions asked, in a file or, with no path, in memory. An existing file is extended."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.questions: list[Answer] = []
        self.answers: list[Answer] = []
        self.path = None if path is None else Path(path)
        self._layout = layout_of(observation_space)
        self.obs_bytes = sum(math.prod(s) * dtype.itemsize for s, dtype in self._layout.values())
        self._compressor = zstandard.ZstdCompressor(level=1)
        self._decompressor = zstandard.ZstdDecompressor()
        self._synced = time.monotonic()
        self._end = 0
        self._file: IO[bytes] = io.BytesIO()
        if self.path is not None:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self.path.touch()
            self._file = self.path.open("r+b", buffering=0)
        if stored := self._file.read():
            earlier = self.from_bytes(stored, path)
            if layout_of(earlier.observation_space) != self._layout:
                raise InputError(f"{path} holds advice for another environment; use a new path")
            self.questions, self.answers = earlier.questions, earlier.answers
            self._end = earlier._end
            self._file.truncate(self._end)
        else:
            both = {"observation_space": observation_space, "action_space": action_space}
            header = {key: space_to_data(space) for key, space in both.items()}
            self._append(json.dumps({"format": KIND, "version": VERSION} | header).encode() + b"\n")

    @classmethod
    def read(cls, path: str | os.PathLike[str]) -> "AdviceLog":
        """A copy in memory of a log file, or of the log in a run folder."""
        file = Path(path) / FILE_NAME if Path(path).is_dir() else Path(path)
        try:
            with file.open("rb") as stream:
                _parse_header(stream.readline(MAX_RECORD_BYTES), file)
            return cls.from_bytes(file.read_bytes(), file)
        except OSError as error:
            raise InputError(f"cannot read advice from {file}: {error.strerror}") from error

    @classmethod
    def from_bytes(cls, data: bytes, name: object) -> "AdviceLog":
        start = data.find(b"\n") + 1
        log = cls(*_parse_header(data[:start], name))
        log._end = start
        try:
            for offset, mark, payload in _records(data, start):
                log._restore(offset, mark, payload)
                log._end = offset + _FRAME.size + len(payload)
        except (ValueError, IndexError, struct.error) as error:
            raise InputError(f"{name} is damaged at byte {log._end}: {error}") from error
        log._file = io.BytesIO(data[: log._end])
        return log

    def to_bytes(self) -> bytes:
        self._file.seek(0)
        return self._file.read()[: self._end]

    def pack(self, obs: Obs) -> bytes:
        parts = leaves(obs)
        arrays = (np.asarray(parts[key], dtype) for key, (_, dtype) in self._layout.items())
        return self._compressor.compress(b"".join(array.tobytes() for array in arrays))

    def unpack(self, packed: bytes) -> Obs:
        return take(self.from_rows(self.unpack_bytes([packed])), 0)

    def unpack_bytes(self, packed: list[bytes]) -> np.ndarray:
        """One row of bytes for each packed observation."""
        rows = np.empty((len(packed), self.obs_bytes), np.uint8)
        try:
            for row, data in zip(rows, packed, strict=True):
                if self._decompressor.stream_reader(data).readinto(row.data) != self.obs_bytes:
                    raise zstandard.ZstdError("too short")
        except zstandard.ZstdError as error:
            raise InputError(f"the advice holds a damaged observation: {error}") from error
        return rows

    def from_rows(self, rows: np.ndarray) -> Obs:
        """Rows of bytes as a batch of observations."""
        parts, start = {}, 0
        for key, (shape, dtype) in self._layout.items():
            end = start + math.prod(shape) * dtype.itemsize
            parts[key] = np.ascontiguousarray(rows[:, start:end]).view(dtype).reshape(-1, *shape)
            start = end
        return from_leaves(parts)

    def write_question(self, question: Answer) -> Answer:
        name = question.teacher.encode()
        head = _QUESTION.pack(question.step, question.env, question.cost, len(name))
        question.offset = self._append_record(question.action, head + name + question.packed_obs)
        self._keep(question)
        return question

    def write_answer(self, question: Answer, action: int | None) -> None:
        """Fill in a question's answer. None withdraws it: the teacher gave no action."""
        question.action = _VOID if action is None else action
        self._file.seek(question.offset + 8)
        self._file.write(struct.pack("<i", question.action))
        if action is not None:
            self.answers.append(question)
        # A slow teacher is a dear one, and each of its answers then survives a power cut too.
        if time.monotonic() - self._synced > SYNC_SECONDS:
            self.sync()

    def write_outcome(self, answer: Answer, outcome: Outcome) -> None:
        head = _OUTCOME.pack(answer.number, outcome.reward, outcome.terminated, outcome.truncated)
        self._append_record(_IS_OUTCOME, head + outcome.packed_obs)
        answer.outcome = outcome

    def extend(self, other: "AdviceLog") -> None:
        """Copy another log of the same spaces, charges and all."""
        for question in other.questions:
            copy = self.write_question(replace(question, outcome=None))
            if question.outcome is not None:
                self.write_outcome(copy, question.outcome)

    def episodes(self) -> list[list[Answer]]:
        """The answers whose outcome is known, as runs of consecutive steps."""
        runs: list[list[Answer]] = []
        latest: dict[int, list[Answer]] = {}
        for answer in self.answers:
            if answer.outcome is None:
                continue
            last = latest[answer.env][-1].outcome if answer.env in latest else None
            if (
                not last
                or last.terminated
                or last.truncated
                or last.packed_obs != answer.packed_obs
            ):
                runs.append([])
                latest[answer.env] = runs[-1]
            latest[answer.env].append(answer)
        return runs

    def sync(self) -> None:
        if self.path is not None:
            os.fsync(self._file.fileno())
        self._synced = time.monotonic()

    def close(self) -> None:
        self.sync()
        self._file.close()

    def _keep(self, question: Answer) -> None:
        question.number = len(self.questions)
        self.questions.append(question)
        if question.action >= 0:
            self.answers.append(question)

    def _restore(self, offset: int, mark: int, payload: bytes) -> None:
        if mark == _IS_OUTCOME:
            number, reward, terminated, truncated = _OUTCOME.unpack_from(payload)
            outcome = Outcome(reward, terminated, truncated, payload[_OUTCOME.size :])
            self.questions[number].outcome = outcome
            return
        if not _VOID <= mark < self.action_space.n:  # type: ignore[attr-defined]
            raise ValueError(f"{mark} is no action")
        step, env, cost, length = _QUESTION.unpack_from(payload)
        split = _QUESTION.size + length
        teacher = payload[_QUESTION.size : split].decode()
        self._keep(Answer(teacher, step, env, cost, payload[split:], mark, offset=offset))

    def _append_record(self, mark: int, payload: bytes) -> int:
        return self._append(_FRAME.pack(len(payload), zlib.crc32(payload), mark) + payload)

    def _append(self, data: bytes) -> int:
        start, written = self._end, 0
        self._file.seek(start)
        try:
            while written < len(data):
                written += self._file.write(data[written:])
        except OSError:
            self._file.truncate(start)
            raise
        self._end += written
        return start


def _parse_header(line: bytes, name: object) -> tuple[spaces.Space, spaces.Space]:
    try:
        header = json.loads(line)
        check_format(header, KIND, VERSION, name)
        return space_from_data(header["observation_space"]), space_from_data(header["action_space"])
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, MemoryError) as error:
        raise InputError(f"{name} is not an advice log, or is truncated") from error


def _records(data: bytes, offset: int) -> Iterator[tuple[int, int, bytes]]:
    """Whole records. A torn last one holds no answer, since its question was never asked."""
    while offset + _FRAME.size <= len(data):
        length, crc, mark = _FRAME.unpack_from(data, offset)
        start = offset + _FRAME.size
        payload = data[start : start + length]
        if length == 0 and not data[offset:].strip(b"\0"):
            return  # a power cut can leave zeros
        if len(payload) < length and _is_torn(payload):
            return
        if len(payload) < length or zlib.crc32(payload) != crc:
            raise ValueError("a record fails its checksum")
        yield offset, mark, payload
        offset = start + length


def _is_torn(rest: bytes) -> bool:
    """Tell a write cut short from a damaged length, after which whole records would follow."""
    return rest.count(zstandard.FRAME_HEADER) <= 1
