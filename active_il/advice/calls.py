"""Makes the calls that the pool has charged, and writes how each of them ended."""

import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from functools import partial
from typing import Any

from active_il.advice.ledger import Ledger
from active_il.advice.members import Member
from active_il.advice.records import Query, Status
from active_il.errors import NotAsked, TeacherError, TeacherLeft, teacher_errors
from active_il.signals import interruptible
from active_il.teachers.actions import checked_action
from active_il.teachers.teacher import Question
from active_il.teachers.threads import within

FIRST_BACK_OFF, LONGEST_BACK_OFF = 0.25, 30.0
GRACE_SECONDS = 3.0  # how long a run that is stopping waits for the calls under way
MAX_FAILING = 5  # questions in a row, after which a teacher with retries stops the run


class Calls:
    """Any thread may use it. New answers gather in `answered`; `stopping` ends the retries."""

    def __init__(self, ledger: Ledger) -> None:
        self.ledger = ledger
        self.answered: deque[Query] = deque()
        self.stopping = threading.Event()

    def at_once(self, teacher: Member, opened: Sequence[tuple[Question, Query]]) -> list[Any]:
        """One call for many questions, which is quicker for a network."""
        if not opened or teacher.source is None:
            return []
        (questions, queries), began = zip(*opened, strict=True), time.monotonic()
        with self._noting_failure(teacher, queries, began):
            with teacher_errors(teacher.name):
                answers = teacher.source.answer_all(questions)
            seconds = (time.monotonic() - began) / len(opened)
            for question, query, answer in zip(questions, queries, answers, strict=True):
                self._settle(teacher, question, query, answer, seconds)
        return [_if_answered(query) for query in queries]

    def with_retries(
        self,
        teacher: Member,
        question: Question,
        query: Query,
        charge_again: Callable[[], Query | None],
    ) -> Query | None:
        """See a question through. Without retries, its failure stops the run."""
        retries = teacher.terms.retries
        for tries in range(retries + 1):
            try:
                self._attempt(teacher, question, query)
                teacher.failing = 0
                return _if_answered(query)
            except TeacherError as error:
                if not retries:
                    raise
                failure = error
            if tries < retries:
                with interruptible():
                    self.stopping.wait(min(FIRST_BACK_OFF * 2**tries, LONGEST_BACK_OFF))
            if query.status == Status.ANSWERED:  # it came late
                return query
            if tries == retries or self.stopping.is_set() or (again := charge_again()) is None:
                break
            query = again
        teacher.failing += 1
        if teacher.failing < MAX_FAILING:
            return None
        teacher.failing = 0
        raise TeacherError(f"{failure} ({MAX_FAILING} questions in a row have failed)") from failure

    def _attempt(self, teacher: Member, question: Question, query: Query) -> None:
        source, began = teacher.source, time.monotonic()
        asked = question._replace(revise=partial(self._settle, teacher, question, query))

        def call() -> None:
            """After a timeout this runs on, so that a late answer is still kept."""
            answers = []
            try:
                with teacher_errors(teacher.name), interruptible(GRACE_SECONDS):
                    if source is None:
                        raise NotAsked
                    answers.append(source.answer(asked))
            finally:  # a signal that comes with the answer does not lose it
                for answer in answers:
                    self._settle(teacher, question, query, answer, time.monotonic() - began)

        # One that reads the environment keeps its own time: its late answer is of another state.
        timeout = None if source and source.reads_env else teacher.terms.timeout
        with self._noting_failure(teacher, [query], began):
            if timeout is None:
                return call()
            with teacher_errors(teacher.name), interruptible(GRACE_SECONDS):
                within(timeout, call)

    @contextmanager
    def _noting_failure(
        self, teacher: Member, queries: Sequence[Query], began: float
    ) -> Iterator[None]:
        """Settle the queries that an exception leaves open."""
        log = self.ledger.log
        try:
            yield
        except (NotAsked, TeacherLeft) as reason:
            if isinstance(reason, TeacherLeft):
                teacher.source = None
            for query in queries:
                log.settle(query, Status.WITHDRAWN)
        except BaseException as error:
            brief = error.brief if isinstance(error, TeacherError) else type(error).__name__
            teacher.note_call(seconds := time.monotonic() - began, failed=True)
            with log.mutex:
                for query in (query for query in queries if query.status == Status.PENDING):
                    log.settle(query, Status.FAILED, error=brief, seconds=seconds)
            raise

    def _settle(
        self, teacher: Member, question: Question, query: Query, answer: Any, seconds: float = 0.0
    ) -> None:
        log, first = self.ledger.log, query.status != Status.ANSWERED
        status, action = Status.DECLINED, None
        if answer is not None:
            status = Status.ANSWERED
            action = checked_action(answer, log.action_space, teacher.name, question.mask)
        with log.mutex:
            if not (teacher.source and teacher.source.free):
                self.ledger.keep_safe()  # a save since the question may have removed that file
            log.settle(query, status, action, seconds=seconds or query.seconds)
        if first:
            teacher.note_call(seconds, failed=False)
            self.answered.extend([query] * (action is not None))


def _if_answered(query: Query) -> Query | None:
    return query if query.status == Status.ANSWERED else None
