"""Completes a config, so that it repeats its run from any folder and after defaults change."""

import os
from dataclasses import replace
from pathlib import Path
from typing import Any

from active_il.envs.tasks import get_task
from active_il.errors import InputError
from active_il.experiments.config import LINEAR_METHODS, NO_TEACHER, UNSET, Config
from active_il.teachers.locate import is_file_spec
from active_il.teachers.teacher import DEFAULT_COST

# Arguments of the learners that have an option of their own.
_OWN_OPTIONS = {
    **{name: name for name in ("seed", "device", "method", "advice")},
    **{"teachers": "teacher", "demonstrator": "teacher", "query_cost": "cost"},
    **{"query_budget": "budget", "advice_log": "out", "tensorboard_log": "out"},
}
# Other arguments of the learners and of `load`. Some could name code in a stranger's config.
_NO_SETTINGS = {"env", "policy", "policy_class", "path", "custom_objects", "_init_setup_model"}


def complete(config: Config) -> Config:
    """Fill in the task's defaults and make paths absolute. It imports a task's module."""
    task, method = get_task(config.task), config.method_name
    for key in config.learner.keys() & _OWN_OPTIONS.keys():
        raise InputError(f"{key} cannot be set through learner; use --{_OWN_OPTIONS[key]}")
    for key in config.learner.keys() & _NO_SETTINGS:
        raise InputError(f"{key} cannot be set through learner; a run chooses it itself")
    if config.match_teacher and not config.teacher and config.teacher_score is None:
        raise InputError("match_teacher needs a teacher's score; give --teacher or --teacher-score")
    if method == "dagger" and not (config.teacher or config.advice):
        raise InputError("dagger learns only by imitation; give a teacher or advice")
    defaults: dict[str, Any]
    if method in LINEAR_METHODS:
        defaults = {"episodes": None if config.steps else task.episodes}
        if method not in NO_TEACHER and task.env_id.startswith("active_il/"):
            defaults["teacher"] = ("oracle",)
    elif (config.episodes, config.demonstrations) != (None, None):
        raise InputError(f"{method} takes --steps and --budget, not --episodes or --demonstrations")
    else:
        defaults = {key: getattr(task, key) for key in ("steps", "n_envs", "threshold", "budget")}
        if method == "query-paper":
            del defaults["budget"]  # the paper has none
        if "human:watch" in config.teacher:
            defaults["n_envs"] = 1
    if config.teacher or "teacher" in defaults:
        defaults["cost"] = (DEFAULT_COST,)
    return replace(
        config.with_defaults(method=method, **defaults),
        teacher=tuple(
            _absolute(spec) if is_file_spec(spec) else spec
            for spec in config.teacher or defaults.get("teacher", ())
        ),
        advice=tuple(s if s.startswith("minari:") else _absolute(s) for s in config.advice),
        statistics=tuple(
            s if s.lower() in (UNSET, "false") else _absolute(s) for s in config.statistics
        ),
    )


def _absolute(path: str) -> str:
    return os.fspath(Path(path).expanduser().absolute())
