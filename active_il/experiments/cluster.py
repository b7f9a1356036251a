"""Runs on a Ray cluster with no shared disk: inputs travel out, and folders stream back."""

import importlib.util
import logging
import os
import sys
import tempfile
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor, wait
from dataclasses import replace
from pathlib import Path
from typing import Any

from active_il.errors import InputError
from active_il.experiments.config import Config
from active_il.experiments.folder import RunFolder
from active_il.experiments.sweep import WorkerDied, finish_here
from active_il.storage.archive import atomic_write
from active_il.teachers.locate import is_file_spec, locate

SEND_SECONDS = 2.0
Files = dict[str, bytes]


class RayWorkers:
    def __init__(self, address: str, jobs: int | None) -> None:
        os.environ.setdefault("RAY_USAGE_STATS_ENABLED", "0")
        try:
            import ray
        except ImportError as error:
            raise InputError("--ray needs the `ray` extra; install it") from error
        try:
            ray.init(address=address, log_to_driver=False, logging_level=logging.ERROR)
        except (ConnectionError, ValueError, RuntimeError, ray.exceptions.RayError) as error:
            raise InputError(f"cannot reach a Ray cluster at {address}: {error}") from error
        self._ray: Any = ray
        self.size = jobs or max(int(ray.cluster_resources().get("CPU", 1)), 1)
        # Retries are ours, so that each starts from the newest copy of the folder.
        self._task: Any = ray.remote(num_cpus=1, max_retries=0)(_run_remotely)

    def finish(self, config: Config) -> str | None:
        assert config.out is not None
        folder, errors = RunFolder(config.out), self._ray.exceptions
        inputs, stand_ins = _inputs(config)
        task = self._task.options(num_gpus=int(config.device.startswith("cuda")))
        problem = None
        with folder.locked():
            try:
                for message in task.remote(config, inputs, stand_ins, _changed(folder.path, {})):
                    files, problem = self._ray.get(message)
                    _write(folder.path, {Path(name).name: data for name, data in files.items()})
            except errors.RayTaskError as error:
                return f"{type(error.cause).__name__}: {error.cause}"
            except errors.RayError as error:
                raise WorkerDied from error
        return problem

    def close(self) -> None:
        self._ray.shutdown()


def _inputs(config: Config) -> tuple[Files, dict[str, str]]:
    """The files that a run reads, and which of them stands in for each path in its config."""
    files: Files = {}
    stand_ins = {}
    for i, spec in enumerate(config.teacher):
        if is_file_spec(spec):
            model, statistics = locate(spec)
            stand_ins[spec] = f"teacher{i}/model.zip"
            files[stand_ins[spec]] = model.read_bytes()
            if statistics is not None:
                files[f"teacher{i}/vecnormalize.pkl"] = statistics.read_bytes()
    if config.advice:
        from active_il.teachers.seating import read_advice

        for i, (spec, log) in enumerate(read_advice(config.advice)):
            stand_ins[spec] = f"advice{i}.log"
            files[stand_ins[spec]] = log.to_bytes()
    for spec in (config.task, *config.teacher):
        files |= _own_modules(spec.partition(":")[0].partition(".")[0]) if ":" in spec else {}
    return files, stand_ins


def _own_modules(name: str) -> Files:
    """The source of a module or package that lies in the working folder, so is not installed."""
    found = importlib.util.find_spec(name) if name.isidentifier() else None
    origin = Path(found.origin) if found and found.origin else None
    if origin == Path.cwd() / f"{name}.py":
        return {f"{name}.py": origin.read_bytes()}
    if origin == Path.cwd() / name / "__init__.py":
        return {str(file): file.read_bytes() for file in Path(name).rglob("*.py")}
    return {}


def _run_remotely(
    config: Config, inputs: Files, stand_ins: dict[str, str], earlier: Files
) -> Iterator[tuple[Files, str | None]]:
    """Yields the files that have changed, so that a lost node costs seconds of advice at most."""
    with tempfile.TemporaryDirectory() as scratch, ThreadPoolExecutor(1) as thread:
        root, folder = Path(scratch), Path(scratch) / ".run"
        _write(root, inputs)
        _write(folder, earlier)
        sent: dict[str, int] = {}
        paths = {spec: str(root / name) for spec, name in stand_ins.items()}
        sys.path.append(scratch)
        try:
            running = thread.submit(finish_here, replace(config, out=str(folder)), paths)
            while not wait([running], SEND_SECONDS).done:
                yield _changed(folder, sent), None
            yield _changed(folder, {}), running.result()
        finally:
            sys.path.remove(scratch)


def _changed(folder: Path, sent: dict[str, int]) -> Files:
    """The files written since `sent`, in a safe order for writing them elsewhere.

    They are read in the opposite order, so the log is never behind the checkpoint, and a summary
    never comes without its model.
    """
    rank = {"config.toml": 0, "advice.log": 1, "summary.json": 3}
    files = {}
    for file in sorted(folder.glob("[!.]*"), key=lambda f: rank.get(f.name, 2), reverse=True):
        if file.is_file() and sent.get(file.name) != (stamp := file.stat().st_mtime_ns):
            sent[file.name], files[file.name] = stamp, file.read_bytes()
    return dict(reversed(files.items()))


def _write(folder: Path, files: Files) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / name) as file:
            file.write(data)
