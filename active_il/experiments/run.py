"""`run(config)`: one training run, written to one folder."""

import shlex
from collections.abc import Mapping
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from active_il.errors import TeacherError
from active_il.experiments.config import LINEAR_METHODS, NO_TEACHER, Config
from active_il.experiments.defaults import complete
from active_il.experiments.folder import RunFolder, Summary
from active_il.experiments.watch import Clock, Watch
from active_il.teachers.advice import AdviceLog
from active_il.teachers.seating import read_advice
from active_il.teachers.teacher import Teacher


def run(
    config: Config,
    *,
    progress: bool = False,
    started: float | None = None,
    stand_ins: Mapping[str, str] | None = None,
) -> tuple[RunFolder, Summary]:
    """Train in a new folder. Bad input is refused before the folder is made.

    :param started: when the process began, by `time.monotonic`, if this run is all that it does
    :param stand_ins: local copies to read in place of the config's teachers and advice
    """
    clock = Clock(started)
    if config.out is not None:
        RunFolder(config.out).check_unused()
    config = complete(config)
    learner, teachers, local = _prepare(config, stand_ins or {})
    model = learner.build(local, teachers, None)
    earlier = read_advice(local.advice)
    for name, log in earlier:
        model.panel.check_fit(log, name)
    stem = f"{config.task}-{config.method}-seed{config.seed}"
    folder = RunFolder.fresh(stem) if config.out is None else RunFolder(config.out)
    with folder.locked():
        folder.check_unused()
        folder.write_config(config)
        _open_advice(model, folder, earlier)
        return folder, _train(learner, model, Watch(local, folder, clock, progress))


def resume(
    path: str | Path,
    *,
    progress: bool = False,
    started: float | None = None,
    stand_ins: Mapping[str, str] | None = None,
    **changes: Any,
) -> tuple[RunFolder, Summary]:
    """Carry on from the last checkpoint. `changes` replace keys of the config, such as `steps`."""
    clock, folder = Clock(started), RunFolder(path)
    config = folder.read_config()
    merged = {"learner": config.learner | changes.get("learner", {})}
    config = complete(replace(config, **changes | merged))
    with folder.locked():
        if folder.summary.exists() and not changes:
            return folder, folder.read_summary()
        learner, teachers, local = _prepare(config, stand_ins or {})
        watch = Watch(local, folder, clock, progress)
        model = learner.build(local, teachers, watch)
        if not watch.resumed:
            _open_advice(model, folder, read_advice(local.advice))
        if changes:
            folder.summary.unlink(missing_ok=True)
            folder.write_config(config)
        return folder, _train(learner, model, watch)


def _prepare(config: Config, stand_ins: Mapping[str, str]) -> tuple[Any, list[Teacher], Config]:
    """The module that runs this method, its teachers, and the config with local paths."""
    local = replace(
        config,
        teacher=tuple(stand_ins.get(spec, spec) for spec in config.teacher),
        advice=tuple(stand_ins.get(spec, spec) for spec in config.advice),
    )
    count = 0 if config.method in NO_TEACHER else len(config.teacher)
    costs, endings = (values * count for values in (config.cost, config.termination or (1.0,)))
    terms = zip(local.teacher, costs, endings, config.teacher, strict=False)
    kind = "linear" if config.method in LINEAR_METHODS else "deep"
    learner = import_module(f"active_il.experiments.{kind}_run")
    return learner, [Teacher(*each, noise=config.noise) for each in terms], local


def _open_advice(model: Any, folder: RunFolder, earlier: list[tuple[str, AdviceLog]]) -> None:
    """Move a new model's ledger to the folder, where a killed run may have left answers."""
    log = model.panel.log
    model.panel.use_log(AdviceLog(log.observation_space, log.action_space, folder.advice))
    for name, source in earlier:
        model.panel.inherit(source, name)


def _train(learner: Any, model: Any, watch: Watch) -> Summary:
    try:
        learner.train(model, watch.config, watch)
        return watch.finish()
    except (KeyboardInterrupt, OSError, TeacherError) as stop:
        command = shlex.join(["active-il", "resume", str(watch.folder.path)])
        stop.add_note(f"Every answer is kept. Carry on with: {command}")
        raise
    finally:
        model.panel.log.close()
        model.env.close()
