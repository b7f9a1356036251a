"""Whole lessons: scripted key presses in Chromium teach real learners."""

import threading
import time
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from urllib.parse import urlsplit

import gymnasium as gym
import numpy as np
import pytest

from active_il import EfD, Human, QueryDQN, QuerySAC, make_env, make_gym_env
from active_il.advice.log import AdviceLog
from active_il.advice.records import Status
from active_il.errors import InputError
from active_il.teachers.human import as_human
from active_il.teachers.screen import Screen
from active_il.web.page import Page
from tests.toys import QUICK
from tests.web.conftest import PATIENCE, press, question_on, says, until

PIXEL = "[...document.querySelector('canvas').getContext('2d').getImageData(80, 100, 1, 1).data]"


class Counter(gym.Env):
    """Draws its step as a grey level, and numbers its actions from -1. The first is masked."""

    observation_space = gym.spaces.Box(0, 255, (1,))
    action_space = gym.spaces.Discrete(3, start=-1)
    action_names = ("LEFT", "NOOP", "RIGHT")
    render_mode = "rgb_array"

    def __init__(self):
        self.actions = []

    def reset(self, *, seed=None, options=None):
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.actions.append(action)
        self.time += 1
        return np.full(1, self.time, np.float32), 1.0, self.time == 20, False, {}

    def action_masks(self):
        return [False, True, True]

    def render(self):
        return np.full((120, 120, 3), self.time, np.uint8)


@pytest.fixture
def lesson(visit, monkeypatch):
    """Runs a function on a thread, and opens its page. Returns the tab and a future."""
    pages = []
    monkeypatch.setattr(Page, "_announce", lambda page: pages.append(page))

    def start(function):
        running = threads.submit(function)
        until(lambda: pages or (running.done() and running.result()))
        return visit(pages[0].address), running

    start.finished = threading.Event()
    start.go_on = lambda *_: not start.finished.wait(0.002)
    with ThreadPoolExecutor(1) as threads:
        yield start
        start.finished.set()
        for page in pages:
            page._desk.receive(None, {"type": "stop"})


def answers(model):
    return [answer.action for answer in model.ledger.log.answers]


def test_answer_and_wait_on_pong_in_colour_and_training_goes_on_after_stop(lesson):
    terms = {"teachers": "human", "method": "early", "query_budget": 9}
    model = QueryDQN("CnnPolicy", make_env("pong", 2), **terms, **QUICK | {"learning_starts": 16})
    tab, learning = lesson(lambda: model.learn(24))
    press(tab, "Space", "ArrowRight", "Tab", "5")
    question_on(tab)
    red, _, blue, _ = tab.evaluate(PIXEL)
    assert red != blue
    assert (tab.text_content("#title"), tab.text_content("#budget")) == ("Pong", "5")
    tab.keyboard.press("Escape")
    tab.keyboard.press("Enter")
    learning.result(PATIENCE)
    assert (answers(model), model.n_queries, model.num_timesteps) == ([1, 2, 5], 4, 24)
    says(tab, "training goes on without you")


def test_efd_marks_the_board_and_offers_demonstrate_skip_and_stop(lesson):
    model = EfD("frogger1x", "human", method="efd-paper", seed=0)
    tab, learning = lesson(lambda: model.learn(episodes=40))
    question_on(tab)
    board, text = tab.locator("canvas").bounding_box(), tab.text_content("#text")
    marks = {name: tab.locator(f".mark.{name}").bounding_box() for name in ("start", "target")}
    press(tab, "Tab", "Enter", "Tab")
    question_on(tab)
    tab.click("#stop")
    learning.result(PATIENCE)
    assert [request["actions"] for request in model.requests] == [0, 1, 0]
    assert (model.n_demonstrations, model.n_queries, model.n_episodes) == (1, 1, 40)
    assert model.requests[0]["reason"] in text
    for name, box in marks.items():
        cell = (box["y"] - board["y"]) / box["height"], (box["x"] - board["x"]) / box["width"]
        assert cell == pytest.approx(tuple(model.requests[0][name]), abs=0.05)


def test_a_queue_takes_answers_skips_and_corrections_while_training_goes_on(lesson):
    terms = {"teachers": "human:queue", "method": "early", "query_budget": 30}
    model = QueryDQN("MlpPolicy", Counter(), **terms, advice_log="advice.log", **QUICK)
    tab, learning = lesson(lambda: model.learn(10**6, lesson.go_on))
    says(tab, "8 waiting")
    until(lambda: model.num_timesteps > 45)
    press(tab, "Tab", "Enter")
    question_on(tab)
    assert tab.locator("#film i").count() == 10
    at_rest = f"document.querySelector('#film :last-child').className == 'on' && {PIXEL}"
    state = until(lambda: tab.evaluate(at_rest))[0]
    press(tab, "ArrowRight")
    until(lambda: answers(model) == [0, 1])
    tab.click("text=Change last: RIGHT")
    says(tab, "Change your last answer")
    press(tab, "Enter")
    until(lambda: tab.text_content("#budget") == "27")
    assert tab.text_content("#score") == "20"
    lesson.finished.set()
    learning.result(PATIENCE)
    log = AdviceLog.read("advice.log")
    assert ([answer.action for answer in log.answers], model.n_queries) == ([0, 0], 3)
    assert log.answers[1].obs == [state]
    assert Status.PENDING not in {query.status for query in log.queries}
    says(tab, "Training has ended")


