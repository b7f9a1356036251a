"""Each command's options, and what it prints."""

import json
import shlex
import statistics
import tomllib
from dataclasses import dataclass, field, fields, make_dataclass
from typing import TYPE_CHECKING, Annotated, Any

from tyro.conf import DisallowNone, Positional, arg

from active_il.errors import InputError
from active_il.experiments.config import Config, read_toml

if TYPE_CHECKING:
    from active_il.experiments.folder import RunFolder, Summary

Pairs = Annotated[tuple[str, ...], arg(metavar="KEY=VALUE")]


def _option(item: Any) -> tuple[str, Any, Any]:
    """A key of `Config` as an option that is empty unless typed, so that it can override a file."""
    about = arg(help=item.metadata["help"], help_behavior_hint="")
    if item.name in ("learner", "env"):
        return item.name, Annotated[Pairs, about], field(default=())
    if item.default == ():
        return item.name, Annotated[item.type, about], field(default=())
    markers = (Positional,) if item.name == "task" else ()
    annotated: Any = Annotated
    return (
        item.name,
        annotated[item.type | None, about, DisallowNone, *markers],
        field(default=None),
    )


_ConfigOptions: Any = make_dataclass("_ConfigOptions", [_option(item) for item in fields(Config)])


@dataclass
class Train(_ConfigOptions):
    """Train a student, and write a run folder."""

    config: DisallowNone[str | None] = None
    """A TOML file with these options as keys. Options on the command line override it."""

    def run(self, started: float) -> None:
        values = read_toml(self.config) if self.config else {}
        for key, typed in _given(self, "config").items():
            stored = values.pop(key.replace("_", "-"), None) or values.get(key)
            if key in ("learner", "env"):
                typed = (stored if isinstance(stored, dict) else {}) | _pairs(typed)
            values[key] = typed
        config = Config.from_mapping(values)

        from active_il.experiments.run import run

        _print_result(*run(config, progress=True, started=started))


@dataclass
class Resume:
    """Carry on a run from its last checkpoint, or extend a finished one."""

    folder: Positional[str]
    """The run folder."""
    steps: DisallowNone[int | None] = None
    """A new limit on the run's steps, those already taken included."""
    episodes: DisallowNone[int | None] = None
    """A new limit on episodes, for the linear methods."""
    budget: DisallowNone[int | None] = None
    """A new budget, the queries already made included."""
    device: DisallowNone[str | None] = None
    """auto, cpu, cuda or cuda:N."""
    learner: Pairs = ()
    """Arguments of the learner to change from here on, such as learning_rate=1e-4."""

    def run(self, started: float) -> None:
        from active_il.experiments.run import resume

        changes = _given(self, "folder") | (
            {"learner": _pairs(self.learner)} if self.learner else {}
        )
        _print_result(*resume(self.folder, progress=True, started=started, **changes))


@dataclass
class Evaluate:
    """Score a teacher or a student, beside random play."""

    spec: Positional[str]
    """A checkpoint, a run or RL Zoo folder, a bundled name, hf:owner/repo or module:function."""
    task: str
    """The task to play."""
    episodes: int = 30
    """Whole games to play."""
    seed: int = 0
    """Seeds the games."""
    env: Pairs = ()
    """Arguments of the environment."""
    video: DisallowNone[str | None] = None
    """Record the first game to this .mp4, .webm or .gif file. It needs no display."""
    json: bool = False
    """Print mean, std, scores and random_mean as JSON."""

    def run(self, started: float) -> None:
        from active_il.experiments.scoring import score_beside_random

        scores, random = score_beside_random(
            self.spec, self.task, self.episodes, self.seed, _pairs(self.env), self.video
        )
        mean, std = statistics.fmean(scores), statistics.pstdev(scores)
        chance = statistics.fmean(random)
        if self.json:
            print(json.dumps({"mean": mean, "std": std, "scores": scores, "random_mean": chance}))
            return
        print(f"{self.spec} on {self.task}: {mean:.2f} +/- {std:.2f} over {len(scores)} episodes")
        print(f"random play: {chance:.2f} +/- {statistics.pstdev(random):.2f}")
        if self.video:
            print(f"video: {self.video}")


@dataclass
class Play:
    """Play a task yourself, and save what you do as advice."""

    task: Positional[str]
    """The task to play."""
    out: DisallowNone[str | None] = None
    """The folder for the advice (by default a new one under runs/)."""
    episodes: DisallowNone[int | None] = None
    """Stop after this many episodes."""
    fps: float = 0
    """Steps a second. At 0 the game waits for each key, and a held key repeats."""
    seed: DisallowNone[int | None] = None
    """Seeds the environment."""
    env: Pairs = ()
    """Arguments of the environment."""

    def run(self, started: float) -> None:
        from active_il.experiments.play import play

        path, count = play(
            self.task, self.out, self.episodes, self.fps, self.seed, _pairs(self.env)
        )
        print(f"Saved {count:,} actions. Learn from them with:")
        print(" ", shlex.join(["active-il", "train", self.task, "--advice", str(path)]))


@dataclass
class Sweep:
    """Run every combination in a sweep file. Run it again to finish what is missing."""

    file: Positional[str]
    """A config file with a [sweep] table of lists."""
    jobs: DisallowNone[int | None] = None
    """Runs at a time (by default one for each core)."""
    ray: DisallowNone[str | None] = None
    """The address of a Ray cluster to run on."""
    out: DisallowNone[str | None] = None
    """The folder for the runs (by default runs/ and the file's name)."""

    def run(self, started: float) -> int:
        from active_il.experiments.sweep import sweep

        out, failures = sweep(self.file, self.out, self.jobs, self.ray)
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

        print(*write_report(self.folders, self.out), sep="\n")


@dataclass
class Export:
    """Write a run's student as a small teacher file, or its advice as a Minari dataset."""

    folder: Positional[str]
    """The run folder."""
    to: Positional[str]
    """FILE.zip, or minari:NAME-v0."""

    def run(self, started: float) -> None:
        from active_il.experiments.export import export

        print(export(self.folder, self.to))


def _given(command: Any, *without: str) -> dict[str, Any]:
    options = vars(command).items()
    return {key: value for key, value in options if key not in without and value not in (None, ())}


def _pairs(items: tuple[str, ...]) -> dict[str, Any]:
    """KEY=VALUE, with values as in TOML. A bare word is text."""
    values = {}
    for item in items:
        key, equals, text = item.partition("=")
        if not equals:
            raise InputError(f"write {item!r} as KEY=VALUE")
        text = text.lower() if text in ("True", "False") else text
        try:
            values[key.strip()] = tomllib.loads(f"value = {text}")["value"]
        except tomllib.TOMLDecodeError:
            values[key.strip()] = text
    return values


def _print_result(folder: "RunFolder", summary: "Summary") -> None:
    spent = f"{summary.steps:,} steps, {summary.episodes:,} episodes, {summary.queries:,} queries"
    if summary.solved:
        at = (summary.steps_to_solve, summary.episodes_to_solve, summary.queries_to_solve)
        verdict = "Solved after {:,} steps, {:,} episodes and {:,} queries.".format(*at)
    else:
        verdict = "Finished." if summary.threshold is None else "Not solved."
    shown = "" if summary.demonstrations is None else f", {summary.demonstrations} demonstrations"
    print(f"{verdict} Score {summary.score:.1f}.")
    print(
        f"In all: {spent} costing {summary.query_cost:,.2f}{shown}, {summary.wall_seconds:.0f} s."
    )
    print(f"Model: {folder.model}")
    print("Curves:", shlex.join(["tensorboard", "--logdir", str(folder.path)]))
