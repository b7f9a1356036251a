"""Puts off Ctrl-C and the like until a point where stopping loses nothing."""

import signal
import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass

from active_il.errors import Interrupted

_NAMES = ("SIGINT", "SIGTERM", "SIGHUP", "SIGBREAK")
STOP_SIGNALS = tuple(getattr(signal, name) for name in _NAMES if hasattr(signal, name))


@dataclass
class _State(threading.local):
    """Python handles signals in the main thread alone, so each thread has its own."""

    deferring: bool = False
    grace: float | None = None  # None outside `interruptible`
    timer: threading.Timer | None = None
    pending: int | None = None


_state = _State()


@contextmanager
def deferred_signals(numbers: Sequence[int] = STOP_SIGNALS) -> Iterator[None]:
    """Within this, a signal waits for `check_signals` or the end. A second one stops at once.

    A signal that the program handles itself is left alone, and so is a hang-up under `nohup`.
    """
    if _state.deferring or threading.current_thread() is not threading.main_thread():
        yield
        return
    _state.deferring, _state.pending = True, None
    try:
        with ExitStack() as stack:
            for number in numbers:
                if _is_ours_to_handle(number):
                    stack.callback(signal.signal, number, signal.signal(number, _on_signal))
            yield
        check_signals()
    finally:
        _state.deferring, _state.pending = False, None


@contextmanager
def interruptible(grace: float = 0) -> Iterator[None]:
    """For waits that may never end: a signal stops them, after `grace` seconds or a second one."""
    earlier, _state.grace = _state.grace, grace * hasattr(signal, "pthread_kill")
    try:
        if _state.pending is not None:
            _interrupt_soon(_state.pending)
        yield
    finally:
        _state.grace = earlier
        if _state.timer is not None:
            _state.timer.cancel()


def check_signals() -> None:
    """Raise `Interrupted` if a signal has been put off."""
    if _state.pending is not None:
        raise Interrupted(_state.pending)


def _is_ours_to_handle(number: int) -> bool:
    handler = signal.getsignal(number)
    if handler == signal.SIG_IGN:  # a script's background job starts so, and is still sent it
        return number == signal.SIGINT
    return handler in (signal.SIG_DFL, signal.default_int_handler)


def _on_signal(number: int, frame: object) -> None:
    again, _state.pending = _state.pending is not None, number
    if _state.grace is not None:
        if again:
            raise Interrupted(number)
        _interrupt_soon(number)
    elif again:  # the state may be torn, which callers tell from the type
        raise KeyboardInterrupt


def _interrupt_soon(number: int) -> None:
    if not _state.grace:
        raise Interrupted(number)
    # Sent to this very thread, so that it wakes from a sleep or a socket.
    _state.timer = threading.Timer(
        _state.grace, signal.pthread_kill, (threading.get_ident(), number)
    )
    _state.timer.start()
