"""`run(config)`: one training run, written to one folder."""

import shlex
import warnings
from collections.abc import Collection, Mapping
from contextlib import closing
from dataclasses import replace
from importlib import import_module
from pathlib import Path
from typing import Any

from active_il.advice.log import AdviceLog
from active_il.advice.reading import read_log
from active_il.errors import InputError
from active_il.experiments.config import LINEAR_METHODS, Config
from active_il.experiments.defaults import complete
from active_il.experiments.fingerprints import fingerprint_of
from active_il.experiments.folder import RunFolder, Summary
from active_il.experiments.host import HERE, Host
from active_il.experiments.restart import find_restart
from active_il.experiments.stored_config import updated
from active_il.experiments.teaching import find_checkpoints, teachers_of, warn_of_changed_teachers
from active_il.experiments.trust import check_trusted, signed
from active_il.experiments.watch import Clock, Watch


def run(
    config: Config,
    *,
    progress: bool = False,
    started: float | None = None,
    host: Host = HERE,
    optional: Collection[str] = (),
) -> tuple[RunFolder, Summary]:
    """Train in a new folder. Bad input is refused before the folder is made.

    :param progress: whether to print the folder and how the run is going
    :param started: when the process began, by `time.monotonic`, if this run is all that it does
    :param optional: learner settings to leave out, and not refuse, if the method has no use for
        them: those that a file shares between methods, or has kept from an earlier release
    """
    clock = Clock(started)
    if config.out is not None:
        RunFolder(config.out).check_unused()
    config = complete(config)
    learner, teachers = _learner_of(config), teachers_of(config, host.files)
    model = learner.build(_for_learner(config, host, optional), teachers)
    with closing(model.env):
        earlier = _read_advice(config, host, model)
        stem = f"{config.task}-{config.method}-seed{config.seed}"
        folder = RunFolder.fresh(stem) if config.out is None else RunFolder(config.out)
        with folder.claimed():
            folder.write_config(_as_run(config, learner.settings_of(model), host, host.files))
            _open_log(model, folder, earlier, host)
            watch = Watch(config, folder, model, clock, None, progress)
            return folder, _train(learner, watch, teachers)


def resume(
    path: str | Path,
    *,
    progress: bool = False,
    started: float | None = None,
    host: Host = HERE,
    trust: Collection[str] = (),
    **changes: Any,
) -> tuple[RunFolder, Summary]:
    """Carry on from the last checkpoint. `changes` replace keys of the config, such as `steps`.

    :param trust: modules that may be imported, if the run is not known to be the user's own
    """
    clock, folder = Clock(started), RunFolder(path)
    config = updated(folder.read_config(), changes)
    with folder.locked():
        if not changes and folder.summary.exists() and folder.model.exists():
            summary = folder.read_summary()
            _say_if_idle(summary, summary.steps, config, progress)
            return folder, summary
        named = [*trust, *(config.teacher if "teacher" in changes else ())]
        check_trusted(config, named, folder.config)
        config, restart = complete(config), find_restart(folder)
        before = restart.summary.steps if restart.summary else -1
        files = _teacher_files(config, folder, host, restart.summary)
        teachers = None if files is None else teachers_of(config, files)
        optional = config.learner.keys() - changes.get("learner", {}).keys()
        learner, local = _learner_of(config), _for_learner(config, host, optional)
        if restart.file is None:
            model = learner.build(local, teachers or [])
        else:
            model = learner.load(local, teachers, restart.file, folder.advice)
        with closing(model.env):
            earlier = _read_advice(config, host, model) if restart.file is None else {}
            _open_log(model, folder, earlier, host)
            warn_of_changed_teachers(model.pool)
            folder.write_config(_as_run(config, learner.settings_of(model), host, files))
            watch = Watch(config, folder, model, clock, restart.summary, progress)
            summary = _train(learner, watch, teachers or [])
    _say_if_idle(summary, before, config, progress)
    return folder, summary


def _teacher_files(
    config: Config, folder: RunFolder, host: Host, so_far: Summary | None
) -> dict[str, str] | None:
    """None if a checkpoint is gone, but would not be asked again anyway."""
    try:
        return find_checkpoints(config, folder.path, host.files)
    except InputError:
        if config.budget is None or (so_far.queries if so_far else 0) < config.budget:
            raise
        return None


def _learner_of(config: Config) -> Any:
    """The module that runs this method. Each imports much that the other has no use for."""
    kind = "linear" if config.method in LINEAR_METHODS else "deep"
    return import_module(f"active_il.experiments.{kind}_run")


def _for_learner(config: Config, host: Host, optional: Collection[str]) -> Config:
    unread = _learner_of(config).unread_settings(config).intersection(optional)
    if names := ", ".join(sorted(unread & config.chosen().learner.keys())):
        warnings.warn(f"left out, as {config.method} does not use them: {names}", stacklevel=3)
    learner = {key: value for key, value in config.learner.items() if key not in unread}
    return replace(config, learner=learner, device=host.device or config.device)


def _as_run(
    config: Config, settings: dict[str, Any], host: Host, files: Mapping[str, str] | None
) -> Config:
    """The config to store: with the learner's settings, and what identifies teachers and code."""
    if files is not None:
        marks = tuple(fingerprint_of(files.get(spec, spec)) for spec in config.teacher)
        for spec, old, new in zip(config.teacher, config.fingerprints, marks, strict=False):
            if old and new and old != new:
                warnings.warn(
                    f"{spec} is not the teacher that the config was made with", stacklevel=3
                )
        config = replace(config, fingerprints=marks if any(marks) else ())
    config = config.with_defaults(settings)
    return signed(config) if host is HERE else config  # another machine's key means nothing here


def _read_advice(config: Config, host: Host, model: Any) -> dict[str, AdviceLog]:
    logs = {spec: read_log(host.files.get(spec, spec)) for spec in config.advice}
    for name, log in logs.items():
        model.ledger.check_fit(log, name)
    return logs


def _open_log(model: Any, folder: RunFolder, earlier: dict[str, AdviceLog], host: Host) -> None:
    """Keep the model's answers in the folder, where a killed run may have left some."""
    log = model.ledger.log
    log.attach(folder.advice)
    for name, source in earlier.items():
        model.ledger.inherit(source, name)
    log.file.mirror = host.mirror


def _train(learner: Any, watch: Watch, teachers: list[Any]) -> Summary:
    try:
        with watch.running():
            learner.train(watch, teachers)
            return watch.finish()
    except BaseException as stop:
        command = shlex.join(["active-il", "resume", str(watch.folder.path)])
        stop.add_note(f"Every answer is kept. Carry on with: {command}")
        raise


def _say_if_idle(summary: Summary, steps_before: int, config: Config, progress: bool) -> None:
    if not progress or summary.steps != steps_before:
        return
    if summary.solved and config.stop_when_solved:
        print("Nothing to do: the task is solved. To train on, add --no-stop-when-solved.")
    else:
        limit = "steps" if summary.episodes < (config.episodes or float("inf")) else "episodes"
        used = getattr(summary, limit)
        print(
            f"Nothing to do: the run has had its {limit}. To train on, give --{limit} over {used}."
        )
