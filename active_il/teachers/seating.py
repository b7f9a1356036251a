"""Builds a panel from a learner's arguments, or from what a saved model kept of one."""

import os
from collections.abc import Sequence
from typing import Any

import numpy as np

from active_il.envs.observations import space_from_data
from active_il.errors import InputError
from active_il.teachers.advice import AdviceLog
from active_il.teachers.loading import load_teacher
from active_il.teachers.panel import Panel, Seat
from active_il.teachers.teacher import Teacher

MAX_TEACHERS = 1024


def make_seats(
    teachers: Any, env: Any, cost: float, seed: int | None, device: str = "cpu"
) -> list[Seat]:
    """A seat for each teacher, under a name of its own. One teacher need not be in a list."""
    sources = _as_list(teachers)
    if len(sources) > MAX_TEACHERS:
        raise InputError(f"a panel has at most {MAX_TEACHERS} teachers, not {len(sources)}")
    seats: list[Seat] = []
    for number, source in enumerate(sources, 1):
        teacher = source if isinstance(source, Teacher) else Teacher(source)
        # Its own stream: one seeded as the learner's would repeat the learner's random actions.
        stream = (
            None if seed is None else int(np.random.default_rng([seed, number]).integers(2**31))
        )
        advisor = load_teacher(teacher, env, device=device, seed=stream)
        taken = any(seat.name == advisor.name for seat in seats)
        name = f"{advisor.name} #{number}" if taken else advisor.name
        price = cost if teacher.cost is None else teacher.cost
        seats.append(Seat(name, price, teacher.termination, advisor))
    return seats


def read_advice(sources: Any) -> list[tuple[str, AdviceLog]]:
    """Each source of earlier advice, by name: run folders, log files or `minari:ID`."""
    logs = []
    for source in map(os.fspath, _as_list(sources)):
        if source.startswith("minari:"):
            from active_il.teachers.minari_io import from_minari

            logs.append((source, from_minari(source.removeprefix("minari:"))))
        else:
            logs.append((source, AdviceLog.read(source)))
    return logs


def restore_panel(
    state: dict[str, Any],
    name: object,
    seats: Sequence[Seat] | None,
    overrides: dict[str, Any],
) -> Panel:
    """The panel of a saved model. Without `seats`, its teachers are remembered but absent.

    Takes `query_budget`, `advice` and `advice_log` from `overrides`. A log file that already has
    questions is the ledger, since it may be ahead of the model.
    """
    terms, path = state["panel"], overrides.get("advice_log")
    both = [space_from_data(state[key]) for key in ("observation_space", "action_space")]
    log = AdviceLog(both[0], both[1], path)
    sources = read_advice(overrides.get("advice"))
    if "advice" in state:
        saved = AdviceLog.from_bytes(state["advice"].tobytes(), name)
        if log.questions:
            sources.append((str(name), saved))
        else:
            log.extend(saved)
    if seats is None:
        seats = [Seat(s["name"], s["cost"], s["termination"]) for s in terms["seats"]]
    panel = Panel(seats, overrides.get("query_budget", terms["budget"]), log)
    if panel.n_queries < terms["n_queries"]:  # saved without its advice
        panel.n_queries, panel.total_cost = terms["n_queries"], terms["total_cost"]
    for source, earlier in sources:
        panel.inherit(earlier, source)
    return panel


def _as_list(value: Any) -> list[Any]:
    return [] if value is None else list(value) if isinstance(value, list | tuple) else [value]
