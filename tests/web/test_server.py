"""What the server refuses. Every request goes to a server that the test itself started."""

import asyncio
import json
import sys
import types
import webbrowser
from concurrent.futures import ThreadPoolExecutor
from http.client import HTTPConnection
from urllib.parse import urlsplit

import aiohttp
import psutil
import pytest

from active_il.errors import InputError
from active_il.web.controls import Buttons, Sliders
from active_il.web.desk import Desk
from active_il.web.page import Page
from tests.web.conftest import PATIENCE, PONG, prompt, until


def get(address, path=None, **headers):
    parts = urlsplit(address)
    connection = HTTPConnection(parts.hostname, parts.port, timeout=PATIENCE)
    connection.request("GET", path or parts.path, headers=headers)
    response = connection.getresponse()
    response.read()
    connection.close()
    return response


def talk(address, make_message, **options):
    """Sends one message about the open question. Returns the receipt, or the closing code."""

    async def run():
        async with (
            aiohttp.ClientSession() as session,
            session.ws_connect(address + "socket", **options) as socket,
        ):
            while not (question := (await socket.receive_json()).get("question")):
                await socket.send_str("drawn")
            message = make_message(question["id"])
            await (socket.send_bytes if isinstance(message, bytes) else socket.send_str)(message)
            async for reply in socket:
                if "receipt" in reply.json():
                    return reply.json()["receipt"]["taken"]
            return socket.close_code

    async def patiently():
        return await asyncio.wait_for(run(), PATIENCE)

    with ThreadPoolExecutor(1) as thread:  # the browser's driver keeps a loop on this one
        return thread.submit(asyncio.run, patiently()).result()


def answer(action):
    return lambda ticket: json.dumps({"type": "answer", "id": ticket, "action": action})


def test_nothing_is_served_without_the_token(serve):
    address, other = serve()[1].address, serve()[1].address
    token = urlsplit(address).path
    for path in ("/", "/page.js", "/socket", token[:-2] + "/", urlsplit(other).path, "/%C3%A9/"):
        assert get(address, path).status == 403
    assert get(address, token + "../server.py").status == 404
    assert get(address, token[:-1]).headers["Location"] == token
    page = get(address)
    assert (page.status, page.headers["Referrer-Policy"]) == (200, "no-referrer")
    assert "frame-ancestors 'none'" in page.headers["Content-Security-Policy"]


def test_it_listens_on_loopback_only(serve):
    port = urlsplit(serve()[1].address).port
    listening = [c.laddr for c in psutil.Process().net_connections() if c.status == "LISTEN"]
    assert [local.ip for local in listening if local.port == port] == ["127.0.0.1"]


def test_other_origins_are_refused_and_a_forwarded_port_is_not(serve):
    desk, page = serve()
    reply = desk.post(prompt())
    assert get(page.address, Host="example.org").status == 403
    for origin in ("http://example.org", "http://127.0.0.1:1", "null"):
        with pytest.raises(aiohttp.WSServerHandshakeError, match="403"):
            talk(page.address, answer(1), origin=origin)
    forwarded = {"origin": "http://localhost:9000", "headers": {"Host": "localhost:9000"}}
    assert talk(page.address, answer(2), **forwarded) is True
    assert reply.result(PATIENCE) == 2


@pytest.mark.parametrize(
    ("controls", "wrong", "right"),
    [
        (Buttons(PONG), [6, -1, True, 1.0, "1", [1], 10**400], 5),
        (Sliders(["a"], [-1.0], [1.0]), [0, [], [1.5], [float("nan")], [True], [0, 0]], [0.5]),
    ],
)
def test_bad_messages_are_refused_and_harm_nothing(serve, capfd, caplog, controls, wrong, right):
    desk, page = serve("queue", controls)
    reply = desk.post(prompt())
    texts = ["", "{", "[]", "null", '{"type": "answer"}', "[" * 4000, b"\0", " " * 5000]
    for message in [*map(answer, wrong), *[lambda _, text=text: text for text in texts]]:
        assert talk(page.address, message) in (1008, 1009)
    assert get(page.address, Long="x" * 10_000).status == 400
    assert talk(page.address, lambda _: answer(right)("an old question")) is False
    assert not reply.done()
    assert talk(page.address, answer(right)) is True
    assert reply.result(PATIENCE) == right
    assert (capfd.readouterr().err, caplog.text) == ("", "")


def test_a_port_in_use_is_refused_and_a_closed_page_frees_its_port(serve):
    page = serve()[1]
    address, port = page.address, urlsplit(page.address).port
    with pytest.raises(InputError, match=f"port {port} is in use"):
        serve(port=port)
    page.close()
    page.open()
    assert (page.address, get(address).status) == (address, 200)
    page.close()
    assert urlsplit(serve(port=port)[1].address).port == port


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
def test_a_browser_opens_only_on_a_desktop_and_by_an_address_that_works_once(monkeypatch, capsys):
    opened = []
    monkeypatch.setattr(webbrowser, "open", opened.append)
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER"):
        monkeypatch.delenv(name, raising=False)
    pages = [Page(Desk("Toy", "wait", Buttons(PONG))) for _ in range(2)]
    pages[0].open()
    monkeypatch.setenv("DISPLAY", ":0")
    pages[1].open()
    (link,) = until(lambda: opened)
    assert get(link).headers["Location"] == urlsplit(pages[1].address).path
    assert get(link).status == 403
    assert pages[0].address in capsys.readouterr().out
    for page in pages:
        page.close()


def test_a_notebook_shows_the_page_inline(serve, monkeypatch):
    shown, shell = [], types.SimpleNamespace(kernel=object())
    display = types.SimpleNamespace(IFrame=lambda source, *size: source, display=shown.append)
    monkeypatch.setitem(sys.modules, "IPython", types.SimpleNamespace(get_ipython=lambda: shell))
    monkeypatch.setitem(sys.modules, "IPython.display", display)
    address = serve()[1].address
    assert shown == [address]
    assert "frame-ancestors" not in get(address).headers["Content-Security-Policy"]
