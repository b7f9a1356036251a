import copy
import io
import json
import pickle
import threading
import zipfile
from fractions import Fraction
from functools import partial
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import VecNormalize

from active_il import AskRule, QueryDQN, QuerySAC, Teacher, load_teacher, make_env
from active_il.errors import InputError
from tests.toys import BOMB, QUICK, Chain, Signals, balance, read_lamp


class Custom(FlattenExtractor):
    pass


def student(**changes):
    return QueryDQN(
        "MlpPolicy", "cartpole", **{"teachers": balance, "query_budget": 40} | QUICK | changes
    )


def same_weights(a, b):
    return all(
        torch.equal(x, y) for x, y in zip(a.policy.parameters(), b.policy.parameters(), strict=True)
    )


def test_a_student_with_an_unpicklable_teacher_saves_and_predicts_alone():
    lock = threading.Lock()
    model = student(teachers=lambda obs: int(lock.locked())).learn(100)
    model.save("student")
    loaded, batch = QueryDQN.load("student"), np.random.default_rng(0).normal(size=(30, 4))
    assert np.array_equal(loaded.predict(batch)[0], model.predict(batch)[0])
    assert loaded.n_queries == len(loaded.ledger.log.answers) == model.n_queries > 0
    assert loaded.replay_buffer is None


def test_a_restart_matches_a_straight_run():
    settings = {"method": "query-paper", "train_freq": 7, "exploration_steps": 3000}
    straight, model = student(**settings).learn(2000), student(**settings).learn(1000)
    for _ in range(3):
        model.save("half", include=["replay_buffer"])
        model = QueryDQN.load("half", "cartpole", teachers=balance)
    model.learn(1000, reset_num_timesteps=False)
    assert model.settings() == straight.settings()
    for name in ("exploration_rate", "n_updates", "n_queries", "counters"):
        assert getattr(model, name) == getattr(straight, name)
    assert model.replay_buffer.size() == 2000


class Tape(gym.Env):
    """Shows the same observations whatever is done, from any step on. Episodes have 10 steps."""

    observation_space = gym.spaces.Box(-5, 5, (4,))
    tape = np.random.default_rng(0).uniform(-1, 1, (500, 4)).astype("f")

    def __init__(self, actions, at=0):
        self.action_space, self.at = actions, at

    def reset(self, *, seed=None, options=None):
        return self.tape[self.at], {}

    def step(self, action):
        self.at += 1
        reward = float(np.sum(action) * self.tape[self.at - 1, 0])
        return self.tape[self.at], reward, self.at % 10 == 0, False, {}


class Restless(AskRule):
    def __init__(self):
        self.mean = 0.0

    def score(self, view):
        self.mean += 0.1 * (view.values.mean() - self.mean)
        return abs(view.values.mean(axis=1) - self.mean)


@pytest.mark.parametrize(
    ("learner", "method", "more"),
    [
        (QueryDQN, "query", {"averaging": 20, "priority": 0.5}),
        (QueryDQN, "air", {"pretrain_updates": 4}),
        (QueryDQN, "dagger", {}),
        (QueryDQN, Restless, {}),
        (QuerySAC, "query", {}),
    ],
)
def test_a_resumed_run_asks_the_same_questions(learner, method, more):
    actions = gym.spaces.Discrete(2) if learner is QueryDQN else gym.spaces.Box(0, 1, (1,))
    terms = {"teachers": [Teacher(balance, noise=0.2), "random"], "method": method}
    settings = QUICK | more | {"query_budget": 150, "policy_kwargs": {"net_arch": [16]}}
    straight, model = (learner("MlpPolicy", Tape(actions), **terms, **settings) for _ in range(2))
    straight.learn(240), model.learn(60)
    for _ in range(3):
        model.save("part", include=["replay_buffer"])
        model = learner.load("part", Tape(actions, model.num_timesteps), **terms)
        model.learn(60, reset_num_timesteps=False)
    asked = [
        [(q.step, q.teacher, q.action) for q in m.ledger.log.queries] for m in (straight, model)
    ]
    assert asked[0] == asked[1]
    assert asked[0][-1][0] > 120
    assert same_weights(straight, model)


def test_a_file_never_brings_its_users_rule():
    student(method="tests.deep.test_saving:Restless").learn(30).save("model")
    assert QueryDQN.load("model", "cartpole").learn(5).predict(np.zeros(4))[0] in (0, 1)
    with pytest.raises(InputError, match="as method="):
        QueryDQN.load("model", "cartpole", teachers=balance).learn(5)


def test_statistics_outlive_a_load_without_vecnormalize():
    QueryDQN("MlpPolicy", VecNormalize(make_env("cartpole")), **QUICK).learn(30).save("model")
    for env in (None, "cartpole"):
        QueryDQN.load("model", env).save("again")
        assert (
            load_teacher("again", "cartpole").identity == load_teacher("model", "cartpole").identity
        )
    with pytest.raises(InputError, match="its VecNormalize"):
        QueryDQN.load("model", "cartpole").learn(5)


