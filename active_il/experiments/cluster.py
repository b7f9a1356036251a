"""Runs on a Ray cluster with no shared disk: inputs travel out, and the folder comes back.

The driver has each write to the advice log on its own disk before the run goes on. So a lost node
takes with it no answer, and no record of a call.
"""

import logging
import math
import os
import queue
import tempfile
import threading
from contextlib import chdir, suppress
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any

from active_il.errors import InputError
from active_il.experiments.config import LINEAR_METHODS, Config
from active_il.experiments.folder import RunFolder
from active_il.experiments.host import Host
from active_il.experiments.shipping import Files, changed_files, inputs_of, write_files
from active_il.experiments.trust import signed
from active_il.experiments.workers import POLL_SECONDS, WorkerDied, finish_here

SEND_SECONDS = 2.0


@dataclass
class _Parcel:
    """What a worker sends home: whole files, and then writes to the advice log."""

    files: Files
    writes: list[tuple[int, bytes]] = field(default_factory=list)
    ended: bool = False
    problem: str | None = None


class Cluster:
    def __init__(self, address: str) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError as error:
            raise InputError("--ray needs the `ray` extra; install it") from error
        try:
            # Ray puts the driver's working folder on its workers' import path.
            with chdir(Path(__file__).parent.parent / "teachers" / "bundled"):
                ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot reach a Ray cluster at {address}: {error}") from error
        self._ray: Any = ray
        resources = ray.cluster_resources()
        self.cores, self.gpus = max(int(resources.get("CPU", 1)), 1), int(resources.get("GPU", 0))

    def worker(self, size: int) -> RayWorker:
        """One of `size`, which share the cluster's GPUs evenly."""
        return RayWorker(self._ray, gpu_share(self.gpus, size))

    def close(self) -> None:
        self._ray.shutdown()


def gpu_share(gpus: int, workers: int) -> float:
    """What each worker reserves, rounded down to Ray's unit so that the shares fit."""
    return math.floor(1e4 / math.ceil(workers / gpus)) / 1e4 if gpus else 0.0


def placement(config: Config, share: float) -> tuple[float, str]:
    """The GPUs that a run reserves, and its device. Ray shows a worker only the GPU it has."""
    if config.method in LINEAR_METHODS or config.device == "cpu":
        return 0.0, "cpu"
    if config.device == "auto":
        return share, "cuda" if share else "cpu"
    if config.device.startswith("cuda"):
        return share or 1.0, "cuda"  # a cluster that scales may get a GPU yet
    return 0.0, config.device


class RayWorker:
    """An actor that lasts from run to run. Retries are ours, from the newest copy of the folder."""

    def __init__(self, ray: Any, share: float) -> None:
        self._ray, self._share = ray, share
        self._actor: Any = None
        self._gpus = 0.0

    def finish(self, config: Config, stopping: threading.Event) -> str | None:
        assert config.out is not None
        folder, errors = RunFolder(config.out), self._ray.exceptions
        inputs, stand_ins = inputs_of(config)
        gpus, device = placement(config, self._share)
        if self._actor is None or gpus != self._gpus:
            self.close()
            self._actor = self._ray.remote(num_cpus=1, num_gpus=gpus)(_Runner).remote()
            self._gpus = gpus
        with folder.locked():
            earlier, host = changed_files(folder.path, {}), Host(stand_ins, device)
            try:
                reply = self._actor.start.remote(signed(config), host, inputs, earlier)
                while not (parcel := self._receive(reply, stopping, folder)).ended:
                    reply = self._actor.carry_on.remote()
            except BaseException as error:
                self.close()
                if isinstance(error, errors.RayTaskError):
                    return f"{type(error.cause).__name__}: {error.cause}"
                if isinstance(error, errors.RayError):
                    raise WorkerDied from error
                raise
        return parcel.problem

    def close(self) -> None:
        if self._actor is not None:
            with suppress(self._ray.exceptions.RayError, ConnectionError):
                self._ray.kill(self._actor)
            self._actor = None

    def _receive(self, reply: Any, stopping: threading.Event, folder: RunFolder) -> _Parcel:
        while not self._ray.wait([reply], timeout=POLL_SECONDS)[0]:
            if stopping.is_set():
                raise WorkerDied
        parcel: _Parcel = self._ray.get(reply)
        write_files(folder.path, {Path(name).name: data for name, data in parcel.files.items()})
        if folder.summary.name in parcel.files:
            folder.progress.unlink(missing_ok=True)
        for offset, data in parcel.writes:
            with folder.advice.open("r+b") as log:
                log.seek(offset)
                log.write(data)
        if stopping.is_set() and not parcel.ended:
            raise WorkerDied
        return parcel


class _Runner:
    """Lives on a node. The run has a thread, and each call returns what is new in its folder."""

    def start(self, config: Config, host: Host, inputs: Files, earlier: Files) -> _Parcel:
        self._scratch = tempfile.TemporaryDirectory()
        root = Path(self._scratch.name)
        self._folder = RunFolder(root / ".run")
        write_files(root, inputs)
        write_files(self._folder.path, earlier)
        os.chdir(root)  # where the user's own modules now lie
        self._sent: dict[str, int] = {}
        changed_files(self._folder.path, self._sent)
        self._has_log = self._waiting = False
        self._news: queue.SimpleQueue[_Parcel] = queue.SimpleQueue()
        self._delivered = threading.Semaphore(0)
        files = {spec: str(root / name) for spec, name in host.files.items()}
        host = replace(host, files=files, mirror=self._mirror)
        config = replace(config, out=str(self._folder.path))
        threading.Thread(target=self._run, args=(config, host), daemon=True).start()
        return self.carry_on()

    def carry_on(self) -> _Parcel:
        """Being called again shows that the last parcel has arrived."""
        if self._waiting:
            self._delivered.release()
        try:
            parcel = self._news.get(timeout=SEND_SECONDS)
        except queue.Empty:
            parcel = _Parcel({})
        self._waiting = bool(parcel.writes)
        # The log goes whole only while it is still: once at first, and at the end.
        whole_log = parcel.ended or (self._waiting and not self._has_log)
        self._has_log |= whole_log
        folder = self._folder
        held_back = {folder.advice.name} if not whole_log else set()
        held_back |= {folder.summary.name} if not parcel.ended else set()
        parcel.files = changed_files(folder.path, self._sent, held_back)
        if parcel.ended:
            os.chdir(tempfile.gettempdir())
            self._scratch.cleanup()
        return parcel

    def _run(self, config: Config, host: Host) -> None:
        problem: str | None = "the run was ended from within"
        try:
            problem = finish_here(config, host)
        finally:
            self._news.put(_Parcel({}, ended=True, problem=problem))

    def _mirror(self, offset: int, data: bytes) -> None:
        self._news.put(_Parcel({}, [(offset, data)]))
        self._delivered.acquire()
