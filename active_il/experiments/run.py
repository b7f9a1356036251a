"""`run(config)`: one training run, written to one folder."""

import os
import shlex
import time
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from active_il.envs.tasks import get_task
from active_il.errors import InputError, TeacherError
from active_il.experiments.config import LINEAR_METHODS, Config
from active_il.experiments.folder import RunFolder, Summary
from active_il.experiments.watch import Watch
from active_il.teachers.advice import AdviceLog
from active_il.teachers.loading import is_file_spec
from active_il.teachers.panel import DEFAULT_COST
from active_il.teachers.seating import read_advice
from active_il.teachers.teacher import Teacher

_NO_TEACHER = ("dqn", "epsilon-greedy", "softmax", "td-error", "leverage")
# Arguments of the learners that have an option of their own.
_OWN_OPTIONS = {
    **{name: name for name in ("seed", "device", "method", "advice")},
    **{"teachers": "teacher", "demonstrator": "teacher", "query_cost": "cost"},
    **{"query_budget": "budget", "advice_log": "out", "tensorboard_log": "out"},
}


def run(
    config: Config, *, progress: bool = False, started: float | None = None
) -> tuple[RunFolder, Summary]:
    """Train in a new folder. Bad input is refused before the folder is made.

    :param started: when the clock began, by `time.monotonic`, if that was before this call
    """
    started = time.monotonic() if started is None else started
    if config.out is not None:
        RunFolder(config.out).check_unused()
    config = complete(config)
    learner = _learner_module(config)
    model = learner.build(config, _teachers(config), None)
    earlier = read_advice(config.advice)
    for name, log in earlier:
        model.panel.check_fit(log, name)
    stem = f"{config.task}-{config.method}-seed{config.seed}"
    folder = RunFolder.fresh(stem) if config.out is None else RunFolder(config.out)
    with folder.locked():
        folder.check_unused()
        folder.write_config(config)
        _open_advice(model, folder, earlier)
        return folder, _train(learner, model, config, Watch(config, folder, started, progress))


def resume(
    path: str | Path, *, progress: bool = False, started: float | None = None, **changes: Any
) -> tuple[RunFolder, Summary]:
    """Carry on from the last checkpoint. `changes` replace keys of the config, such as `steps`."""
    started = time.monotonic() if started is None else started
    folder = RunFolder(path)
    config = complete(replace(folder.read_config(), **changes))
    with folder.locked():
        if folder.summary.exists() and not changes:
            return folder, folder.read_summary()
        watch = Watch(config, folder, started, progress)
        learner = _learner_module(config)
        model = learner.build(config, _teachers(config), watch)
        if not watch.resumed:
            _open_advice(model, folder, read_advice(config.advice))
        if changes:
            folder.summary.unlink(missing_ok=True)
            folder.write_config(config)
        return folder, _train(learner, model, config, watch)


def complete(config: Config) -> Config:
    """Fill in the task's defaults and make paths absolute, so that the config repeats the run."""
    task, method = get_task(config.task), config.method_name
    for key in config.learner.keys() & _OWN_OPTIONS.keys():
        raise InputError(f"{key} cannot be set through learner; use --{_OWN_OPTIONS[key]}")
    if config.match_teacher and (not config.teacher or config.teacher[0] == "human"):
        raise InputError("match_teacher needs a first teacher that can be scored; give --teacher")
    teachers = config.teacher
    if method in LINEAR_METHODS:
        defaults: dict[str, Any] = {"episodes": None if config.steps else task.episodes}
        if not teachers and method not in _NO_TEACHER and task.env_id.startswith("active_il/"):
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


def _teachers(config: Config) -> list[Teacher]:
    if config.method in _NO_TEACHER:
        return []
    count = len(config.teacher)
    costs, terminations = (values * count for values in (config.cost, config.termination or (1.0,)))
    terms = zip(config.teacher, costs, terminations, strict=False)
    return [Teacher(spec, cost, ending, noise=config.noise) for spec, cost, ending in terms]


def _learner_module(config: Config) -> Any:
    kind = "linear" if config.method in LINEAR_METHODS else "deep"
    return import_module(f"active_il.experiments.{kind}_run")


def _open_advice(model: Any, folder: RunFolder, earlier: list[tuple[str, AdviceLog]]) -> None:
    """Move a new model's ledger to the folder, where a killed run may have left answers."""
    log = model.panel.log
    model.panel.use_log(AdviceLog(log.observation_space, log.action_space, folder.advice))
    for name, source in earlier:
        model.panel.inherit(source, name)


def _train(learner: Any, model: Any, config: Config, watch: Watch) -> Summary:
    try:
        learner.train(model, config, watch)
        return watch.finish()
    except (KeyboardInterrupt, OSError, TeacherError) as stop:
        command = shlex.join(["active-il", "resume", str(watch.folder.path)])
        stop.add_note(f"Every answer is kept. Carry on with: {command}")
        raise
    finally:
        model.panel.log.close()
        model.env.close()
