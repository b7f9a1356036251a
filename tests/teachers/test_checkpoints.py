import base64
import json
import pickle
import random
import shutil
import zipfile
from pathlib import Path
from types import SimpleNamespace

import gymnasium as gym
import numpy as np
import pytest
import torch
from gymnasium import spaces
from sb3_contrib import ARS, QRDQN, TQC, TRPO, CrossQ, MaskablePPO, RecurrentPPO
from sb3_contrib.common.wrappers import TimeFeatureWrapper
from stable_baselines3 import A2C, DDPG, DQN, PPO, SAC, TD3
from stable_baselines3.common.env_util import make_atari_env
from stable_baselines3.common.evaluation import evaluate_policy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor, FlattenExtractor
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

from active_il import QueryDQN, load_teacher, make_env
from active_il.envs.observations import from_leaves, leaves, take
from active_il.errors import InputError
from active_il.teachers.checkpoints import fingerprint, load_checkpoint
from active_il.teachers.sb3_zip import read_weights
from tests.toys import BOMB, QUICK, Bomb, Chain, Counter, Signals

SMALL = {kind: {"buffer_size": 10} for kind in (DQN, QRDQN, SAC, TD3, DDPG, TQC, CrossQ)}


def answers(source, env, obs, **options):
    env = gym.make(env) if isinstance(env, str) else env
    return load_checkpoint(source, "teacher", env, **options).act(obs, None)


def made(kind, policy, env, sde=False, **network):
    """An agent with weights wild enough that its actions vary."""
    settings = SMALL.get(kind, {}) | ({"use_sde": True} if sde else {})
    model = kind(policy, env, policy_kwargs=network, seed=0, **settings)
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


def mean_return(source, task, episodes):
    env = make_env(task, n_envs=min(episodes, 10), seed=0)
    teacher = load_checkpoint(source, "teacher", env)
    player = SimpleNamespace(predict=lambda obs, **_: (teacher.act(obs, None), None))
    return evaluate_policy(player, env, episodes, warn=False)[0]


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
    assert np.array_equal(answers("agent.zip", theirs, frames), expected)
    assert np.array_equal(answers("agent.zip", ours, np.moveaxis(frames, 3, 1)), expected)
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
    score = mean_return(f"{zoo}/{agent}_1", agent.split("/")[1], 30)
    assert score == pytest.approx(published, abs=8)


@pytest.mark.parametrize("algorithm", ["sac", "ddpg", "ppo", "ars", "tqc"])
def test_continuous_zoo_agents_swing_the_pendulum_up(zoo, algorithm):
    assert mean_return(f"{zoo}/{algorithm}/Pendulum-v1_1", "Pendulum-v1", 10) > -300


def test_declared_statistics_must_be_there(zoo):
    source = zoo / "ppo/MountainCar-v0_1"
    Path("copy/MountainCar-v0").mkdir(parents=True)
    for name in ("MountainCar-v0.zip", "MountainCar-v0/config.yml"):
        shutil.copyfile(source / name, Path("copy") / name)
    env, state = gym.make("MountainCar-v0"), np.array([[-0.5, 0.03]])
    for spec in ("copy", "copy/MountainCar-v0.zip"):
        with pytest.raises(InputError, match=r"vecnormalize\.pkl is missing"):
            answers(spec, env, state)
    shutil.copyfile(source / "MountainCar-v0.zip", "alone.zip")
    with pytest.raises(InputError, match="trained under VecNormalize"):
        answers("alone.zip", env, state)
    shutil.copyfile(source / "MountainCar-v0/vecnormalize.pkl", "vecnormalize.pkl")
    shutil.copyfile(zoo / "ppo/CartPole-v1_1/CartPole-v1.zip", "neighbour.zip")
    shutil.copyfile(zoo / "dqn/MountainCar-v0_1/MountainCar-v0.zip", "dqn.zip")
    assert answers("alone.zip", env, state) == 2
    assert answers("neighbour.zip", "CartPole-v1", np.array([[0, 0, 0.1, 0.5]])) == 1
    assert fingerprint("dqn.zip") == fingerprint(f"{zoo}/dqn/MountainCar-v0_1")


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
            assert np.array_equal(answers(source, maker(), obs), expected)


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
    expected = model.predict(obs, deterministic=True)[0]
    assert np.array_equal(answers("hf:someone/agent", "CartPole-v1", obs), expected)
    shutil.copy("agent.zip", snapshot / "second.zip")
    with pytest.raises(InputError, match=r"several.*hf:someone/agent/FILE\.zip"):
        load_teacher("hf:someone/agent", "cartpole")
    for spec in ("hf:someone/agent/second.zip", "hf:someone/agent/second@main"):
        assert np.array_equal(answers(spec, "CartPole-v1", obs), expected)
    with pytest.raises(InputError, match=r"has no third\.zip"):
        load_teacher("hf:someone/agent/third.zip", "cartpole")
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
        answers("agent.zip", "CartPole-v1", np.zeros((1, 4)))
    assert not Path("marker").exists()


