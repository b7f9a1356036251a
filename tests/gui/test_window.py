"""A scripted person: key events posted to SDL, and real ones sent to a window under Xvfb."""

import os
import shutil
import subprocess
import sys
import time
from pathlib import Path

import pygame
import pytest

from active_il import EfD, QueryDQN, make_env
from active_il.envs.make import action_names
from active_il.gui.keys import KeyMap
from active_il.gui.window import START, TARGET, Window
from active_il.teachers.advice import AdviceLog
from tests.toys import QUICK


def key(name):
    return pygame.Event(pygame.KEYDOWN, key=pygame.key.key_code(name))


@pytest.fixture
def person(monkeypatch):
    """Presses one key of a script whenever the window waits, then closes it. Notes each prompt."""
    monkeypatch.setenv("SDL_VIDEODRIVER", "dummy")
    script, prompts, draw = [], [], Window._draw

    def wait(timeout):
        queued = pygame.event.get(pygame.KEYDOWN)
        return queued[0] if queued else key(script.pop(0)) if script else pygame.Event(pygame.QUIT)

    def drawing(self, prompt):
        draw(self, prompt)
        prompts.append(prompt)
        pygame.event.post(key("0"))  # too early, each time

    monkeypatch.setattr(pygame.event, "wait", wait)
    monkeypatch.setattr(Window, "_draw", drawing)
    yield script, prompts
    pygame.display.quit()


def test_early_keys_are_ignored_and_closing_keeps_the_answers(person):
    script, prompts = person
    script += ["right", "x", "tab", "right", "left"]
    terms = {"teachers": "human", "method": "early", "query_budget": 9}
    model = QueryDQN("MlpPolicy", "cartpole", **terms, **QUICK).learn(50)
    assert [answer.action for answer in model.panel.log.answers] == [1, 1, 0]
    assert (model.n_queries, model.num_timesteps) == (3, 50)
    assert prompts[-1].status == ["Actions left in the budget: 6"]


def test_atari_is_shown_in_colour(person):
    script, prompts = person
    script += ["space", "right"]
    model = QueryDQN(
        "CnnPolicy", make_env("pong", 2), teachers="human", method="early", **QUICK
    ).learn(40)
    assert [answer.action for answer in model.panel.log.answers] == [1, 2]
    assert prompts[0].picture.shape == (210, 160, 3)
    assert (prompts[0].picture[..., 0] != prompts[0].picture[..., 2]).any()


def test_efd_offers_demonstrate_skip_and_stop(person):
    script, prompts = person
    script += ["tab", "return", "tab", "escape"]
    model = EfD("frogger1x", "human", seed=0).learn(episodes=40)
    assert [request["actions"] for request in model.requests] == [0, 1, 0]
    assert (model.n_demonstrations, model.n_queries, model.n_episodes) == (1, 1, 40)
    assert set(prompts[0].marks) == {START, TARGET}
    assert model.requests[0]["reason"] in prompts[0].text


def test_play_saves_advice_that_a_run_can_use(person, cli):
    person[0].extend(["left"] * 30)
    assert cli("play cartpole --out mine --episodes 2 --seed 0")[0] == 0
    episodes = AdviceLog.read("mine").episodes()
    assert [episode[-1].outcome.terminated for episode in episodes] == [True, True]
    assert cli("train cartpole --advice mine --method dqfd --steps 40")[0] == 0


def test_every_joystick_action_has_keys():
    keys = KeyMap.for_actions(action_names(make_env("ALE/Seaquest-v5")))
    assert keys.action({"up", "right", "space"}) == 14
    assert keys.action({"return"}) == 0


@pytest.mark.skipif(sys.platform != "linux", reason="other systems always have a display")
@pytest.mark.parametrize("line", ["train cartpole --teacher human", "play frogger1x"])
def test_no_display_fails_at_once(cli, monkeypatch, line):
    for name in ("DISPLAY", "WAYLAND_DISPLAY", "SDL_VIDEODRIVER"):
        monkeypatch.delenv(name, raising=False)
    code, _, error = cli(line)
    assert (code, "needs a display" in error, Path("runs").exists()) == (2, True, False)


@pytest.mark.skipif(
    not (shutil.which("Xvfb") and shutil.which("xdotool")), reason="needs Xvfb and xdotool"
)
def test_a_real_window_takes_real_keys(monkeypatch):
    server = subprocess.Popen(
        ["Xvfb", "-displayfd", "1", "-nolisten", "tcp", "-noreset"], stdout=subprocess.PIPE
    )
    monkeypatch.setenv("DISPLAY", f":{int(server.stdout.readline())}")
    monkeypatch.delenv("SDL_VIDEODRIVER", raising=False)
    line = "train cartpole --teacher human --method early --steps 60 --out run"
    run = subprocess.Popen([sys.executable, "-m", "active_il.cli", *line.split()], env=os.environ)
    try:
        focus = [
            "xdotool",
            "search",
            "--sync",
            "--onlyvisible",
            "--class",
            "active_il",
            "windowfocus",
        ]
        subprocess.run(focus, check=True, timeout=90)
        for count, name in enumerate(["Right", "Left", "Right", "Escape"]):
            for _ in range(40):  # a key that comes before its prompt is ignored
                subprocess.run(["xdotool", "key", name], check=True)
                time.sleep(0.5)
                if len(AdviceLog.read("run").answers) > count or run.poll() is not None:
                    break
        assert run.wait(60) == 0
        assert [answer.action for answer in AdviceLog.read("run").answers] == [1, 0, 1]
    finally:
        for process in (run, server):
            process.terminate()
            process.wait()
