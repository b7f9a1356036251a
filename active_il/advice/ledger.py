"""The ledger: what has been spent, by the log's account, and what the budget still allows."""

import math
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.advice import recovery
from active_il.advice.log import AdviceLog
from active_il.advice.records import Query, Status
from active_il.envs.adapt import match_layout
from active_il.envs.observations import Obs
from active_il.errors import InputError, check_number, whole_number

MAX_QUERIES = 10**8


class Ledger:
    """The log is the only count, so answers bought after the last checkpoint count too."""

    def __init__(self, log: AdviceLog, budget: int | None = None) -> None:
        self.log, self.budget = log, budget
        self._recovery: Path | None = None

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state, _recovery=None)
        if state["_recovery"] is not None:  # it belongs to the original
            self.log.attach(None)

    @property
    def budget(self) -> int | None:
        return self._budget

    @budget.setter
    def budget(self, budget: int | None) -> None:
        self._budget = None if budget is None else whole_number("the query budget", budget)

    @property
    def n_queries(self) -> int:
        """Every teacher call so far, however it ended."""
        return self.log.charges.total()

    @property
    def total_cost(self) -> float:
        return math.fsum(cost * count for (*_, cost), count in self.log.charges.items())

    @property
    def remaining(self) -> float:
        return math.inf if self.budget is None else max(self.budget - self.n_queries, 0)

    def charge(self, query: Query) -> Query | None:
        """Write a question ahead of its call. None if the budget does not allow it."""
        with self.log.mutex, self.log.writing():
            if self.remaining == 0:
                return None
            return self.log.add(query)

    def keep_safe(self) -> None:
        """Call before paying: a log with no file of its own gets a recovery file."""
        with self.log.mutex:
            if self.log.path is None:
                self._recovery = recovery.create()
                self.log.attach(self._recovery)

    @contextmanager
    def naming_recovery(self) -> Iterator[None]:
        """An error that passes through here says where the answers are."""
        try:
            yield
        except BaseException as error:
            if self._recovery is not None and self.log.path == self._recovery:
                error.add_note(recovery.keep(self._recovery))
            raise

    def mark_saved(self, n_answers: int) -> None:
        """This many answers are in a model file now. If that is all, the recovery file goes."""
        with self.log.mutex:
            if self._recovery is not None and n_answers == len(self.log.answers):
                if self.log.path == self._recovery:
                    self.log.attach(None)
                recovery.remove(self._recovery)
                self._recovery = None

    def check_fit(self, earlier: AdviceLog, name: object) -> Callable[[Obs], Obs]:
        """Refuse advice for another environment. Returns what converts its observations."""
        own, theirs = self.log.action_space, earlier.action_space
        if own != theirs and not _same_box(own, theirs):
            raise InputError(f"{name} advises on {theirs} but the environment has {own}")
        return match_layout(earlier.observation_space, self.log.observation_space, name)

    def inherit(self, earlier: AdviceLog, name: object) -> None:
        """Copy earlier advice into the log at no cost. Answers already there are not repeated."""
        convert, log = self.check_fit(earlier, name), self.log
        as_they_are = earlier.observation_space == log.observation_space

        def repack(packed: bytes) -> bytes:
            return (
                packed if as_they_are else log.packer.pack(convert(earlier.packer.unpack(packed)))
            )

        def label(packed: bytes, action: Any) -> tuple[bytes, bytes]:
            return packed, np.asarray(action, np.float64).tobytes()

        with log.writing():
            known = Counter(label(answer.packed_obs, answer.action) for answer in log.answers)
            for answer in earlier.answers:
                packed, outcome = repack(answer.packed_obs), answer.outcome
                if known[key := label(packed, answer.action)] > 0:
                    known[key] -= 1
                    continue
                after = outcome and replace(outcome, packed_obs=repack(outcome.packed_obs))
                log.add(replace(answer, inherited=True, cost=0.0, packed_obs=packed, outcome=after))

    def get_state(self) -> dict[str, Any]:
        """The budget and the counts. The answers are stored apart, and may be left out."""
        with self.log.mutex:
            charges = [[*key, count] for key, count in self.log.charges.items()]
        return {"budget": self.budget, "charges": charges}

    def carry_over(self, state: dict[str, Any]) -> None:
        """Count the calls that a saved model had made, and of which the log has no record."""
        total = sum(count for *_, count in state["charges"])
        check_number("the number of queries", total, 0, MAX_QUERIES, whole=True)
        with self.log.writing():
            for identity, teacher, cost, count in state["charges"]:
                short = count - self.log.charges[identity, teacher, cost]
                for _ in range(min(short, total - self.n_queries)):
                    self.log.add(Query(teacher, identity, cost=cost, status=Status.LOST))


def _same_box(first: spaces.Space, second: spaces.Space) -> bool:
    if not (isinstance(first, spaces.Box) and isinstance(second, spaces.Box)):
        return False
    bounds = [first.low, first.high], [second.low, second.high]
    return first.shape == second.shape and np.allclose(*bounds)
