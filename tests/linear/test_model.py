"""EfD as users hold it: arguments, environments, saving and copying."""

import copy
import pickle
import shutil
from fractions import Fraction
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.callbacks import EvalCallback
from stable_baselines3.common.monitor import Monitor

from active_il import EfD, QueryDQN, Teacher, load_teacher
from active_il.errors import InputError
from active_il.experiments.config import LINEAR_METHODS
from active_il.linear.methods import METHODS, reads
from tests.toys import Chain, Counter, Each, Masked, balance

RELEASED = Path(__file__).parents[1] / "released/version1/efd"


def teacher_for(method, teacher):
    return teacher if METHODS[method].demonstrations else None


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_each_method_learns_a_chain_with_its_own_action_numbers(method):
    assert tuple(METHODS) == LINEAR_METHODS
    teacher = teacher_for(method, lambda obs: 0)
    model = EfD(Chain(100, first_action=-1), teacher, method=method, gamma=0.8, seed=0)
    assert model.learn(episodes=300).predict(np.arange(4))[0].tolist() == [0] * 4
    assert (model.n_queries > 0) == (method in ("efd", "efd-paper", "lfd"))


def test_own_features_and_environment():
    def features(obs):
        return [1, *obs, *np.square(obs)]

    model = EfD(gym.make("CartPole-v1"), balance, features=features, seed=0).learn(episodes=5)
    assert model.head.weights.shape == (2, 9)
    assert model.n_queries > 0
    model.save("model")
    with pytest.raises(InputError, match="features="):
        EfD.load("model")
    with pytest.raises(InputError, match="9 finite numbers"):
        EfD.load("model", "cartpole", features=np.square)
    loaded = EfD.load("model", features=features)
    assert loaded.predict(np.ones(4))[0] == model.predict(np.ones(4))[0]


def test_callbacks_stop_it_and_evaluate_within_masks():
    model = EfD(Masked(), "random", seed=0)
    judge = EvalCallback(Monitor(Masked()), n_eval_episodes=1, eval_freq=50, verbose=0)
    with pytest.warns(UserWarning, match="same type"):
        model.learn(episodes=99, callback=[judge, Each(lambda model: model.n_episodes < 30)])
    assert (model.n_episodes, judge.last_mean_reward) == (30, 7)


@pytest.mark.parametrize("task", ["frogger1x", "gridworld"])
@pytest.mark.parametrize("method", ["efd", "efd-paper", "lfd", "td-error"])
def test_a_resumed_run_equals_an_unbroken_one(task, method):
    teacher = teacher_for(method, Teacher("oracle", noise=0.2))
    whole, half = (EfD(task, teacher, method=method, history=150, seed=0) for _ in range(2))
    half.learn(episodes=2).save("half")
    if teacher is None:  # a model that is saved again without its teacher forgets the noise
        EfD.load("half").save("half")
    others = [EfD.load("half", task, demonstrator=teacher), copy.deepcopy(half), half]
    whole.learn(episodes=8)
    for other in others:
        other.learn(episodes=6)
        assert (other.num_timesteps, other.n_queries) == (whole.num_timesteps, whole.n_queries)
        np.testing.assert_array_equal(other.head.weights, whole.head.weights)


def test_a_saved_or_pickled_model_predicts_and_teaches_without_its_teacher(tmp_path):
    model = EfD("frogger1x", lambda obs: 0, seed=0, tensorboard_log=tmp_path).learn(episodes=20)
    model.save("model")
    model.observation_space.seed(0)
    states = np.array([model.observation_space.sample() for _ in range(30)])
    expected, teacher = model.predict(states)[0].tolist(), load_teacher("model.zip", "frogger1x")
    assert [teacher(obs) for obs in states] == expected
    for other in (EfD.load("model"), twin := pickle.loads(pickle.dumps(model))):
        assert other.predict(states)[0].tolist() == expected
    assert twin.learn(50).n_queries == model.n_queries
    assert len(set(model.predict(np.tile(states[0] * 0, (300, 1)), deterministic=False)[0])) > 1
    with pytest.raises(InputError, match="EfD"):
        QueryDQN.load("model")
    with pytest.raises(InputError, match="does not fit"):
        EfD.load("model", "frogger2x")


