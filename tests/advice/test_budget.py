"""No call goes uncounted, no budget is exceeded, and no answer is lost."""

import re
import signal
import subprocess
import sys
import tempfile
import time
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from active_il import QueryDQN, Teacher, make_env, read_advice
from active_il.advice import calls
from active_il.errors import TeacherError
from tests.toys import Each, balance

pytestmark = pytest.mark.filterwarnings("ignore:.*first update")
# No updates: these tests are about the accounts alone.
IDLE = {"method": "early", "learning_starts": 10**6, "policy_kwargs": {"net_arch": []}}


class Unreliable:
    """Keeps its own bill, and ends each call in the next of the given ways."""

    def __init__(self, endings):
        self.endings, self.calls, self.returned = endings, [], []

    def ask(self, obs):
        self.calls.append(obs)
        ending = self.endings[len(self.calls) % len(self.endings)]
        if ending == "raise":
            raise ConnectionError
        if ending == "interrupt":
            raise KeyboardInterrupt
        if ending != "answer":
            return {"decline": None, "nonsense": 7}[ending]
        self.returned.append((obs.tobytes(), balance(obs)))
        return balance(obs)


@given(
    st.lists(
        st.sampled_from(["answer"] * 5 + ["raise", "interrupt", "decline", "nonsense"]), min_size=1
    ),
    st.lists(
        st.sampled_from(["learn", "learn", "save", "save bare", "resume", "restart"]), max_size=10
    ),
    st.fixed_dictionaries(
        {"retries": st.integers(0, 2), "workers": st.integers(1, 3), "background": st.booleans()}
    ),
    st.integers(0, 25),
    st.booleans(),
)
def test_no_history_overspends_or_loses_an_answer(endings, events, options, budget, own_budget):
    source, limit = Unreliable(endings), {"budget": budget} if own_budget else {}
    with tempfile.TemporaryDirectory() as folder, pytest.MonkeyPatch.context() as patch:
        patch.setattr(calls, "FIRST_BACK_OFF", 0)
        log, file = Path(folder, "advice.log"), Path(folder, "model.zip")
        terms = {"teachers": Teacher(source.ask, **options, **limit), "advice_log": log}
        terms["query_budget"] = None if own_budget else budget
        model = None
        for event in ["restart", *events, "learn"]:
            if event == "learn":
                with suppress(TeacherError, KeyboardInterrupt):
                    model.learn(12, reset_num_timesteps=False)
            elif event.startswith("save"):
                model.save(file, exclude=["advice"] * (event == "save bare"))
            elif event == "resume" and file.exists():
                model = QueryDQN.load(file, make_env("cartpole", 3), **terms)
            else:
                model = QueryDQN("MlpPolicy", make_env("cartpole", 3), seed=0, **IDLE, **terms)
            assert len(source.calls) == model.n_queries <= budget
        kept = [(q.obs.tobytes(), q.action) for q in read_advice(log) if q.action is not None]
        assert sorted(kept) == sorted(source.returned)


def test_a_model_saved_without_its_advice_remembers_what_it_spent():
    terms = {"teachers": Teacher(balance, 0.5, budget=8)}
    QueryDQN("MlpPolicy", "cartpole", **terms, **IDLE).learn(5).save("bare", exclude=["advice"])
    model = QueryDQN.load("bare", "cartpole", **terms).learn(10)
    assert (model.n_queries, model.total_query_cost, len(model.answers)) == (8, 4, 3)


def test_each_teacher_has_its_own_budget_under_any_name():
    teachers = [Teacher(balance, budget=3, name="a"), Teacher("cartpole", budget=5)]
    model = QueryDQN("MlpPolicy", make_env("cartpole", 4), teachers=teachers, **IDLE).learn(40)
    model.save("model")
    assert sorted(query.teacher for query in read_advice("model")) == ["a"] * 3 + ["cartpole"] * 5
    renamed = Teacher(balance, budget=4, name="b")
    assert QueryDQN.load("model", "cartpole", teachers=renamed).learn(9).n_queries == 9


def test_ctrl_c_as_an_answer_arrives_keeps_that_answer(monkeypatch):
    model = QueryDQN("MlpPolicy", "cartpole", teachers=balance, advice_log="log", **IDLE)
    check = calls.checked_action
    monkeypatch.setattr(
        calls, "checked_action", lambda *given: signal.raise_signal(signal.SIGINT) or check(*given)
    )
    with pytest.raises(KeyboardInterrupt):
        model.learn(5)
    assert [query.status for query in read_advice("log")] == ["answered"]


@pytest.mark.parametrize(("seconds", "status"), [(0, "answered"), (60, "failed")])
def test_ctrl_c_lets_a_call_finish_unless_it_hangs(monkeypatch, seconds, status):
    def teacher(obs):
        signal.raise_signal(signal.SIGINT)
        time.sleep(seconds)
        return 0

    monkeypatch.setattr(calls, "GRACE_SECONDS", 0.05 if seconds else 60)
    env = make_env("cartpole", 3)
    with pytest.raises(KeyboardInterrupt):
        QueryDQN("MlpPolicy", env, teachers=teacher, advice_log="log", **IDLE).learn(9)
    assert [query.status for query in read_advice("log")] == [status]


def test_an_error_names_a_recovery_file_which_a_save_removes():
    model = QueryDQN("MlpPolicy", "cartpole", teachers=balance, **IDLE)
    with pytest.raises(ZeroDivisionError) as caught:
        model.learn(20, Each(lambda model: 1 / (model.num_timesteps - 7)))
    path = Path(re.search(r"kept in (\S+)\. ", caught.value.__notes__[0])[1])
    assert len(read_advice(path)) == 7
    model.save("bare", exclude=["advice"])
    assert path.exists()
    model.save("model")
    assert not list(path.parent.glob("*active_il*"))
    assert len(read_advice(model.learn(2).ledger.log.path)) == 9


def test_a_free_teacher_needs_no_recovery_file():
    model = QueryDQN("MlpPolicy", "cartpole", teachers="cartpole", **IDLE).learn(5)
    assert (model.n_queries, model.ledger.log.path) == (5, None)


@pytest.mark.parametrize("crash", [False, True])
def test_the_recovery_file_outlives_only_a_crash(crash):
    code = f"from active_il.advice import recovery; recovery.create(); assert {not crash}"
    result = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    left = list(Path(tempfile.gettempdir()).glob("active_il-advice-*"))
    assert [str(path) in result.stderr for path in left] == [True] * crash


def test_a_corrected_answer_replaces_the_label_at_no_cost():
    model = QueryDQN("MlpPolicy", "cartpole", teachers=lambda obs: 0, advice_log="log", **IDLE)
    source, questions = model.pool.teachers[0].source, []
    source.answer = lambda question: questions.append(question) or 0
    model.learn(3)
    questions[1].revise(1)
    model.answers.catch_up()
    assert model.answers.get(np.arange(3)).actions.tolist() == [0, 1, 0]
    assert [(q.action, bool(q.outcome)) for q in read_advice("log")] == [
        (0, True),
        (1, False),
        (0, True),
    ]
    assert model.n_queries == 3
