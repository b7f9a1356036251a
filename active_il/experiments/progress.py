"""Shows how a run is going: a bar on a terminal, and otherwise a plain line now and then."""

import sys
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from datetime import timedelta
from typing import NamedTuple

from rich import progress as bars
from rich.console import Console

LINE_SECONDS, BAR_SECONDS = 30.0, 0.25


class Status(NamedTuple):
    done: int
    queries: int
    score: float | None

    def __str__(self) -> str:
        score = "none yet" if self.score is None else f"{self.score:.1f}"
        return f"{self.queries:,} queries, score {score}"


@contextmanager
def showing(name: str, total: int, unit: str, read: Callable[[], Status]) -> Iterator[None]:
    """A thread does the showing, so that it goes on during an evaluation or a slow answer."""
    on_terminal = sys.stderr.isatty()
    seconds = BAR_SECONDS if on_terminal else LINE_SECONDS
    stop = threading.Event()
    with (_bar if on_terminal else _lines)(name, total, unit, read()) as show:

        def keep_showing() -> None:
            with suppress(OSError):  # the run outlives whoever was reading
                while not stop.wait(seconds):
                    show(read())

        thread = threading.Thread(target=keep_showing, daemon=True)
        thread.start()
        try:
            yield
        finally:
            stop.set()
            thread.join()


@contextmanager
def _lines(name: str, total: int, unit: str, first: Status) -> Iterator[Callable[[Status], None]]:
    began = time.monotonic()

    def show(status: Status) -> None:
        elapsed = time.monotonic() - began
        rate = (status.done - first.done) / elapsed
        done = f"{status.done:,} of {total:,} {unit} ({rate:,.0f}/s)"
        print(f"[{timedelta(seconds=round(elapsed))}] {name}: {done}, {status}", flush=True)

    yield show


@contextmanager
def _bar(name: str, total: int, unit: str, first: Status) -> Iterator[Callable[[Status], None]]:
    bar = bars.Progress(
        bars.TextColumn("{task.description}", markup=False),
        bars.BarColumn(bar_width=None),
        bars.TextColumn(f"{{task.completed:,.0f}} {unit}, {{task.fields[status]}}"),
        bars.TimeRemainingColumn(),
        console=Console(stderr=True),
        auto_refresh=False,
        transient=True,
        redirect_stdout=sys.stdout.isatty(),
    )
    task = bar.add_task(name, total=total, completed=first.done, status=first)

    def show(status: Status) -> None:
        text = f"{status}, {bar.tasks[0].speed or 0:,.0f}/s"
        bar.update(task, completed=status.done, status=text, refresh=True)

    bar.start()
    try:
        yield show
    finally:
        with suppress(OSError):  # after a hang-up there is no terminal
            bar.stop()