def test_weights_from_before_pytorch_1_6_load_without_running_code():
    model = made(PPO, "MlpPolicy", "CartPole-v1")

    def stored(value, end=None):
        torch.save(value, "old.pth", _use_new_zipfile_serialization=False)
        return replace_member("policy.pth", lambda _: Path("old.pth").read_bytes()[:end])

    weights = model.policy.state_dict()
    weights["action_net.weight"] = weights["action_net.weight"].T.contiguous().T
    torch.testing.assert_close(read_weights(Path(stored(weights))), weights, atol=0, rtol=0)
    for hostile in (Bomb(), weights | {"more": Bomb()}):
        with pytest.raises(InputError, match="more than weights"):
            load_teacher(stored(hostile), "cartpole")
    for end in (0, 10, 300, 1500, -5000, -1):
        with pytest.raises(InputError, match="changed"):
            load_teacher(stored(weights, end), "cartpole")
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
    with pytest.raises(InputError, match=r"actions Box.*has Discrete"):
        answers("agent.zip", "CartPole-v1", None)
    with pytest.raises(InputError, match=r"Box\(-2.*Box\(-1"):
        answers("agent.zip", gym.wrappers.RescaleAction(gym.make("Pendulum-v1"), -1, 1), None)
    made(PPO, "MlpPolicy", TimeFeatureWrapper(gym.make("Pendulum-v1")))
    with pytest.raises(InputError, match="wrappers:TimeFeatureWrapper"):
        answers("agent.zip", "Pendulum-v1", None)
    Path("config.yml").write_text("env_wrapper:\n- rl_zoo3.wrappers.HistoryWrapper: {horizon: 2}")
    with pytest.raises(InputError, match=r"rl_zoo3\.wrappers:HistoryWrapper"):
        answers("agent.zip", "Pendulum-v1", None)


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
    assert mean_return(name, name, 4) >= least
    assert (
        Path(__file__).parents[2] / f"active_il/teachers/bundled/{name}.zip"
    ).stat().st_size < 2e6


