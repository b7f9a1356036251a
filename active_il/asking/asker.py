"""Puts a strategy's questions to the pool, and keeps track of whose turn it is."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np

from active_il.advice.pool import TeacherPool
from active_il.advice.records import Query
from active_il.asking.pacer import share_left
from active_il.asking.strategy import Strategy
from active_il.asking.view import Offer, Tools, View
from active_il.envs.actions import from_env, to_env
from active_il.imitation.returns import Episode
from active_il.imitation.skill import answer_vectors
from active_il.imitation.weights import UNJUDGED, TeacherWeights, agreement
from active_il.maths.options import NO_TEACHER
from active_il.teachers.teacher import Question

MOST_TESTED = 1_000  # of the answers that arrive together, as earlier advice does
TESTED_TOGETHER = 100


class Choice(NamedTuple):
    """One step's actions, as networks have them, and who chose each.

    :param continued: whether the same teacher's turn went on from the step before
    :param followed: the answers that are carried out, by environment
    """

    actions: np.ndarray
    teachers: np.ndarray
    continued: np.ndarray
    followed: dict[int, Query]


class Asker:
    """:param reason: what the log says of the strategy's questions"""

    def __init__(
        self,
        pool: TeacherPool,
        strategy: Strategy,
        weights: TeacherWeights,
        tools: Tools,
        reason: str,
    ) -> None:
        self.pool, self.strategy, self.weights = pool, strategy, weights
        self.answers, self._look = tools.answers, tools.look
        self._rng, self._reason, self._space = tools.rng, reason, pool.ledger.log.action_space
        self.turns: dict[int, int] = {}  # the teacher whose turn goes on, by environment
        self._agreements: list[float] = []
        self._option_values: np.ndarray | None = None
        self._n_envs = tools.n_envs
        self._tested = 0  # the answers that the weights have heard

    @property
    def needs_view(self) -> bool:
        return self.strategy.always_looks or self.pool.can_ask

    def choose(
        self,
        view: View | None,
        actions: np.ndarray,
        reward_scale: float,
        question_in: Callable[[int], Question],
    ) -> Choice:
        """:param actions: what the student does where it is not advised"""
        nobody = np.full(len(actions), NO_TEACHER), np.zeros(len(actions), bool)
        if view is None:
            if self.pool.teachers:  # the last calls may still be under way
                self.take_in()
            return Choice(actions, *nobody, {})
        offer = self._offer(reward_scale)
        choice = Choice(self.strategy.own_actions(view, offer, actions), *nobody, {})
        wanted, scores = nobody[0].copy(), np.zeros(len(actions))
        if offer.available.any():
            wanted, scores = self.strategy.ask(view, offer)
            self._option_values = view.option_values - view.values.max(axis=1, keepdims=True)
        reasons = {env: "turn" for env, teacher in self.turns.items() if offer.available[teacher]}
        for env in reasons:
            wanted[env] = self.turns[env]
        for env, teacher in self.pool.takeovers().items():
            wanted[env], reasons[env] = teacher, "takeover"
        for teacher in sorted(set(wanted.tolist()) - {NO_TEACHER}):
            envs = (wanted == teacher).nonzero()[0].tolist()
            own = to_env(view.actions[envs], self._space)
            questions = [
                question_in(env)._replace(
                    step=int(view.step[env]),
                    reason=reasons.get(env, self._reason),
                    student_action=action if action.ndim else int(action),
                    score=float(scores[env]),
                )
                for env, action in zip(envs, own, strict=True)
            ]
            self._carry_out(teacher, questions, offer, choice)
        self.take_in({answer: view.features[env] for env, answer in choice.followed.items()})
        return choice

    def take_in(self, seen: dict[Query, np.ndarray] | None = None) -> None:
        """Pass on the answers that have come, in this step or from the background.

        :param seen: the features of answered states that the student has just looked at
        """
        new = self.pool.collect()
        self.answers.catch_up()
        if new:
            given, own = (
                from_env(np.array([getattr(query, name) for query in new]), self._space)
                for name in ("action", "student_action")
            )
            self._agreements += agreement(given, own).tolist()
        if self._tested < len(self.answers) and self.weights.settings != UNJUDGED:
            self._test_answers(seen or {})

    def end_step(self, teachers: np.ndarray, dones: np.ndarray) -> None:
        """Each turn ends with its teacher's termination probability, and with its episode."""
        self.turns = {}
        self.weights.returns.step += len(dones)
        for env in (teachers != NO_TEACHER).nonzero()[0].tolist():
            termination = self.pool.teachers[teachers[env]].terms.termination
            if not dones[env] and self._rng.random() >= termination:
                self.turns[env] = int(teachers[env])

    def end_episode(self, episode: Episode) -> bool:
        """Returns whether the student is now the one to keep."""
        spent = 1 - share_left(self.pool.ledger.n_queries, self.pool.budget_left)
        return self.weights.end_episode(episode, self._n_envs, spent)

    def record(self, record: Callable[..., None], reward_scale: float) -> None:
        if self._agreements:
            record("teacher/agreement", float(np.mean(self._agreements)))
            self._agreements = []
        options = () if self._option_values is None else self._option_values.mean(axis=0)
        for teacher, value in zip(self.pool.teachers, options, strict=False):
            record(f"teacher/option_value/{teacher.key}", value * reward_scale, exclude="stdout")
        self._option_values = None
        identities = [teacher.identity for teacher in self.pool.teachers]
        for teacher, weight in zip(self.pool.teachers, self.weights.of(identities), strict=True):
            record(f"teacher/trust/{teacher.key}", weight, exclude="stdout")
            if skill := self.weights.skills.get(teacher.identity):
                record(f"teacher/skill/{teacher.key}", skill.correlation, exclude="stdout")

    def get_state(self) -> dict[str, Any]:
        parts = {"strategy": self.strategy.get_state(), "weights": self.weights.get_state()}
        return parts | {"tested": self._tested}

    def set_state(self, state: dict[str, Any]) -> None:
        """Takes whichever entries are there."""
        if "strategy" in state:
            self.strategy.set_state(state["strategy"])
        if "weights" in state and "tested" in state:
            self.weights.set_state(state["weights"])
            self._tested = min(state["tested"], len(self.answers))

    def _test_answers(self, seen: dict[Query, np.ndarray]) -> None:
        """Before any update has used them, as the test of a teacher's skill requires."""
        answers, n_actions = self.answers, getattr(self._space, "n", 0)
        first, self._tested = max(self._tested, len(answers) - MOST_TESTED), len(answers)
        for start in range(first, len(answers), TESTED_TOGETHER):
            places = np.arange(start, min(start + TESTED_TOGETHER, len(answers)))
            labels = answers.get(places)
            vectors = answer_vectors(labels.actions, labels.masks, n_actions)
            known: Any = [seen[query] for i in places if (query := answers.queries[i]) in seen]
            known = known if len(known) == len(places) else self._look(labels.obs)[1]
            rows = zip(places, labels.teachers, known, vectors, strict=True)
            for i, teacher, features, vector in rows:
                apart = abs(answers.queries[i].step - answers.queries[i - 1].step) > self._n_envs
                self.weights.heard(answers.identities[teacher], features, vector, apart=apart)

    def _offer(self, reward_scale: float) -> Offer:
        pool = self.pool
        return Offer(
            pool.available(),
            np.array([teacher.cost / reward_scale for teacher in pool.teachers]),
            np.array([teacher.priced for teacher in pool.teachers], bool),
            self.weights.odds([teacher.identity for teacher in pool.teachers]),
            np.array([pool.spent(index) for index in range(len(pool.teachers))]),
            pool.ledger.n_queries,
            pool.budget_left,
        )

    def _carry_out(
        self, teacher: int, questions: list[Question], offer: Offer, choice: Choice
    ) -> None:
        pairs = zip(questions, self.pool.ask(teacher, questions), strict=True)
        answered = [(question, answer) for question, answer in pairs if answer is not None]
        follows = self.strategy.follows(len(answered), offer)
        for (question, answer), follow in zip(answered, follows, strict=True):
            if follow or question.reason == "takeover":
                env = question.env_index
                choice.actions[env] = from_env(np.array([answer.action]), self._space)[0]
                choice.teachers[env], choice.continued[env] = teacher, question.reason == "turn"
                choice.followed[env] = answer
