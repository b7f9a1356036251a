"""A run folder: the names of its files, its lock and its summary."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from active_il.errors import InputError
from active_il.experiments.config import Config, read_toml
from active_il.experiments.stored_config import from_table, to_toml
from active_il.storage.archive import MAX_MANIFEST_BYTES, atomic_write, check_format
from active_il.storage.models import read_model_file

KIND, VERSION = "summary", 1
HEAT_MAPS_KIND, HEAT_MAPS_VERSION = "heat maps", 1
_LOCK = ".lock"


@dataclass
class Summary:
    """The result of a run. The `_to_solve` figures are None if it was not solved."""

    task: str
    method: str
    seed: int
    steps: int = 0
    episodes: int = 0
    queries: int = 0
    query_cost: float = 0.0
    """The total paid."""
    score: float | None = None
    threshold: float | None = None
    solved: bool = False
    steps_to_solve: int | None = None
    episodes_to_solve: int | None = None
    queries_to_solve: int | None = None
    wall_seconds: float = 0.0
    cpu_seconds: float = 0.0
    demonstrations: int | None = None
    curve: list[dict[str, float]] = field(default_factory=list)
    """One point for each full evaluation: steps, episodes, queries and score."""
    queries_by_teacher: dict[str, list[int]] = field(default_factory=dict)
    """Each teacher's queries in 20 equal spans of the run's steps."""
    details: dict[str, Any] = field(default_factory=dict)
    """Figures that only some learners have."""

    def forget_after(self, steps: int) -> None:
        """Drop what was measured on a later model than the one that training goes on from."""
        if self.steps > steps:
            self.curve = [point for point in self.curve if point["steps"] <= steps]
            self.score = self.curve[-1]["score"] if self.curve else None
            if (self.steps_to_solve or 0) > steps:
                self.forget_solved()

    def forget_solved(self) -> None:
        self.solved = False
        self.steps_to_solve = self.episodes_to_solve = self.queries_to_solve = None


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path).expanduser()
        self.config = self.path / "config.toml"
        self.model = self.path / "model.zip"
        self.checkpoint = self.path / "checkpoint.zip"
        self.advice = self.path / "advice.log"
        self.summary = self.path / "summary.json"
        self.progress = self.path / "progress.json"
        self.heat_maps = self.path / "heat_maps.zip"

    @classmethod
    def fresh(cls, stem: str) -> RunFolder:
        """Claim the first free folder of runs/STEM, runs/STEM-2 and so on."""
        stem = "".join(c if c.isalnum() or c in "-_" else "-" for c in stem)
        for number in itertools.count(1):
            path = Path("runs") / (stem if number == 1 else f"{stem}-{number}")
            try:
                path.mkdir(parents=True)
            except FileExistsError:
                continue
            return cls(path)
        raise AssertionError

    def check_unused(self) -> None:
        if self.config.exists():
            raise InputError(
                f"{self.path} already holds a run; choose another --out, "
                f"or carry on with: active-il resume {self.path}"
            )
        # A run killed before its config was in place leaves only these.
        litter = {_LOCK, f".{self.config.name}.partial"}
        if self.path.exists() and (
            not self.path.is_dir() or {file.name for file in self.path.iterdir()} - litter
        ):
            raise InputError(f"{self.path} is not an empty folder; choose another --out")

    @contextmanager
    def locked(self) -> Iterator[None]:
        """Keep other processes out. The system drops the lock if this one is killed."""
        try:
            self.path.mkdir(parents=True, exist_ok=True)
            held = FileLock(self.path / _LOCK, timeout=0).acquire()
        except Timeout as error:
            raise InputError(f"another process is writing {self.path}; let it finish") from error
        except OSError as error:
            raise InputError(f"cannot write {self.path}: {error.strerror}") from error
        with held:
            yield

    @contextmanager
    def claimed(self) -> Iterator[None]:
        """Lock a folder that nothing has used yet."""
        self.check_unused()
        with self.locked():
            self.check_unused()
            yield

    def write_config(self, config: Config) -> None:
        with atomic_write(self.config) as file:
            file.write(to_toml(config).encode())

    def read_config(self) -> Config:
        """It imports nothing that the file names; see `trust` before running it."""
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {self.config.name}")
        return from_table(read_toml(self.config), {"out": str(self.path)})

    def write_summary(self, summary: Summary) -> None:
        _write_summary(self.summary, summary)
        self.progress.unlink(missing_ok=True)

    def read_summary(self) -> Summary:
        return _read_summary(self.summary)

    def write_progress(self, summary: Summary) -> None:
        """Note how far the run has got, which also marks it as unfinished."""
        _write_summary(self.progress, summary)
        self.summary.unlink(missing_ok=True)

    def read_progress(self) -> Summary | None:
        """An unfinished run as far as it got, or None if it has left no figures yet."""
        if self.progress.exists():
            return _read_summary(self.progress)
        return self.read_checkpoint_summary() if self.checkpoint.exists() else None

    def read_checkpoint_summary(self) -> Summary:
        heavy = ("training", "replay", "weights", "advice")
        try:
            return Summary(**read_model_file(self.checkpoint, skip=heavy)["run"])
        except (KeyError, TypeError) as error:
            raise InputError(f"{self.checkpoint} is not a run's checkpoint: {error}") from error


def _write_summary(path: Path, summary: Summary) -> None:
    with atomic_write(path) as file:
        data = {"format": KIND, "version": VERSION} | vars(summary)
        file.write(json.dumps(data, indent=1).encode())


def _read_summary(path: Path) -> Summary:
    try:
        if path.stat().st_size > MAX_MANIFEST_BYTES:
            raise InputError(f"{path} is oversized: over 64 MB")
        data = json.loads(path.read_bytes())
        check_format(data, KIND, VERSION, path)
        return Summary(**{k: v for k, v in data.items() if k not in ("format", "version")})
    except InputError:
        raise
    except (OSError, ValueError, TypeError, RecursionError) as error:
        raise InputError(f"cannot read {path}: {error}") from error
