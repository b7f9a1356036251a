"""A teacher gets its own VecNormalize statistics, no one else's, or is refused."""

import pickle
import random
import shutil
from pathlib import Path

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib import ARS
from stable_baselines3 import DQN, PPO
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.vec_env import VecFrameStack, VecNormalize

from active_il.errors import InputError
from active_il.teachers.checkpoints import fingerprint, load_checkpoint
from active_il.teachers.statistics import normalize, statistics_of

BRIEF = {
    PPO: {"n_steps": 100, "batch_size": 100, "n_epochs": 1},
    DQN: {"buffer_size": 200, "learning_starts": 1000},
    ARS: {"n_delta": 1},
}


class Drift(gym.Env):
    """Unregistered and unbounded, so that only play shows what its observations are like."""

    observation_space = gym.spaces.Box(-np.inf, np.inf, (3,))
    action_space = gym.spaces.Discrete(2)
    steps = 0

    def reset(self, seed=None, options=None):
        return self.look(), {}

    def step(self, action):
        self.steps += 1
        return self.look(), 0.0, False, self.steps % 30 == 0, {}

    def look(self):
        return np.random.normal([40, -7, 0], [30, 3, 0.01]).astype("f")


def trained(kind, task, name="agent", **normalization):
    env = make_vec_env(task, seed=0)
    env = VecNormalize(env, **normalization) if normalization else env
    model = kind("MlpPolicy", env, policy_kwargs={"net_arch": [8]}, seed=0, **BRIEF[kind])
    model.learn(100).save(name)
    return model


def identity(source, env, **options):
    return load_checkpoint(source, "teacher", env, **options).identity


@pytest.mark.parametrize(
    ("kind", "task"),
    [
        (PPO, "MountainCar-v0"),
        (DQN, "CartPole-v1"),
        (ARS, "CartPole-v1"),
        (PPO, Drift),
        (DQN, Drift),
    ],
)
def test_lost_statistics_are_noticed_and_can_be_handed_over(kind, task):
    model, env = trained(kind, task, norm_obs=True), make_vec_env(task)
    model.get_env().save("elsewhere.pkl")
    right = identity(model, env)
    for source in ("agent.zip", kind.load("agent"), kind.load("agent", VecNormalize(env))):
        with pytest.raises(InputError, match=r"VecNormalize.*statistics="):
            identity(source, env)
        for given in ("elsewhere.pkl", model.get_env()):
            assert identity(source, env, statistics=given) == right
        assert identity(source, env, statistics=False) != right
    assert identity(kind.load("agent", VecNormalize.load("elsewhere.pkl", env)), env) == right
    shutil.move("elsewhere.pkl", "vecnormalize.pkl")
    assert identity("agent.zip", env) == right


@pytest.mark.parametrize("task", ["MountainCar-v0", "CartPole-v1", Drift])
@pytest.mark.parametrize(
    ("kind", "wrapper"),
    [(DQN, {}), (PPO, {}), (DQN, {"norm_obs": False}), (PPO, {"norm_obs": False})],
)
def test_weak_agents_on_raw_observations_teach_and_ignore_a_neighbour(kind, wrapper, task):
    model, env = trained(kind, task, **wrapper), make_vec_env(task)
    right = identity(model, env, statistics=False)
    assert identity("agent.zip", env) == identity(kind.load("agent"), env) == right
    trained(PPO, task, "neighbour", norm_obs=True).get_env().save("vecnormalize.pkl")
    assert identity("agent.zip", env) == right
    if not wrapper:
        Path("neighbour.zip").unlink()
        assert identity("agent.zip", env) == right


@pytest.mark.parametrize("kind", [DQN, PPO])
def test_an_earlier_checkpoint_takes_its_runs_final_statistics(kind):
    model = trained(kind, "MountainCar-v0", "best_model", norm_obs=True)
    model.learn(100, reset_num_timesteps=False).save("final")
    model.get_env().save("vecnormalize.pkl")
    assert fingerprint("best_model.zip") == fingerprint("best_model.zip", "vecnormalize.pkl")


def test_a_model_that_shows_no_sign_is_compared_with_random_play():
    model, env = trained(PPO, "MountainCar-v0", norm_obs=True), gym.make("MountainCar-v0")
    with pytest.warns(UserWarning, match=r"scores -200 and random play -200.*VecNormalize"):
        identity(model.policy, env)
    with pytest.raises(InputError, match="VecNormalize"):
        identity(PPO.load("agent", env), env)
    trained(DQN, "MountainCar-v0", norm_obs=True)
    loaded = DQN.load("agent", env)
    loaded.ep_info_buffer.append({"r": -200.0})
    identity(loaded, env)  # it never did better
    loaded.ep_info_buffer.append({"r": 0.0})
    with pytest.raises(InputError, match="seems to have been trained under VecNormalize"):
        identity(loaded, env)


def test_the_trial_leaves_the_environment_and_every_generator_alone():
    trained(DQN, Drift, norm_obs=True)
    env = Drift()

    def states():
        generators = random.getstate(), np.random.get_state(), torch.get_rng_state().numpy()
        return pickle.dumps((generators, vars(env)))

    before = states()
    with pytest.raises(InputError, match="seems"):
        identity("agent.zip", env)
    assert states() == before


def test_frames_that_were_normalised_and_then_stacked():
    normalizer = VecNormalize(make_vec_env("CartPole-v1", seed=0))
    theirs, ours = VecFrameStack(normalizer, 3), VecFrameStack(make_vec_env("CartPole-v1"), 3)
    model = PPO("MlpPolicy", theirs, seed=0, **BRIEF[PPO]).learn(100)
    model.save("agent")
    with pytest.raises(InputError, match="VecNormalize"):
        identity("agent.zip", ours)
    normalizer.save("vecnormalize.pkl")
    assert identity("agent.zip", ours) == identity(model, ours)
    normalizer.training = False
    theirs.seed(1), ours.seed(1)
    seen, raw = theirs.reset(), ours.reset()
    for _ in range(30):  # across an episode's end, after which stacks are padded with zeros
        assert normalize(raw, statistics_of(theirs)) == pytest.approx(seen, abs=1e-5)
        seen, raw = (env.step(np.array([0]))[0] for env in (theirs, ours))


def test_gymnasiums_own_normalisation_on_either_side():
    def normalized():
        return gym.wrappers.NormalizeObservation(gym.make("MountainCar-v0"))

    trained(PPO, normalized)
    with pytest.raises(InputError, match="far outside"):
        identity("agent.zip", gym.make("MountainCar-v0"))
    assert identity("agent.zip", normalized()) == fingerprint("agent.zip")
    trained(PPO, "MountainCar-v0")
    for env in (normalized(), make_vec_env(normalized)):
        with pytest.raises(InputError, match="NormalizeObservation hides"):
            identity("agent.zip", env)
    assert identity("agent.zip", VecNormalize(make_vec_env("MountainCar-v0")))
