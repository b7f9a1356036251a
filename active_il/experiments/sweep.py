"""`active-il sweep`: maps `run` over a grid, on local processes or on a Ray cluster."""

import functools
import sys
import threading
import time
from collections import deque
from collections.abc import Callable, Collection, Iterator, Mapping
from concurrent.futures import FIRST_EXCEPTION, ThreadPoolExecutor, wait
from contextlib import ExitStack, closing, suppress
from dataclasses import replace
from pathlib import Path
from typing import Any

from active_il.errors import InputError, check_number
from active_il.experiments.cluster import Cluster
from active_il.experiments.config import Config, read_toml
from active_il.experiments.defaults import complete
from active_il.experiments.fingerprints import fingerprint_of
from active_il.experiments.folder import RunFolder
from active_il.experiments.grid import expand
from active_il.experiments.progress import LINE_SECONDS
from active_il.experiments.stored_config import differences
from active_il.experiments.trust import check_trusted, named_code, written_by_a_run
from active_il.experiments.workers import POLL_SECONDS, LocalWorker, Worker, WorkerDied, count_cores
from active_il.signals import check_signals, deferred_signals

TRIES = 3


def sweep(
    source: str | Mapping[str, Any],
    out: str | None,
    jobs: int | None = None,
    ray: str | None = None,
    trust: Collection[str] = (),
) -> tuple[Path, dict[str, str]]:
    """Run what is missing from a sweep file or table. Returns its folder, and each failure."""
    table = read_toml(source) if isinstance(source, str) else source
    check_number("jobs", 1 if jobs is None else jobs, 1, 1024, whole=True)
    stem = Path(source).stem if isinstance(source, str) else "sweep"
    root = Path(out or str(table.get("out") or Path("runs") / stem)).expanduser()
    configs = expand(table)
    if isinstance(source, str) and written_by_a_run(source, table):
        for config in {tuple(named_code(each)): each for each in configs.values()}.values():
            check_trusted(config, trust, source)
    failures: dict[str, str] = {}
    waiting = deque(_unfinished(configs, root, failures))
    if not waiting:
        return root, failures
    _say(f"Sweep folder: {root}")
    make_worker: Callable[[], Worker]
    with ExitStack() as stack:
        if ray is None:
            size = min(jobs or count_cores(), len(waiting))
            make_worker = functools.partial(LocalWorker, max(count_cores() // size, 1))
        else:
            cluster = stack.enter_context(closing(Cluster(ray)))
            size = min(jobs or cluster.cores, len(waiting))
            make_worker = functools.partial(cluster.worker, size)
        try:
            failures |= _share_out(waiting, make_worker, size)
        except KeyboardInterrupt as stop:
            stop.add_note("Every answer is kept. Run the same command again to carry on.")
            raise
    return root, failures


def _share_out(
    waiting: deque[tuple[str, Config]], make_worker: Callable[[], Worker], size: int
) -> dict[str, str]:
    """Each thread keeps one worker busy. Returns each failure."""
    total, stopping = len(waiting), threading.Event()
    results: dict[str, str | None] = {}

    def work() -> None:
        with closing(make_worker()) as worker, suppress(WorkerDied):
            while waiting:
                try:
                    name, config = waiting.popleft()
                except IndexError:  # another thread took the last
                    return
                results[name] = problem = _with_retries(worker, config, stopping)
                _say(f"[{len(results)}/{total}] {'failed' if problem else 'done'}: {name}")

    with deferred_signals(), ThreadPoolExecutor(size) as threads:
        try:
            busy, said = {threads.submit(work) for _ in range(size)}, time.monotonic()
            while busy:
                ended, busy = wait(busy, POLL_SECONDS, FIRST_EXCEPTION)
                check_signals()
                for thread in ended:
                    thread.result()
                if not sys.stderr.isatty() and time.monotonic() - said >= LINE_SECONDS:
                    said = time.monotonic()
                    _say(f"[{len(results)}/{total}] {len(busy)} under way")
        finally:
            stopping.set()
    return {name: problem for name, problem in results.items() if problem}


def _with_retries(worker: Worker, config: Config, stopping: threading.Event) -> str | None:
    for _ in range(TRIES):
        if stopping.is_set():
            raise WorkerDied
        try:
            return worker.finish(config, stopping)
        except WorkerDied:
            if stopping.wait(2 * POLL_SECONDS):  # the signal may be for the whole sweep
                raise
        except InputError as error:
            return str(error)
    return f"its worker died {TRIES} times; it may have run out of memory"


def _unfinished(
    configs: dict[str, Config], root: Path, failures: dict[str, str]
) -> Iterator[tuple[str, Config]]:
    finished, fingerprint = 0, functools.cache(fingerprint_of)
    for name, config in configs.items():
        folder = RunFolder(root / name)
        try:
            config = replace(complete(config), out=str(folder.path))
            if folder.config.exists():
                _check_same(config, folder, fingerprint)
        except InputError as error:
            failures[name] = str(error)
            continue
        if folder.config.exists() and folder.summary.exists():
            finished += 1
        else:
            yield name, config
    if finished:
        _say(f"{finished} runs were finished already")


def _check_same(config: Config, folder: RunFolder, fingerprint: Callable[[str], str]) -> None:
    """A checkpoint that teaches is known by its content, wherever it now lies."""
    stored = folder.read_config()
    if len(stored.fingerprints) == len(stored.teacher) == len(config.teacher):
        known = stored.fingerprints
        now = (mark and fingerprint(spec) for mark, spec in zip(known, config.teacher, strict=True))
        teachers = zip(stored.teacher, config.teacher, known, now, strict=True)
        specs = []
        for old, new, was, present in teachers:
            if old == new and present and present != was:
                raise InputError(f"{new} has been replaced since {folder.path}; use a new --out")
            specs.append(new if was and present == was else old)
        stored = replace(stored, teacher=tuple(specs))
    if keys := differences(stored, config):
        raise InputError(
            f"{folder.path} holds a run with other settings ({', '.join(keys)}); use a new --out"
        )


def _say(line: str) -> None:
    with suppress(OSError):  # the sweep outlives whoever was reading
        sys.stderr.write(f"{line}\n")
