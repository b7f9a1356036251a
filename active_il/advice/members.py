"""The teachers of a pool: loading them, and what a saved model keeps of each."""

import re
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from active_il.errors import InputError, as_list, check_number
from active_il.teachers.loading import as_teacher, load_teacher
from active_il.teachers.teacher import DEFAULT_COST, Source, Teacher

MAX_TEACHERS = 1024


@dataclass
class Member:
    """A teacher in a pool. It has no source once it has left, or after a load without it.

    :param priced: whether the user stated its cost
    :param failures: its calls that failed; `failing`: its questions that did, in a row
    :param latency: a running mean of its calls' seconds
    """

    name: str
    identity: str
    cost: float
    terms: Teacher
    source: Source | None = None
    priced: bool = True
    failures: int = 0
    failing: int = 0
    latency: float | None = None

    def __getstate__(self) -> dict[str, Any]:
        """A pickle leaves the teacher itself behind, as a saved model does."""
        return vars(Member.from_state(self.get_state()))

    @property
    def key(self) -> str:
        """Its name as any logger takes it."""
        words = re.findall(r"[A-Za-z0-9_-]+", self.name)
        return "_".join(words)[-60:] or self.identity

    def note_call(self, seconds: float, *, failed: bool) -> None:
        usual = seconds if self.latency is None else self.latency
        self.latency, self.failures = usual + 0.1 * (seconds - usual), self.failures + failed

    def get_state(self) -> dict[str, Any]:
        state = {name: getattr(self, name) for name in ("name", "identity", "cost", "priced")}
        generators = self.source.generators if self.source else ()
        chance = [generator.bit_generator.state for generator in generators]
        return state | {"termination": self.terms.termination, "generators": chance}

    def set_state(self, state: dict[str, Any]) -> None:
        """Carry on the same teacher's random answers."""
        generators = self.source.generators if self.source else ()
        for generator, saved in zip(generators, state.get("generators", ()), strict=False):
            generator.bit_generator.state = saved

    @classmethod
    def from_state(cls, state: dict[str, Any]) -> Member:
        terms = Teacher(None, state["cost"], state["termination"], state["name"])
        return cls(
            state["name"], state["identity"], state["cost"], terms, None, state.get("priced", True)
        )


def load_members(
    teachers: Any, env: Any, cost: float | None, seed: int | None, device: str = "cpu"
) -> list[Member]:
    """Each teacher under a name and an identity of its own. One need not be in a list.

    :param cost: the price of teachers that have none, if the user stated one
    """
    check_number("query_cost", DEFAULT_COST if cost is None else cost)
    if len(given := as_list(teachers)) > MAX_TEACHERS:
        raise InputError(f"a learner has at most {MAX_TEACHERS} teachers, not {len(given)}")
    members: list[Member] = []
    for number, terms in enumerate(map(as_teacher, given), 1):
        # Its own stream: one seeded as the learner's would repeat the learner's random actions.
        stream = np.random.default_rng(None if seed is None else [seed, number])
        source = load_teacher(terms, env, device=device, seed=int(stream.integers(2**31)))
        unset = {k: v for k, v in source.asks.items() if getattr(terms, k) == getattr(Teacher, k)}
        terms = replace(terms, **unset)
        _check_terms(terms, source)
        price = cost if terms.cost is None else terms.cost
        charged = DEFAULT_COST if price is None else float(price)
        member = Member(source.name, source.identity, charged, terms, source, price is not None)
        if any(other.key == member.key for other in members):
            member.name += f" #{number}"
        if twins := sum(other.identity.startswith(member.identity) for other in members):
            member.identity += f"-{twins + 1}"
        members.append(member)
    return members


def _check_terms(terms: Teacher, source: Source) -> None:
    if terms.background and source.reads_env:
        raise InputError(
            f"teacher {source.name!r} looks at the environment, which moves on while a background "
            "teacher thinks; capture what it needs with observe=, or leave background out"
        )
    if terms.background and source.in_order:
        raise InputError(
            f"teacher {source.name!r} is told of resets, which a background teacher would hear "
            "out of order; leave background out, or remove its reset method"
        )


def reload_members(members: list[Member], env: Any, device: str = "cpu") -> list[Member]:
    """The same teachers, for another environment or a copy of it."""
    reloaded = []
    for member in members:
        source = member.source and load_teacher(member.terms, env, device=device)
        reloaded.append(replace(member, source=source))
        reloaded[-1].set_state(member.get_state())
    return reloaded
