"""Serves a desk on loopback: the static files, and a WebSocket for each open page."""

import asyncio
import errno
import json
import logging
import secrets
import socket
import threading
from concurrent.futures import Future
from contextlib import suppress
from importlib.resources import files
from pathlib import PurePath
from typing import Any

from aiohttp import WSCloseCode, WSMsgType, web
from aiohttp.http import HttpProcessingError

from active_il.errors import InputError
from active_il.web.desk import Desk

HOST = "127.0.0.1"
MAX_MESSAGE = 4096  # bytes; the longest real message, 64 sliders, is under half of this
_IN_FLIGHT = 3  # views that a page may leave undrawn; a slow link then drops frames, not lags
_LOCAL_NAMES = (HOST, "localhost", "[::1]")
_TYPES = {
    ".html": "text/html",
    ".css": "text/css",
    ".js": "text/javascript",
    ".svg": "image/svg+xml",
}
_HEADERS = {
    "Cache-Control": "no-store",
    "Cross-Origin-Resource-Policy": "same-origin",
    "Referrer-Policy": "no-referrer",
    "X-Content-Type-Options": "nosniff",
}


def listen(port: int) -> socket.socket:
    """A socket on loopback. Port 0 is any free one."""
    try:
        return socket.create_server((HOST, port))
    except OSError as error:
        cause = "is in use" if error.errno == errno.EADDRINUSE else f"is refused ({error.strerror})"
        raise InputError(
            f"port {port} {cause}; give the teaching page another port, or none to take a free one"
        ) from error


class Server:
    """Runs on a thread of its own. It keeps its address when it is stopped and started again.

    :param embedded: whether another page, such as a notebook, may show this one in a frame
    """

    def __init__(self, desk: Desk, port: int | None = None, *, embedded: bool = False) -> None:
        self.desk, self.port, self._fixed = desk, port or 0, bool(port)
        self._token = secrets.token_urlsafe(16)
        self._invitation: str | None = None
        self._thread: threading.Thread | None = None
        self._sockets: set[web.WebSocketResponse] = set()
        policy = "default-src 'self'; base-uri 'none'; form-action 'none'"
        policy += "" if embedded else "; frame-ancestors 'none'"
        self._headers = _HEADERS | {"Content-Security-Policy": policy}
        self._files = {file.name: file for file in (files(__package__) / "static").iterdir()}

    @property
    def address(self) -> str:
        return f"http://{HOST}:{self.port}/{self._token}/"

    def invitation(self) -> str:
        """An address that works once, for a browser's command line, which others can read."""
        self._invitation = secrets.token_urlsafe(16)
        return f"http://{HOST}:{self.port}/{self._invitation}/"

    def start(self) -> None:
        if self._thread is not None:
            return
        try:
            listener = listen(self.port)
        except InputError:
            if self._fixed:
                raise
            listener = listen(0)
        self.port = listener.getsockname()[1]
        self._stop: Future = Future()
        self._thread = threading.Thread(
            target=asyncio.run, args=[self._serve(listener)], name="teaching page", daemon=True
        )
        self._thread.start()

    def stop(self) -> None:
        if self._thread is not None:
            self._stop.set_result(None)
            self._thread.join()
            self._thread = None

    async def _serve(self, listener: socket.socket) -> None:
        # Bytes that are no HTTP request get a 400, and need no traceback amid training's output.
        logger = logging.Logger(__name__)
        logger.addFilter(
            lambda r: not (r.exc_info and isinstance(r.exc_info[1], HttpProcessingError))
        )
        server = web.Server(self._handle, access_log=None, logger=logger)
        runner = web.ServerRunner(server, shutdown_timeout=0.5)
        await runner.setup()
        await web.SockSite(runner, listener).start()
        await asyncio.wrap_future(self._stop)
        with suppress(TimeoutError):
            await asyncio.wait_for(asyncio.gather(*map(self._say_goodbye, self._sockets)), 1)
        await runner.cleanup()

    async def _say_goodbye(self, page: web.WebSocketResponse) -> None:
        with suppress(ConnectionError):
            await page.send_str(_to_json(self.desk.view()))
            await page.close(code=WSCloseCode.GOING_AWAY)

    async def _handle(self, request: web.BaseRequest) -> web.StreamResponse:
        token, slash, name = request.path[1:].partition("/")
        if not _is_from_here(request) or request.method != "GET":
            return web.Response(status=403, text="Forbidden.")
        invited = _same(token, self._invitation)
        if not (invited or _same(token, self._token)):
            return web.Response(status=403, text="Open the whole address that the run printed.")
        if invited:
            self._invitation = None
        if invited or not slash:
            return web.Response(status=303, headers=_HEADERS | {"Location": f"/{self._token}/"})
        if name == "socket":
            return await self._talk(request)
        if (file := self._files.get(name or "index.html")) is None:
            return web.Response(status=404, text="Not found.")
        kind = _TYPES[PurePath(file.name).suffix]
        return web.Response(text=file.read_text("utf-8"), content_type=kind, headers=self._headers)

    async def _talk(self, request: web.BaseRequest) -> web.WebSocketResponse:
        page = web.WebSocketResponse(max_msg_size=MAX_MESSAGE, heartbeat=20, compress=False)
        await page.prepare(request)
        loop, changed = asyncio.get_running_loop(), asyncio.Event()
        credit = asyncio.Semaphore(_IN_FLIGHT)
        sender = asyncio.create_task(self._send_changes(page, changed, credit))
        self._sockets.add(page)
        try:
            with self.desk.visit(page, lambda: loop.call_soon_threadsafe(changed.set)):
                async for message in page:
                    if message.type != WSMsgType.TEXT:
                        raise ValueError("not text")
                    if message.data == "drawn":
                        credit.release()
                    elif reply := self.desk.receive(page, json.loads(message.data)):
                        await page.send_json(reply)
        except ValueError, RecursionError, ConnectionError:
            await page.close(code=WSCloseCode.POLICY_VIOLATION)
        finally:
            self._sockets.discard(page)
            sender.cancel()
        return page

    async def _send_changes(
        self, page: web.WebSocketResponse, changed: asyncio.Event, credit: asyncio.Semaphore
    ) -> None:
        sent: dict[str, Any] = {}
        with suppress(ConnectionError):
            while await credit.acquire():
                changed.clear()
                view = self.desk.view()
                if news := {k: v for k, v in view.items() if k not in sent or sent[k] != v}:
                    await page.send_str(_to_json(news))
                else:
                    credit.release()
                sent = view
                await changed.wait()


def _is_from_here(request: web.BaseRequest) -> bool:
    """Any port will do, since `ssh -L` may change it. Another name would be DNS rebinding."""
    host = request.headers.get("Host", "")
    local = host in _LOCAL_NAMES or host.rpartition(":")[0] in _LOCAL_NAMES
    return local and request.headers.get("Origin", f"http://{host}") == f"http://{host}"


def _same(given: str, secret: str | None) -> bool:
    return secret is not None and given.isascii() and secrets.compare_digest(given, secret)


def _to_json(view: dict[str, Any]) -> str:
    return json.dumps(view, default=lambda picture: picture.encoded)
