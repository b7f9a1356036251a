"""The bytes of an advice log, as docs/formats.md lays them out.

Each record has a marker and a checksum of its own, so a reader steps over a damaged one.
"""

import json
import struct
import zlib
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.advice.records import Outcome, Query, Status
from active_il.envs.observations import space_from_data, space_to_data
from active_il.errors import InputError
from active_il.storage.archive import check_format

KIND, VERSION = "advice", 2
MARKER = b"\xa1\x1d\xf1\xce"
HEADER, QUESTION, ANSWER, NOTE, OUTCOME = b"HQANO"

_FRAME = struct.Struct("<4sBII")  # marker, kind, payload length, CRC-32
_ANSWER = struct.Struct("<qBd")  # number, status, seconds; then the action
_OUTCOME = struct.Struct("<qd??")  # number, reward, terminated, truncated; then the observation
_STATUSES = tuple(Status)
_ASKED = ("teacher", "identity", "step", "env", "cost", "reason", "masked", "inherited")
_NOTED = ("error", "scores")


@dataclass
class Contents:
    """:param end: where the last whole record ends"""

    observation_space: spaces.Space
    action_space: spaces.Space
    version: int
    queries: list[Query] = field(default_factory=list)
    end: int = 0
    damaged_bytes: int = 0


def encode_header(observation_space: spaces.Space, action_space: spaces.Space) -> bytes:
    """The header stands twice, since nothing can be read without it."""
    both = {"observation_space": observation_space, "action_space": action_space}
    header = {"format": KIND, "version": VERSION} | {k: space_to_data(v) for k, v in both.items()}
    line = json.dumps(header).encode() + b"\n"
    return line + _frame(HEADER, line)


def encode_question(query: Query) -> bytes:
    facts = {name: getattr(query, name) for name in ("number", *_ASKED)}
    facts["student_action"] = np.asarray(query.student_action).tolist()
    return _frame(QUESTION, json.dumps(facts).encode() + b"\n" + query.packed_obs)


def encode_answer(query: Query, space: spaces.Space) -> bytes:
    """Always of one length, so that an answer can take the place of the blank written ahead."""
    action = np.full(space.shape or (), 0 if query.action is None else query.action, _dtype(space))
    head = _ANSWER.pack(query.number, _STATUSES.index(query.status), query.seconds)
    return _frame(ANSWER, head + action.tobytes())


def encode_note(query: Query) -> bytes:
    facts = {name: value for name in _NOTED if (value := getattr(query, name)) is not None}
    return _frame(NOTE, json.dumps(facts | {"number": query.number}).encode()) if facts else b""


def encode_outcome(query: Query) -> bytes:
    if (outcome := query.outcome) is None:
        return b""
    head = _OUTCOME.pack(query.number, outcome.reward, outcome.terminated, outcome.truncated)
    return _frame(OUTCOME, head + outcome.packed_obs)


def decode_header(data: bytes, name: object) -> Contents:
    """The spaces and the version, from the checksummed copy or else from the first line."""
    line = data[: data.find(b"\n") + 1]
    _, kind, copy = next(_records(data), (0, None, b""))
    try:
        header = json.loads(copy if kind == HEADER else line)
        version = check_format(header, KIND, VERSION, name)
        both = [space_from_data(header[key]) for key in ("observation_space", "action_space")]
    except InputError:
        raise
    except (ValueError, KeyError, TypeError, MemoryError, RecursionError) as error:
        raise InputError(f"{name} is not an advice log, or is truncated") from error
    return Contents(both[0], both[1], version, end=len(copy if kind == HEADER else line))


def decode_records(data: bytes, contents: Contents) -> None:
    """Fill `contents`. A question whose record is gone stays as a lost one, so it still counts."""
    for offset, kind, payload in _records(data):
        contents.damaged_bytes += abs(offset - contents.end)
        contents.end = offset + _FRAME.size + len(payload)
        try:
            _restore(contents, offset, kind, payload)
        except ValueError, LookupError, TypeError, struct.error:
            contents.damaged_bytes += len(payload)
    contents.damaged_bytes += len(data) - contents.end


def _restore(contents: Contents, offset: int, kind: int, payload: bytes) -> None:
    queries, space = contents.queries, contents.action_space

    def numbered(number: int) -> Query:
        if not 0 <= number < len(queries) + contents.damaged_bytes + 1:
            raise IndexError(number)
        queries.extend(Query(status=Status.LOST, number=n) for n in range(len(queries), number + 1))
        return queries[number]

    if kind == QUESTION:
        line, _, packed = payload.partition(b"\n")
        facts = json.loads(line)
        query = Query(packed_obs=packed, **{name: facts[name] for name in _ASKED})
        if facts["student_action"] is not None:
            query.student_action = _action(facts["student_action"], space)
        query.number = numbered(facts["number"]).number
        queries[query.number] = query
    elif kind == ANSWER:
        number, status, seconds = _ANSWER.unpack_from(payload)
        if (query := numbered(number)).status != Status.LOST:
            if _STATUSES[status] == Status.ANSWERED:
                query.action = _action(
                    np.frombuffer(payload, _dtype(space), -1, _ANSWER.size), space
                )
            query.status, query.seconds, query.slot = _STATUSES[status], seconds, offset
    elif kind == NOTE:
        facts = json.loads(payload)
        query = numbered(facts["number"])
        query.error, query.scores = (facts.get(name) for name in _NOTED)
    elif kind == OUTCOME:
        number, reward, terminated, truncated = _OUTCOME.unpack_from(payload)
        numbered(number).outcome = Outcome(reward, terminated, truncated, payload[_OUTCOME.size :])


def _action(stored: Any, space: spaces.Space) -> Any:
    if not isinstance(space, spaces.Discrete):
        return np.array(stored, space.dtype).reshape(space.shape or ())
    action = int(stored[0] if isinstance(stored, np.ndarray) else stored)
    if not space.start <= action < space.start + space.n:
        raise ValueError(f"{action} is no action")
    return action


def _dtype(space: spaces.Space) -> str:
    return "<i8" if isinstance(space, spaces.Discrete) else "<f8"


def _frame(kind: int, payload: bytes) -> bytes:
    return _FRAME.pack(MARKER, kind, len(payload), zlib.crc32(payload, kind)) + payload


def _records(data: bytes) -> Iterator[tuple[int, int, bytes]]:
    """The offset, kind and payload of each record whose checksum holds."""
    offset = data.find(MARKER)
    while offset >= 0:
        onward = offset + 1
        with suppress(struct.error):
            _, kind, length, checksum = _FRAME.unpack_from(data, offset)
            end = offset + _FRAME.size + length
            payload = data[end - length : end] if end <= len(data) else b""
            if payload and zlib.crc32(payload, kind) == checksum:
                yield offset, kind, payload
                onward = end
        offset = data.find(MARKER, onward)
