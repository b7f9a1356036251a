"""Completes a config, so that it repeats its run from any folder and after defaults change."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from active_il.envs.tasks import get_task
from active_il.errors import InputError
from active_il.experiments.config import LINEAR_METHODS, NO_TEACHER, Config
from active_il.teachers.locate import is_file_spec
from active_il.teachers.teacher import DEFAULT_COST

# Arguments of the learners that have an option of their own.
_OWN_OPTIONS = {
    **{name: name for name in ("seed", "device", "method", "advice")},
    **{"teachers": "teacher", "demonstrator": "teacher", "query_cost": "cost"},
    **{"query_budget": "budget", "advice_log": "out", "tensorboard_log": "out"},
}


def complete(config: Config) -> Config:
    """Fill in the task's defaults and make paths absolute, so that the config repeats the run."""
    task, method = get_task(config.task), config.method_name
    for key in config.learner.keys() & _OWN_OPTIONS.keys():
        raise InputError(f"{key} cannot be set through learner; use --{_OWN_OPTIONS[key]}")
    if config.match_teacher and (not config.teacher or config.teacher[0] == "human"):
        raise InputError("match_teacher needs a first teacher that can be scored; give --teacher")
    if method == "dagger" and not (config.teacher or config.advice):
        raise InputError("dagger learns only by imitation; give a teacher or advice")
    teachers = config.teacher
    if method in LINEAR_METHODS:
        defaults: dict[str, Any] = {"episodes": None if config.steps else task.episodes}
        if not teachers and method not in NO_TEACHER and task.env_id.startswith("active_il/"):
            teachers = ("oracle",)
    elif (config.episodes, config.demonstrations) != (None, None):
        raise InputError(f"{method} takes --steps and --budget, not --episodes or --demonstrations")
    else:
        defaults = {
            name: getattr(task, name) for name in ("steps", "n_envs", "threshold", "budget")
        }
        if method == "query-paper":
            del defaults["budget"]  # the paper has none
    return replace(
        config,
        method=method,
        teacher=tuple(_absolute(spec) if is_file_spec(spec) else spec for spec in teachers),
        advice=tuple(s if s.startswith("minari:") else _absolute(s) for s in config.advice),
        cost=config.cost or ((DEFAULT_COST,) if teachers else ()),
        **{key: value for key, value in defaults.items() if getattr(config, key) is None},
    )


def _absolute(path: str) -> str:
    return os.fspath(Path(path).expanduser().absolute())
