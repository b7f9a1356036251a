"""Reads run folders, and groups the runs that differ only in their seed."""

import os
from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from active_il.errors import InputError
from active_il.experiments.config import LINEAR_METHODS, NO_TEACHER, Config
from active_il.experiments.folder import RunFolder, Summary
from active_il.experiments.grid import flatten
from active_il.report.statistics import Sample

_NOT_SETTINGS = ("seed", "task", "env", "method", "device", "checkpoint_seconds")
_TEACHING = ("teacher", "cost", "termination", "noise", "budget", "demonstrations")


@dataclass
class Run:
    folder: RunFolder
    config: Config
    summary: Summary


@dataclass
class Group:
    label: str
    runs: list[Run]

    @property
    def config(self) -> Config:
        return self.runs[0].config

    @property
    def unit(self) -> str:
        return "episodes" if self.config.method_name in LINEAR_METHODS else "steps"

    @property
    def has_teacher(self) -> bool:
        config = self.config
        silent = config.method_name in NO_TEACHER or 0 in (config.budget, config.demonstrations)
        return bool(config.advice or (config.teacher and not silent))

    def sample(self, name: str) -> Sample:
        """Steps, episodes or queries to solve. An unsolved run counts as more than it used."""
        summaries = [run.summary for run in self.runs]
        values = [getattr(s, f"{name}_to_solve" if s.solved else name) for s in summaries]
        open_ended = name != "queries" or self.has_teacher
        return Sample(
            np.array(values, float), np.array([open_ended and not s.solved for s in summaries])
        )


def read_runs(paths: Iterable[str | Path]) -> tuple[list[Run], list[Path]]:
    """The finished runs under `paths`, and the folders of unfinished ones."""
    found: dict[Path, Path] = {}
    for path in paths:
        if not Path(path).is_dir():
            raise InputError(f"{path} is not a folder; name run folders, or a folder of them")
        for where, _, files in os.walk(path):
            if "config.toml" in files and {"advice.log", "summary.json"} & set(files):
                found.setdefault(Path(where).resolve(), Path(where))
    runs, unfinished = [], []
    for folder in map(RunFolder, sorted(found.values())):
        if folder.summary.exists():
            runs.append(Run(folder, folder.read_config(), folder.read_summary()))
        else:
            unfinished.append(folder.path)
    if not runs:
        raise InputError(f"no finished run in {', '.join(map(str, paths)) or 'no folder'}")
    return runs, unfinished


def group_runs(runs: list[Run]) -> dict[str, list[Group]]:
    """The groups of each task, labelled by their method and by what else tells them apart."""
    tasks: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        task = " ".join([run.config.task, *(f"{k}={v}" for k, v in sorted(run.config.env.items()))])
        tasks[task][repr([run.config.method_name, sorted(_settings(run.config).items())])].append(
            run
        )
    return {task: _label(list(groups.values())) for task, groups in tasks.items()}


def reference_for(group: Group, groups: list[Group]) -> Group | None:
    """The group without a teacher to test against: the likest in settings, then the fastest."""
    alone = [other for other in groups if not other.has_teacher and other.unit == group.unit]
    if not group.has_teacher or not alone:
        return None
    return min(
        alone,
        key=lambda g: (g.config.learner != group.config.learner, g.sample(g.unit).median().value),
    )


def _settings(config: Config) -> dict[str, Any]:
    unused = _TEACHING if config.method_name in NO_TEACHER else ()
    values = vars(config).items()
    return flatten({k: v for k, v in values if k not in (*_NOT_SETTINGS, *unused, "out")})


def _label(groups: list[list[Run]]) -> list[Group]:
    """A setting is named where runs of the same method differ in it, and a teacher where any do."""
    settings = [(runs[0].config.method_name, _settings(runs[0].config)) for runs in groups]
    seen: dict[tuple[str, str], set[str]] = defaultdict(set)
    keys = {key for _, values in settings for key in values}
    for method, values in settings:
        for key in keys:
            seen[method, key].add(repr(values.get(key)))
    several_teachers = (
        len({values["teacher"] for _, values in settings if values.get("teacher")}) > 1
    )
    labelled = []
    for runs, (method, values) in zip(groups, settings, strict=True):
        shown = [
            f"{key.removeprefix('learner.')}={_text(value)}"
            for key, value in values.items()
            if value not in (None, ())
            and (len(seen[method, key]) > 1 or (key == "teacher" and several_teachers))
        ]
        labelled.append(Group(" ".join([method, *shown]), runs))
    return labelled


def _text(value: Any) -> str:
    if isinstance(value, tuple):
        return "+".join(map(_text, value))
    is_path = isinstance(value, str) and Path(value).is_absolute()
    return "/".join(Path(value).parts[-2:]) if is_path else str(value)
