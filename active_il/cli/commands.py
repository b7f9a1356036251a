"""Each command and its options."""

import shlex
from dataclasses import dataclass
from pathlib import Path
from typing import Annotated, Any, TypeVar

from tyro.conf import DisallowNone, Positional, arg

from active_il.cli import results
from active_il.cli.options import config_options, given, text_option
from active_il.errors import InputError, as_list
from active_il.experiments.config import KEYS, Config, read_toml
from active_il.signals import deferred_signals

T = TypeVar("T")
Unset = Annotated[DisallowNone[T | None], arg(help_behavior_hint="")]
Trust: Any = text_option(
    "MODULE",
    "Let a run's config.toml import this module, though the run is not known to be yours.",
    repeated=True,
)


@dataclass(kw_only=True)
class Train(config_options(*KEYS)):  # type: ignore[misc]
    """Train a student, and write a run folder."""

    config: Unset[str] = None
    """A TOML file with these options as keys. The command line overrides it."""
    trust: Trust = ()

    def run(self, started: float) -> None:
        from active_il.experiments.stored_config import from_table
        from active_il.experiments.trust import check_trusted, written_by_a_run

        table, typed = read_toml(self.config) if self.config else {}, given(self)
        config = from_table(table, typed)
        if self.config and written_by_a_run(self.config, table):
            named = [
                spec for value in typed.values() for spec in as_list(value) if ":" in str(spec)
            ]
            check_trusted(config, [*self.trust, *named], self.config)
        from_file = config.learner.keys() - typed.get("learner", {}).keys()

        from active_il.experiments.run import run

        results.print_run(*run(config, progress=True, started=started, optional=from_file))


_ResumeOptions = config_options(
    *("device", "stop_when_solved", "teacher_score", "teacher_budget", "statistics"),
    *("timeout", "retries", "workers", "background", "port"),
    steps="A new limit on the run's steps, those already taken included.",
    episodes="A new limit on episodes, for the linear methods.",
    budget="A new budget, the queries already made included.",
    learner="An argument of the learner to change from here on, such as learning_rate=1e-4.",
    teacher="The teachers to carry on with, if they have moved or are to be replaced.",
)


@dataclass(kw_only=True)
class Resume(_ResumeOptions):  # type: ignore[misc, valid-type]
    """Carry on a run from its last checkpoint, or extend a finished one. What is not given stays
    as it was in the run."""

    folder: Annotated[Positional[str], arg(metavar="RUN")]
    """The run folder."""
    trust: Trust = ()

    def run(self, started: float) -> None:
        from active_il.experiments.run import resume

        how: dict[str, Any] = {"progress": True, "started": started, "trust": self.trust}
        results.print_run(*resume(self.folder, **how, **given(self)))


_EvaluateOptions = config_options(
    *("env", "wrapper", "observe", "statistics", "timeout", "retries", "port"),
    task="The task to play (required).",
    episodes="Whole games to play (default: 30). Without this or --budget, a function or a "
    "person starts no new game after 1000 calls.",
    budget="The most calls to a function or a person. A checkpoint's calls are free.",
    seed="Seeds the games (default: 0).",
    out="The folder for a function's or a person's answers (default: a new one under runs/).",
)


@dataclass(kw_only=True)
class Evaluate(_EvaluateOptions):  # type: ignore[misc, valid-type]
    """Score a teacher or a student, beside random play."""

    spec: Annotated[Positional[str], arg(metavar="SPEC")]
    """A checkpoint, a run or RL Zoo folder, a bundled name, hf:owner/repo or module:function."""
    video: Unset[str] = None
    """Record the first game to this .mp4, .webm or .gif file. It needs no display."""
    json: bool = False
    """Print the figures as JSON."""

    def run(self, started: float) -> None:
        if self.task is None:
            raise InputError("name the task to play with --task")
        config = Config(teacher=(self.spec,), **given(self))

        from active_il.experiments.scoring import evaluate

        scores = evaluate(config, self.video)
        if self.json:
            return results.print_scores_as_json(scores)
        results.print_scores(self.spec, self.task, scores)
        if scores.folder is not None:
            print("Learn from their answers with:\n ", _learning_from(scores.folder, self))
        if self.video:
            print(f"video: {self.video}")


_PlayOptions = config_options(
    *("env", "wrapper", "port"),
    out="The folder for the advice (default: a new one under runs/).",
    episodes="Stop after this many episodes (default: no limit).",
    seed="Seeds the environment (default: not seeded).",
)


@dataclass(kw_only=True)
class Play(_PlayOptions):  # type: ignore[misc, valid-type]
    """Play a task yourself, and save what you do as advice."""

    task: Positional[str]
    """The task to play."""
    fps: float = 0
    """Steps a second. At 0 the game waits for each key, and a held key repeats."""

    def run(self, started: float) -> None:
        config = Config(**given(self))
        seed = None if self.seed is None else config.seed

        from active_il.experiments.play import play

        env = config.env | {"wrappers": config.wrapper}
        with deferred_signals():  # or SDL, which draws some tasks, would swallow SIGTERM
            path, count = play(
                self.task, self.out, config.episodes, self.fps, seed, env, config.port
            )
        print(f"Saved {count:,} actions. Learn from them with:")
        print(" ", _learning_from(path, self))


@dataclass
class Sweep:
    """Run every combination in a sweep file. Run it again to finish what is missing."""

    file: Positional[str]
    """A config file with a [sweep] table of lists."""
    jobs: Unset[int] = None
    """Runs at a time (default: 1 for each core)."""
    ray: Unset[str] = None
    """The address of a Ray cluster to run on."""
    out: Unset[str] = None
    """The folder for the runs (default: runs/ and the file's name)."""
    trust: Trust = ()

    def run(self, started: float) -> int:
        from active_il.experiments.sweep import sweep

        out, failures = sweep(self.file, self.out, self.jobs, self.ray, self.trust)
        for name, problem in failures.items():
            print(f"failed: {name}: {problem}")
        print("Compare the runs with:", shlex.join(["active-il", "report", str(out)]))
        return 1 if failures else 0


@dataclass
class Report:
    """Compare runs on one HTML page, with figure files and a CSV beside it."""

    folders: Annotated[Positional[tuple[str, ...]], arg(metavar="DIR")]
    """Run folders, or folders that hold them."""
    out: str = "report.html"
    """The page to write."""

    def run(self, started: float) -> None:
        from active_il.report.page import write_report

        folders = [Path(folder).expanduser() for folder in self.folders]
        print(*write_report(folders, Path(self.out).expanduser()), sep="\n")


@dataclass
class Export:
    """Write a run's student for teaching or deployment, or its advice for other tools."""

    folder: Positional[str]
    """The run folder."""
    to: Positional[str]
    """The student as FILE.zip, FILE.onnx or FILE.pt2; the advice as FILE.csv or minari:NAME-v0."""
    masks: bool = False
    """The exported policy takes action masks as a second input."""

    def run(self, started: float) -> None:
        from active_il.experiments.export import export

        print(export(self.folder, self.to, masks=self.masks))


def _learning_from(advice: Path, command: Evaluate | Play) -> str:
    words = ["active-il", "train", command.task]
    words += [word for pair in command.env for word in ("--env", pair)]
    words += [word for name in command.wrapper for word in ("--wrapper", name)]
    return shlex.join([*words, "--advice", str(advice)])
