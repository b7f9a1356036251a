import base64
import json
import pickle
import random
import shutil
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TRPO, MaskablePPO, RecurrentPPO
from stable_baselines3 import A2C, DQN, PPO
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.torch_layers import FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from active_il import QueryDQN, load_teacher, make_env
from active_il.envs.observations import from_leaves, leaves, take
from active_il.errors import InputError
from active_il.experiments.scoring import score_beside_random
from tests.toys import BOMB, QUICK, Bomb, Chain, Counter, Signals

SMALL = {DQN: {"buffer_size": 10}, QRDQN: {"buffer_size": 10}}


def made(kind, policy, env, **network):
    """An agent with weights wild enough that its actions vary."""
    model = kind(policy, env, policy_kwargs=network, seed=0, **SMALL.get(kind, {}))
    for name, parameter in model.policy.named_parameters():
        if "features_extractor" not in name:
            torch.nn.init.normal_(parameter, std=0.01 if "bias" in name else 1)
    model.save("agent")
    return model


def samples(space, count=40):
    space.seed(0)
    drawn = [leaves(space.sample()) for _ in range(count)]
    return from_leaves({key: np.array([each[key] for each in drawn]) for key in drawn[0]})


def replace_member(name, change):
    with zipfile.ZipFile("agent.zip") as old, zipfile.ZipFile("changed.zip", "w") as new:
        for member in old.namelist():
            new.writestr(member, change(old.read(member)) if member == name else old.read(member))
    return "changed.zip"


def with_observations(space):
    env = Counter()
    env.observation_space = space
    return env


class Custom(FlattenExtractor):
    def forward(self, observations):
        return -super().forward(observations)


@pytest.mark.parametrize(
    ("kind", "policy", "env", "network"),
    [
        *[
            (kind, "MlpPolicy", "Acrobot-v1", {})
            for kind in (DQN, QRDQN, PPO, A2C, TRPO, ARS, MaskablePPO)
        ],
        (ARS, "LinearPolicy", "Acrobot-v1", {}),
        (DQN, "MlpPolicy", "Acrobot-v1", {"activation_fn": torch.nn.ELU, "net_arch": [8] * 7}),
        (PPO, "MlpPolicy", "Acrobot-v1", {"net_arch": {"pi": [], "vf": [9]}}),
        (PPO, "MlpPolicy", Chain(), {}),
        (A2C, "MlpPolicy", with_observations(spaces.MultiDiscrete([3, 4])), {}),
        (A2C, "MlpPolicy", with_observations(spaces.MultiBinary(5)), {}),
        (PPO, "MultiInputPolicy", Signals(36), {"share_features_extractor": False}),
        (
            DQN,
            "MultiInputPolicy",
            Signals(36),
            {"features_extractor_kwargs": {"cnn_output_dim": 9}},
        ),
        (QRDQN, "MultiInputPolicy", Signals(36), {}),
    ],
)
def test_files_and_models_give_sb3s_own_actions(kind, policy, env, network):
    env = gym.make(env) if isinstance(env, str) else env
    model, obs = made(kind, policy, env, **network), samples(env.observation_space)
    model.exploration_rate = 1.0  # a teacher is greedy all the same
    expected = model.predict(obs, deterministic=True)[0].tolist()
    for source in ("agent.zip", "agent", model):
        teacher = load_teacher(source, env)
        assert [teacher(take(obs, i)) for i in range(40)] == expected


