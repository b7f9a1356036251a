"""A log's file: one writer at a time, and appends that are whole or not there."""

import os
import time
from collections.abc import Callable
from pathlib import Path
from typing import IO

from filelock import FileLock, Timeout

from active_il.errors import InputError
from active_il.storage.archive import atomic_write

SYNC_SECONDS = 1.0


class LogFile:
    """Use it between `open` and `close`, which take and release its lock."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.path = Path(path).expanduser().resolve()
        self.lock_path = self.path.with_name(f".{self.path.name}.lock")
        self._lock = FileLock(self.lock_path, timeout=0, thread_local=False)
        # Given the offset and bytes of each write, for those who keep a copy elsewhere.
        self.mirror: Callable[[int, bytes], None] | None = None
        self._stream: IO[bytes]
        self._left_as: tuple[int, int, int] | None = None
        self._synced = time.monotonic()

    def __reduce__(self) -> tuple[type, tuple[Path]]:
        return LogFile, (self.path,)

    def open(self) -> bytes | None:
        """Returns the file's bytes, unless it is as this writer left it."""
        try:
            self.path.parent.mkdir(parents=True, exist_ok=True)
            self._lock.acquire()
        except Timeout as error:
            raise InputError(
                f"another model is writing {self.path}; let it finish, or use another advice_log"
            ) from error
        try:
            if not self.path.exists():
                self.path.touch()
            self._stream = self.path.open("r+b", buffering=0)
        except OSError:
            self._lock.release()
            raise
        return None if self._stamp() == self._left_as else self._stream.read()

    def close(self, *, understood: bool = True) -> None:
        """:param understood: whether the writer has taken in all that the file holds"""
        try:
            with self._stream:
                self.sync()
                self._left_as = self._stamp() if understood else None
        finally:
            self._lock.release()

    def append(self, data: bytes) -> int:
        """Returns where the data starts."""
        start, written = self._stream.seek(0, os.SEEK_END), 0
        try:
            while written < len(data):
                written += self._stream.write(data[written:])
        except OSError:
            self._stream.truncate(start)
            raise
        if self.mirror is not None:
            self.mirror(start, data)
        return start

    def overwrite(self, offset: int, data: bytes) -> None:
        self._stream.seek(offset)
        self._stream.write(data)
        if self.mirror is not None:
            self.mirror(offset, data)
        # A slow teacher is an expensive one, and each of its answers then survives a power cut.
        if time.monotonic() - self._synced > SYNC_SECONDS:
            self.sync()

    def truncate(self, size: int) -> None:
        self._stream.truncate(size)

    def replace(self, data: bytes) -> None:
        self._stream.close()
        try:
            with atomic_write(self.path) as file:
                file.write(data)
        finally:
            self._stream = self.path.open("r+b", buffering=0)

    def sync(self) -> None:
        os.fsync(self._stream.fileno())
        self._synced = time.monotonic()

    def _stamp(self) -> tuple[int, int, int]:
        facts = os.fstat(self._stream.fileno())
        return facts.st_ino, facts.st_size, facts.st_mtime_ns