@pytest.mark.parametrize(
    ("kind", "policy", "network"),
    [
        *[(kind, "MlpPolicy", {}) for kind in (PPO, A2C, TRPO, ARS)],
        *[(kind, "MlpPolicy", {"net_arch": [8, 8]}) for kind in (SAC, TD3, DDPG, TQC, CrossQ)],
        *[(kind, "MlpPolicy", {"sde": True, "net_arch": [8]}) for kind in (SAC, CrossQ, PPO)],
        (TQC, "MlpPolicy", {"sde": True, "clip_mean": 0.5, "net_arch": []}),
        (SAC, "MlpPolicy", {"sde": True, "clip_mean": 0.0, "net_arch": [8]}),
        (PPO, "MlpPolicy", {"sde": True, "squash_output": True}),
        (CrossQ, "MlpPolicy", {"batch_norm": False, "net_arch": [8]}),
        (ARS, "MlpPolicy", {"squash_output": False}),
        (ARS, "LinearPolicy", {}),
        (ARS, "LinearPolicy", {"squash_output": True, "with_bias": True}),
        (SAC, "MultiInputPolicy", {"net_arch": [8], "share_features_extractor": True}),
    ],
)
def test_continuous_files_and_models_give_sb3s_own_actions(kind, policy, network):
    env = Signals(36) if policy == "MultiInputPolicy" else gym.make("Acrobot-v1").unwrapped
    env.action_space = spaces.Box(np.float32([-9, 0]), np.float32([5, 30]))
    model, obs = made(kind, policy, env, **network), samples(env.observation_space)
    for name, buffer in model.policy.named_buffers():
        if ".ra_" in name:
            buffer.uniform_(0.5, 2)
    for parameter in model.policy.parameters():
        parameter.data *= 0.4  # or every action would lie on a bound
    model.save("agent")
    expected = model.predict(obs, deterministic=True)[0]
    assert len(np.unique(expected)) > 10
    for source in ("agent.zip", model):
        actions = answers(source, env, obs)
        assert actions == pytest.approx(expected, abs=1e-4)
        assert all(action in env.action_space for action in actions)


def zip_as(name, members, compression=zipfile.ZIP_DEFLATED):
    with zipfile.ZipFile(name, "w", compression) as archive:
        for member, content in members.items():
            archive.writestr(member, content)
    return name


def test_checkpoints_as_people_pass_them_on():
    env = VecNormalize(DummyVecEnv([lambda: gym.make("Acrobot-v1")]))
    env.reset()
    model = made(PPO, "MlpPolicy", env, net_arch=[8])
    env.save("statistics")
    bare, normalized = fingerprint("agent.zip"), fingerprint("agent.zip", "statistics")
    assert bare != normalized == load_checkpoint(model, "live", env).identity
    with zipfile.ZipFile("agent.zip") as archive:
        parts = {name: archive.read(name) for name in archive.namelist()}
        archive.extractall("unzipped")
    torch.save({f"_orig_mod.{k}": v for k, v in model.policy.state_dict().items()}, "weights")
    whole, statistics = Path("agent.zip").read_bytes(), Path("statistics").read_bytes()
    mac = {f"{top}{name}": data for name, data in parts.items() for top in ("a/", "__MACOSX/a/._")}
    for spec in (
        "unzipped",
        zip_as("mac.zip", mac),
        zip_as("windows.zip", {f"a\\{name}": data for name, data in parts.items()}),
        zip_as("lzma.zip", parts, zipfile.ZIP_LZMA),
        zip_as("twice.zip", {"agent.zip": whole, "._agent.zip": ""}),
        zip_as("run.zip", {"runs/a/model.zip": whole, "runs/a/checkpoint.zip": ""}),
        zip_as("compiled.zip", parts | {"policy.pth": Path("weights").read_bytes()}),
    ):
        assert fingerprint(spec) == bare, spec
    zoo = {"E.zip": whole, "E/vecnormalize.pkl": statistics, "E/config.yml": "normalize: true"}
    assert fingerprint(zip_as("zoo.zip", {f"E_1/{k}": v for k, v in zoo.items()})) == normalized
    assert fingerprint(zip_as("in.zip", parts | {"vecnormalize.pkl": statistics})) == normalized
    with pytest.raises(InputError, match=r"^two\.zip holds several"):
        fingerprint(zip_as("two.zip", {"a.zip": whole, "b.zip": whole}))


