"""The desk between training and the pages: all that a page shows, and all that it may say.

The desk holds the only state. A page just draws it, so a reload or a second tab loses nothing.
"""

import math
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from active_il.errors import TeacherLeft
from active_il.web.controls import Controls
from active_il.web.live import SPEEDS, Clock, Hands
from active_il.web.pictures import Picture
from active_il.web.questions import Prompt, Questions, Withdrawn

QUEUE_LENGTH = 8
_CURVE_POINTS = 120
_NAP = 0.2  # waits are short, since on Windows Ctrl-C does not break a long one


class Desk:
    """Safe to call from any thread.

    :param mode: "wait", "queue", "watch", or "play" for a person alone in real time
    :param fps: steps a second, for clips and in real time
    """

    def __init__(self, title: str, mode: str, controls: Controls, fps: float = 15) -> None:
        self.mode, self.controls, self.fps = mode, controls, fps
        self.stopped = False  # by the person, for good
        self.visited = threading.Event()
        self._setup = {"title": title, "mode": mode, "fps": fps, "controls": controls.describe()}
        self._lock = threading.RLock()
        self._pages: dict[object, Callable[[], object]] = {}
        self._questions, self._hands, self._clock = Questions(QUEUE_LENGTH), Hands(), Clock()
        self._status: dict[str, Any] = {}
        self._curve: list[tuple[int, float]] = []
        self._live: dict[str, Any] | None = None
        self._speed: float = 1
        self._finished = False

    # What training calls.

    def ask(self, prompt: Prompt) -> Any:
        """Wait for an action, or None for a skip. Raises `Withdrawn` or `TeacherLeft`."""
        with self._changing():
            if self.stopped or self._finished:
                raise TeacherLeft if self.stopped else Withdrawn
            if self.mode != "queue":  # an earlier question is open only if its asker gave up
                self._questions.close_all(Withdrawn)
            ticket = self._questions.add(prompt)
        try:
            while True:
                with suppress(TimeoutError):
                    return ticket.reply.result(_NAP)
        finally:
            with self._changing():
                self._questions.close(ticket, Withdrawn())

    def has_room(self, value: float) -> bool:
        with self._lock:
            return self._questions.has_room(value)

    @property
    def n_open(self) -> int:
        return len(self._questions.open)

    def show(self, picture: Picture, action: Any = None, *, yours: bool = False) -> None:
        """A live frame, the action that led to it, and whether that was the person's."""
        with self._changing():
            self._live = {"picture": picture, "action": action, "yours": yours}

    def tick(self) -> Any:
        """Wait for the next step of real time. Returns the action that the person holds, if any."""
        if self.real_time:
            self._clock.wait(1 / (self.fps * (self._speed or 1)), self._hands.pressed)
        with self._lock:
            return self._hands.take() if self.real_time else None

    def hurry(self) -> None:
        """Leave real time, as the page's own button does."""
        with self._changing():
            self._speed = 0

    @property
    def watched(self) -> bool:
        return bool(self._pages) and not self.stopped

    @property
    def real_time(self) -> bool:
        return self.watched and self._speed > 0

    def report(self, **status: Any) -> None:
        """Update the figures on the page: step, score, budget, budget_left, answers and notes."""
        for name, value in status.items():
            if isinstance(value, float) and not math.isfinite(value):  # JSON has no such numbers
                status[name] = None
        with self._changing():
            self._status = self._status | status
            if status.get("score") is not None and "step" in status:
                self._plot(status["step"], status["score"])

    def begin(self) -> None:
        with self._changing():
            self._finished = False

    def finish(self) -> None:
        """Training has ended, for now."""
        with self._changing():
            self._finished = True
            self._questions.close_all(Withdrawn)

    # What the server calls.

    @contextmanager
    def visit(self, page: object, on_change: Callable[[], object]) -> Iterator[None]:
        with self._lock:
            self._pages[page] = on_change
        self.visited.set()
        try:
            yield
        finally:
            with self._lock:
                del self._pages[page]
                self._hands.hold(page, None)

    def view(self) -> dict[str, Any]:
        """All that a page shows, in parts that are sent when they change."""
        with self._lock:
            questions = self._questions
            ticket, last = questions.show(), questions.last
            return {
                "setup": self._setup,
                "question": ticket and ticket.describe(),
                "open": len(questions.open),
                "last": last and {"id": last[0].id, "action": last[1]},
                "live": self._live,
                "speed": self._speed,
                "status": self._status,
                "curve": self._curve,
                "ended": "stopped" if self.stopped else "finished" if self._finished else None,
            }

    def receive(self, page: object, message: Any) -> dict[str, Any] | None:
        """Act on a page's message, and return any reply. A malformed one raises ValueError."""
        with self._changing():
            match message:
                case {"type": "answer", "id": str(ticket), "action": action} if self._valid(action):
                    taken = self._questions.answer(ticket, action)
                    return {"receipt": {"id": ticket, "taken": taken}}
                case {"type": "hold", "action": action, "pressed": bool(new)} if self._valid(
                    action
                ):
                    self._hands.hold(page, action, pressed=new)
                    if new and not self._speed:  # nobody can play at full speed
                        self._speed = 1
                case {"type": "reopen", "id": str(ticket)}:
                    self._questions.reopen(ticket)
                case {"type": "speed", "speed": speed} if self.mode == "watch" and speed in SPEEDS:
                    self._speed = float(speed)
                case {"type": "stop"}:
                    self.stopped = True
                    self._questions.close_all(TeacherLeft)
                case _:
                    raise ValueError("malformed message")
        return None

    def _valid(self, action: Any) -> bool:
        return action is None or self.controls.accepts(action)

    def _plot(self, step: int, score: float) -> None:
        """Keep a bounded number of evenly spread points, the last of which is the newest."""
        curve = [point for point in self._curve if point[0] < step]
        if len(curve) > 1 and curve[-1][0] - curve[-2][0] < (step - curve[0][0]) / _CURVE_POINTS:
            curve.pop()
        self._curve = [*(curve[::2] if len(curve) >= 2 * _CURVE_POINTS else curve), (step, score)]

    @contextmanager
    def _changing(self) -> Iterator[None]:
        with self._lock:
            yield
            for on_change in self._pages.values():
                on_change()
