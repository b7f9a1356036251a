"""`active-il play`: a person plays, and each action is saved as advice."""

import math
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import DQN

from active_il.envs.make import action_names, make_env, picture_of
from active_il.envs.observations import take
from active_il.errors import check_number
from active_il.experiments.folder import RunFolder
from active_il.gui.window import Prompt
from active_il.teachers.advice import AdviceLog
from active_il.teachers.human import ask_allowed, open_window
from active_il.teachers.panel import Panel, Seat
from active_il.teachers.teacher import Advisor, Request


def play(
    task: str,
    out: str | None,
    episodes: int | None,
    fps: float,
    seed: int | None,
    env_kwargs: dict[str, Any],
) -> tuple[Path, int]:
    """The folder that holds the advice, and the number of actions in it."""
    check_number("fps", fps, 0, 240)
    check_number("episodes", 1 if episodes is None else episodes, 1, whole=True)
    check_number("seed", seed or 0, whole=True)
    env: Any = DQN._wrap_env(make_env(task, seed=seed, **env_kwargs))
    window, names = open_window(env), action_names(env)
    played, score, previous = 0, 0.0, names.index("NOOP") if "NOOP" in names else 0

    def look(request: Request) -> int:
        nonlocal previous
        status = [
            f"Episode {played + 1}, score {score:,.0f}",
            f"Actions saved: {panel.n_queries:,}",
        ]
        prompt = Prompt(picture_of(env, 0), "Your turn", "Each action is saved as advice.", status)
        if fps and panel.n_queries:
            action = window.poll(prompt, 1 / fps)
        else:
            action = ask_allowed(window, prompt, env, 0, repeat=True)
        if action is None:  # no key: wait if the game can, and otherwise carry on as before
            action = names.index("NOOP") if "NOOP" in names else previous
        previous = action
        return action + env.action_space.start

    folder = RunFolder.fresh(f"{task}-play") if out is None else RunFolder(out)
    folder.check_unused()
    with (
        folder.locked(),
        closing(window),
        closing(env),
        closing(AdviceLog(env.observation_space, env.action_space, folder.advice)) as log,
    ):
        panel = Panel([Seat("human", 0.0, advisor=Advisor.looking("human", look))], None, log)
        obs = env.reset()
        while played < (episodes or math.inf):
            answers = panel.ask(0, obs, np.arange(1), panel.n_queries)
            if not answers:
                break
            action = np.array([answers[0].action + env.action_space.start])
            obs, (reward,), (done,), (info,) = env.step(action)
            truncated = done and info["TimeLimit.truncated"]
            after = info["terminal_observation"] if done else take(obs, 0)
            panel.record_outcome(
                answers[0], float(reward), done and not truncated, truncated, after
            )
            played, score = (played + 1, 0.0) if done else (played, score + reward)
    return folder.path, panel.n_queries
