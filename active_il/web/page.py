"""Opens a desk's page, and brings it to the person: in the terminal, a browser or a notebook."""

import os
import sys
import threading
import webbrowser

from active_il.web.desk import Desk
from active_il.web.server import HOST, Server, listen


class Page:
    """Holds its port only while it is open. A port in use is refused at once."""

    def __init__(self, desk: Desk, port: int | None = None, *, open_browser: bool = True) -> None:
        if port:
            listen(port).close()
        self._desk, self._open_browser = desk, open_browser
        self._server = Server(desk, port, embedded=_in_notebook())
        self._announced: str | None = None
        self._is_open = False

    @property
    def address(self) -> str:
        return self._server.address

    def open(self) -> None:
        if self._is_open or self._desk.stopped:
            return
        self._desk.begin()
        self._server.start()
        self._is_open = True
        if self._announced != self.address:  # otherwise the open tab finds the run by itself
            self._announced = self.address
            self._announce()

    def close(self) -> None:
        self._desk.finish()
        self._server.stop()
        self._is_open = False

    def _announce(self) -> None:
        print(f"Teach at {self.address}", flush=True)
        if "SSH_CONNECTION" in os.environ:
            port = self._server.port
            print(f"From your own machine, first: ssh -L {port}:{HOST}:{port} SERVER", flush=True)
        if _in_notebook():
            from IPython.display import IFrame, display

            display(IFrame(self.address, "100%", 640))
        elif self._open_browser and _has_browser():
            # On a thread, since some browsers return only when they are closed.
            link = self._server.invitation()
            threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()


def _in_notebook() -> bool:
    ipython = sys.modules.get("IPython")
    return ipython is not None and hasattr(ipython.get_ipython(), "kernel")


def _has_browser() -> bool:
    """With no display, `webbrowser` would start a text browser in training's terminal."""
    desktop = sys.platform in ("darwin", "win32") and "SSH_CONNECTION" not in os.environ
    return desktop or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))
