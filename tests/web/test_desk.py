"""The state behind the page, with no server."""

import base64
import io
from functools import partial

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

from active_il.errors import InputError
from active_il.web.controls import Buttons, Sliders
from active_il.web.desk import Desk
from active_il.web.live import HOLD_SECONDS, Hands
from active_il.web.pictures import Picture
from active_il.web.questions import Questions, Withdrawn
from tests.web.conftest import PONG, prompt


def test_the_queue_keeps_the_most_valuable_and_never_swaps_the_question_on_show():
    questions = Questions(3)
    tickets = {1: questions.add(prompt(value=1))}
    assert questions.show() is tickets[1]
    tickets |= {value: questions.add(prompt(value=value)) for value in (5, 3, 9)}
    assert isinstance(tickets[3].reply.exception(0), Withdrawn)
    assert (questions.has_room(5), questions.has_room(6)) == (False, True)
    order = []
    while ticket := questions.show():
        order.append(ticket.prompt.value)
        assert questions.answer(ticket.id, 0)
    assert order == [1, 9, 5]


@given(st.lists(st.tuples(st.sampled_from("ASRC"), st.integers(0, 5), st.integers(0, 3))))
def test_whatever_pages_repeat_each_question_gets_the_one_answer_meant_for_it(events):
    questions, tickets, seen, taken, corrected = Questions(2), [], [], {}, {}
    for kind, number, action in events:
        if kind == "A":
            name = str(len(tickets))
            revise = partial(corrected.__setitem__, name)
            tickets.append(questions.add(prompt(value=number, student=name, revise=revise)))
        elif kind == "S" and (ticket := questions.show()):
            seen.append(ticket)
        elif seen and kind == "C":
            questions.reopen(seen[number % len(seen)].id)
        elif seen and questions.answer((ticket := seen[number % len(seen)]).id, action):
            assert ticket not in taken
            taken[ticket] = action
    questions.close_all(Withdrawn)
    answers = {t.prompt.student: t.reply.result(0) for t in tickets if not t.reply.exception(0)}
    assert set(answers) == {ticket.prompt.student for ticket in taken}
    last_words = {ticket.prompt.student: action for ticket, action in taken.items()}
    assert answers | corrected == last_words


def test_a_masked_action_or_a_skip_that_is_not_offered_leaves_the_question_open():
    questions = Questions(1)
    ticket = questions.add(prompt(allowed=[False, True]))
    questions.show()
    assert [questions.answer(ticket.id, action) for action in (0, None, 1)] == [False, False, True]


def test_a_tap_counts_once_and_a_silent_page_lets_go():
    now = 0.0
    hands = Hands(lambda: now)
    hands.hold("tab", 2, pressed=True)
    hands.hold("tab", None)
    assert [hands.take(), hands.take()] == [2, None]
    hands.hold("tab", 0, pressed=True)
    assert [hands.take(), hands.take()] == [0, 0]
    now += HOLD_SECONDS
    assert hands.take() is None


def test_the_score_curve_stays_small_and_spans_the_run():
    desk = Desk("Toy", "wait", Buttons(PONG))
    for step in range(5000):
        desk.report(step=step, score=step / 2, budget_left=float("inf"))
    curve = desk.view()["curve"]
    assert (curve[0], curve[-1]) == ((0, 0), (4999, 2499.5))
    assert len(curve) <= 241
    assert np.diff([step for step, _ in curve]).max() < 250
    assert desk.view()["status"]["budget_left"] is None  # JSON has no infinity


def test_every_joystick_action_has_keys_and_a_place_of_its_own():
    moves = ["UP", "RIGHT", "LEFT", "DOWN", "UPRIGHT", "UPLEFT", "DOWNRIGHT", "DOWNLEFT"]
    buttons = Buttons(["NOOP", "FIRE", *moves, *[f"{move}FIRE" for move in moves]]).describe()
    assert buttons["buttons"][14]["chords"] == [["up", "right", "space"], ["e"]]
    assert len({button["place"] for button in buttons["buttons"]}) == 18
    assert buttons["idle"] == 0


def test_actions_past_the_keys_still_have_buttons_up_to_a_limit():
    buttons = Buttons([f"action {i}" for i in range(40)]).describe()["buttons"]
    assert (buttons[35]["chords"], buttons[36]["chords"]) == ([["z"]], [])
    with pytest.raises(InputError, match="1,000 actions"):
        Buttons(["a"] * 1001)
    with pytest.raises(InputError, match="finite"):
        Sliders(["a"], [0.0], [float("inf")])


def test_a_game_frame_arrives_as_it_was_when_taken():
    pixels = np.random.default_rng(0).integers(256, size=(210, 160, 3), dtype=np.uint8)
    picture, before = Picture(pixels), pixels.copy()
    pixels[:] = 0
    assert (np.array(Image.open(io.BytesIO(base64.b64decode(picture.encoded)))) == before).all()
