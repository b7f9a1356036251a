"""When the default method asks, whom, and which student it keeps."""

import gymnasium as gym
import numpy as np
import pytest
import torch

from active_il import QueryDQN, Teacher
from tests.toys import QUICK, Each, Signals, balance, read_lamp

SMALL = QUICK | {"policy_kwargs": {"net_arch": [32]}, "train_freq": 4}
PROBES = np.random.default_rng(0).normal(size=(200, 4)).astype(np.float32)


def student(teachers, env="cartpole", **arguments):
    return QueryDQN(
        "MlpPolicy", env, teachers=teachers, **{"query_budget": 100} | SMALL | arguments
    )


def weights(model):
    return model.asker.weights.of([teacher.identity for teacher in model.pool.teachers]).tolist()


def steps_asked(model):
    return [answer.step for answer in model.ledger.log.answers]


def scaled(factor):
    return gym.wrappers.TransformReward(gym.make("CartPole-v1"), lambda reward: factor * reward)


def constant(obs):
    return 0


def test_a_higher_price_means_fewer_queries():
    counts = [student(balance, query_cost=cost).learn(300).n_queries for cost in (0.001, 0.1, 1)]
    assert counts[0] > counts[1] > counts[2]


def test_the_rewards_scale_changes_no_question():
    small, large = (student(balance, scaled(f), query_cost=f / 32).learn(300) for f in (1, 1024))
    assert steps_asked(small) == steps_asked(large)
    unpriced = [student(balance, scaled(f)).learn(300).n_queries for f in (1e-3, 1e3)]
    assert min(unpriced) > 25 > 5 > np.ptp(unpriced)


def test_a_constant_teacher_is_left_and_the_student_explores_from_the_start():
    model, rates = student(constant), []
    model.learn(1000, Each(lambda model: rates.append(model.exploration_rate)))
    assert weights(model) == [0]
    assert rates[2] == 0.01 < 0.99 < max(rates)
    assert model.n_queries < 25  # of 100
    assert model.asker.weights.odds([model.pool.teachers[0].identity]) < 0.1


@pytest.mark.parametrize("poor", [constant, "random"])
def test_a_good_teacher_is_preferred_to_a_cheaper_useless_one(poor):
    teachers = [Teacher(poor, 0.001), Teacher(balance, 0.01)]
    counts = sum(student(teachers, seed=seed).learn(800).answers.counts for seed in range(2))
    assert counts[1] > 1.5 * counts[0]


def test_a_verdict_goes_with_the_teacher_and_not_with_its_name():
    student(Teacher(constant, name="first")).learn(150).save("model")
    teachers = [Teacher(balance, name="first"), Teacher(constant, name="second")]
    model = QueryDQN.load("model", "cartpole", teachers=teachers)
    assert weights(model) == [1, 0]
    assert weights(model.learn(20).learn(20))[1] == 0


def test_earlier_advice_is_tested_too():
    student(constant, method="early", advice_log="poor.log").learn(30)
    assert student((), advice="poor.log").learn(20).guidance == 0


class Fading(gym.Wrapper):
    """Episodes of 10 steps, which pay less after the first 100 steps."""

    def __init__(self):
        super().__init__(gym.make("MountainCar-v0", max_episode_steps=10))
        self.steps = 0

    def step(self, action):
        self.steps += 1
        obs, _, *rest = super().step(action)
        return obs, 1.0 if self.steps <= 100 else 0.0, *rest


def values(model):
    return model.policy.player(torch.from_numpy(PROBES[:, :2])).detach()


@pytest.mark.parametrize("averaging", [0, 20])
def test_the_best_student_predicts_and_is_saved_while_training_goes_on(averaging):
    model = student((), Fading(), averaging=averaging)
    seen = []
    model.learn(200, Each(lambda model: seen.append(values(model)))).save("whole")
    best = seen[99]
    model.save("slim", exclude=["training"])
    whole = QueryDQN.load("whole")
    for kept in (model, whole, QueryDQN.load("slim")):
        torch.testing.assert_close(values(kept), best, rtol=0, atol=0)
    torch.testing.assert_close(whole.policy.state_dict(), model.policy.state_dict())
    assert not torch.equal(model.policy.acting(torch.from_numpy(PROBES[:, :2])), best)


@pytest.mark.parametrize("move", ["set_env", "load"])
def test_returns_in_one_environment_are_not_held_against_a_student_in_another(move):
    model, harder = student((), Fading()).learn(200), Fading()
    harder.steps = 100
    assert model.policy.player is not model.policy.acting
    if move == "load":
        model.save("model")
        model = QueryDQN.load("model", harder).learn(40)
    else:
        model.set_env(harder)
        model.learn(40, reset_num_timesteps=False)
    assert model.policy.player is model.policy.acting


def test_only_a_default_learning_rate_is_boosted_and_only_while_imitating():
    def rate(teachers, **given):
        model = QueryDQN("MultiInputPolicy", Signals(), teachers=teachers, **given, **QUICK)
        return model.learn(30).policy.optimizer.param_groups[0]["lr"]

    assert rate(read_lamp) == pytest.approx(1e-3)
    assert rate(read_lamp, learning_rate=1e-4) == 1e-4
    assert rate(()) == 3e-4


def test_a_teacher_of_numbered_states_is_not_dropped_for_being_unpredictable():
    table = np.random.default_rng(0).integers(6, size=500)
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    model = QueryDQN("MlpPolicy", taxi, teachers=lambda s: table[s], query_budget=100, seed=0)
    assert model.learn(600).guidance == 1
    assert model.n_queries > 40
