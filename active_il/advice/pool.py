"""The teacher pool: the only code that calls a teacher, so that no call escapes the ledger."""

import signal
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import FIRST_COMPLETED, Future, wait
from contextlib import contextmanager, suppress
from functools import partial
from typing import Any

import numpy as np

from active_il.advice.calls import GRACE_SECONDS, Calls
from active_il.advice.ledger import Ledger
from active_il.advice.members import Member
from active_il.advice.records import Query
from active_il.errors import NotAsked, TeacherLeft, teacher_errors
from active_il.signals import check_signals, deferred_signals, interruptible
from active_il.teachers.teacher import Progress, Question, Source
from active_il.teachers.threads import in_thread


class TeacherPool:
    """Puts questions to teachers, within the ledger's budget and each teacher's own."""

    def __init__(self, teachers: Sequence[Member], ledger: Ledger) -> None:
        self.teachers, self.ledger = list(teachers), ledger
        self._in_flight: list[set[Future]] = [set() for _ in teachers]
        self._calls = Calls(ledger)
        self._opened: list[Source] = []
        self._logged_at: tuple[int, int] | None = None

    def __reduce__(self) -> tuple[type, tuple[Any, ...]]:
        return TeacherPool, (self.teachers, self.ledger)

    def index_of(self, identity: str, name: str) -> int:
        """Which teacher made a stored query, or -1. A name counts where no identity matches."""
        identities, names = (
            [getattr(t, key) for t in self.teachers] for key in ("identity", "name")
        )
        if identity in identities:
            return identities.index(identity)
        return names.index(name) if name in names else -1

    def remaining(self, index: int) -> float:
        """The calls that this teacher may still get."""
        teacher, left = self.teachers[index], self.ledger.remaining
        if teacher.source is None or teacher.terms.budget is None:
            return 0 if teacher.source is None else left
        return min(left, max(teacher.terms.budget - self.spent(index), 0))

    @property
    def can_ask(self) -> bool:
        """Whether any teacher can be asked, now or once a worker is free."""
        return any(self.remaining(index) > 0 for index in range(len(self.teachers)))

    @property
    def budget_left(self) -> float:
        """The calls that can still be made, to all teachers together."""
        return min(self.ledger.remaining, sum(map(self.remaining, range(len(self.teachers)))))

    def available(self) -> np.ndarray:
        """Which teachers a rule can ask now."""
        asked = [bool(t.source and not t.source.volunteers) for t in self.teachers]
        return np.array([yes and self._room(index) > 0 for index, yes in enumerate(asked)], bool)

    @contextmanager
    def session(self) -> Iterator[None]:
        """Ask within this. It holds the log, and at the end collects the calls under way."""
        with self.ledger.naming_recovery(), self.ledger.log.writing():
            self._calls.stopping.clear()
            try:
                for source in (teacher.source for teacher in self.teachers if teacher.source):
                    source.open()
                    self._opened.append(source)
                yield
                self._close_sources()
                with interruptible():
                    wait(set().union(*self._in_flight))
                self._raise_failures()
            except BaseException:
                self._calls.stopping.set()
                self._close_sources()
                wait(set().union(*self._in_flight), GRACE_SECONDS)
                self._in_flight = [set() for _ in self.teachers]
                raise

    def ask(self, index: int, questions: Sequence[Question]) -> list[Query | None]:
        """Each question's answer, or None if there is none now: it was declined, it failed, the
        budget is spent, or the teacher works in the background."""
        teacher, answers = self.teachers[index], list[Query | None]()
        terms, source = teacher.terms, teacher.source
        # Ctrl-C must not come between an answer and its record.
        raises = signal.getsignal(signal.SIGINT) is signal.default_int_handler
        with deferred_signals([signal.SIGINT] * raises), self.ledger.log.writing():
            if terms.background or (terms.workers > 1 and len(questions) > 1):
                answers = self._ask_side_by_side(index, questions)
            elif (
                source and source.free and not (source.reads_env or terms.timeout or terms.retries)
            ):
                opened = [pair for question in questions if (pair := self._open(index, question))]
                answers = self._calls.at_once(teacher, opened)
            else:
                for question in questions:
                    pair = self._open(index, question)
                    answers.append(pair and self._consult(index, *pair))
        return answers + [None] * (len(questions) - len(answers))

    def collect(self) -> list[Query]:
        """The answers that have come since the last call. Raises if a teacher has broken down."""
        self._raise_failures()
        return [self._calls.answered.popleft() for _ in range(len(self._calls.answered))]

    def start_episode(self, question: Question) -> None:
        """Tell teachers with state that an environment has been reset. That is no query."""
        for index, teacher in enumerate(self.teachers):
            if teacher.source is not None and self.remaining(index) > 0:
                with _unless_left(teacher):
                    teacher.source.start_episode(question)

    @property
    def is_watched(self) -> bool:
        return any(teacher.source and teacher.source.watches for teacher in self.teachers)

    def watch(self, progress: Progress) -> None:
        """Show a step to those who watch."""
        for index, teacher in enumerate(self.teachers):
            if teacher.source is not None and teacher.source.watches:
                budget = (
                    self.ledger.budget if teacher.terms.budget is None else teacher.terms.budget
                )
                own = {"budget_left": self.remaining(index), "n_queries": self.spent(index)}
                with _unless_left(teacher):
                    teacher.source.watch(progress._replace(budget=budget, **own))  # type: ignore[arg-type]

    def takeovers(self) -> dict[int, int]:
        """The teacher who wants to choose the next action, by environment."""
        wanted: dict[int, int] = {}
        for index, teacher in enumerate(self.teachers):
            if teacher.source is not None and teacher.source.volunteers and self.remaining(index):
                with _unless_left(teacher):
                    wanted |= dict.fromkeys(teacher.source.takeover(), index)
        return wanted

    def record(self, record: Callable[..., None], step: int) -> None:
        """Log the totals, the query rate of late, and each teacher's health."""
        n_queries = self.ledger.n_queries
        record("teacher/queries", n_queries)
        record("teacher/cost", self.ledger.total_cost)
        last_step, last_queries = self._logged_at or (0, 0)
        if step > last_step:
            record("teacher/query_rate", (n_queries - last_queries) / (step - last_step))
        self.start_rate_at(step)
        for teacher in (teacher for teacher in self.teachers if teacher.latency is not None):
            record(f"teacher/failures/{teacher.key}", teacher.failures, exclude="stdout")
            record(f"teacher/latency/{teacher.key}", teacher.latency, exclude="stdout")

    def start_rate_at(self, step: int) -> None:
        self._logged_at = step, self.ledger.n_queries

    def spent(self, index: int) -> int:
        """Calls whose teacher is no longer known count for each."""
        with self.ledger.log.mutex:
            charges = list(self.ledger.log.charges.items())
        return sum(n for (i, name, _), n in charges if not name or self.index_of(i, name) == index)

    def _room(self, index: int) -> float:
        """The questions that a teacher can take now."""
        terms, left = self.teachers[index].terms, self.remaining(index)
        if not terms.background:
            return left
        return min(left, terms.workers - sum(not call.done() for call in self._in_flight[index]))

    def _open(self, index: int, question: Question) -> tuple[Question, Query] | None:
        """Let a teacher capture what it needs, and charge the question. None if not asked."""
        teacher = self.teachers[index]
        if (source := teacher.source) is None or self._room(index) <= 0:
            return None
        check_signals()  # before anything more is paid for
        packed, prepared = self.ledger.log.packer.pack(question.obs), None
        with suppress(NotAsked), _unless_left(teacher):
            prepared = source.prepare(question._replace(budget_left=self.remaining(index)))
        query = None if prepared is None else self._charge(index, prepared, packed)
        return None if prepared is None or query is None else (prepared, query)

    def _consult(self, index: int, question: Question, query: Query) -> Query | None:
        charge_again = partial(self._charge, index, question, query.packed_obs)
        return self._calls.with_retries(self.teachers[index], question, query, charge_again)

    def _charge(self, index: int, question: Question, packed: bytes) -> Query | None:
        teacher, wanted = self.teachers[index], question.demonstration
        place = question.env_index if wanted is None else wanted.number
        facts = question.step, place, teacher.cost, question.reason, question.student_action
        masked = [] if question.mask is None else (~question.mask).nonzero()[0].tolist()
        with self.ledger.log.mutex:
            if teacher.source is None or self.remaining(index) <= 0:
                return None
            if not teacher.source.free:
                self.ledger.keep_safe()
            return self.ledger.charge(
                Query(teacher.name, teacher.identity, *facts, masked, False, packed)
            )

    def _ask_side_by_side(self, index: int, questions: Sequence[Question]) -> list[Any]:
        terms, calls, running = self.teachers[index].terms, [], self._in_flight[index]
        for question in questions:
            while not terms.background and len(running) >= terms.workers:
                with interruptible():
                    wait(running, return_when=FIRST_COMPLETED)
                self._raise_failures()
            opened = self._open(index, question)
            calls.append(opened and in_thread(self._consult, index, *opened))
            running.update(filter(None, calls[-1:]))
        if terms.background:
            return []
        with interruptible():
            wait(running)
        self._raise_failures()
        return [call and call.result() for call in calls]

    def _close_sources(self) -> None:
        while self._opened:
            self._opened.pop().close()

    def _raise_failures(self) -> None:
        for running in self._in_flight:
            for call in [call for call in running if call.done()]:
                running.remove(call)
                call.result()


@contextmanager
def _unless_left(teacher: Member) -> Iterator[None]:
    """For what a teacher does between its calls."""
    try:
        with teacher_errors(teacher.name), interruptible():
            yield
    except TeacherLeft:
        teacher.source = None
