"""That the updates are the right ones, and that they learn."""

import numpy as np
import pytest
import torch
from stable_baselines3 import DQN
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.logger import Logger
from stable_baselines3.common.torch_layers import FlattenExtractor, NatureCNN
from stable_baselines3.common.vec_env import DummyVecEnv

from active_il import QueryDQN, Teacher, make_env
from active_il.deep.methods import METHODS
from active_il.deep.settings import PLAIN
from active_il.experiments.config import DEEP_METHODS
from active_il.imitation.losses import cross_entropy_loss, margin_loss
from active_il.networks.optimizer import descend, rate_of
from tests.toys import QUICK, Chain, Signals, balance, read_lamp

TABULAR = {"net_arch": [], "dueling": False}


def value_iteration(advice, cost, termination, gamma):
    """Q for Chain's two actions and a query option, straight from the definitions."""
    q = np.zeros((4, 3))
    for _ in range(500):
        for s in range(4):
            for option, action in enumerate([0, 1, advice[s]]):
                over, after = (s, action) == (3, 1), min(s + 1, 3) if action else max(s - 1, 0)
                beta = termination if option == 2 else 1
                onward = (1 - beta) * q[after, option] + beta * q[after].max()
                q[s, option] = (1 if over else gamma * onward) - cost * (option == 2)
    return q


@pytest.mark.parametrize("termination", [1.0, 0.3])
def test_a_table_converges_to_value_iteration(termination):
    advice = [1, 0, 1, 1]  # wrong in one cell, so that the turn's length matters
    model = QueryDQN(
        "MlpPolicy",
        DummyVecEnv([Chain] * 4),
        teachers=Teacher(lambda s: advice[s], cost=0.1, termination=termination),
        method="query-paper",
        policy_kwargs=TABULAR,
        gamma=0.8,
        learning_rate=[0.02, 0],
        exploration_final_eps=1.0,
        target_update_interval=20,
        seed=0,
    ).learn(4000)
    q = model.q_net(torch.arange(4)).detach().numpy()
    np.testing.assert_allclose(q, value_iteration(advice, 0.1, termination, 0.8), atol=0.005)
    original = value_iteration(advice, 1e9, 1, 0.8)[:, :2]
    assert q.argmax(axis=1).tolist() == original.argmax(axis=1).tolist() == [1, 1, 1, 1]


@pytest.mark.parametrize(
    ("task", "extractor"), [("cartpole", FlattenExtractor), ("pong", NatureCNN)]
)
def test_with_the_extras_off_one_update_equals_sb3s(task, extractor, monkeypatch):
    shared = {"learning_rate": 1e-3, "buffer_size": 64, "max_grad_norm": 0.05, "seed": 0}
    network = {"features_extractor_class": extractor}
    plain = PLAIN | {"policy_kwargs": PLAIN["policy_kwargs"] | network}
    ours = QueryDQN("MlpPolicy", make_env(task), learning_starts=99, **shared, **plain)
    with pytest.warns(UserWarning, match="too few"):
        ours.learn(64)
    theirs = DQN("MlpPolicy", make_env(task), policy_kwargs=network, **shared)
    theirs.set_logger(Logger(None, []))
    torch.nn.init.normal_(ours.q_net_target.q_net[-1].bias)
    theirs.policy.load_state_dict(ours.policy.state_dict())
    before = [p.clone() for p in ours.q_net.parameters()]
    batch = ours.replay.get(np.arange(64))
    for i in range(64):
        done = batch.windows.discounts[i] == 0
        step = batch.obs[i], batch.next_obs[i], batch.actions[i], batch.windows.returns[i], done
        theirs.replay_buffer.add(*(np.array([x]) for x in step), [{}])
    rows = np.arange(0, 64, 2)
    monkeypatch.setattr(ours.replay, "draw", lambda *_: ours.replay.get(rows))
    buffer = theirs.replay_buffer
    monkeypatch.setattr(buffer, "sample", lambda *_, env: buffer._get_samples(rows))
    ours.train(1, 32)
    theirs.train(1, 32)
    for old, a, b in zip(before, ours.q_net.parameters(), theirs.q_net.parameters(), strict=True):
        moments = [m.policy.optimizer.state[p]["exp_avg"] for m, p in ((ours, a), (theirs, b))]
        torch.testing.assert_close(*moments, rtol=1e-3, atol=1e-8)
        torch.testing.assert_close(a, b, rtol=0, atol=5e-5)
        assert (a - old).abs().max() > 5e-4


