"""Demonstrations: asking the pool for them, keeping count, and learning from their answers."""

import math
from typing import Any, NamedTuple

import numpy as np

from active_il.advice.pool import TeacherPool
from active_il.advice.records import Query
from active_il.envs.features import Features
from active_il.envs.world import Cell
from active_il.errors import InputError
from active_il.linear.game import Game
from active_il.linear.head import LinearHead, Transition
from active_il.linear.methods import Method
from active_il.maths.leverage import leverages
from active_il.teachers.teacher import Demonstration, Question

REST = 50  # the fewest steps before a teacher who gave no answer is asked again


class Visit(NamedTuple):
    """One of the student's own steps in a `World`."""

    snapshot: Any
    x: np.ndarray
    action: int


def starting_point(inverses: np.ndarray, episode: list[Visit]) -> int:
    """Eq. 6: the step of this episode whose leverage is nearest to the episode's mean."""
    h = np.array([leverages(inverses[visit.action], visit.x[None])[0] for visit in episode])
    return int(np.abs(h - h.mean()).argmin())


def check_teachers(pool: TeacherPool, name: str, method: Method) -> None:
    """Refuse what a demonstration could not make use of."""
    if len(pool.teachers) > 1:
        raise InputError(f"{name} takes one demonstrator, not {len(pool.teachers)}")
    for teacher in pool.teachers:
        if teacher.source is not None and teacher.source.volunteers:
            raise InputError(f"{name} chooses when to ask; use the teacher 'human'")
        if teacher.terms.background and not method.plans:
            raise InputError(f"{name} carries out each answer, so it takes no background teacher")
        if teacher.terms.workers > 1 and not teacher.terms.background:
            raise InputError(f"{name} asks one question at a time; leave workers at 1")


class Demonstrations:
    """At most one is open at a time. It counts once any of its calls has been charged."""

    def __init__(self, pool: TeacherPool, head: LinearHead, features: Features) -> None:
        self.pool, self.head, self.features, self.settings = pool, head, features, head.settings
        self.requests: list[dict[str, Any]] = []
        self.quiet_until = 0  # the step at which self-play ends
        self.wanted: Demonstration | None = None
        self._reason, self._length = "", 0.0
        self._count = self._counted = 0  # demonstrations, and the queries looked at for that
        self._learned = 0  # answers whose outcome Q has seen, or will never get
        self._revision: int | None = None
        self._agreed = 0  # answers in a row that the policy foresaw

    @property
    def count(self) -> int:
        """By the log, which numbers them, and may be ahead of a checkpoint."""
        queries = self.pool.ledger.log.queries
        for query in queries[self._counted :]:
            self._count = max(self._count, (query.env + 1) * query.charged)
        self._counted = len(queries)
        return self._count

    @property
    def can_ask(self) -> bool:
        return self.pool.can_ask and self.count < self.settings.demonstrations

    def open(self, reason: str, episode: int, ends: tuple[Cell, Cell] | None = None) -> None:
        """:param reason: empty for a whole episode
        :param ends: its start and target; without them the teacher plays on from here"""
        if self.pool.available().any():
            start, target = ends or (None, None)
            left = self.settings.demonstrations - self.count
            self.wanted = Demonstration(start, target, self.count, left)
            self._reason, self._agreed = reason, 0
            self._length = self.settings.demonstration_length if reason else math.inf
            record = {"episode": episode, "reason": reason, "actions": 0}
            self.requests.append(record | {"start": start, "target": target})

    def ask(self, game: Game, step: int, rng: np.random.Generator) -> Query | None:
        """The open demonstration's next action, or None if the student is to act.

        A background teacher labels the student's own states instead, whenever it is free.
        """
        assert self.wanted is not None
        terms, answer = self.pool.teachers[0].terms, None
        if not terms.background or self.pool.available().any():
            own = int(np.where(game.mask, self.head.weights @ game.x, -np.inf).argmax())
            question = question_about(game, step)._replace(
                reason=self._reason,
                student_action=own + game.first_action,
                demonstration=self.wanted,
            )
            (answer,) = self.pool.ask(0, [question])
            self.wanted = self.wanted._replace(given=self.wanted.given + 1)
            self.requests[-1]["actions"] += answer is not None or terms.background
        self.catch_up(game.has_masks)
        ended = answer is None and not (terms.background and self.pool.can_ask)
        left_off = terms.termination < 1 and rng.random() < terms.termination
        followed = self._agreed >= self.settings.agreement
        if ended or left_off or followed or self.wanted.given >= self._length:
            self.close(step + (answer is not None), rng)
        if ended:
            self.quiet_until = max(self.quiet_until, step + REST)
        return answer

    def close(self, step: int, rng: np.random.Generator) -> None:
        if self.wanted is not None:
            self.wanted, self.quiet_until = None, step + self.settings.self_play
            self.head.policy.fit(rng)

    def catch_up(self, has_masks: bool) -> None:
        """Learn from the answers in the log that are new: late, inherited or corrected ones too."""
        self.pool.collect()
        log, policy = self.pool.ledger.log, self.head.policy
        with log.mutex:
            if self._revision != log.revision:
                self._revision, self._counted = log.revision, 0
                policy.clear()
            known = len(policy.rows)
            answers = log.answers[known:]
        actions: Any = log.action_space
        everything = np.ones(actions.n, bool)
        for number, answer in enumerate(answers, known):
            x, action = self.features.of(answer.obs), int(answer.action - actions.start)
            foreseen = policy.doubt(x, action) < self.settings.doubt_threshold
            self._agreed = self._agreed + 1 if foreseen else 0
            policy.add(x, action)
            # The mask after an advised step is not logged, so with masks only the label is used.
            after = answer.outcome if number >= self._learned else None
            if after and (after.terminated or not has_masks):
                next_x = self.features.of(log.packer.unpack(after.packed_obs))
                ending = after.reward, after.terminated, next_x, everything
                self.head.update(Transition(x, action, *ending))
        self._learned = known + len(answers)

    def get_state(self) -> dict[str, Any]:
        counts = {"n_demonstrations": self.count, "answers_learned": self._learned}
        return counts | {"quiet_until": self.quiet_until, "requests": self.requests}

    def set_state(self, state: dict[str, Any]) -> None:
        self._count, self._learned = state["n_demonstrations"], state["answers_learned"]
        self.quiet_until, self.requests = state["quiet_until"], state["requests"]


def question_about(game: Game, step: int) -> Question:
    return Question(game.obs, game.mask if game.has_masks else None, game.info, step=step)
