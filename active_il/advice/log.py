"""The advice log: every question, answer and outcome, in memory and, if given a path, on disk.

A question is written before the teacher is asked, with a blank that its answer then fills. So a
full disk stops a question before it is paid for, and a process that is killed in the middle of a
call has still counted that call.
"""

import os
import threading
import warnings
import zipfile
from collections import Counter, defaultdict, deque
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from gymnasium import spaces

from active_il.advice import encoding, version1
from active_il.advice.encoding import Contents
from active_il.advice.file import LogFile
from active_il.advice.records import Outcome, Packer, Query, Status
from active_il.errors import InputError
from active_il.storage.archive import with_zip_suffix
from active_il.storage.models import read_model_file

FILE_NAME = "advice.log"
MAX_HEADER_BYTES = 64 * 2**20


class AdviceLog:
    """Threads may write it side by side. `revision` rises whenever `answers` changes, but for
    growing. `charges` counts the calls that were paid for, by identity, name and price."""

    def __init__(
        self,
        observation_space: spaces.Space,
        action_space: spaces.Space,
        path: str | os.PathLike[str] | None = None,
    ) -> None:
        self.observation_space, self.action_space = observation_space, action_space
        self.packer = Packer(observation_space)
        self.queries: list[Query] = []
        self.answers: list[Query] = []
        self.charges: Counter[tuple[str, str, float]] = Counter()
        self.revision = 0
        self.mutex = threading.RLock()
        self.file: LogFile | None = None
        self._writers = 0
        self.attach(path)

    def __getstate__(self) -> dict[str, Any]:
        return vars(self) | {"mutex": None, "_writers": 0}

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, mutex=threading.RLock())

    @classmethod
    def read(cls, source: str | os.PathLike[str]) -> AdviceLog:
        """A copy in memory of the advice in a log file, a saved model or a run folder."""
        path = Path(source).expanduser()
        if path.is_dir():
            return cls._read_folder(path)
        path = with_zip_suffix(path)
        try:
            if zipfile.is_zipfile(path):
                state = read_model_file(path, skip=("weights", "training", "replay"))
                if "advice" not in state:
                    raise InputError(f"{path} was saved without its advice; name the run folder")
                return cls.from_bytes(state["advice"].tobytes(), path)
            with path.open("rb") as stream:
                encoding.decode_header(stream.read(MAX_HEADER_BYTES), path)
            return cls.from_bytes(path.read_bytes(), path)
        except OSError as error:
            raise InputError(f"cannot read advice from {path}: {error.strerror}") from error

    @classmethod
    def _read_folder(cls, folder: Path) -> AdviceLog:
        """The log, with whatever it has lost that the folder's model still holds."""
        logs, errors = [], []
        for name in (
            FILE_NAME,
            "model.zip" if (folder / "model.zip").exists() else "checkpoint.zip",
        ):
            try:
                logs.append(cls.read(folder / name))
            except InputError as error:
                errors.append(error)
        if not logs:
            raise errors[0]
        for other in logs[1:]:
            logs[0].merge(other)
        return logs[0]

    @classmethod
    def from_bytes(cls, data: bytes, name: object) -> AdviceLog:
        contents = _decode(data, name)
        log = cls(contents.observation_space, contents.action_space)
        log._merge(contents.queries)
        return log

    def to_bytes(self) -> bytes:
        with self.mutex:
            parts = [encoding.encode_header(self.observation_space, self.action_space)]
            return b"".join(parts + [b"".join(self._encode(query)) for query in self.queries])

    @property
    def path(self) -> Path | None:
        return None if self.file is None else self.file.path

    def attach(self, path: str | os.PathLike[str] | None) -> None:
        """Keep the log in this file from now on. Each gains whatever only the other holds."""
        with self.mutex:
            earlier, self.file = self.file, None if path is None else LogFile(path)
            if earlier is not None and self._writers:
                earlier.close()
            try:
                self._open()
            except BaseException:
                self.file = None
                raise
            if self.file is not None and not self._writers:
                self.file.close()

    @contextmanager
    def writing(self) -> Iterator[None]:
        """Keep other writers out, after taking in what they have written."""
        with self.mutex:
            if not self._writers:
                self._open()
            self._writers += 1
        try:
            yield
        finally:
            with self.mutex:
                self._writers -= 1
                if self.file is not None and not self._writers:
                    self.file.close()

    def add(self, query: Query) -> Query:
        with self.mutex, self.writing():
            query.number = len(self.queries)
            self._write(query)
            self.queries.append(query)
            self._count(query)
        return query

    def merge(self, other: AdviceLog) -> None:
        """Gain what only another copy of this log holds, charges and all."""
        with self.mutex, self.writing():
            ours, self.queries = self.queries, [replace(query) for query in other.queries]
            for query in self._merge(ours):
                self._write(query)

    def settle(self, query: Query, status: Status, action: Any = None, **facts: Any) -> None:
        """Say how a call ended, or correct that. `facts` are `seconds`, `error` and `scores`."""
        with self.mutex:
            corrected, charged = query.status == Status.ANSWERED, query.charged
            query.status, query.action = status, action
            for name, value in facts.items():
                setattr(query, name, value)
            if corrected or charged != query.charged:
                self._recount(answers_changed=corrected or status == Status.ANSWERED)
            elif status == Status.ANSWERED:
                self.answers.append(query)
            with self.writing():
                if corrected:  # written anew, since the outcome followed another action
                    query.outcome = None
                    self._write(query)
                elif self.file is not None and query.slot is not None:
                    answer = encoding.encode_answer(query, self.action_space)
                    self.file.overwrite(query.slot, answer)
                    if note := encoding.encode_note(query):
                        self.file.append(note)

    def add_outcome(
        self, query: Query, reward: float, terminated: bool, truncated: bool, next_obs: Any
    ) -> None:
        """Note what followed when the answer was carried out."""
        packed = self.packer.pack(next_obs)
        with self.mutex, self.writing():
            query.outcome = Outcome(float(reward), bool(terminated), bool(truncated), packed)
            if self.file is not None:
                self.file.append(encoding.encode_outcome(query))

    def sync(self) -> None:
        """Make what has been written survive a power cut."""
        with self.mutex:
            if self.file is not None and self._writers:
                self.file.sync()

    def episodes(self) -> list[list[Query]]:
        """The answers whose outcome is known, as runs of consecutive steps."""
        runs: list[list[Query]] = []
        latest: dict[int, list[Query]] = {}
        for answer in (answer for answer in self.answers if answer.outcome):
            last = latest[answer.env][-1].outcome if answer.env in latest else None
            ended = last is None or last.terminated or last.truncated
            if ended or (last and last.packed_obs != answer.packed_obs):
                runs.append([])
                latest[answer.env] = runs[-1]
            latest[answer.env].append(answer)
        return runs

    def _open(self) -> None:
        if self.file is None or (data := self.file.open()) is None:
            return
        try:
            self._take_in(self.file, data)
        except BaseException:
            self.file.close(understood=False)
            raise

    def _take_in(self, file: LogFile, data: bytes) -> None:
        header = encoding.encode_header(self.observation_space, self.action_space)
        if header.startswith(data):  # new, or cut off before its first question
            file.append(header[len(data) :])
            data = header
        contents = _decode(data, file.path)
        layout = Packer(contents.observation_space).layout
        if (layout, contents.action_space) != (self.packer.layout, self.action_space):
            raise InputError(f"{file.path} holds advice for another environment; use a new path")
        if contents.version < encoding.VERSION:
            file.replace(header + b"".join(b"".join(self._encode(q)) for q in contents.queries))
            contents = _decode(file.path.read_bytes(), file.path)
        elif contents.end < len(data):
            file.truncate(contents.end)
        for query in self._merge(contents.queries):
            self._write(query)

    def _merge(self, stored: list[Query]) -> list[Query]:
        """Become the union with `stored`, in its order. Returns the queries that it lacks."""
        merged, missing = list(stored), []
        twins: dict[tuple[Any, ...], deque[Query]] = defaultdict(deque)
        for query in stored if self.queries else ():
            twins[_key(query)].append(query)
        for own in self.queries:
            if found := twins[_key(own)]:
                twin = found.popleft()
                own.number, own.slot = twin.number, twin.slot
                if twin.status == Status.ANSWERED or own.status == Status.PENDING:
                    own.status, own.action, own.seconds = twin.status, twin.action, twin.seconds
                own.outcome = own.outcome or twin.outcome
                if (own.status, own.outcome) != (twin.status, twin.outcome) or own.slot is None:
                    missing.append(own)
            else:
                if not (own.number < len(merged) and _is_gap(merged[own.number])):
                    own.number = len(merged)
                    merged.append(own)
                missing.append(own)
            merged[own.number] = own
        self.queries = merged
        self._recount(answers_changed=True)
        return missing

    def _recount(self, *, answers_changed: bool) -> None:
        self.answers, self.charges = self.answers if not answers_changed else [], Counter()
        for query in self.queries:
            self._count(query, answer=answers_changed)
        self.revision += answers_changed

    def _count(self, query: Query, *, answer: bool = True) -> None:
        query.packer = self.packer
        if query.charged:
            self.charges[query.identity, query.teacher, query.cost] += 1
        if answer and query.status == Status.ANSWERED:
            self.answers.append(query)

    def _write(self, query: Query) -> None:
        if self.file is not None:
            parts = self._encode(query)
            query.slot = self.file.append(b"".join(parts)) + len(parts[0])

    def _encode(self, query: Query) -> tuple[bytes, ...]:
        asked = encoding.encode_question(query), encoding.encode_answer(query, self.action_space)
        return *asked, encoding.encode_note(query), encoding.encode_outcome(query)


def _key(query: Query) -> tuple[Any, ...]:
    return query.teacher, query.step, query.env, query.inherited, query.packed_obs


def _is_gap(query: Query) -> bool:
    """Whether it only holds the place of a damaged record."""
    return query.status == Status.LOST and not query.teacher


def _decode(data: bytes, name: object) -> Contents:
    contents = encoding.decode_header(data, name)
    (version1 if contents.version == 1 else encoding).decode_records(data, contents)
    if contents.damaged_bytes:
        whole = sum(query.status == Status.ANSWERED for query in contents.queries)
        warnings.warn(
            f"{name} is damaged: {contents.damaged_bytes:,} bytes were skipped, "
            f"and {whole:,} answers are whole",
            stacklevel=2,
        )
    return contents
