"""QuerySAC: that its update is SAC's, that it learns, and what it takes as an answer."""

import gymnasium as gym
import numpy as np
import pytest
import torch
from stable_baselines3 import SAC
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import FlattenExtractor

from active_il import AskRule, QueryDQN, QuerySAC, Teacher, load_teacher, make_env
from active_il.deep.sac_settings import PLAIN
from active_il.errors import InputError, TeacherError
from tests.toys import QUICK, Signals

SMALL = QUICK | {"policy_kwargs": {"net_arch": [32]}}


class Aim(gym.Env):
    """Shows a point; the nearer the action is to it, the better. Its bounds are lopsided."""

    observation_space = action_space = gym.spaces.Box(np.float32([0, -3]), np.float32([1, 1]))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.point = self.np_random.uniform([0.1, -2.5], [0.9, 0.5]).astype("f")
        return self.point, {}

    def step(self, action):
        assert self.action_space.contains(action)
        return self.point, -float(np.square((action - self.point) / [1, 4]).sum()), True, False, {}


def miss(model):
    points = np.array([Aim().reset(seed=seed)[0] for seed in range(30)])
    return np.abs((model.predict(points)[0] - points) / [1, 4]).mean()


def test_with_the_extras_off_one_update_equals_sb3s(monkeypatch):
    shared = {"learning_rate": 1e-3, "tau": 0.1, "ent_coef": "auto_0.5", "seed": 0}
    network = {"features_extractor_class": FlattenExtractor, "net_arch": [16, 16]}
    plain = PLAIN | {"policy_kwargs": PLAIN["policy_kwargs"] | network}
    ours = QuerySAC("MlpPolicy", "Pendulum-v1", learning_starts=99, **shared, **plain)
    with pytest.warns(UserWarning, match="too few"):
        ours.learn(32)
    theirs = SAC("MlpPolicy", "Pendulum-v1", buffer_size=32, policy_kwargs=network, **shared)
    theirs.set_logger(Logger(None, []))
    torch.nn.init.normal_(ours.critic_target.qf0[-1].bias)
    theirs.policy.load_state_dict(ours.policy.state_dict())
    batch, buffer = ours.replay.get(np.arange(32)), theirs.replay_buffer
    for step in zip(batch.obs, batch.next_obs, batch.actions, batch.windows.returns, strict=True):
        buffer.add(*(np.array([x]) for x in step), np.array([False]), [{}])
    monkeypatch.setattr(ours.replay, "draw", lambda *_: batch)
    monkeypatch.setattr(buffer, "sample", lambda *_, env: buffer._get_samples(np.arange(32)))
    monkeypatch.setattr(
        ours.update, "noise", lambda _, n: np.stack([torch.randn(n, 1) for _ in "ab"])
    )
    for model in (ours, theirs):
        torch.manual_seed(0)
        model.train(2, 32)
    torch.testing.assert_close(
        ours.policy.state_dict(), theirs.policy.state_dict(), rtol=0, atol=2e-5
    )
    torch.testing.assert_close(ours.log_ent_coef, theirs.log_ent_coef)
    for name in ("actor", "critic"):
        states = [getattr(model, name).optimizer.state.values() for model in (ours, theirs)]
        moments = [[entry["exp_avg"] for entry in state] for state in states]
        torch.testing.assert_close(*moments, rtol=1e-3, atol=1e-6)


def test_it_learns_with_no_teacher():
    model = QuerySAC("MlpPolicy", Aim(), method="sac", train_freq=1, learning_rate=5e-3, **SMALL)
    assert isinstance(model, SAC)
    assert miss(model.learn(600)) < 0.07


@pytest.mark.parametrize("method", ["query", "early", "random", "dagger"])
def test_each_method_learns_from_its_teacher_within_its_budget(method):
    calls = []
    terms = {"teachers": lambda point: calls.append(point) or point, "query_budget": 20}
    model = QuerySAC("MlpPolicy", Aim(), method=method, train_freq=1, **terms, **SMALL).learn(250)
    assert 0 < model.n_queries == len(calls) <= 20
    assert miss(model) < 0.06


def test_an_option_learns_what_its_teachers_action_gains():
    teachers = [Teacher(lambda point: point, 0.0), Teacher(lambda point: [0, -3], 0.0)]
    settings = {"method": "tests.deep.test_saving:Restless", "imitation_weight": 0, "train_freq": 1}
    model = QuerySAC("MlpPolicy", Aim(), teachers=teachers, learning_rate=5e-3, **settings, **SMALL)
    model.asker.strategy.ask = lambda view, offer: (view.step % 3 - 1, np.zeros(1))
    good, bad = model.learn(300).policy.acting.act(np.array([[0.7, 0.0]], "f"))[2][0]
    assert (good - bad) * model.policy.reward_scale == pytest.approx(0.7**2 + 0.75**2, abs=0.4)


@pytest.mark.parametrize(
    ("answer", "cause"),
    [([0.5], "shape"), ([0, np.nan], "finite"), ([0.5, 4], "far outside"), ("up", "finite")],
)
def test_a_bad_answer_stops_the_run_with_the_teachers_name(answer, cause):
    model = QuerySAC("MlpPolicy", Aim(), teachers=Teacher(lambda obs: answer, name="Odd"), **SMALL)
    with pytest.raises(TeacherError, match=f"'Odd' answered .*{cause}"):
        model.learn(10)


def test_an_answer_just_out_of_bounds_is_clipped():
    model = QuerySAC("MlpPolicy", Aim(), teachers=lambda obs: torch.tensor([[1.1, -1]]), **SMALL)
    assert model.learn(12).ledger.log.answers[0].action.tolist() == [1, -1]


@pytest.mark.parametrize("more", [{}, {"use_sde": True, "sde_sample_freq": 4, "ent_coef": 0.1}])
def test_it_saves_predicts_alone_and_teaches(more):
    env, obs = make_env("Pendulum-v1", 2), np.random.default_rng(0).normal(size=(9, 3)).astype("f")
    model = QuerySAC("MlpPolicy", env, teachers="random", **more, **SMALL).learn(40)
    model.save("small", exclude=["training", "advice"])
    expected = model.predict(obs)[0]
    assert np.array_equal(QuerySAC.load("small").predict(obs)[0], expected)
    assert not np.array_equal(model.predict(obs, deterministic=False)[0], expected)
    for source in ("small.zip", model):
        np.testing.assert_allclose(load_teacher(source, env)(obs[0]), expected[0], atol=1e-5)
    assert QuerySAC.load("small", env).learn(20).n_updates > model.n_updates


def test_a_dict_with_an_image():
    box = gym.spaces.Box(0, 1, (1,))
    env = gym.wrappers.TransformAction(Signals(), lambda action: int(action[0] > 0.5), box)
    model = QuerySAC("MultiInputPolicy", env, teachers="random", **SMALL).learn(24)
    assert box.contains(model.predict(env.reset()[0])[0])


def test_each_learner_names_the_other_for_the_wrong_actions():
    with pytest.raises(InputError, match="QueryDQN is for Discrete"):
        QuerySAC("MlpPolicy", "cartpole")
    with pytest.raises(InputError, match="QuerySAC for a Box"):
        QueryDQN("MlpPolicy", "Pendulum-v1")


def test_a_rule_of_ones_own_is_paced_as_the_default_rule_is():
    class Anywhere(AskRule):
        def score(self, view):
            return np.zeros(len(view.values))

    own, default = (QuerySAC("MlpPolicy", Aim(), method=m, **SMALL) for m in (Anywhere, "query"))
    assert own.settings() == default.settings()
    assert own.settings()["query_rate"] == 0.2
