"""Exported students agree with `predict`, and no exported file names anything of this machine."""

import csv
import io
import shutil
import sys
import zipfile
from pathlib import Path

import gymnasium as gym
import numpy as np
import onnxruntime
import pytest
import torch
from gymnasium import spaces
from stable_baselines3.common.vec_env import DummyVecEnv, VecFrameStack, VecNormalize

import active_il
from active_il import EfD, QueryDQN, QuerySAC, Teacher, read_advice
from active_il.envs.observations import from_leaves, leaves, map_obs, take
from active_il.errors import InputError
from active_il.experiments.export import export
from active_il.teachers.checkpoints import fingerprint, load_checkpoint
from tests.toys import QUICK

RELEASED = Path(__file__).parents[1] / "released/version1"
EVERYTHING = spaces.Dict(
    actions=spaces.Box(3, 9, (3,), np.float64),
    grid=spaces.Box(0, 5, (7, 7, 3), np.uint8),
    flags=spaces.Box(0, 1, (6, 6, 2), bool),
    image=spaces.Box(0, 255, (44, 50, 3), np.uint8),
    mode=spaces.Discrete(3),
    switches=spaces.MultiDiscrete([2, 3]),
)


class Noise(gym.Env):
    def __init__(self, space, actions=None):
        self.observation_space = space
        self.action_space = actions or spaces.Discrete(4, start=-1)

    def reset(self, *, seed=None, options=None):
        self.time = 0
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        self.time += 1
        return self.observation_space.sample(), 1.0, False, self.time >= 5, {}


def samples(space, count=50):
    space.seed(0)
    drawn = [leaves(space.sample()) for _ in range(count)]
    return from_leaves({key: np.array([each[key] for each in drawn]) for key in drawn[0]})


def scrambled(model, spread=0.2):
    """Its choices depend on every part of the observation."""
    torch.manual_seed(0)
    for weight in model.policy.player.parameters():
        if weight.ndim > 1:
            weight.data.normal_(0, spread)
    return model


def contents(file):
    if not zipfile.is_zipfile(file):
        return Path(file).read_bytes()
    with zipfile.ZipFile(file) as archive:
        return b"".join(name.encode() + archive.read(name) for name in archive.namelist())


def exported(suffix, source="student.zip", **options):
    """The exported policy, as a function of arrays."""
    export(source, file := f"out/student{suffix}", **options)
    content = contents(file)
    for private in (Path.cwd(), Path(active_il.__file__).parent, sys.prefix, "active_il"):
        assert str(private).encode() not in content
    content = Path(file).read_bytes()
    Path(file).unlink()
    if suffix == ".pt2":
        module = torch.export.load(io.BytesIO(content)).module()
        return lambda *given: module(*(map_obs(torch.from_numpy, x) for x in given)).numpy()
    session = onnxruntime.InferenceSession(content)

    def run(obs, *masks):
        feed = obs if isinstance(obs, dict) else {"obs": obs}
        (actions,) = session.run(None, feed | dict(zip(["action_masks"], masks, strict=False)))
        return actions

    return run


@pytest.mark.parametrize("suffix", [".pt2", ".onnx"])
def test_every_kind_of_observation_with_normalisation_and_masks(suffix):
    env = VecNormalize(DummyVecEnv([lambda: Noise(EVERYTHING)]), norm_obs_keys=["actions"])
    model = QueryDQN("MultiInputPolicy", env, teachers=["random"], **QUICK).learn(24)
    scrambled(model).save("student")
    obs, masks = samples(EVERYTHING), np.random.default_rng(0).random((50, 4)) < 0.7
    masks[:, 0] |= ~masks.any(axis=1)
    expected = model.predict(env.normalize_obs(obs), action_masks=masks)[0]
    assert len(set(expected)) > 2
    policy = exported(suffix, masks=True)
    assert np.array_equal(policy(dict(reversed(obs.items())), masks), expected)
    assert policy(take(obs, slice(1)), masks[:1]) == expected[0]


