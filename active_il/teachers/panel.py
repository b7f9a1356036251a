"""The panel: the only code that calls a teacher, so that no call escapes counting or the log."""

import math
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.adapt import match_layout
from active_il.envs.observations import Obs, batch_of_one, take
from active_il.errors import InputError, TeacherError, TeacherLeft, check_number, teacher_errors
from active_il.teachers.advice import INHERITED, AdviceLog, Answer, Outcome
from active_il.teachers.teacher import Advisor, Request


@dataclass
class Seat:
    """A teacher's place on the panel. It has no advisor once the teacher has left."""

    name: str
    cost: float
    termination: float = 1.0
    advisor: Advisor | None = None


class Panel:
    """Teachers, their prices, the shared budget and the log. Actions here count from 0."""

    def __init__(self, seats: Sequence[Seat], budget: int | None, log: AdviceLog) -> None:
        if budget is not None:
            check_number("the query budget", budget, whole=True)
        self.seats, self.budget = list(seats), budget
        self.use_log(log)

    def use_log(self, log: AdviceLog) -> None:
        """The log is the ledger, so answers bought after the last checkpoint count too."""
        assert isinstance(log.action_space, spaces.Discrete)
        self.log, self._actions = log, log.action_space
        charged = [question.cost for question in log.questions if question.charged]
        self.n_queries = len(charged)
        self.total_cost = math.fsum(charged)
        self.logged_at = 0, self.n_queries

    @property
    def remaining(self) -> float:
        return math.inf if self.budget is None else max(self.budget - self.n_queries, 0)

    def available(self) -> np.ndarray:
        """Which teachers can be asked now."""
        solvent = self.remaining > 0
        return np.array([solvent and seat.advisor is not None for seat in self.seats], bool)

    def terms(self) -> dict[str, Any]:
        """What a saved model keeps of the panel: all but the teachers themselves."""
        seats = [{"name": s.name, "cost": s.cost, "termination": s.termination} for s in self.seats]
        spent = {"n_queries": self.n_queries, "total_cost": self.total_cost}
        return {"seats": seats, "budget": self.budget} | spent

    def record(self, record: Callable[[str, float], None], step: int) -> None:
        """Log the totals, and the queries for each step since the last call."""
        record("teacher/queries", self.n_queries)
        record("teacher/cost", self.total_cost)
        last_step, last_queries = self.logged_at
        if step > last_step:
            record("teacher/query_rate", (self.n_queries - last_queries) / (step - last_step))
        self.logged_at = step, self.n_queries

    def ask(
        self, teacher: int, obs: Obs, envs: np.ndarray, step: int, masks: np.ndarray | None = None
    ) -> list[Answer]:
        """Buy answers for the rows `envs` of a batch, as far as budget and teacher go."""
        seat, envs = self.seats[teacher], envs[: int(min(len(envs), self.remaining))]
        size = max(len(envs), 1) if seat.advisor and seat.advisor.batched else 1
        answers: list[Answer] = []
        for start in range(0, len(envs), size):
            rows = envs[start : start + size]
            allowed, request = None if masks is None else masks[rows], Request(env=int(rows[0]))
            answers += self._buy(seat, take(obs, rows), rows.tolist(), step, allowed, request)
        return answers

    def ask_for(
        self, request: Request, obs: Obs, number: int, step: int, mask: np.ndarray | None = None
    ) -> Answer | None:
        """Buy the next action of demonstration `number`. None, at no cost, if it has ended."""
        if self.remaining == 0:
            return None
        masks = None if mask is None else mask[None]
        answers = self._buy(self.seats[0], batch_of_one(obs), [number], step, masks, request)
        return answers[0] if answers else None

    def record_outcome(
        self, answer: Answer, reward: float, terminated: bool, truncated: bool, next_obs: Obs
    ) -> None:
        packed = self.log.pack(next_obs)
        self.log.write_outcome(answer, Outcome(reward, bool(terminated), bool(truncated), packed))

    def check_fit(self, earlier: AdviceLog, name: object) -> Callable[[Obs], Obs]:
        """Refuse advice for another environment. Returns what converts its observations."""
        if earlier.action_space != self._actions:
            raise InputError(
                f"{name} advises on {earlier.action_space} but the environment has {self._actions}"
            )
        return match_layout(earlier.observation_space, self.log.observation_space, name)

    def inherit(self, earlier: AdviceLog, name: object) -> None:
        """Copy earlier advice into the log at no cost. Answers already there are not repeated."""
        convert = self.check_fit(earlier, name)

        def repack(packed: bytes) -> bytes:
            return self.log.pack(convert(earlier.unpack(packed)))

        known = Counter((answer.packed_obs, answer.action) for answer in self.log.answers)
        for answer in earlier.answers:
            packed = repack(answer.packed_obs)
            if known[packed, answer.action] > 0:
                known[packed, answer.action] -= 1
                continue
            copy = replace(answer, step=INHERITED, cost=0.0, packed_obs=packed, outcome=None)
            self.log.write_question(copy)
            if outcome := answer.outcome:
                self.log.write_outcome(
                    copy, replace(outcome, packed_obs=repack(outcome.packed_obs))
                )

    def _buy(
        self,
        seat: Seat,
        obs: Obs,
        envs: list[int],
        step: int,
        masks: np.ndarray | None,
        request: Request,
    ) -> list[Answer]:
        """Log questions ahead of the call, and withdraw those that it leaves unanswered."""
        advisor, questions = seat.advisor, []
        if advisor is None:
            return []
        try:
            for i, env in enumerate(envs):
                question = Answer(seat.name, step, env, seat.cost, self.log.pack(take(obs, i)))
                questions.append(self.log.write_question(question))
            with teacher_errors(seat.name):
                if advisor.look is None:
                    actions = advisor.act(obs, masks)
                elif (seen := advisor.look(request._replace(budget_left=self.remaining))) is None:
                    return []
                else:
                    actions = [seen]
            for i, (question, action) in enumerate(zip(questions, actions, strict=True)):
                self._settle(seat, question, action, None if masks is None else masks[i])
            return questions
        except TeacherLeft:
            seat.advisor = None
            return []
        finally:
            for question in questions:
                if question.action < 0:
                    self.log.write_answer(question, None)

    def _settle(self, seat: Seat, question: Answer, action: Any, mask: np.ndarray | None) -> None:
        index = action_index(action, self._actions, seat.name)
        if mask is not None and not mask[index]:
            raise TeacherError(f"teacher {seat.name!r} answered {action!r}, which is masked here")
        self.log.write_answer(question, index)
        self.n_queries += 1
        self.total_cost += seat.cost


def action_index(action: Any, space: spaces.Discrete, teacher: str) -> int:
    """A teacher's answer as an index from 0. Any whole number will do: 1, 1.0, True, array([1])."""
    try:
        value = action.item() if hasattr(action, "item") else action
    except (ValueError, RuntimeError):
        value = None
    first, last = int(space.start), int(space.start + space.n - 1)
    if isinstance(value, int | float) and first <= value <= last and value == int(value):
        return int(value) - first
    raise TeacherError(
        f"teacher {teacher!r} answered {action!r}; actions are whole numbers, {first} to {last}"
    )
