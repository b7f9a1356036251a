"""Groups the runs that differ only in their seed. A group counts each seed once."""

from collections import defaultdict
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from active_il.experiments.config import LINEAR_METHODS, NO_TEACHER, TEACHER_KEYS, Config
from active_il.experiments.folder import Summary
from active_il.experiments.grid import flatten
from active_il.report.labels import labels_for
from active_il.report.runs import Run, read_runs
from active_il.report.statistics import Sample

__all__ = ["Group", "group_runs", "most_varied", "read_runs", "series_over"]

_NOT_SETTINGS = ("seed", "task", "env", "wrapper", "method", "device", "checkpoint_seconds")
_TEACHING = ("teacher", "teacher_score", "budget", "demonstrations", *TEACHER_KEYS)
# With `match_teacher`, these decide what counts as solved, even for a method that never asks.
_MATCHED = ("teacher", "teacher_score", "noise", "observe", "statistics")


@dataclass
class Group:
    """
    :param runs: one for each seed
    :param repeats: further runs of those seeds, which no figure counts
    """

    method: str
    settings: dict[str, Any]
    runs: list[Run]
    repeats: list[Run] = field(default_factory=list)
    label: str = ""

    @property
    def config(self) -> Config:
        return self.runs[0].config

    @property
    def unit(self) -> str:
        return "episodes" if self.method in LINEAR_METHODS else "steps"

    @property
    def has_teacher(self) -> bool:
        config = self.config
        silent = self.method in NO_TEACHER or 0 in (config.budget, config.demonstrations)
        return bool(config.advice or (config.teacher and not silent))

    @property
    def goal(self) -> tuple[Any, ...]:
        """What counts as solved, and in what it is counted. Only equal goals compare."""
        config = self.config
        if not config.match_teacher:
            return self.unit, config.threshold
        if config.teacher_score is not None:
            return self.unit, "match", config.teacher_score
        return self.unit, config.teacher[:1], config.noise[:1] or (0,), config.observe[:1]

    def sample(self, name: str) -> Sample:
        """Steps, episodes or queries to solve. An unsolved run counts as more than it used.

        An unfinished one is left out until it has outlasted half of the others: before that it
        could fall on either side of their median.
        """
        over = [run.summary for run in self.runs if run.finished or run.summary.solved]
        going = [run.summary for run in self.runs if not (run.finished or run.summary.solved)]
        half = np.median([_used(summary, self.unit) for summary in over]) if over else 0
        summaries = over + [summary for summary in going if _used(summary, self.unit) >= half]
        values = [_used(summary, name) for summary in summaries]
        open_ended = name != "queries" or self.has_teacher
        return Sample(
            np.array(values, float), np.array([open_ended and not s.solved for s in summaries])
        )

    def scores(self) -> list[float]:
        """The last score of each finished run."""
        return [s for run in self.runs if run.finished and (s := run.summary.score) is not None]


def group_runs(runs: list[Run]) -> dict[str, list[Group]]:
    """The groups of each task, labelled by their method and by what else tells them apart."""
    tasks: dict[str, dict[str, list[Run]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        config, settings = run.config, _settings(run.config)
        made = [*(f"{k}={v}" for k, v in sorted(config.env.items())), *config.wrapper]
        priced = "cost" in settings and "cost" not in config.defaulted  # it changes the asking
        key = repr([config.method_name, sorted(settings.items()), priced])
        tasks[", ".join([config.task, *made])][key].append(run)
    grouped = {}
    for task, members in sorted(tasks.items()):
        groups = sorted(map(_one_for_each_seed, members.values()), key=_order)
        labels = labels_for([(g.method, g.settings, g.config.defaulted) for g in groups])
        for group, label in zip(groups, labels, strict=True):
            group.label = label
        grouped[task] = groups
    return grouped


def series_over(groups: list[Group], key: str) -> dict[str, list[Group]]:
    """The sets of taught groups that differ only in one setting, in its order, by their label."""
    alike: dict[str, list[Group]] = defaultdict(list)
    for group in groups:
        if group.has_teacher and key in group.settings:
            others = sorted((k, v) for k, v in group.settings.items() if k != key)
            alike[repr([group.method, others])].append(group)
    series = [sorted(m, key=lambda g: _sortable(g.settings[key])) for m in alike.values()]
    return {
        ", ".join(part for part in first.label.split(", ") if not part.startswith(f"{key}=")): m
        for m in series
        if (first := m[0]).settings[key] != m[-1].settings[key]
    }


def most_varied(groups: list[Group], count: int) -> list[Group]:
    """Up to `count` of them, in their order, taking each method in turn."""
    ranks = [sum(g.method == group.method for g in groups[:i]) for i, group in enumerate(groups)]
    return [groups[i] for i in sorted(sorted(range(len(groups)), key=ranks.__getitem__)[:count])]


def _used(summary: Summary, name: str) -> float:
    return getattr(summary, f"{name}_to_solve" if summary.solved else name)


def _settings(config: Config) -> dict[str, Any]:
    """Those that can change a run's result."""
    ignored = set(_NOT_SETTINGS)
    if config.method_name in NO_TEACHER or not config.teacher:
        ignored |= set(_TEACHING) - set(_MATCHED if config.match_teacher else ())
    values = {key: value for key, value in config.to_mapping().items() if key not in ignored}
    # A sweep shares learner settings between methods. Version 1 stored no defaults for them, and
    # its taught methods read some that today's do not.
    chosen = config.chosen().learner
    if chosen and (config.method_name in NO_TEACHER or chosen != config.learner):
        unread = _unread_settings(config)
        values["learner"] = {k: v for k, v in config.learner.items() if k not in unread}
    return flatten(values)


def _unread_settings(config: Config) -> set[str]:
    from active_il.experiments import deep_run, linear_run  # they import torch

    return (linear_run if config.method_name in LINEAR_METHODS else deep_run).unread_settings(
        config
    )


def _one_for_each_seed(runs: list[Run]) -> Group:
    """Runs of one seed and the same settings are one experiment, however often it was made."""
    config = runs[0].config
    group, seeds = Group(config.method_name, _settings(config), []), set()
    for run in sorted(runs, key=lambda r: (r.config.seed, not r.finished, -r.summary.steps)):
        (group.repeats if run.config.seed in seeds else group.runs).append(run)
        seeds.add(run.config.seed)
    return group


def _order(group: Group) -> tuple[Any, ...]:
    settings = [(key, _sortable(value)) for key, value in sorted(group.settings.items())]
    return not group.has_teacher, group.method not in ("query", "efd"), group.method, settings


def _sortable(value: Any) -> list[tuple[float, str]]:
    items = value if isinstance(value, list | tuple) else [value]
    return [(item, "") if isinstance(item, int | float) else (0, str(item)) for item in items]
