"""What goes on around any learner's run: checkpoints, signals, the clock and the figures."""

import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import asdict
from typing import Any

from stable_baselines3.common.logger import Logger

from active_il.advice.pool import TeacherPool
from active_il.experiments.config import Config
from active_il.experiments.events import EventWriter
from active_il.experiments.folder import RunFolder, Summary
from active_il.experiments.progress import Status, showing
from active_il.signals import check_signals, deferred_signals
from active_il.storage.archive import write_archive
from active_il.storage.models import MODEL_KIND, MODEL_VERSION

# Checkpoints are spaced out so that writing them takes at most this share of the time.
CHECKPOINT_SHARE = 0.015
NOTE_SECONDS = 5.0
SPANS = 20


class Clock:
    """Time since now, or since the process began if `started` gives that moment."""

    def __init__(self, started: float | None) -> None:
        self._wall = time.monotonic() if started is None else started
        self._cpu = time.process_time() if started is None else 0.0

    def read(self) -> tuple[float, float]:
        return time.monotonic() - self._wall, time.process_time() - self._cpu


class Watch:
    """Keeps a run's `summary`, which each checkpoint stores beside the model.

    :param earlier: the summary so far, if the run is resumed
    """

    def __init__(
        self,
        config: Config,
        folder: RunFolder,
        model: Any,
        clock: Clock,
        earlier: Summary | None,
        show: bool,
    ) -> None:
        self.config, self.folder, self.model, self.show = config, folder, model, show
        self.summary = earlier or Summary(config.task, config.method_name, config.seed)
        self.summary.forget_after(model.num_timesteps)
        self._clock, self._earlier = clock, (self.summary.wall_seconds, self.summary.cpu_seconds)
        self._checkpoint_at = time.monotonic() + config.checkpoint_seconds
        self._note_at, self._logged_at = 0.0, -1

    @contextmanager
    def running(self) -> Iterator[None]:
        """Train inside this. A signal, or anything that is raised, leaves a checkpoint behind."""
        model, config = self.model, self.config
        with ExitStack() as stack:
            stack.enter_context(deferred_signals())
            stack.enter_context(model.ledger.log.writing())
            self._note()
            first = model.num_timesteps + 1 if model.num_timesteps or self.summary.curve else 0
            logger = Logger(None, [EventWriter(self.folder.path, first)])
            stack.callback(logger.close)
            model.set_logger(logger)
            if self.show:
                print(f"Run folder: {self.folder.path}", flush=True)
                unit = "episodes" if config.episodes else "steps"
                stack.enter_context(showing(config.task, getattr(config, unit), unit, self._status))
            try:
                yield
            except BaseException as stop:
                if type(stop) is not KeyboardInterrupt:  # asked twice, so the state may be torn
                    self._checkpoint_despite(stop)
                raise

    def tick(self) -> None:
        """Call between steps, where the learner's state is whole."""
        check_signals()
        if time.monotonic() >= self._checkpoint_at:
            self.checkpoint()

    def log(self) -> None:
        """Write the curves' points for this step, each at most once."""
        if self._logged_at == self.model.num_timesteps:
            self.model.logger.dump(self._logged_at)
        else:
            self.model.dump_logs()
        self._logged_at = self.model.num_timesteps

    def scored(self, score: float, *, solved: bool = False) -> None:
        """Note an evaluation of the model as it is now, in place of any earlier one."""
        self._take_stock()
        summary = self.summary
        if self.is_scored:
            summary.curve.pop()
        self.model.logger.record("eval/mean_reward", score)
        summary.score = score
        point = {name: getattr(summary, name) for name in ("steps", "episodes", "queries", "score")}
        summary.curve.append(point)
        if solved:
            self.mark_solved(point)
        if time.monotonic() >= self._note_at:
            self._note()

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
        """Whether the last evaluation was of the model as it is now."""
        curve = self.summary.curve
        return bool(curve) and curve[-1]["steps"] == self.model.num_timesteps

    def checkpoint(self) -> None:
        began = time.monotonic()
        self.model.ledger.log.sync()
        self._note()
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
        self._take_stock()
        self.folder.write_summary(self.summary)
        return self.summary

    def _checkpoint_despite(self, stop: BaseException) -> None:
        try:
            self.checkpoint()
        except Exception as error:
            stop.add_note(f"No new checkpoint could be written: {error}")

    def _note(self) -> None:
        """Keep the figures where a report can read them without opening the checkpoint."""
        self._take_stock()
        self.summary.queries_by_teacher = _queries_by_span(self.model.pool, self.summary.steps)
        self.folder.write_progress(self.summary)
        self._note_at = time.monotonic() + NOTE_SECONDS

    def _status(self) -> Status:
        model = self.model
        with model.ledger.log.mutex:
            queries = model.ledger.n_queries
        done = model.n_episodes if self.config.episodes else model.num_timesteps
        return Status(done, queries, self.summary.score)

    def _take_stock(self) -> None:
        summary, model = self.summary, self.model
        summary.steps, summary.episodes = model.num_timesteps, model.n_episodes
        with model.ledger.log.mutex:
            summary.queries, summary.query_cost = model.ledger.n_queries, model.ledger.total_cost
        wall, cpu = self._clock.read()
        summary.wall_seconds, summary.cpu_seconds = self._earlier[0] + wall, self._earlier[1] + cpu


def _queries_by_span(pool: TeacherPool, steps: int) -> dict[str, list[int]]:
    counts = {teacher.name: [0] * SPANS for teacher in pool.teachers}
    for query in [query for query in pool.ledger.log.queries if query.charged]:
        name = query.teacher
        if name not in counts and (index := pool.index_of(query.identity, name)) >= 0:
            name = pool.teachers[index].name  # it has moved since
        span = min(max(query.step, 0) * SPANS // max(steps, 1), SPANS - 1)
        counts.setdefault(name or "unknown", [0] * SPANS)[span] += 1
    return counts
