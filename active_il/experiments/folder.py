"""A run folder: the names of its files, its lock and its summary."""

import itertools
import json
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

from filelock import FileLock, Timeout

from active_il.errors import InputError
from active_il.experiments.config import Config, read_toml
from active_il.storage.archive import MAX_MANIFEST_BYTES, atomic_write, check_format

KIND, VERSION = "summary", 1
HEAT_MAPS_KIND, HEAT_MAPS_VERSION = "heat maps", 1
_LOCK = ".lock"


@dataclass
class Summary:
    """The result of a finished run. The `_to_solve` figures are None if it was not solved."""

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


class RunFolder:
    def __init__(self, path: str | Path) -> None:
        self.path = Path(path)
        self.config = self.path / "config.toml"
        self.model = self.path / "model.zip"
        self.checkpoint = self.path / "checkpoint.zip"
        self.advice = self.path / "advice.log"
        self.summary = self.path / "summary.json"
        self.heat_maps = self.path / "heat_maps.zip"

    @classmethod
    def fresh(cls, stem: str) -> "RunFolder":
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

    def write_config(self, config: Config) -> None:
        with atomic_write(self.config) as file:
            file.write(config.to_toml().encode())

    def read_config(self) -> Config:
        if not self.config.is_file():
            raise InputError(f"{self.path} is not a run folder: it has no {self.config.name}")
        return Config.from_mapping(read_toml(self.config) | {"out": str(self.path)})

    def write_summary(self, summary: Summary) -> None:
        with atomic_write(self.summary) as file:
            data = {"format": KIND, "version": VERSION} | asdict(summary)
            file.write(json.dumps(data, indent=1).encode())

    def read_summary(self) -> Summary:
        try:
            if self.summary.stat().st_size > MAX_MANIFEST_BYTES:
                raise InputError(f"{self.summary} is oversized: over 64 MB")
            data = json.loads(self.summary.read_bytes())
            check_format(data, KIND, VERSION, self.summary)
            return Summary(**{k: v for k, v in data.items() if k not in ("format", "version")})
        except InputError:
            raise
        except (OSError, ValueError, TypeError, RecursionError) as error:
            raise InputError(f"cannot read {self.summary}: {error}") from error
