"""Chooses each step's actions: the student's own, or a teacher's, bought through the panel."""

from __future__ import annotations

from functools import partial
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from active_il.deep.rules import View
from active_il.envs.observations import Obs
from active_il.maths.choice import random_allowed
from active_il.maths.options import NO_TEACHER
from active_il.teachers.advice import Answer

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN


class Choice(NamedTuple):
    actions: np.ndarray  # counted from 0
    teachers: np.ndarray
    continued: np.ndarray
    followed: list[Answer]


class Chooser:
    def __init__(self, model: QueryDQN) -> None:
        self.model = model
        self.rule = model.recipe.rule(model)
        self.turns = np.full(model.n_envs, NO_TEACHER)  # whose turn goes on in each environment

    def choose(self, raw_obs: Obs, masks: np.ndarray | None, epsilon: float) -> Choice:
        """:param raw_obs: what teachers are shown: never normalised by the student's statistics"""
        model = self.model
        n_envs, n_actions = model.n_envs, model.q_net.n_actions
        exploring = model.rng.random(n_envs) < epsilon
        can_ask = model.can_ask
        if can_ask or not exploring.all():
            values, features = model.policy.player.look(model.current_obs)
            q = values[:, :n_actions]
            q = q if masks is None else np.where(masks, q, -np.inf)
            actions = q.argmax(axis=1)
        else:
            actions = np.zeros(n_envs, np.int64)
        if exploring.any():
            actions[exploring] = random_allowed(model.rng, (n_envs, n_actions), masks)[exploring]
        actions = self.rule.own_actions(actions, masks)
        choice = Choice(actions, np.full(n_envs, NO_TEACHER), np.zeros(n_envs, bool), [])
        if can_ask:
            options = values[:, n_actions:]
            view = View(q, options, features, masks, exploring, model.panel.available())
            self._ask(view, raw_obs, choice)
        return choice

    def end_step(self, teachers: np.ndarray, dones: np.ndarray) -> None:
        """Each turn ends with its teacher's termination probability, and with its episode."""
        self.turns = np.full(len(teachers), NO_TEACHER)
        for env in (teachers != NO_TEACHER).nonzero()[0]:
            termination = self.model.panel.seats[teachers[env]].termination
            if not dones[env] and self.model.rng.random() >= termination:
                self.turns[env] = teachers[env]

    def _ask(self, view: View, raw_obs: Obs, choice: Choice) -> None:
        model = self.model
        going_on = (self.turns != NO_TEACHER) & view.available[self.turns]
        wanted = np.where(going_on, self.turns, self.rule.ask(view))
        for teacher in sorted(set(wanted.tolist()) - {NO_TEACHER}):
            asked = (wanted == teacher).nonzero()[0]
            ask = partial(
                model.panel.ask, teacher, raw_obs, step=model.num_timesteps, masks=view.masks
            )
            if not (answers := ask(asked)):
                continue
            envs, advised = asked[: len(answers)], np.array([a.action for a in answers])
            if self.rule.wants_repeat(teacher):
                for again in ask(envs[:1]):
                    self.rule.heard_again(teacher, view.q[envs[0]], same=again.action == advised[0])
            model.memory.catch_up()
            self.rule.heard(view, teacher, envs, advised)
            follow = self.rule.follows(len(answers))
            envs = envs[follow]
            choice.actions[envs], choice.teachers[envs] = advised[follow], teacher
            choice.continued[envs] = going_on[envs]
            choice.followed.extend(a for a, yes in zip(answers, follow, strict=True) if yes)
