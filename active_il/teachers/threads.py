"""Calls that may take long or hang, on threads that never keep the process alive."""

import asyncio
import inspect
import os
import threading
from collections.abc import Awaitable, Callable
from concurrent.futures import Future, wait
from functools import cache
from typing import Any


def in_thread(function: Callable[..., Any], *args: Any) -> Future:
    future: Future = Future()

    def work() -> None:
        try:
            future.set_result(function(*args))
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=work, daemon=True).start()
    return future


def within(seconds: float | None, function: Callable[..., Any], *args: Any) -> Any:
    """The function's result, or TimeoutError. A call that is too late is left to run on."""
    if seconds is None:
        return function(*args)
    future = in_thread(function, *args)
    if not wait([future], seconds).done:
        raise TimeoutError(f"no answer within {seconds:g} s")
    return future.result()


def awaited(result: Any) -> Any:
    """What an `async def` gives in the end. They share one loop, as their clients expect."""
    if not inspect.isawaitable(result):
        return result

    async def finish(awaitable: Awaitable[Any]) -> Any:
        return await awaitable

    with _starting:
        loop = _event_loop(os.getpid())
    return asyncio.run_coroutine_threadsafe(finish(result), loop).result()


_starting = threading.Lock()


@cache
def _event_loop(process: int) -> asyncio.AbstractEventLoop:
    """One for each process, since a fork leaves the loop's thread behind."""
    loop = asyncio.new_event_loop()
    in_thread(loop.run_forever)
    return loop