def test_a_released_model_learns_on():
    shutil.copytree(RELEASED, "run")
    model = EfD.load("run/checkpoint", "frogger1x", advice_log="run/advice.log", gain=1.0)
    assert (model.n_queries, model.n_demonstrations, model.settings.history) == (24, 5, 300)
    model.learn(episodes=60)
    assert np.mean([score for score, _ in model.rollout.recent][-20:]) > 700


@pytest.mark.parametrize("features", [None, lambda obs: np.concatenate(list(obs.values()))])
def test_a_dict_may_come_in_another_key_order(features):
    def make(keys):
        space = spaces.Dict([(key, spaces.Box(-9, 9, (2,))) for key in keys])
        split = lambda obs: {k: obs[:2] if k == "cart" else obs[2:] for k in keys}  # noqa: E731
        return gym.wrappers.TransformObservation(gym.make("CartPole-v1"), split, space)

    model = EfD(make(["pole", "cart"]), features=features, seed=0).learn(episodes=3)
    model.save("model")
    loaded = EfD.load("model", make(["cart", "pole"]), features=features)
    np.testing.assert_array_equal(*(m.learn(episodes=3).head.weights for m in (model, loaded)))


@pytest.mark.parametrize("bad", [np.nan, np.inf, 1e39])
@pytest.mark.parametrize("part", [0, 1])
def test_a_number_that_is_not_finite_stops_the_run_before_it_is_learned(bad, part):
    class Glitch(Counter):
        def step(self, action):
            result = list(super().step(action))
            if len(self.taken) == 8:
                result[part] = result[part] + np.float64(bad)
            return result

    model = EfD(Glitch(), lambda obs: 0, seed=0)
    with pytest.raises(InputError, match="finite"):
        model.learn(20)
    assert np.isfinite(model.learn(20).head.weights).all()


def test_whatever_is_accepted_is_saved_and_read_back():
    odd = {"gamma": Fraction(9, 10), "history": 1e2, "seed": np.int8(3), "keep_leverage": np.True_}
    model = EfD("cartpole", balance, query_cost=np.float32(0.5), query_budget=5.0, **odd).learn(9)
    model.save("model")
    loaded = EfD.load("model", "cartpole", history=4, window=3000)
    assert loaded.arguments() == model.arguments() | {"history": 4, "window": 3000}
    assert (loaded.learn(20).ledger.total_cost, loaded.seed) == (2.5, 3)
    assert EfD("cartpole", **model.arguments()).settings == model.settings


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"learning_rate": 0.1}, "efd does not use learning_rate"),
        ({"method": "epsilon-greedy", "temperature": 1}, "does not use temperature"),
        ({"method": "efd-paper", "optimism": 1}, "is for efd;"),
        ({"gain": 1}, "leave it out"),
        ({"gama": 1}, "did you mean 'gamma'"),
        ({"keep_leverage": "no"}, "true or false"),
        ({"features": [1, 2]}, "a function"),
        ({"features": lambda obs: np.ones(10**6)}, r"1,000,000 features needs 24,\d\d\d\.\d GB"),
        ({"env": "Pendulum-v1"}, "needs Discrete"),
    ],
)
def test_wrong_arguments_are_refused(arguments, message):
    with pytest.raises(InputError, match=message):
        EfD(**{"env": "cartpole"} | arguments)


@pytest.mark.parametrize("method", ["efd", "efd-paper"])
def test_each_setting_that_is_read_changes_the_run(method):
    other = {"replays": 3, "initial_value": 50, "epsilon_decay": 1, "temperature": 0.001}
    other |= {"leverage_threshold": 0.01, "discrepancy_threshold": 0.01, "doubt_threshold": 0}
    other |= dict.fromkeys(("demonstrations", "demonstration_length", "agreement", "self_play"), 1)
    base = {"replays": 20, "self_play": 20, "demonstration_length": 15}

    def weights(**given):
        env = gym.make("CartPole-v1", max_episode_steps=40)
        return EfD(env, balance, method=method, seed=0, **base | given).learn(400).head.weights

    usual = weights()
    for name in set(reads(method)) - {"keep_leverage", "window"}:
        value = 30 if name == "history" else other.get(name, 0.6)
        assert not np.array_equal(weights(**{name: value}), usual), name