@pytest.mark.parametrize("kind", [DQN, PPO, QRDQN])
def test_cnns_saved_under_sb3s_atari_wrappers(kind):
    theirs = VecFrameStack(make_atari_env("ale_py:PongNoFrameskip-v4", seed=0), 4)
    model, ours = made(kind, "CnnPolicy", theirs), make_env("pong")
    theirs.reset()
    frames = [theirs.step([i % 6])[0] for i in range(40)]
    frames = np.concatenate(
        [*frames, *(255 - frame for frame in frames), samples(theirs.observation_space)]
    )
    expected = model.predict(frames, deterministic=True)[0]
    assert np.array_equal(load_teacher("agent.zip", theirs).act(frames, None), expected)
    assert np.array_equal(
        load_teacher("agent.zip", ours).act(np.moveaxis(frames, 3, 1), None), expected
    )
    with pytest.raises(InputError, match=r"\(4, 84, 84\).*\(2, 84, 84\)"):
        load_teacher("agent.zip", make_env("pong", stack_num=2))
    with pytest.raises(InputError, match=r"6 actions.* has 4"):
        load_teacher("agent.zip", "ALE/Breakout-v5")


@pytest.mark.parametrize(
    ("agent", "published"),
    [
        *[(f"{algorithm}/CartPole-v1", 500) for algorithm in ("dqn", "qrdqn", "a2c", "ppo")],
        ("dqn/Acrobot-v1", -76.6),
        ("dqn/MountainCar-v0", -100.8),
        ("ppo/MountainCar-v0", -110.4),
    ],
)
def test_zoo_agents_reach_their_published_returns(zoo, agent, published):
    scores, _ = score_beside_random(f"{zoo}/{agent}_1", agent.split("/")[1], 30, 0, {}, None)
    assert np.mean(scores) == pytest.approx(published, abs=8)


def test_declared_statistics_must_be_there(zoo):
    source = zoo / "ppo/MountainCar-v0_1"
    Path("copy/MountainCar-v0").mkdir(parents=True)
    for name in ("MountainCar-v0.zip", "MountainCar-v0/config.yml"):
        shutil.copyfile(source / name, Path("copy") / name)
    for spec in ("copy", "copy/MountainCar-v0.zip"):
        with pytest.raises(InputError, match=r"vecnormalize\.pkl is missing"):
            load_teacher(spec, "MountainCar-v0")
    shutil.copyfile(source / "MountainCar-v0.zip", "alone.zip")
    with pytest.raises(InputError, match="trained under VecNormalize"):
        load_teacher("alone.zip", "MountainCar-v0")
    shutil.copyfile(source / "MountainCar-v0/vecnormalize.pkl", "vecnormalize.pkl")
    shutil.copyfile(zoo / "ppo/CartPole-v1_1/CartPole-v1.zip", "neighbour.zip")
    assert load_teacher("alone.zip", "MountainCar-v0")(np.array([-0.5, 0.03])) == 2
    assert load_teacher("neighbour.zip", "cartpole")(np.array([0, 0, 0.1, 0.5])) == 1


@pytest.mark.parametrize("maker", [lambda: gym.make("Acrobot-v1"), lambda: Signals(36)])
def test_statistics_saved_by_todays_sb3_and_by_a_student(maker):
    is_dict = isinstance(maker().observation_space, spaces.Dict)
    env = VecNormalize(DummyVecEnv([maker]), norm_obs_keys=["vector"] if is_dict else None)
    student = QueryDQN("MultiInputPolicy", env, **QUICK).learn(60)
    Path("other").mkdir()
    student.save("other/student")
    model = made(PPO, "MultiInputPolicy" if is_dict else "MlpPolicy", env)
    env.save("vecnormalize.pkl")
    obs = samples(maker().observation_space)
    for agent, sources in (
        (model, ["agent.zip", model]),
        (student, ["other/student.zip", student]),
    ):
        expected = agent.predict(env.normalize_obs(obs), deterministic=True)[0]
        for source in sources:
            assert np.array_equal(load_teacher(source, maker()).act(obs, None), expected)