@pytest.mark.parametrize(("suffix", "use_sde"), [(".pt2", True), (".onnx", False)])
def test_a_continuous_student_is_deployed_and_teaches(suffix, use_sde):
    space, actions = spaces.Box(3, 9, (3,)), spaces.Box(np.float32([-2, 0]), np.float32([2, 30]))
    env = VecNormalize(DummyVecEnv([lambda: Noise(space, actions)]))
    settings = QUICK | {"use_sde": use_sde, "policy_kwargs": {"net_arch": [16]}}
    model = scrambled(QuerySAC("MlpPolicy", env, teachers=["random"], **settings).learn(24))
    model.save("student")
    obs = samples(space)
    expected = model.predict(env.normalize_obs(obs))[0]
    assert expected.std(axis=0).min() > 0.1
    assert exported(suffix)(obs) == pytest.approx(expected, abs=1e-4)
    loaded = [QuerySAC.load("student", plain) for plain in (None, Noise(space, actions))]
    for source in ("student.zip", model, *loaded):
        teacher = load_checkpoint(source, "student", Noise(space, actions))
        assert teacher.act(obs, None) == pytest.approx(expected, abs=1e-4)


def test_frames_that_were_normalised_and_then_stacked():
    space = spaces.Box(3, 9, (3,))
    theirs = VecFrameStack(VecNormalize(DummyVecEnv([lambda: Noise(space)])), 3)
    model = scrambled(QueryDQN("MlpPolicy", theirs, **QUICK).learn(30))
    model.save("student")
    theirs.venv.training = False
    seen = []
    for env in (theirs, VecFrameStack(DummyVecEnv([lambda: Noise(space)]), 3)):
        env.seed(1)
        seen.append(
            np.concatenate([env.reset().copy(), *(env.step([0])[0].copy() for _ in range(40))])
        )
    policy, expected = exported(".pt2"), model.predict(seen[0])[0]
    assert len(set(expected)) > 2
    assert np.array_equal(policy(seen[1]), expected)
    assert np.array_equal(policy(seen[1].astype(np.float64)), expected)


@pytest.mark.parametrize(
    ("space", "suffix"),
    [
        (spaces.Discrete(9, start=2), ".pt2"),
        (spaces.Dict(b=spaces.Discrete(3), a=spaces.Box(-1, 1, (2, 2))), ".onnx"),
    ],
)
def test_efd_with_its_default_features(space, suffix):
    model, obs = EfD(Noise(space), method="epsilon-greedy", seed=0), samples(space)
    model.head.weights[:] = np.random.default_rng(0).normal(size=model.head.weights.shape)
    model.save("student")
    expected = [int(model.predict(take(obs, i))[0]) for i in range(50)]
    assert len(set(expected)) > 2
    assert np.array_equal(exported(suffix)(obs), expected)


def test_a_run_of_the_first_release():
    obs = np.random.default_rng(0).normal(0, 0.1, (50, 4)).astype("f")
    expected = QueryDQN.load(RELEASED / "query/model.zip").predict(obs)[0]
    assert np.array_equal(exported(".pt2", str(RELEASED / "query"))(obs), expected)


def test_the_questions_as_a_table_and_the_student_as_a_zip():
    teacher = shutil.copy(
        Path(active_il.__file__).parent / "teachers/bundled/cartpole.zip", "t.zip"
    )
    shy = Teacher(lambda obs: None, name="=1+1")
    for name, source in (("t", Path(teacher).resolve()), ("'=1+1", shy)):
        settings = {"method": "early", "query_budget": 5, "tensorboard_log": str(Path.cwd())}
        model = QueryDQN("MlpPolicy", "CartPole-v1", teachers=[source], **settings, **QUICK)
        model.learn(12).save("r/model.zip")
        QueryDQN("MlpPolicy", "CartPole-v1").save("r.zip")  # it must not shadow the folder
        for file in ("out/advice.csv", "out/student.zip"):
            export("r", file)
            assert str(Path.cwd()).encode() not in contents(file)
        assert fingerprint("out/student.zip") == fingerprint("r/model.zip")
        assert QueryDQN.load("out/student.zip").ledger.n_queries == 5
        rows = list(csv.DictReader(Path("out/advice.csv").read_text("utf-8-sig").splitlines()))
        assert len(rows) == 5
        for row, query in zip(rows, read_advice("r"), strict=True):
            assert (row["teacher"], row["reason"]) == (name, query.reason)
            assert (row["status"], int(row["step"])) == (query.status, query.step)
            for column in ("action", "student_action"):
                assert row[column] == str(getattr(query, column)).replace("None", "")
            assert np.float32(row["obs_3"]) == query.obs[3]
        with pytest.raises(InputError, match="exists"):
            export("r", "out/advice.csv")
        shutil.rmtree("out")
    with pytest.raises(InputError, match=r"FILE\.onnx"):
        export("r", "student.pt")