def test_a_folder_of_checkpoints_comes_before_a_zip_of_its_name():
    Path("r").mkdir()
    for seed, name in enumerate(["r.zip", "r/model.zip", "plots.zip"]):
        PPO("MlpPolicy", "CartPole-v1", seed=seed).save(name)
    Path("plots").mkdir()
    assert fingerprint("r") == fingerprint("r/model.zip") != fingerprint("r.zip")
    assert fingerprint("plots") == fingerprint("plots.zip")


def test_frames_reach_a_teacher_at_its_own_scale():
    def frames(low, high, dtype):
        return with_observations(spaces.Box(low, high, (36, 36, 3), dtype))

    in_bytes, in_floats = frames(0, 255, np.uint8), frames(0, 1, np.float32)
    obs = samples(in_bytes.observation_space) // np.arange(1, 41, dtype=np.uint8).reshape(
        -1, 1, 1, 1
    )
    for own, seen in ((in_bytes, obs), (in_floats, obs / np.float32(255))):
        own.action_space = spaces.Box(-1e6, 1e6)
        expected = made(PPO, "MlpPolicy", own).predict(seen, deterministic=True)[0]
        for env, given in (
            (in_bytes, obs),
            (in_floats, obs / np.float32(255)),
            (frames(-1, 1, np.float64), obs / 127.5 - 1),
            (frames(0, 255, np.float32), obs.astype("f")),
        ):
            env.action_space = own.action_space
            assert answers("agent.zip", env, given) == pytest.approx(expected, abs=1e-2)
    made(PPO, "MlpPolicy", frames(0, 255, np.uint8))
    with pytest.raises(InputError, match=r"uint8 from 0 to 255 are needed and float32 from -inf"):
        answers("agent.zip", frames(-np.inf, np.inf, np.float32), None)


def test_a_view_takes_the_place_of_the_students_observations():
    model, env = made(PPO, "MlpPolicy", "CartPole-v1"), gym.make("CartPole-v1")
    states, env.observation_space = samples(model.observation_space), spaces.Discrete(3)
    expected = model.predict(states, deterministic=True)[0]
    assert np.array_equal(answers("agent.zip", env, states, view=(0.0, 0, 0, 0)), expected)
    with pytest.raises(InputError, match=r"\(4,\) are needed and \(2,\)"):
        answers("agent.zip", env, states, view=np.zeros(2))


@pytest.mark.parametrize("channels", [1, 3])
def test_a_live_teacher_may_view_its_images(channels):
    class Viewing(BaseFeaturesExtractor):
        def __init__(self, space):
            super().__init__(space, 2 * 34 * 34)
            self.convolution = torch.nn.Conv2d(space.shape[0], 2, 3)

        def forward(self, images):
            return self.convolution(images).view(len(images), -1)

    env = with_observations(spaces.Box(0, 255, (36, 36, channels), np.uint8))
    model = made(PPO, "CnnPolicy", env, features_extractor_class=Viewing)
    obs = samples(env.observation_space)
    chosen = answers(model, env, obs) - env.action_space.start
    expected = model.predict(np.moveaxis(obs, 3, 1).copy(), deterministic=True)[0]
    assert np.array_equal(chosen, expected)


def test_reused_advice_is_brought_to_the_students_scale():
    def scaled(env):
        floats = spaces.Box(0, 1, (24, 24, 3))
        space = spaces.Dict(dict(env.observation_space) | {"image": floats})
        return gym.wrappers.TransformObservation(
            env, lambda obs: obs | {"image": obs["image"] / np.float32(255)}, space
        )

    settings = QUICK | {"method": "early", "query_budget": 3, "advice_log": "bytes.log"}
    QueryDQN("MultiInputPolicy", Signals(), teachers=["random"], **settings).learn(16)
    heir = QueryDQN("MultiInputPolicy", scaled(Signals()), advice="bytes.log", **QUICK)
    images = [answer.obs["image"] for answer in heir.ledger.log.answers]
    assert [(image.shape, image.max()) for image in images] == [((24, 24, 3), 1)] * 3