def test_the_hub_through_a_local_cache(monkeypatch, tmp_path):
    model = made(PPO, "MlpPolicy", "CartPole-v1")
    repository = tmp_path / "hub/models--someone--agent"
    (snapshot := repository / "snapshots" / ("a" * 40)).mkdir(parents=True)
    (repository / "refs").mkdir()
    (repository / "refs/main").write_text("a" * 40)
    shutil.copy("agent.zip", snapshot / "ppo-CartPole-v1.zip")
    (snapshot / "train_eval_metrics.zip").touch()
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_CACHE", str(tmp_path / "hub"))
    monkeypatch.setattr("huggingface_hub.constants.HF_HUB_OFFLINE", True)
    obs = samples(model.observation_space)
    answers = load_teacher("hf:someone/agent", "cartpole").act(obs, None)
    assert np.array_equal(answers, model.predict(obs, deterministic=True)[0])
    with pytest.raises(InputError, match="cannot fetch"):
        load_teacher("hf:someone/else", "cartpole")


@pytest.mark.parametrize("spec", ["agent.zip", "cartpole"])
def test_loading_leaves_every_generator_alone(spec):
    made(DQN, "MlpPolicy", "CartPole-v1")

    def states():
        return pickle.dumps(
            (random.getstate(), np.random.get_state(), torch.get_rng_state().numpy())
        )

    before = states()
    load_teacher(spec, "cartpole")
    assert states() == before


def test_no_planted_pickle_runs():
    made(DQN, "MlpPolicy", "CartPole-v1")

    def plant(keys):
        def change(data):
            fields = json.loads(data)
            for key in keys:
                fields[key][":serialized:"] = base64.b64encode(BOMB).decode()
            return json.dumps(fields)

        return replace_member("data", change)

    # As with schedules from another Python version: they are never read.
    assert load_teacher(plant(["lr_schedule", "policy_class"]), "cartpole")(np.zeros(4)) in (0, 1)
    with pytest.raises(InputError):
        load_teacher(plant(["observation_space"]), "cartpole")
    torch.save(Bomb(), "bomb.pth")
    with pytest.raises(InputError, match="more than weights"):
        load_teacher(
            replace_member("policy.pth", lambda _: Path("bomb.pth").read_bytes()), "cartpole"
        )
    Path("config.yml").write_text("!!python/object/apply:os.system [touch marker]")
    Path("vecnormalize.pkl").write_bytes(BOMB)
    with pytest.raises(InputError, match="no VecNormalize"):
        load_teacher("agent.zip", "cartpole")
    assert not Path("marker").exists()


def test_what_cannot_be_rebuilt_says_what_to_do():
    model = made(PPO, "MlpPolicy", "CartPole-v1", features_extractor_class=Custom)
    with pytest.raises(InputError, match=r"custom features extractor.*pass the model"):
        load_teacher("agent.zip", "cartpole")
    assert (
        load_teacher(model, "cartpole")(np.ones(4))
        == model.predict(np.ones(4), deterministic=True)[0]
    )
    made(RecurrentPPO, "MlpLstmPolicy", "CartPole-v1")
    with pytest.raises(InputError, match="feed-forward"):
        load_teacher("agent.zip", "cartpole")
    made(PPO, "MlpPolicy", "Pendulum-v1")
    with pytest.raises(InputError, match="must be Discrete"):
        load_teacher("agent.zip", "cartpole")


def test_truncated_oversized_and_foreign_files():
    made(DQN, "MlpPolicy", "CartPole-v1")
    Path("cut.zip").write_bytes(Path("agent.zip").read_bytes()[:5000])
    with zipfile.ZipFile("photos.zip", "w") as archive:
        archive.writestr("cat.jpg", "")
    with zipfile.ZipFile("huge.zip", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive:
        archive.writestr("data", bytes(2**28 + 1))
    causes = {
        "cut.zip": "truncated",
        "photos.zip": "not an SB3",
        "huge.zip": "oversized",
        ".": "several",
    }
    for name, cause in causes.items():
        with pytest.raises(InputError, match=cause):
            load_teacher(name, "cartpole")


@pytest.mark.parametrize(("name", "least"), [("cartpole", 500), ("pong", 19)])
def test_the_bundled_teachers(name, least):
    assert np.mean(score_beside_random(name, name, 4, 0, {}, None)[0]) >= least
    assert (
        Path(__file__).parents[2] / f"active_il/teachers/bundled/{name}.zip"
    ).stat().st_size < 2e6