def test_the_imitation_losses():
    q, actions = torch.tensor([[1.0, 0.5], [0.0, 2.0]]), torch.tensor([0, 1])
    assert margin_loss(q, actions, None, 0.8).tolist() == pytest.approx([0.3, 0])
    expected = np.log1p(np.exp([-1, -4]))
    assert cross_entropy_loss(q, actions, None, 0.5).tolist() == pytest.approx(expected, rel=1e-4)


def test_the_imitation_losses_ignore_masked_actions():
    q, action = torch.tensor([[5.0, 1.0, 0.0]]), torch.tensor([1])
    masks = torch.tensor([[False, True, True]])
    assert margin_loss(q, action, masks, 0.8).item() == 0
    assert cross_entropy_loss(q, action, masks, 1.0).item() == pytest.approx(np.log1p(np.exp(-1)))


def best_score(model, steps, task="cartpole"):
    scores = []
    for _ in range(steps // 500):
        model.learn(500, reset_num_timesteps=False)
        scores.append(evaluate_policy(model, make_env(task, 5, seed=1), 5)[0])
        if scores[-1] >= 450:
            break
    return max(scores)


def test_every_method_can_be_named_in_a_config():
    assert tuple(METHODS) == DEEP_METHODS


@pytest.mark.parametrize("method", METHODS)
def test_each_method_learns_cartpole_within_its_budget(method):
    calls = []

    def teacher(obs):
        calls.append(obs)
        return balance(obs)

    model = QueryDQN(
        "MlpPolicy", "cartpole", teachers=teacher, query_budget=150, method=method, seed=0
    )
    assert best_score(model, 3000 if method == "query" else 10_000) >= (
        450 if method == "query" else 200
    )
    assert model.n_queries == len(calls) <= 150
    assert bool(calls) == (method != "dqn")
    assert model.total_query_cost == pytest.approx(0.01 * len(calls))


@pytest.mark.parametrize("prize", [1e-4, 1e5])
def test_any_reward_scale(prize):
    """With one-step targets, since longer ones take in the exploring actions too."""
    model = QueryDQN("MlpPolicy", Chain(prize), gamma=0.8, n_steps=1, **QUICK).learn(1500)
    best = model.q_net(torch.arange(4)).detach().numpy()[:, 1]
    np.testing.assert_allclose(best / prize, [0.512, 0.64, 0.8, 1], atol=0.05)


def test_a_dict_of_an_image_and_a_vector_is_learned():
    model = QueryDQN("MultiInputPolicy", Signals(), teachers=read_lamp, query_budget=50, **QUICK)
    assert evaluate_policy(model.learn(600), model.get_env(), 5)[0] == 10


@pytest.mark.parametrize("kind", [torch.optim.Adam, torch.optim.AdamW, torch.optim.RMSprop])
@pytest.mark.parametrize("max_norm", [0.1, 1e6])
def test_descending_takes_torchs_own_steps(kind, max_norm):
    network = {"optimizer_class": kind, "optimizer_kwargs": {"weight_decay": 0.1}}
    ours, theirs = (
        QueryDQN("MlpPolicy", "cartpole", policy_kwargs=network, seed=0) for _ in range(2)
    )
    for obs in torch.randn(4, 8, 4):
        rate = torch.tensor(rate_of(ours.policy.optimizer))
        descend(ours.policy.optimizer, ours.q_net(obs).square().sum(), rate, max_norm)
        theirs.policy.optimizer.zero_grad()
        theirs.q_net(obs).square().sum().backward()
        torch.nn.utils.clip_grad_norm_(theirs.q_net.parameters(), max_norm)
        theirs.policy.optimizer.step()
    torch.testing.assert_close(ours.q_net.state_dict(), theirs.q_net.state_dict())
