"""`active-il sweep`: maps `run` over a grid, on local processes or on a Ray cluster."""

import multiprocessing
import os
import signal
import sys
import threading
import time
from collections.abc import Iterator, Mapping
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, as_completed
from concurrent.futures.process import BrokenProcessPool
from contextlib import closing
from dataclasses import replace
from pathlib import Path
from typing import Any, Protocol

from active_il.errors import InputError, TeacherError, check_number
from active_il.experiments.config import Config, read_toml
from active_il.experiments.defaults import complete
from active_il.experiments.folder import RunFolder
from active_il.experiments.grid import expand

TRIES = 3


class WorkerDied(Exception):
    """The process that had a run is gone. The run itself may be sound."""


class Workers(Protocol):
    size: int

    def finish(self, config: Config) -> str | None:
        """Bring the run in `config.out` to its end. Returns what went wrong, if anything did."""

    def close(self) -> None: ...


def sweep(
    source: str | Mapping[str, Any],
    out: str | None,
    jobs: int | None = None,
    ray: str | None = None,
) -> tuple[Path, dict[str, str]]:
    """Run what is missing from a sweep file or table. Returns its folder, and each failure."""
    table = read_toml(source) if isinstance(source, str) else source
    check_number("jobs", 1 if jobs is None else jobs, 1, 1024, whole=True)
    stem = Path(source).stem if isinstance(source, str) else "sweep"
    root = Path(out or str(table.get("out") or Path("runs") / stem))
    failures: dict[str, str] = {}
    waiting = dict(_unfinished(expand(table), root, failures))
    if not waiting:
        return root, failures
    workers: Workers
    if ray is None:
        workers = LocalWorkers(min(jobs or _cores(), len(waiting)))
    else:
        from active_il.experiments.cluster import RayWorkers

        workers = RayWorkers(ray, jobs)
    threads = ThreadPoolExecutor(workers.size)
    with closing(workers):
        try:
            names = {threads.submit(_with_retries, workers, c): n for n, c in waiting.items()}
            for count, future in enumerate(as_completed(names), 1):
                if problem := future.result():
                    failures[names[future]] = problem
                state = "failed" if problem else "done"
                print(f"[{count}/{len(names)}] {state}: {names[future]}", file=sys.stderr)
        finally:
            threads.shutdown(wait=False, cancel_futures=True)
    return root, failures


def finish_here(config: Config, stand_ins: Mapping[str, str] | None = None) -> str | None:
    """Start or resume a run in this process. Returns what went wrong, if anything did."""
    from active_il.experiments.run import resume, run

    assert config.out is not None
    try:
        if RunFolder(config.out).config.exists():
            resume(config.out, stand_ins=stand_ins)
        else:
            run(config, stand_ins=stand_ins)
    except (InputError, TeacherError) as error:
        return str(error)
    except Exception as error:
        return f"{type(error).__name__}: {error}"
    return None


def _unfinished(
    configs: dict[str, Config], root: Path, failures: dict[str, str]
) -> Iterator[tuple[str, Config]]:
    finished = 0
    for name, config in configs.items():
        folder = RunFolder(root / name)
        try:
            config = replace(complete(config), out=str(folder.path))
            if folder.config.exists() and folder.read_config().to_mapping() != config.to_mapping():
                raise InputError(f"{folder.path} holds a run with other settings; use a new --out")
        except InputError as error:
            failures[name] = str(error)
            continue
        if folder.summary.exists():
            finished += 1
        else:
            yield name, config
    if finished:
        print(f"{finished} runs were finished already", file=sys.stderr)


def _with_retries(workers: Workers, config: Config) -> str | None:
    for _ in range(TRIES):
        try:
            return workers.finish(config)
        except WorkerDied:
            continue
        except InputError as error:
            return str(error)
    return f"its worker died {TRIES} times; it may have run out of memory"


def _cores() -> int:
    return len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1


class LocalWorkers:
    """One lasting process for each calling thread, so that a death takes no other run with it."""

    def __init__(self, size: int) -> None:
        self.size = size
        self._pools: dict[int, ProcessPoolExecutor] = {}
        self._closed = False

    def finish(self, config: Config) -> str | None:
        thread = threading.get_ident()
        if self._closed:
            return "the sweep was stopped"
        if thread not in self._pools:
            start = multiprocessing.get_context("spawn")
            share = (max(_cores() // self.size, 1),)
            self._pools[thread] = ProcessPoolExecutor(1, start, _start_worker, share)
        try:
            return self._pools[thread].submit(finish_here, config).result()
        except (BrokenProcessPool, KeyboardInterrupt) as error:  # killed, or told to stop
            self._pools.pop(thread).shutdown()
            time.sleep(0.2)  # if the whole sweep was told to stop, let that be noticed
            raise WorkerDied from error

    def close(self) -> None:
        self._closed = True
        for pool in list(self._pools.values()):
            pool.shutdown(cancel_futures=True)


def _start_worker(threads: int) -> None:
    for name in ("OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS"):
        os.environ.setdefault(name, str(threads))
    threading.Thread(target=_follow_parent, daemon=True).start()


def _follow_parent() -> None:
    """If the sweep is killed, leave a checkpoint and go, so that its folders are not held."""
    parent = multiprocessing.parent_process()
    assert parent is not None
    parent.join()
    os.kill(os.getpid(), signal.SIGTERM)
    time.sleep(3)
    os._exit(1)
