"""Replayed updates and forward passes give what plain ones give."""

from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy

import numpy as np
import pytest
import torch
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor

from active_il import QueryDQN, QuerySAC
from active_il.errors import InputError
from active_il.networks import captured
from active_il.networks.recording import Recording
from tests.toys import Masked, balance

needs_gpu = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
SMALL = {"seed": 0, "learning_starts": 8, "batch_size": 8, "train_freq": 2, "imitation_batch": 4}
CARTPOLE = QueryDQN, "CartPole-v1", {"teachers": balance}
CASES = {
    "vectors": CARTPOLE,
    "margin": (*CARTPOLE[:2], {"teachers": balance, "method": "dqfd", "pretrain_updates": 5}),
    "clone": (*CARTPOLE[:2], {"teachers": balance, "method": "dagger"}),
    "masks": (QueryDQN, Masked, {"teachers": "random", "min_skill": 0, "priority": 0.7}),
    "grid": (QueryDQN, "MinAtar/Breakout-v1", {"teachers": "random", "min_skill": 0}),
    "pictures": (QueryDQN, "pong", {"teachers": "pong", "train_freq": 1, "batch_size": 2}),
    "continuous": (QuerySAC, "Pendulum-v1", {"teachers": lambda obs: -obs[2:] / 4}),
}


@pytest.fixture(params=["cpu", pytest.param("cuda", marks=needs_gpu)])
def device(request):
    return request.param


def make(case, device, **more):
    learner, env, own = CASES[case]
    settings = SMALL | {"query_budget": 20, "device": device} | own | more
    return learner("MlpPolicy", env if isinstance(env, str) else env(), **settings)


def assert_same_without_replays(train, monkeypatch):
    replayed = train()
    assert replayed.update._captured._captures
    monkeypatch.setattr(captured, "WARM_UP", np.inf)
    plain = train()
    assert not plain.update._captured._captures
    weights = (model.policy.state_dict() for model in (replayed, plain))
    torch.testing.assert_close(*weights, rtol=0, atol=0)


@pytest.mark.parametrize("case", CASES)
def test_replays_train_the_same_weights(case, monkeypatch):
    monkeypatch.setattr(captured, "WARM_UP", 2)
    monkeypatch.setattr(captured, "MOST_RECORDED_BYTES", 2**20)
    assert_same_without_replays(
        lambda: make(case, "cpu", learning_rate=[1e-3, 1e-5]).learn(80), monkeypatch
    )


@pytest.mark.parametrize("case", ["vectors", "continuous"])
def test_replays_follow_what_a_user_changes_between_them(case, monkeypatch):
    def train():
        model = make(case, "cpu").learn(40)
        earlier = deepcopy(model.get_parameters())
        model.learn(20, reset_num_timesteps=False).set_parameters(earlier)
        model.learn(40, reset_num_timesteps=False)
        next(model.policy.trained_network.parameters()).requires_grad_(False)
        model.batch_size = 5
        return model.learn(40, reset_num_timesteps=False)

    assert_same_without_replays(train, monkeypatch)


@pytest.mark.parametrize("case", ["vectors", "continuous"])
def test_a_replay_that_diverges_leaves_the_weights_whole(case, device):
    model = make(case, device).learn(60)
    model.replay.rewards[:] = np.nan
    with pytest.raises(InputError, match="not finite"):
        model.train(1, 8)
    assert all(weight.isfinite().all() for weight in model.policy.parameters())


def test_threads_and_copies_get_their_own_results(device):
    network = make("vectors", device).q_net
    batches = np.random.default_rng(0).normal(size=(200, 1, 4)).astype("f")
    wanted = network(torch.tensor(batches[:, 0], device=device)).detach().cpu().numpy()
    with ThreadPoolExecutor(4) as threads:
        found = [values[0] for values, _ in threads.map(network.look, batches)]
    np.testing.assert_allclose(found, wanted, atol=1e-5)
    twin = deepcopy(network)
    twin.value.bias.data += 1
    np.testing.assert_allclose(twin.look(batches[0])[0], wanted[:1] + 1, atol=1e-5)


def test_a_users_own_layers_are_always_called(device):
    class Counting(BaseFeaturesExtractor):
        calls = 0

        def forward(self, obs):
            Counting.calls += 1
            return obs

    own = {"features_extractor_class": Counting, "features_extractor_kwargs": {"features_dim": 4}}
    model = make("vectors", device, policy_kwargs=own)
    for _ in range(30):
        model.predict(np.zeros(4, "f"))
    assert Counting.calls == 30


def test_a_recording_refuses_to_look_at_values():
    with pytest.raises(RuntimeError, match="cannot be recorded"), Recording():
        torch.ones(1).item()


@needs_gpu
@pytest.mark.parametrize("case", ["pictures", "continuous"])
@pytest.mark.parametrize("devices", [("cuda", "cpu"), ("cpu", "cuda")])
def test_a_model_goes_on_learning_on_another_device(case, devices):
    first = make(case, devices[0]).learn(80)
    first.save("model", include=["replay_buffer"])
    second = type(first).load("model", first.get_env(), device=devices[1])
    obs = first.get_env().reset()
    np.testing.assert_allclose(second.policy.look(obs)[0], first.policy.look(obs)[0], atol=0.02)
    assert second.learn(80, reset_num_timesteps=False).n_updates > first.n_updates
