import time
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from active_il.web.controls import Buttons
from active_il.web.desk import Desk
from active_il.web.page import Page
from active_il.web.pictures import Picture
from active_il.web.questions import Prompt
from tests.web.browser import CHROMIUM, chromium

PATIENCE = 60  # seconds; only a failing test waits this long
PONG = ["NOOP", "FIRE", "RIGHT", "LEFT", "RIGHTFIRE", "LEFTFIRE"]


def grey(level):
    return Picture(np.full((8, 8, 3), level))


def prompt(headline="Well?", **more):
    return Prompt(**{"clip": [grey(0)], "headline": headline} | more)


def until(condition, nap=time.sleep):
    deadline = time.monotonic() + PATIENCE
    while not (result := condition()):
        assert time.monotonic() < deadline
        nap(0.02)
    return result


@pytest.fixture
def serve():
    """Opens the page of a new desk. `desk.post(prompt)` asks on a thread, and returns a future."""
    pages = []

    def open_page(mode="wait", controls=None, title="Toy", port=None):
        desk = Desk(title, mode, controls or Buttons(PONG), fps=50)
        desk.post = lambda prompt: threads.submit(desk.ask, prompt)
        pages.append(Page(desk, port, open_browser=False))
        pages[-1].open()
        return desk, pages[-1]

    with ThreadPoolExecutor(8) as threads:
        yield open_page
        for page in pages:
            page.close()


@pytest.fixture(scope="package")
def browser():
    pytest.importorskip("playwright")
    if not CHROMIUM:
        pytest.skip("needs chromium on PATH")
    with chromium() as running:
        yield running


@pytest.fixture
def visit(browser):
    """Opens a tab. Any script error, or request to another address, fails the test."""
    context, faults = browser.new_context(has_touch=True), []
    context.set_default_timeout(1000 * PATIENCE)

    def open_tab(address, before=lambda tab: None):
        tab = context.new_page()
        tab.on("pageerror", lambda error: faults.append(error))
        tab.on("request", lambda sent: sent.url.startswith(address) or faults.append(sent.url))
        before(tab)
        tab.goto(address)
        tab.wait_for_selector("#link.good", state="attached")
        return tab

    yield open_tab
    context.close()
    assert not faults


def question_on(tab, other_than=""):
    """Waits for a question that can be answered, and returns its id."""
    body = f'body[data-question]:not([data-question=""], [data-question="{other_than}"])'
    return tab.wait_for_selector(body).get_attribute("data-question")


def press(tab, *keys):
    """Answers one question with each key."""
    for key in keys:
        asked = question_on(tab)
        tab.keyboard.press(key)
        tab.wait_for_selector(f'body:not([data-question="{asked}"])')


def says(tab, text):
    tab.get_by_text(text).first.wait_for()
