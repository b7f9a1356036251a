"""EfD with teachers as they are, and its limits across failures."""

import time

import gymnasium as gym
import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from active_il import EfD, Teacher, read_advice
from active_il.errors import InputError, TeacherError
from tests.toys import Counter, Each, Masked, balance


def test_a_privileged_teacher_sees_the_state_that_it_is_asked_about():
    def teacher(obs, env, info, mask):
        assert np.array_equal(env.unwrapped.restore(env.unwrapped.snapshot()), obs)
        assert (info, mask.all()) == ({}, True)
        return env.unwrapped.route()

    for method in ("efd", "efd-paper", "lfd"):
        assert EfD("frogger1x", teacher, method=method, seed=0).learn(600).n_queries > 0
    own_view = Teacher(balance, observe=lambda env: env.unwrapped.state)
    model = EfD("cartpole", own_view, seed=0).learn(30)
    assert [balance(a.obs) == a.action for a in model.ledger.log.answers[:10]] == [True] * 10


def test_a_teacher_with_state_hears_of_each_episode():
    events = []

    class Teller:
        def reset(self):
            events.append("reset")

        def __call__(self, obs):
            events.append(int(obs[0]))
            return 0

    EfD(Counter(), Teller(), doubt_threshold=0).learn(4).learn(2)
    assert events == ["reset", 0, 1, 2] * 2


def test_a_teacher_that_abstains_uses_up_demonstrations():
    model = EfD("cartpole", lambda obs: None, demonstrations=3, seed=0).learn(1000)
    assert [query.step for query in model.ledger.log.queries] == [0, 50, 100]
    assert (model.n_queries, model.n_demonstrations, model.ledger.log.answers) == (3, 3, [])


def test_a_slow_teacher_in_the_background_labels_the_students_states():
    def slow(obs):
        time.sleep(0.01)
        return balance(obs)

    model = EfD("cartpole", Teacher(slow, background=True, workers=4), query_budget=12, seed=0)
    model.learn(10**6, Each(lambda model: model.n_queries < 12))
    assert model.num_timesteps > len(model.head.policy.rows) == model.n_queries == 12
    assert all(answer.outcome is None for answer in model.ledger.log.answers)


def test_a_failed_call_is_asked_again_and_counted():
    calls = []

    def flaky(obs):
        calls.append(obs)
        return balance(obs) // (len(calls) != 2)

    model = EfD("cartpole", Teacher(flaky, retries=1, budget=6), seed=0).learn(300)
    assert (len(calls), model.n_queries, len(model.ledger.log.answers)) == (6, 6, 5)


@pytest.mark.parametrize(
    ("teacher", "method", "message"),
    [
        (Teacher(balance, workers=2), "efd", "workers"),
        (Teacher(balance, background=True), "efd-paper", "background"),
        ("human:watch", "efd", "use the teacher 'human'"),
        ([balance, "random"], "efd", "one demonstrator"),
    ],
)
def test_terms_that_cannot_be_met_are_refused(teacher, method, message):
    with pytest.raises(InputError, match=message):
        EfD("cartpole", teacher, method=method)


def test_termination_shortens_demonstrations():
    model = EfD("cartpole", Teacher(balance, termination=0.9), seed=0).learn(1000)
    assert model.n_demonstrations == 10 <= model.n_queries < 15


@settings(max_examples=12)
@given(
    st.sampled_from(["efd", "efd-paper", "lfd"]),
    st.sets(st.integers(1, 25), max_size=6),
    st.lists(st.sampled_from(["on", "save", "back"]), min_size=3, max_size=6),
    st.sampled_from([8, 25]),
)
def test_limits_hold_and_answers_stay_through_failures_and_resumes(
    tmp_path_factory, method, failing, moves, budget
):
    folder, calls, given = tmp_path_factory.mktemp("run"), [], []

    def teacher(obs):
        calls.append(obs)
        if len(calls) in failing:
            raise (KeyboardInterrupt, OSError)[len(calls) % 2]
        given.append(obs.tolist())
        return 1

    env, terms = Counter(length=4), {"demonstrator": teacher, "advice_log": folder / "log"}
    pace = {} if method == "lfd" else {"self_play": 2, "leverage_threshold": 0}
    model = EfD(env, method=method, query_budget=budget, demonstrations=4, seed=0, **terms | pace)
    model.save(folder / "model")
    for move in moves:
        try:
            model.learn(9)
        except KeyboardInterrupt, TeacherError:
            assert len(calls) in failing
        if move == "save":
            model.save(folder / "model")
        if move != "on":
            model = EfD.load(folder / "model", env, **terms)
        queries = read_advice(folder / "log")
        assert model.n_queries == len(calls) <= budget
        assert model.n_demonstrations == len({query.env for query in queries}) <= 4
        assert [query.obs.tolist() for query in queries if query.action is not None] == given


def test_earlier_advice_teaches_for_nothing():
    EfD("frogger4x", "oracle", seed=0, advice_log="log").learn(100)
    heir = EfD("frogger4x", advice="log", seed=1).learn(0)
    assert (heir.n_queries, heir.n_demonstrations) == (0, 0)
    assert heir.head.count == len(heir.head.policy.rows) == len(read_advice("log")) > 0


@pytest.mark.parametrize("form", [list, np.int8, lambda mask: [mask.astype(float)]])
@pytest.mark.parametrize("method", ["efd", "efd-paper", "softmax"])
def test_masks_hold_in_any_form(form, method):
    class Wrapper(gym.Wrapper):
        def action_masks(self):
            return form(self.env.action_masks())

    teacher = None if method == "softmax" else "random"
    model = EfD(Wrapper(Masked()), teacher, method=method, seed=0).learn(100)  # its step asserts
    for deterministic in (True, False):
        mask = form(np.arange(3) == 2)
        assert (
            model.predict(np.ones((9, 1)), None, None, deterministic, mask)[0].tolist() == [2] * 9
        )
