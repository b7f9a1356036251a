"""What a saved model keeps of its pool: all but the teachers themselves."""

import os
from collections.abc import Mapping
from typing import Any

import numpy as np

from active_il.advice.ledger import Ledger
from active_il.advice.log import AdviceLog
from active_il.advice.members import Member
from active_il.advice.pool import TeacherPool
from active_il.advice.reading import read_logs
from active_il.envs.observations import space_from_data
from active_il.storage.archive import Source, write_archive
from active_il.storage.models import MODEL_KIND, MODEL_VERSION

# The arguments of `load` that are about advice.
ADVICE_ARGUMENTS = ("query_budget", "advice", "advice_log")


def new_pool(
    teachers: list[Member], env: Any, budget: int | None, advice: Any, advice_log: Any
) -> TeacherPool:
    """:param advice: earlier advice to start from, at no cost"""
    ledger, earlier = (
        Ledger(AdviceLog(env.observation_space, env.action_space), budget),
        read_logs(advice),
    )
    for log, name in earlier:
        ledger.check_fit(log, name)
    ledger.log.attach(advice_log)
    for log, name in earlier:
        ledger.inherit(log, name)
    return TeacherPool(teachers, ledger)


def pool_state(pool: TeacherPool, *, with_advice: bool = True) -> dict[str, Any]:
    """Entries for the top level of a model's state."""
    log = pool.ledger.log
    with log.mutex:
        state = {
            "teachers": [t.get_state() for t in pool.teachers],
            "ledger": pool.ledger.get_state(),
        }
        return state | ({"advice": np.frombuffer(log.to_bytes(), np.uint8)} if with_advice else {})


def write_model(
    target: Source, state: dict[str, Any], pool: TeacherPool, *, with_advice: bool = True
) -> None:
    """Write a model's state with its pool's. Once that is on disk, no recovery file is needed."""
    n_answers = len(pool.ledger.log.answers)
    with pool.ledger.naming_recovery():
        whole = state | pool_state(pool, with_advice=with_advice)
        write_archive(target, MODEL_KIND, MODEL_VERSION, whole)
    if with_advice and isinstance(target, str | os.PathLike):
        pool.ledger.mark_saved(n_answers)


def restore_pool(
    state: dict[str, Any], name: object, teachers: list[Member] | None, given: Mapping[str, Any]
) -> TeacherPool:
    """The pool of a saved model. Without `teachers`, its own are remembered but absent.

    :param given: any of `ADVICE_ARGUMENTS`. The model and an `advice_log` each gain what only the
        other holds, since either may be ahead.
    """
    if "advice" in state:
        log = AdviceLog.from_bytes(state["advice"].tobytes(), name)
    else:
        log = AdviceLog(*(space_from_data(state[k]) for k in ("observation_space", "action_space")))  # type: ignore[arg-type]
    ledger = Ledger(log, given.get("query_budget", state["ledger"]["budget"]))
    earlier = read_logs(given.get("advice"))
    log.attach(given.get("advice_log"))
    ledger.carry_over(state["ledger"])
    for other, source in earlier:
        ledger.inherit(other, source)
    saved = {entry["identity"]: entry for entry in state["teachers"]}
    for teacher in teachers or ():
        teacher.set_state(saved.get(teacher.identity, {}))
    absent = [Member.from_state(entry) for entry in state["teachers"]]
    return TeacherPool(absent if teachers is None else teachers, ledger)
