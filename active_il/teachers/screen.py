"""Puts an environment on the teaching page: its pictures, its actions and the student's figures."""

import math
import time
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.atari import AtariVecEnv
from active_il.envs.attributes import action_names, attribute_of, check_drawable, picture_of
from active_il.errors import NotAsked, TeacherLeft
from active_il.teachers.teacher import Progress, Question
from active_il.web.controls import Buttons, Controls, Sliders
from active_il.web.desk import Desk
from active_il.web.page import Page
from active_il.web.pictures import Picture
from active_il.web.questions import Prompt, Withdrawn

FASTEST_FPS = 15.0  # Atari's own pace; few people can balance CartPole at its 50 steps a second
_REPORT_SECONDS = 0.2
_CLASSIC_SLIDERS = {
    "Pendulum": ["torque"],
    "MountainCarContinuous": ["force"],
    "LunarLanderContinuous": ["main engine", "side engines"],
}


class Screen:
    """A desk and its page for one environment."""

    def __init__(
        self, env: Any, mode: str, port: int | None, fps: float | None, open_browser: bool = True
    ) -> None:
        check_drawable(env)
        self._env, self._space = env, env.action_space
        spec = attribute_of(env, "spec")
        title = getattr(spec, "id", "Your environment").rpartition("/")[2]
        if isinstance(env.unwrapped, AtariVecEnv):
            env.unwrapped.show_colour()
            title = env.unwrapped.emulator["game"].replace("_", " ").title()
        natural = attribute_of(env, "metadata", {}).get("render_fps") or FASTEST_FPS
        controls = _controls(env, getattr(spec, "name", ""))
        self.desk = Desk(title, mode, controls, float(fps or min(natural, FASTEST_FPS)))
        self.page = Page(self.desk, port, open_browser=open_browser)
        self.answers = 0
        self._figures: dict[str, Any] = {}
        self._reported = -math.inf

    def picture(self, index: int) -> Picture:
        return Picture(picture_of(self._env, index))

    def cell_box(self, cell: tuple[int, int]) -> tuple[float, float, float, float]:
        """Where a grid world's cell lies in the picture."""
        rows, columns = self._env.unwrapped.shape
        return int(cell[1]) / columns, int(cell[0]) / rows, 1 / columns, 1 / rows

    def to_page(self, action: Any) -> Any:
        if action is None:
            return None
        if isinstance(self._space, spaces.Discrete):
            return int(action - self._space.start)
        return np.ravel(action).tolist()

    def to_env(self, action: Any) -> Any:
        if action is None:
            return None
        if isinstance(self._space, spaces.Discrete):
            return action + int(self._space.start)
        return np.reshape(action, self._space.shape)

    def ask(self, question: Question, headline: str, **more: Any) -> Any:
        """Show the clip in `question.view`, and wait for an action. None is a skip."""
        allowed = None if question.mask is None else np.asarray(question.mask, bool).tolist()
        student = self.to_page(question.student_action)
        prompt = Prompt(question.view, headline, allowed=allowed, student=student, **more)
        try:
            action = self.desk.ask(prompt)
        except Withdrawn:
            raise NotAsked from None
        self.answers += action is not None
        return self.to_env(action)

    def allows(self, question: Question, held: Any) -> bool:
        return held is not None and (question.mask is None or bool(question.mask[held]))

    def check_present(self) -> None:
        if self.desk.stopped:
            raise TeacherLeft

    def follow(self, progress: Progress) -> None:
        """Note a step of training. The page hears of it a few times a second."""
        score = None if progress.recent_score is None else float(progress.recent_score)
        self._figures |= {"step": int(progress.step), "score": score, "budget": progress.budget}
        self._note_budget(progress.budget_left)
        if time.monotonic() - self._reported > _REPORT_SECONDS:
            self.report()

    def report(self, budget_left: float | None = None, **more: Any) -> None:
        """Bring the page's figures up to date."""
        if budget_left is not None:
            self._note_budget(budget_left)
        self._reported = time.monotonic()
        self.desk.report(**self._figures, answers=self.answers, **more)

    def _note_budget(self, left: float) -> None:
        """The ledger holds back the price of open questions, which the person has yet to spend."""
        self._figures["budget_left"] = float(left + self.desk.n_open)


def _controls(env: Any, name: str) -> Controls:
    space = env.action_space
    if isinstance(space, spaces.Discrete):
        return Buttons(action_names(env))
    low, high = space.low.ravel().tolist(), space.high.ravel().tolist()
    names = list(attribute_of(env, "action_names") or _CLASSIC_SLIDERS.get(name, []))
    numbered = [f"action {i}" for i in range(len(low))]
    return Sliders(names if len(names) == len(low) else numbered, low, high)
