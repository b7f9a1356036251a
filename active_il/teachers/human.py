"""A person as the teacher."""

import math
from typing import Any

from active_il.envs.atari import AtariVecEnv
from active_il.envs.make import action_names, check_drawable, has_attribute, picture_of, read_masks
from active_il.gui.keys import KeyMap
from active_il.gui.window import START, TARGET, Prompt, Window
from active_il.teachers.teacher import Advisor, Request

_WHY = {
    "leverage": "High leverage: the student has rarely been there.",
    "discrepancy": "High discrepancy: the student was surprised by what happened there.",
    "": "Play one whole episode as well as you can.",
}


def open_window(env: Any) -> Window:
    """A window with the environment's keys. Refuses at once if there is no display."""
    window = Window(KeyMap.for_actions(action_names(env)))
    check_drawable(env)
    if isinstance(env.unwrapped, AtariVecEnv):
        env.unwrapped.show_colour()
    return window


def ask_allowed(window: Window, prompt: Prompt, env: Any, index: int, **how: bool) -> int | None:
    """Ask until the person skips or picks an action that the environment allows."""
    mask = read_masks(env)[index] if has_attribute(env, "action_masks") else None
    while (
        (action := window.ask(prompt, **how)) is not None and mask is not None and not mask[action]
    ):
        prompt.text = "That action is not allowed here. Choose another."
    return action


def human_advisor(env: Any) -> Advisor:
    window = open_window(env)

    def look(request: Request) -> int | None:
        prompt = _prompt(request, env)
        action = ask_allowed(window, prompt, env, request.env)
        if action is not None and request.budget_left <= 1:
            window.close()
        elif request.reason is None or request.demonstrations_left == 1:
            window.rest(prompt)
        return None if action is None else action + int(env.action_space.start)

    return Advisor.looking("human", look)


def _prompt(request: Request, env: Any) -> Prompt:
    picture = picture_of(env, request.env)
    left = request.budget_left
    status = [f"Actions left in the budget: {left:,}"] if left < math.inf else []
    if request.reason is None:
        text = "The student is unsure here. Press the key for the best action."
        return Prompt(picture, "What would you do?", text, status or ["No budget limit"])
    status.insert(0, f"Demonstrations left: {request.demonstrations_left}")
    prompt = Prompt(picture, "Take over", _WHY[request.reason], status, can_skip=True)
    if request.start is not None and request.target is not None:
        rows, columns = env.unwrapped.shape
        prompt.headline = "Lead to the target"
        for colour, (row, column) in ((START, request.start), (TARGET, request.target)):
            prompt.marks[colour] = column / columns, row / rows, 1 / columns, 1 / rows
    return prompt
