import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from stable_baselines3.common.vec_env import (
    DummyVecEnv,
    VecEnvWrapper,
    VecExtractDictObs,
    VecFrameStack,
    VecMonitor,
    VecNormalize,
    VecTransposeImage,
)

from active_il.envs.attributes import vec_layers
from active_il.envs.observations import leaves
from active_il.envs.raw import RawObservations
from active_il.errors import InputError


class Mixed(gym.Env):
    def __init__(self):
        image, vector = spaces.Box(0, 255, (6, 5, 1), np.uint8), spaces.Box(5, 9, (3,))
        self.observation_space = spaces.Dict(image=image, vector=vector)
        self.action_space = spaces.Discrete(2)

    def reset(self, seed=None, options=None):
        super().reset(seed=seed)
        if seed is not None:
            self.observation_space.seed(seed)
        return self.observation_space.sample(), {}

    def step(self, action):
        return self.observation_space.sample(), 7.0, self.np_random.random() < 0.2, False, {}


LAYERS = {
    "n": lambda env: VecNormalize(env, norm_obs_keys=["vector"]),
    "N": VecNormalize,
    "r": lambda env: VecNormalize(env, norm_obs=False),
    "s": lambda env: VecFrameStack(env, 3),
    "f": lambda env: VecFrameStack(env, 2, "first"),
    "t": VecTransposeImage,
    "m": VecMonitor,
    "x": lambda env: VecExtractDictObs(env, "vector"),
}


def build(order):
    env = DummyVecEnv([Mixed] * 2)
    env.envs[0].observation_space = Mixed().observation_space  # VecNormalize edits the shared one
    for letter in order:
        env = LAYERS[letter](env)
    env.seed(0)
    return env


def assert_close(got, wanted):
    for key, array in leaves(wanted).items():
        np.testing.assert_allclose(leaves(got)[key], array, atol=1e-3)


@pytest.mark.parametrize(
    "order", ["nst", "nts", "snt", "stn", "tns", "tsn", "Ns", "Nf", "xNms", "xsN", "xrN", "rst"]
)
def test_raw_observations_are_those_of_the_same_wrappers_without_normalisation(order):
    env, plain = build(order), build([letter for letter in order if letter not in "nNr"])
    reader = RawObservations(env)
    assert_close(reader.reset(env.reset()), plain.reset())
    endings = 0
    for step in range(30):
        if step == 20:  # from here a stack's frames share one scale, so they can be compared
            for layer in vec_layers(env):
                layer.training = False
        result, (obs, rewards, dones, infos) = env.step([0, 0]), plain.step([0, 0])
        raw = reader.step(*result)
        assert_close(raw.obs, obs)
        assert_close(raw.rewards, rewards)
        assert_close(reader.normalize_rewards(raw.rewards), result[1])
        for i in dones.nonzero()[0]:
            endings += 1
            for key, last in leaves(infos[i]["terminal_observation"]).items():
                assert_close(leaves(raw.next_obs)[key][i], last)
        if step > 22:
            assert_close(reader.normalize(raw.obs), result[0])
    assert endings > 3


class Doubled(VecEnvWrapper):
    def reset(self):
        return 2 * self.venv.reset()

    def step_wait(self):
        raise NotImplementedError


@pytest.mark.parametrize(
    "make", [lambda: build("Nx"), lambda: build("NN"), lambda: Doubled(build("xN"))]
)
def test_what_cannot_be_undone_is_refused_by_the_first_reset(make):
    env = make()
    with pytest.raises(InputError, match="VecNormalize"):
        RawObservations(env).reset(env.reset())