def test_efd_queues_a_picture_of_the_state_that_it_asks_about(monkeypatch):
    shown, made = [], make_gym_env("frogger1x")

    def note(screen, question, *_, **__):
        shown.append((question.obs[: made.unwrapped.shape[0]].argmax(), question.view[-1]))

    monkeypatch.setattr(Screen, "picture", lambda *_: made.unwrapped.cell[0])
    monkeypatch.setattr(Screen, "ask", note)
    EfD(made, Human("queue", open_browser=False), seed=0).learn(episodes=20)
    rows, pictured = zip(*shown, strict=True)
    assert len(set(rows)) > 1
    assert rows == pictured


def test_a_held_key_takes_over_within_the_budget_and_the_student_asks_nothing(lesson):
    env = Counter()
    model = QueryDQN("MlpPolicy", env, teachers=Human("watch", fps=50), query_budget=20, **QUICK)
    tab, learning = lesson(lambda: model.learn(10**6, lesson.go_on))
    says(tab, "The student is playing")
    tab.keyboard.down("ArrowLeft")  # masked
    held_at = model.num_timesteps
    until(lambda: model.num_timesteps > held_at + 20)
    assert model.n_queries == 0
    tab.keyboard.up("ArrowLeft")
    until(lambda: model.n_queries or tab.keyboard.press("Enter"), lambda _: time.sleep(0.5))
    tab.keyboard.down("ArrowRight")
    says(tab, "The budget is spent")
    lesson.finished.set()
    learning.result(PATIENCE)
    given = model.ledger.log.answers
    assert (model.n_queries, given[0].action, given[-1].action) == (20, 0, 1)
    assert [env.actions[answer.step] for answer in given] == answers(model)


def test_sliders_teach_continuous_actions(lesson):
    terms = {"teachers": "human", "method": "early", "query_budget": 2}
    model = QuerySAC("MlpPolicy", "Pendulum-v1", **terms, policy_kwargs={"net_arch": [16]}, **QUICK)
    tab, learning = lesson(lambda: model.learn(12))
    for notch in ("1000", "250"):
        asked = question_on(tab)
        tab.get_by_label("torque").fill(notch)
        tab.click("#send")
        tab.wait_for_selector(f'body:not([data-question="{asked}"])')
    learning.result(PATIENCE)
    assert np.array(answers(model)).tolist() == [[2], [-1]]


def test_play_saves_advice_that_a_run_can_use(lesson, cli):
    line = "play cartpole --out mine --episodes 2 --seed 0 --env max_episode_steps=3"
    tab, playing = lesson(lambda: cli(line))
    press(tab, *["ArrowLeft", "ArrowRight"] * 3)
    assert playing.result(PATIENCE)[0] == 0
    episodes = AdviceLog.read("mine").episodes()
    assert [[answer.action for answer in run] for run in episodes] == [[0, 1, 0], [1, 0, 1]]
    assert [run[-1].outcome.truncated for run in episodes] == [True, True]
    assert cli("train cartpole --advice mine --method dqfd --steps 40")[0] == 0


def test_play_in_real_time_starts_at_a_key_and_carries_on_without_one(lesson, cli):
    tab, playing = lesson(lambda: cli("play cartpole --out mine --episodes 1 --seed 0 --fps 60"))
    says(tab, "Ready when you are")
    tab.wait_for_timeout(200)
    assert tab.text_content("#budget") == "0"
    tab.keyboard.press("ArrowRight")
    assert playing.result(PATIENCE)[0] == 0
    (episode,) = AdviceLog.read("mine").episodes()
    assert ({answer.action for answer in episode}, episode[-1].outcome.terminated) == ({1}, True)


@pytest.mark.parametrize("line", ["train cartpole --teacher human", "play frogger1x"])
def test_a_port_in_use_is_refused_before_anything_is_made(serve, cli, line):
    port = urlsplit(serve()[1].address).port
    code, _, error = cli(f"{line} --port {port}")
    assert (code, f"port {port} is in use" in error, Path("runs").exists()) == (2, True, False)


def test_mistakes_are_named():
    assert as_human("human:watch", port=8765) == Human("watch", port=8765)
    assert as_human("humanoid:policy") is None
    with pytest.raises(InputError, match="did you mean 'queue'"):
        as_human("human:que")
    with pytest.raises(InputError, match="65,535"):
        Human(port=70_000)
    with pytest.raises(InputError, match="rgb_array"):
        QueryDQN("MlpPolicy", gym.make("CartPole-v1"), teachers="human")
