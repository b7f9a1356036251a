"""`active-il play`: a person plays, and each action is saved as advice."""

import math
import time
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3 import DQN

from active_il.advice.ledger import Ledger
from active_il.advice.log import AdviceLog
from active_il.advice.members import load_members
from active_il.advice.pool import TeacherPool
from active_il.envs.make import make_env
from active_il.envs.masks import has_masks, read_masks
from active_il.envs.observations import take
from active_il.errors import check_number
from active_il.experiments.folder import RunFolder
from active_il.teachers.human import Human
from active_il.teachers.people import Person
from active_il.teachers.screen import Screen
from active_il.teachers.teacher import Question


class Player(Person):
    """Gives every action: one for each key, or in real time whichever is held."""

    def prepare(self, question: Question) -> Question:
        return question._replace(view=[self.screen.picture(0)])

    def answer(self, question: Question) -> Any:
        screen = self.screen
        if screen.desk.mode == "wait":
            text = "Each action is saved as advice. A held key repeats."
            return screen.ask(question, "Your turn", text=text, repeat=True)
        screen.desk.show(*question.view)
        while not screen.allows(question, action := screen.desk.tick()):  # the game is paused
            screen.check_present()
            time.sleep(0 if screen.desk.watched else 0.05)
        screen.answers += 1
        return screen.to_env(action)


def play(
    task: str,
    out: str | None,
    episodes: int | None,
    fps: float,
    seed: int | None,
    env_kwargs: dict[str, Any],
    port: int | None = None,
) -> tuple[Path, int]:
    """The folder that holds the advice, and the number of actions in it."""
    check_number("fps", fps, 0, 240)
    check_number("episodes", 1 if episodes is None else episodes, 1, whole=True)
    check_number("seed", seed or 0, whole=True)
    human = Human(port=port, fps=fps or None)
    with closing(DQN._wrap_env(make_env(task, seed=seed, **env_kwargs))) as env:
        screen = Screen(env, "play" if fps else "wait", human.port, human.fps)
        teachers = load_members(Player(screen), env, 0.0, seed)
        folder = RunFolder.fresh(f"{task}-play") if out is None else RunFolder(out)
        with folder.claimed():
            log = AdviceLog(env.observation_space, env.action_space, folder.advice)
            pool = TeacherPool(teachers, Ledger(log))
            with pool.session():
                _play_episodes(env, pool, screen, episodes or math.inf)
    return folder.path, len(log.answers)


def _play_episodes(env: Any, pool: TeacherPool, screen: Screen, episodes: float) -> None:
    log, obs, masked = pool.ledger.log, env.reset(), has_masks(env)
    played, score = 0, 0.0
    while played < episodes:
        mask = read_masks(env)[0] if masked else None
        question = Question(take(obs, 0), mask, step=len(log.answers))
        notes = [f"Episode {played + 1:,}"]
        screen.report(playing=True, step=question.step, score=score, notes=notes)
        (answer,) = pool.ask(0, [question])
        if answer is None:
            return
        obs, (reward,), (done,), (info,) = env.step(np.array([answer.action]))
        truncated = done and info["TimeLimit.truncated"]
        after = info["terminal_observation"] if done else take(obs, 0)
        log.add_outcome(answer, reward, done and not truncated, truncated, after)
        played, score = (played + 1, 0.0) if done else (played, score + float(reward))
