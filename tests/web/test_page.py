"""The page in Chromium, with a desk and no learner behind it."""

import json

import pytest

from active_il.errors import TeacherLeft
from active_il.web.controls import Buttons, Sliders
from tests.web.conftest import PATIENCE, grey, press, prompt, question_on, says, until

LEVEL = "document.querySelector('canvas').getContext('2d').getImageData(0, 0, 1, 1).data[0]"


def test_keys_chords_clicks_and_touches_answer_and_early_keys_do_not(serve, visit):
    desk, page = serve()
    tab = visit(page.address)

    def ask(act, **more):
        reply = desk.post(prompt(**more))
        question_on(tab)
        act()
        return reply.result(PATIENCE)

    def together():  # in one go, so that a busy machine cannot part them
        tab.evaluate("""for (const type of ["keydown", "keyup"])
            for (const key of ["ArrowLeft", " "])
                dispatchEvent(new KeyboardEvent(type, {key, code: key}))""")

    tab.keyboard.press("1")
    tab.keyboard.down("2")
    # The second `down` is the key repeating, as it does while held.
    assert ask(lambda: [tab.keyboard.down("2"), tab.keyboard.up("2"), press(tab, "Enter")]) == 0
    assert ask(together) == 5
    assert ask(lambda: tab.click(".action >> nth=4")) == 4
    assert ask(lambda: tab.tap(".action >> nth=3")) == 3
    assert ask(lambda: press(tab, "Tab"), skip="Skip") is None
    assert ask(lambda: [tab.keyboard.down("ArrowRight")]) == 2
    tab.wait_for_timeout(100)
    assert ask(lambda: [tab.keyboard.down("ArrowRight")], repeat=True) == 2
    tab.keyboard.up("ArrowRight")

    def try_a_masked_action():
        assert tab.is_disabled(".action >> nth=1")
        tab.keyboard.press("Space")
        says(tab, "not allowed here")
        press(tab, "3")

    assert ask(try_a_masked_action, allowed=[True, False, True, True, True, True]) == 3


def test_no_answer_is_lost_or_doubled_by_reloads_tabs_or_a_dropped_connection(serve, visit):
    desk, page = serve()
    lost, sockets, losing = [], [], {"answer": False, "receipt": False}

    def unreliable(socket):
        def relay(to, kind):
            return lambda m: lost.append(m) if losing[kind] and f'"{kind}"' in m else to.send(m)

        server = socket.connect_to_server()
        socket.on_message(relay(server, "answer"))
        server.on_message(relay(socket, "receipt"))
        sockets.append(socket)

    def nap(seconds):
        tab.wait_for_timeout(1000 * seconds)

    tab = visit(page.address, lambda tab: tab.route_web_socket("**/socket", unreliable))
    for kind, recover in [
        ("answer", lambda: sockets[-1].close()),
        ("answer", tab.reload),
        ("receipt", tab.reload),
    ]:
        lost.clear()
        losing[kind], reply = True, desk.post(prompt())
        press(tab, "3")
        until(lambda: lost, nap)
        losing[kind] = False
        recover()
        until(reply.done, nap)
        assert reply.result() == 3

    # A click that began on one question does not answer the next.
    reply, other = desk.post(prompt()), visit(page.address)
    asked = question_on(tab)
    assert question_on(other) == asked
    tab.hover(".action >> nth=1")
    tab.mouse.down()
    press(other, "4")
    assert reply.result(PATIENCE) == 4
    reply = desk.post(prompt())
    question_on(tab, other_than=asked)
    tab.mouse.up()
    assert json.loads(tab.evaluate("Object.values(sessionStorage)[0]")) == []
    tab.close()
    other.close()
    until(lambda: not desk.watched)
    assert not reply.done()

    # An open tab finds the run again when a second `learn()` reopens the page.
    tab = visit(page.address)
    page.close()
    says(tab, "Training has ended")
    page.open()
    reply = desk.post(prompt())
    question_on(tab)
    tab.click("#stop")
    assert isinstance(reply.exception(PATIENCE), TeacherLeft)
    says(tab, "Your answers are kept")


def test_names_stay_text_and_a_phone_needs_no_sideways_scrolling(serve, visit):
    name = "<img src=x onerror=alert(1)><b>" + "w" * 80
    desk, page = serve("queue", Buttons([name, "b"]), title=name)
    desk.post(prompt(name, text=name, skip=name, student=0))
    desk.report(notes=[name])
    tab = visit(page.address)
    tab.set_viewport_size({"width": 360, "height": 700})
    question_on(tab)
    for part in ("#title", "#headline", "#text", ".action", "#skip", "#counts", "#caption"):
        assert name in tab.text_content(part)
    assert tab.locator("img").count() == 1
    widths = "[document.documentElement, document.querySelector('main')].map(e => e.scrollWidth)"
    assert tab.evaluate(widths) == [360, 360]


def test_a_clip_plays_and_sliders_follow_keys_and_a_gamepad(serve, visit):
    desk, page = serve("queue", Sliders(["x", "y"], [-2.0, 0.0], [2.0, 1.0]))
    reply = desk.post(prompt(clip=[grey(10)] * 20 + [grey(200)], student=[1.0, 0.0]))
    tab = visit(page.address)
    for level in (200, 10):
        until(lambda level=level: tab.evaluate(LEVEL) == level)
    for key in ("ArrowLeft", "ArrowUp", "ArrowUp", "Enter"):
        tab.keyboard.press(key)
    assert reply.result(PATIENCE) == pytest.approx([0.8, 0.1])

    reply = desk.post(prompt())
    question_on(tab)
    tab.evaluate("""navigator.getGamepads = () => [{axes: [-0.5, -1], buttons: [{pressed: true}]}];
        dispatchEvent(new Event("gamepadconnected"))""")
    assert reply.result(PATIENCE) == pytest.approx([-1, 1])


def test_holding_takes_control_and_letting_go_hands_it_back(serve, visit):
    desk, page = serve("watch")
    desk.show(grey(0), 1)
    tab = visit(page.address)
    says(tab, "The student is playing")
    steps = [
        (lambda: tab.keyboard.down("ArrowRight"), 2),
        (lambda: tab.keyboard.down("Space"), 4),
        (lambda: [tab.keyboard.up("Space"), tab.keyboard.up("ArrowRight")], None),
        (lambda: tab.keyboard.down("Shift"), 0),
        (lambda: [tab.hover(".action >> nth=3"), tab.mouse.down()], 3),
        (lambda: tab.evaluate("dispatchEvent(new Event('blur'))"), None),
    ]
    for act, held in steps:
        act()
        until(lambda held=held: desk.tick() == held)
    tab.mouse.up()
    tab.click("text=Full speed")
    until(lambda: not desk.real_time)
    tab.keyboard.down("ArrowLeft")
    until(lambda: desk.real_time and desk.tick() == 3)
