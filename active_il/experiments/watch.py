"""What goes on around any learner's run: checkpoints, signals, the clock and the progress bar."""

import signal
import threading
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from rich import progress as bars
from rich.console import Console
from stable_baselines3.common.logger import Logger

from active_il.errors import Interrupted, TeacherError
from active_il.experiments.config import Config
from active_il.experiments.events import EventWriter
from active_il.experiments.folder import RunFolder, Summary
from active_il.networks.stored import MODEL_KIND, MODEL_VERSION, rebuilding
from active_il.storage.archive import read_archive, write_archive
from active_il.teachers.panel import Panel

# Checkpoints are spaced out so that writing them takes at most this share of the time.
CHECKPOINT_SHARE = 0.015
SPANS = 20


class Clock:
    """Time since now, or since the process began if `started` gives that moment."""

    def __init__(self, started: float | None) -> None:
        self._wall = time.monotonic() if started is None else started
        self._cpu = time.process_time() if started is None else 0.0

    def read(self) -> tuple[float, float]:
        return time.monotonic() - self._wall, time.process_time() - self._cpu


class Watch:
    """Keeps a run's `summary`, which each checkpoint stores beside the model."""

    def __init__(self, config: Config, folder: RunFolder, clock: Clock, show: bool) -> None:
        self.config, self.folder, self.show = config, folder, show
        self.summary = Summary(config.task, config.method_name, config.seed)
        self.resumed = folder.checkpoint.exists()
        if self.resumed:
            skip = ("training", "replay", "weights")
            state = read_archive(folder.checkpoint, MODEL_KIND, MODEL_VERSION, skip=skip)
            with rebuilding(folder.checkpoint):
                self.summary = Summary(**state["run"])
        self._clock, self._earlier = clock, (self.summary.wall_seconds, self.summary.cpu_seconds)
        self._signal: int | None = None
        self._checkpoint_at = time.monotonic() + config.checkpoint_seconds
        self._draw_at, self._logged_at = 0.0, -1

    @contextmanager
    def running(self, model: Any, done: int, total: int, unit: str) -> Iterator[None]:
        """Train inside this. A signal or a failing teacher leaves a checkpoint behind."""
        self.model = model
        self.folder.summary.unlink(missing_ok=True)
        with ExitStack() as stack:
            stack.callback(model.panel.log.sync)
            first = model.num_timesteps + 1 if self.resumed else 0
            logger = Logger(None, [EventWriter(self.folder.path, first)])
            stack.callback(logger.close)
            model.set_logger(logger)
            if threading.current_thread() is threading.main_thread():
                for number in (signal.SIGINT, signal.SIGTERM):
                    stack.callback(signal.signal, number, signal.signal(number, self._on_signal))
            self._bar = stack.enter_context(_progress_bar(unit, self.show))
            self._bar.add_task(self.config.task, total=total, completed=done, status="")
            try:
                yield
            except (Interrupted, TeacherError):
                self.checkpoint()
                raise

    def tick(self, done: int) -> None:
        """Call between steps, where the learner's state is whole."""
        self.check_signal()
        now = time.monotonic()
        if now >= self._checkpoint_at:
            self.checkpoint()
        if self.show and now >= self._draw_at:
            self._draw_at = now + 0.25
            task, score = self._bar.tasks[0], self.summary.score
            status = (
                f"score {'-' if score is None else f'{score:.1f}'}  "
                f"queries {self.model.n_queries:,}  {task.speed or 0:,.0f}/s"
            )
            self._bar.update(task.id, completed=done, status=status, refresh=True)

    def log(self) -> None:
        """Write the curves' points for this step, each at most once."""
        if self._logged_at == self.model.num_timesteps:
            self.model.logger.dump(self._logged_at)
        else:
            self.model.dump_logs()
        self._logged_at = self.model.num_timesteps

    def check_signal(self, *_: object) -> None:
        if self._signal is not None:
            raise Interrupted(self._signal)

    def scored(self, score: float, *, solved: bool = False) -> None:
        """Note a full evaluation of the model as it is now."""
        self._take_stock()
        summary = self.summary
        summary.score = score
        point = {name: getattr(summary, name) for name in ("steps", "episodes", "queries", "score")}
        summary.curve.append(point)
        if solved:
            self.mark_solved(point)
        self.model.logger.record("eval/mean_reward", score)

    def mark_solved(self, point: dict[str, Any]) -> None:
        if not self.summary.solved:
            self.summary.solved = True
            for name in ("steps", "episodes", "queries"):
                setattr(self.summary, f"{name}_to_solve", point[name])

    @property
    def finished_early(self) -> bool:
        return self.summary.solved and self.config.stop_when_solved

    @property
    def is_scored(self) -> bool:
        """Whether the last full evaluation was of the model as it is now."""
        curve = self.summary.curve
        return bool(curve) and curve[-1]["steps"] == self.model.num_timesteps

    def checkpoint(self) -> None:
        began = time.monotonic()
        self._take_stock()
        self.model.panel.log.sync()
        state = self.model.checkpoint_state() | {"run": asdict(self.summary)}
        write_archive(self.folder.checkpoint, MODEL_KIND, MODEL_VERSION, state)
        wait = self.config.checkpoint_seconds
        if wait >= 1:  # a shorter wait is taken literally
            wait = max(wait, (time.monotonic() - began) / CHECKPOINT_SHARE)
        self._checkpoint_at = time.monotonic() + wait

    def finish(self) -> Summary:
        """The summary comes last: its presence is what marks a run as finished."""
        self.checkpoint()
        self.model.save(self.folder.model)
        self.summary.queries_by_teacher = _queries_by_span(self.model.panel, self.summary.steps)
        self._take_stock()
        self.folder.write_summary(self.summary)
        return self.summary

    def _take_stock(self) -> None:
        summary, model = self.summary, self.model
        summary.steps, summary.episodes = model.num_timesteps, model.n_episodes
        summary.queries, summary.query_cost = model.n_queries, model.panel.total_cost
        wall, cpu = self._clock.read()
        summary.wall_seconds, summary.cpu_seconds = self._earlier[0] + wall, self._earlier[1] + cpu

    def _on_signal(self, number: int, frame: object) -> None:
        if self._signal is not None:  # asked twice: stop now, and keep the last checkpoint
            raise KeyboardInterrupt
        self._signal = number


def _queries_by_span(panel: Panel, steps: int) -> dict[str, list[int]]:
    counts = {seat.name: [0] * SPANS for seat in panel.seats}
    for question in panel.log.questions:
        if question.charged:
            span = min(question.step * SPANS // max(steps, 1), SPANS - 1)
            counts.setdefault(question.teacher, [0] * SPANS)[span] += 1
    return counts


def _progress_bar(unit: str, show: bool) -> bars.Progress:
    return bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=None),
        bars.TextColumn(f"{{task.completed:,.0f}} {unit}  {{task.fields[status]}}"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        disable=not show,
        transient=True,
    )