def test_an_option_stays_with_its_teacher():
    teachers = [Teacher(balance, name="a"), Teacher(lambda obs: 0, name="b")]
    model = student(teachers=teachers)
    for network in model.policy.networks:
        network.options.bias.data[:] = torch.tensor([1.0, 2.0])
    model.save("model")
    others = [Teacher(lambda obs: 1, name="b"), Teacher(balance, name="renamed")]
    assert QueryDQN.load("model", "cartpole", teachers=others).q_net.options.bias.tolist() == [0, 1]


def test_whatever_is_accepted_can_be_saved():
    network = {"activation_fn": partial(torch.nn.LeakyReLU, 0.2), "net_arch": [np.int64(8)]}
    odd = {"seed": np.int64(3), "query_cost": Fraction(1, 8), "query_budget": np.float64(9)}
    model = student(policy_kwargs=network, tensorboard_log=Path("tb"), gamma=Fraction(1, 2), **odd)
    model.learn(20).save("model")
    with pytest.raises(InputError, match="policy_kwargs="):
        QueryDQN.load("model")
    assert same_weights(model, QueryDQN.load("model", policy_kwargs=network))


@pytest.mark.parametrize(("learner", "task"), [(QueryDQN, "cartpole"), (QuerySAC, "Pendulum-v1")])
def test_a_copy_trains_on_its_own(learner, task):
    lock = threading.Lock()
    terms = {"teachers": lambda obs: int(lock.locked()), "method": "early"}
    model = learner("MlpPolicy", task, tensorboard_log="tb", **terms, **QUICK).learn(20)
    twin, unpickled = copy.deepcopy(model), pickle.loads(pickle.dumps(model))
    assert same_weights(model, twin)
    assert not same_weights(model, twin.learn(20))
    assert same_weights(model, unpickled)
    assert (model.n_queries, twin.n_queries, unpickled.learn(5).n_queries) == (20, 40, 20)


@pytest.mark.parametrize(("env", "teacher"), [(Signals, read_lamp), (Chain, lambda obs: 1)])
def test_a_loaded_model_makes_the_very_update_that_the_saved_one_would(env, teacher):
    model = QueryDQN("MultiInputPolicy", env(), teachers=teacher, **QUICK).learn(100)
    model.save(file := io.BytesIO(), include=["replay_buffer"])
    loaded = QueryDQN.load(file, env(), teachers=teacher)
    for each in (model, loaded):
        each.train(3, 16)
    assert same_weights(model, loaded)
    assert loaded.learn(50, reset_num_timesteps=False).num_timesteps == 150


def test_teachers_can_be_added_or_dropped_on_loading():
    student().learn(50).save("one")
    two = QueryDQN.load("one", "cartpole", teachers=[balance, "random"], query_budget=90).learn(50)
    assert two.q_net(torch.zeros(1, 4)).shape == (1, 4)
    alone = QueryDQN.load("one", "cartpole")
    assert alone.n_queries == alone.learn(50).n_queries


def test_schedules_custom_extractors_and_set_parameters():
    network = {"features_extractor_class": Custom}
    model = student(learning_rate=lambda left: 1e-3 * left**2, policy_kwargs=network).learn(50)
    model.save("model")
    assert QueryDQN.load("model").lr_schedule(0.5) == pytest.approx(2.5e-4)
    other = student(seed=1, policy_kwargs=network)
    other.set_parameters("model.zip")
    assert same_weights(model, other)


def test_loading_leaves_the_global_generators_alone():
    student().save("model")
    before = torch.get_rng_state(), np.random.get_state()[1].copy()
    QueryDQN.load("model", "cartpole")
    assert torch.equal(before[0], torch.get_rng_state())
    assert np.array_equal(before[1], np.random.get_state()[1])


def rewritten(change):
    student().save("model")
    with zipfile.ZipFile("model.zip") as old, zipfile.ZipFile("changed.zip", "w") as new:
        for name in old.namelist():
            data = old.read(name)
            if name.endswith(".json"):
                change(state := json.loads(data))
                data = json.dumps(state)
            new.writestr(name, data)
    return "changed.zip"


@pytest.mark.parametrize("name", ["planted:Thing", "os:system", "subprocess:Popen"])
def test_a_model_file_can_neither_import_nor_call(name, monkeypatch):
    Path("planted.py").write_text("open('marker', 'w').close()")
    monkeypatch.syspath_prepend(".")
    path = rewritten(lambda s: s["policy"]["kwargs"].update(activation_fn={"__class__": name}))
    for load in (QueryDQN.load, lambda path: load_teacher(path, "cartpole")):
        with pytest.raises(InputError, match="custom class"):
            load(path)
    assert not Path("marker").exists()


def test_foreign_files_are_refused():
    Path("buffer.pkl").write_bytes(BOMB)
    with pytest.raises(InputError, match="not a replay file"):
        student().load_replay_buffer("buffer.pkl")
    assert not Path("marker").exists()
    with pytest.raises(InputError, match="version 3"):
        QueryDQN.load(rewritten(lambda state: state.update(version=3)))
    with pytest.raises(InputError, match="oversized"):
        QueryDQN.load(rewritten(lambda state: state["advice"].update(shape=[10**13])))
    with pytest.raises(InputError, match="another environment"):
        QueryDQN.load("model", make_env("Acrobot-v1"))
    Path("cut.zip").write_bytes(Path("model.zip").read_bytes()[:-200])
    with pytest.raises(InputError, match="truncated"):
        QueryDQN.load("cut.zip")
