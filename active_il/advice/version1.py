"""Reads the records of a version 1 advice log."""

import struct
import zlib

import zstandard
from gymnasium import spaces

from active_il.advice.encoding import Contents
from active_il.advice.records import Outcome, Packer, Query, Status

_FRAME = struct.Struct("<IIi")  # payload length, payload CRC-32, and an action from 0 or a mark
_QUESTION = struct.Struct("<qidH")  # step, environment, cost, length of the teacher's name
_OUTCOME = struct.Struct("<qd??")  # the question's number, reward, terminated, truncated
_MARKS = {-1: Status.PENDING, -2: Status.WITHDRAWN}
_IS_OUTCOME, _INHERITED = -3, -1


def decode_records(data: bytes, contents: Contents) -> None:
    """Fill `contents`, stepping over damaged records."""
    space, queries = contents.action_space, contents.queries
    assert isinstance(space, spaces.Discrete)
    offset = contents.end
    while offset < len(data):
        if (record := _record_at(data, offset, int(space.n))) is None:
            offset += 1
            continue
        if offset > contents.end:
            contents.damaged_bytes += offset - contents.end
            # Outcomes name their questions by position, so a damaged question keeps its place.
            if not _was_outcome(data, contents.end):
                queries.append(Query(status=Status.LOST, number=len(queries)))
        mark, payload = record
        if mark == _IS_OUTCOME:
            number, reward, *ending = _OUTCOME.unpack_from(payload)
            if 0 <= number < len(queries):
                packed = payload[_OUTCOME.size :]
                queries[number].outcome = Outcome(reward, ending[0], ending[1], packed)
        else:
            queries.append(_question(mark, payload, len(queries), space))
        offset = contents.end = offset + _FRAME.size + len(payload)
    contents.damaged_bytes += len(data) - contents.end
    _sort_keys(contents)


def _record_at(data: bytes, offset: int, n_actions: int) -> tuple[int, bytes] | None:
    start = offset + _FRAME.size
    if start > len(data):
        return None
    length, checksum, mark = _FRAME.unpack_from(data, offset)
    if not (_IS_OUTCOME <= mark < n_actions and _QUESTION.size <= length <= len(data) - start):
        return None
    payload = data[start : start + length]
    return (mark, payload) if zlib.crc32(payload) == checksum else None


def _was_outcome(data: bytes, offset: int) -> bool:
    """By its mark or, as that may be what is damaged, by where its observation starts."""
    packed_there = data.startswith(zstandard.FRAME_HEADER, offset + _FRAME.size + _OUTCOME.size)
    return packed_there or _FRAME.unpack_from(data, offset)[2] == _IS_OUTCOME


def _question(mark: int, payload: bytes, number: int, space: spaces.Discrete) -> Query:
    step, env, cost, length = _QUESTION.unpack_from(payload)
    split = _QUESTION.size + length
    return Query(
        payload[_QUESTION.size : split].decode(errors="replace"),
        step=step,
        env=env,
        cost=cost,
        inherited=step == _INHERITED,
        packed_obs=payload[split:],
        status=_MARKS.get(mark, Status.ANSWERED),
        action=mark + int(space.start) if mark >= 0 else None,
        number=number,
    )


def _sort_keys(contents: Contents) -> None:
    """Version 1 packed a Dict in the space's own order."""
    old, new = (Packer(contents.observation_space, sort_keys=flag) for flag in (False, True))
    if list(old.layout) != list(new.layout):
        for query in contents.queries:
            for item in (query, query.outcome):
                if item is not None and item.packed_obs:
                    item.packed_obs = new.pack(old.unpack(item.packed_obs))
