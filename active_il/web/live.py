"""Real-time play: the clock, and what the person is holding down."""

import threading
import time
from collections.abc import Callable
from typing import Any

SPEEDS = (0.25, 0.5, 1, 0)  # shares of real time; 0 is as fast as the machine goes
HOLD_SECONDS = 1.0  # a page repeats what it holds, so a dead connection soon lets go


class Hands:
    """What each page holds. The caller holds a lock."""

    def __init__(self, now: Callable[[], float] = time.monotonic) -> None:
        self.pressed = threading.Event()  # since the last step
        self._now = now
        self._held: dict[object, tuple[Any, float]] = {}
        self._tapped: tuple[Any, float] | None = None

    def hold(self, page: object, action: Any, *, pressed: bool = False) -> None:
        """None lets go. A press counts for one step even if it ends before that step."""
        self._held.pop(page, None)
        if action is not None:
            self._held[page] = action, self._now()
            if pressed:
                self._tapped = self._held[page]
                self.pressed.set()

    def take(self) -> Any:
        """The action for this step, or None if nobody has control."""
        inputs = [*self._held.values(), *filter(None, [self._tapped])]
        self._tapped = None
        self.pressed.clear()
        fresh = [action for action, when in inputs if self._now() - when < HOLD_SECONDS]
        return fresh[-1] if fresh else None


class Clock:
    """Even ticks. Time that a slow step loses is made up, but never by more than one tick."""

    def __init__(self) -> None:
        self._due = 0.0

    def wait(self, period: float, hurry: threading.Event) -> None:
        """`hurry` brings this one tick forward by up to half a period, so that keys feel quick."""
        now = time.monotonic()
        self._due = max(self._due + period, now - period)
        time.sleep(max(self._due - period / 2 - now, 0))
        hurry.wait(max(self._due - time.monotonic(), 0))
