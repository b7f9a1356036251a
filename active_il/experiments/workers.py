"""What a sweep needs of a worker, and the workers that are processes on this machine."""

import multiprocessing
import os
import signal
import sys
import threading
import time
import warnings
from contextlib import suppress
from multiprocessing.connection import Connection
from typing import Any, Protocol

from active_il.errors import InputError, TeacherError
from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder
from active_il.experiments.host import HERE, Host
from active_il.experiments.trust import named_code
from active_il.signals import STOP_SIGNALS, deferred_signals, interruptible

POLL_SECONDS = 0.2
GRACE_SECONDS = 60.0  # for a checkpoint, after which a worker that was told to stop just goes
ECHO_SECONDS = 2.0
_starting = threading.Lock()


class WorkerDied(Exception):
    """The process that had a run is gone, or was stopped. The run itself may be sound."""


class Worker(Protocol):
    def finish(self, config: Config, stopping: threading.Event) -> str | None:
        """Bring the run in `config.out` to its end. Returns what went wrong, if anything did."""

    def close(self) -> None: ...


def finish_here(config: Config, host: Host = HERE) -> str | None:
    """Start or resume a run in this process. Returns what went wrong, if anything did."""
    from active_il.experiments.run import resume, run

    assert config.out is not None
    folder = RunFolder(config.out)
    try:
        if folder.config.exists():
            # The sweep has checked that these are the same teachers, though perhaps moved.
            moved = folder.read_config().teacher != config.teacher
            changes: dict[str, Any] = {"teacher": config.teacher} if moved else {}
            resume(config.out, host=host, trust=named_code(config), **changes)
        else:
            run(config, host=host, optional=config.learner)
    except (InputError, TeacherError) as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def count_cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalWorker:
    """A process that lasts from run to run, so that it imports once. Its death takes one run."""

    def __init__(self, threads: int) -> None:
        self.threads = threads
        self._process: Any = None

    def finish(self, config: Config, stopping: threading.Event) -> str | None:
        if self._process is None:
            self._start()
        with suppress(EOFError, ConnectionError):
            self._jobs.send(config)
            while not stopping.is_set():
                if self._jobs.poll(POLL_SECONDS):
                    return self._jobs.recv()
        self.close()
        raise WorkerDied

    def close(self) -> None:
        if self._process is not None:
            self._lifeline.close()
            self._process.join()
            self._jobs.close()
            self._process = None

    def _start(self) -> None:
        context = multiprocessing.get_context("spawn")
        self._jobs, jobs = context.Pipe()
        lifeline, self._lifeline = context.Pipe(duplex=False)
        with _starting, jobs, lifeline:
            # A new Python otherwise starts with the working folder on its path.
            added = "PYTHONSAFEPATH" not in os.environ
            os.environ.setdefault("PYTHONSAFEPATH", "1")
            try:
                process = context.Process(target=_serve, args=(jobs, lifeline, self.threads, added))
                process.start()
            finally:
                if added:
                    del os.environ["PYTHONSAFEPATH"]
        self._process = process


def _serve(jobs: Connection, lifeline: Connection, threads: int, safe_path_added: bool) -> None:
    if safe_path_added:
        del os.environ["PYTHONSAFEPATH"]
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, str(threads))
    warnings.formatwarning = lambda message, *_, **__: f"warning: {message}\n"
    signal.signal(signal.SIGTERM, signal.SIG_DFL)
    with suppress(KeyboardInterrupt, EOFError, ConnectionError), deferred_signals():
        _ignore_echoes()
        threading.Thread(target=_stop_with, args=(lifeline,), daemon=True).start()
        while True:
            with interruptible():
                config = jobs.recv()
            jobs.send(finish_here(config))
    for number in STOP_SIGNALS:
        signal.signal(number, signal.SIG_IGN)


def _ignore_echoes() -> None:
    """One Ctrl-C comes twice, from the terminal and from the sweep, but is no second request."""
    handler: Any = signal.getsignal(signal.SIGTERM)
    first: list[float] = []

    def once(number: int, frame: Any) -> None:
        first.append(time.monotonic())
        if len(first) == 1 or first[-1] - first[0] > ECHO_SECONDS:
            handler(number, frame)

    for number in STOP_SIGNALS:
        if signal.getsignal(number) is handler:
            signal.signal(number, once)


def _stop_with(lifeline: Connection) -> None:
    """When the sweep stops or is killed, leave a checkpoint and go."""
    with suppress(EOFError, OSError):
        lifeline.recv()
    if sys.platform == "win32":  # where os.kill ends a process on the spot
        signal.raise_signal(signal.SIGTERM)
    else:  # this also ends a wait for a teacher
        os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(GRACE_SECONDS)
    os._exit(1)
