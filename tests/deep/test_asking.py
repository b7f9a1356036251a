"""When the default method asks, whom, and how far it relies on the answers."""

import numpy as np
import pytest

from active_il import QueryDQN, Teacher
from active_il.deep import schedules
from active_il.deep.rules import View
from active_il.maths.rank import WINDOW
from active_il.maths.trust import PRIOR, REJECT
from tests.toys import QUICK, Each, Signals, balance, read_lamp


def test_a_higher_price_means_fewer_queries():
    models = [
        QueryDQN("MlpPolicy", "cartpole", teachers=balance, query_cost=c, seed=0)
        for c in (0.001, 0.03, 1)
    ]
    cheap, middling, dear = (model.learn(1000).n_queries for model in models)
    assert cheap > middling > dear


def test_of_two_equal_teachers_the_cheaper_is_asked():
    teachers = [Teacher(balance, 0.03, name="dear"), Teacher(balance, 0.003, name="cheap")]
    model = QueryDQN("MlpPolicy", "cartpole", teachers=teachers, seed=0).learn(1500)
    assert later_share(model, "cheap") > 0.8


def test_asking_a_random_teacher_dies_away():
    counts = []
    model = QueryDQN("MlpPolicy", "cartpole", teachers="random", seed=0)
    model.learn(4000, Each(lambda model: counts.append(model.n_queries)))
    assert counts[-1] - counts[3000] < 0.1 * counts[1000]


def later_share(model, name):
    later = [a for a in model.panel.log.answers if a.step >= model.num_timesteps / 2]
    return np.mean([answer.teacher == name for answer in later])


def test_a_good_dear_teacher_wins_over_a_useless_cheap_one():
    teachers = [Teacher("random", 0.001), Teacher(balance, 0.01, name="good")]
    models = [QueryDQN("MlpPolicy", "cartpole", teachers=teachers, seed=s) for s in range(3)]
    assert np.median([later_share(model.learn(1200), "good") for model in models]) > 0.8


def test_of_several_teachers_a_random_one_is_dropped_before_the_student_can_judge():
    teachers = [Teacher("random", name="random"), Teacher(balance, name="good")]
    untested = {"lead_in": 200, "check_after": 10**9, "seed": 0}
    model = QueryDQN("MlpPolicy", "cartpole", teachers=teachers, **untested).learn(200)
    assert model.memory.trust[:2].tolist() == [0, 1]
    assert model.n_queries == len(model.panel.log.answers) == model.memory.size


@pytest.mark.parametrize(("teacher", "trust"), [(balance, 1), ("random", 0)])
def test_failed_checks_drop_only_a_teacher_that_cannot_repeat_itself(teacher, trust):
    model = QueryDQN("MlpPolicy", "cartpole", teachers=teacher, seed=0).learn(20)
    model.chooser.rule.vetting.judge(0, REJECT)
    assert 0 < model.memory.trust[0] < 0.1
    assert model.learn(100, reset_num_timesteps=False).memory.trust[0] == trust


def test_a_lone_teacher_in_good_standing_is_not_asked_twice():
    model = QueryDQN("MlpPolicy", "cartpole", teachers=balance, seed=0).learn(100)
    assert len({answer.step for answer in model.panel.log.answers}) == model.n_queries > 0


def test_of_two_equally_new_states_it_asks_in_the_worse():
    plain = {"lead_in": 0, "check_after": 10**9, "seed": 0}
    model = QueryDQN("MlpPolicy", "cartpole", teachers=balance, **plain).learn(100)
    rule, features = model.chooser.rule, model.policy.player.look(model.current_obs)[1]

    def gain(value):
        q = np.full((1, 2), value)
        return rule._gains(View(q, q[:, :1], features, None, np.zeros(1, bool), np.ones(1, bool)))

    assert gain(-100.0) > 2 * gain(100.0) > 0


@pytest.mark.parametrize(("cost", "scale"), [(0.005, 1), (0.02, 1), (0.02, 1e-3)])
def test_a_trickle_asks_about_a_share_set_by_the_price_however_familiar_the_states(cost, scale):
    paced = {"trickle": 0.1, "bonus": 0.02, "lead_in": 0, "check_after": 10**9, "advice_worth": 100}
    model = QueryDQN("MlpPolicy", "cartpole", teachers=Teacher(balance, cost), seed=0, **paced)
    model.panel.ask(0, np.zeros((1, 4), "f4"), np.array([0]), step=0, masks=None)
    rule, rng, asked = model.learn(20).chooser.rule, np.random.default_rng(0), []
    for _ in range(4000):
        q, features = rng.normal(size=(1, 2)), scale * rng.normal(size=(1, model.q_net.width))
        view = View(q, q[:, :1], features, None, np.zeros(1, bool), np.ones(1, bool))
        asked.append(rule.ask(view)[0] == 0)
    assert np.mean(asked[WINDOW:]) == pytest.approx(0.1 * 0.02 / cost, rel=0.15)


def test_a_student_that_is_wrong_for_a_stretch_does_not_blame_its_teacher():
    model = QueryDQN("MlpPolicy", "cartpole", teachers=balance, seed=0).learn(20)
    for _ in range(10):
        model.chooser.rule.vetting.check(0, np.array([1.0, 0.0]), answer=1)
    assert model.memory.evidence[0] > PRIOR


def test_a_rejected_teacher_leaves_the_exploration_and_rate_of_no_teacher():
    taught, alone = (
        QueryDQN("MultiInputPolicy", Signals(), teachers=teachers, **QUICK).learn(30)
        for teachers in (read_lamp, ())
    )
    assert schedules.learning_rate(taught) == pytest.approx(1e-3)
    assert schedules.exploration_rate(taught) == taught.exploration_final_eps
    taught.memory.judge(0, REJECT)
    assert schedules.learning_rate(taught) == schedules.learning_rate(alone) == 3e-4
    assert schedules.exploration_rate(taught) == schedules.exploration_rate(alone) > 0.9


def test_a_student_whose_teacher_is_dropped_explores_as_if_it_had_just_begun():
    model = QueryDQN("MlpPolicy", "cartpole", teachers="random", seed=0).learn(20)
    model.chooser.rule.vetting.judge(0, REJECT)
    trust = []
    model.learn(100, Each(lambda m: trust.append(m.memory.trust[0])), reset_num_timesteps=False)
    assert model.counters.exploration_steps == 2000 + 20 + trust.index(0)


def test_a_given_learning_rate_is_never_boosted():
    arguments = {"env": Signals(), "teachers": read_lamp}
    given = QueryDQN("MultiInputPolicy", learning_rate=1e-4, **arguments, **QUICK).learn(30)
    QueryDQN("MultiInputPolicy", **arguments, **QUICK).learn(30).save("model")
    loaded = QueryDQN.load("model", learning_rate=1e-4, **arguments)
    assert schedules.learning_rate(given) == schedules.learning_rate(loaded) == 1e-4
    assert schedules.learning_rate(QueryDQN.load("model", **arguments)) == pytest.approx(1e-3)
