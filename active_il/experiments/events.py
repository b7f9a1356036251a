"""TensorBoard events, written at once and not by a background thread.

So a crash loses no point, and a full disk raises where the run can report it.
"""

import time
from numbers import Real
from pathlib import Path
from typing import Any

from stable_baselines3.common.logger import KVWriter
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import Summary
from tensorboard.summary.writer.record_writer import RecordWriter


class EventWriter(KVWriter):
    """Starts a new event file. TensorBoard drops what earlier ones hold from `first_step` on."""

    def __init__(self, folder: Path, first_step: int) -> None:
        earlier = len(list(folder.glob("events.out.tfevents.*")))
        self._file = (folder / f"events.out.tfevents.{earlier:06d}").open("ab", buffering=0)
        self._records = RecordWriter(self._file)
        self._write(file_version="brain.Event:2")
        self._write(step=first_step, session_log=SessionLog(status=SessionLog.START))

    def write(
        self, key_values: dict[str, Any], key_excluded: dict[str, tuple[str, ...]], step: int = 0
    ) -> None:
        values = [
            Summary.Value(tag=key, simple_value=float(value))
            for key, value in key_values.items()
            if isinstance(value, Real) and "tensorboard" not in (key_excluded[key] or ())
        ]
        self._write(step=step, summary=Summary(value=values))

    def close(self) -> None:
        self._file.close()

    def _write(self, **fields: Any) -> None:
        self._records.write(Event(wall_time=time.time(), **fields).SerializeToString())
