import threading
from contextlib import closing

import gymnasium as gym
import numpy as np
import pytest
import torch
from sb3_contrib.common.wrappers import ActionMasker
from stable_baselines3.common.monitor import Monitor
from stable_baselines3.common.vec_env import DummyVecEnv, SubprocVecEnv, VecEnvWrapper, VecNormalize

from active_il import make_env
from active_il.envs.masks import as_masks, has_masks, read_masks
from active_il.errors import InputError

ALLOWED = [True, False, True]


def car():
    return gym.make("MountainCar-v0")


class Method(gym.Wrapper):
    def action_masks(self):
        return ALLOWED


class Property(gym.Wrapper):
    def reset(self, **kwargs):
        self.allowed = ALLOWED
        return super().reset(**kwargs)

    @property
    def action_masks(self):
        return self.allowed


def attribute():
    env = car()
    env.unwrapped.action_masks = np.array(ALLOWED)
    return env


PLACES = {
    "method": lambda: Monitor(Method(car())),
    "property": lambda: Monitor(Property(car())),
    "attribute": attribute,
    "masker": lambda: ActionMasker(car(), lambda env: ALLOWED),
}


@pytest.mark.parametrize("place", PLACES)
def test_masks_are_found_on_any_layer_before_the_first_reset(place):
    for env, rows in ((PLACES[place](), 1), (VecNormalize(DummyVecEnv([PLACES[place]] * 2)), 2)):
        assert has_masks(env)
        env.reset()
        assert read_masks(env).tolist() == [ALLOWED] * rows
    assert not has_masks(car()) and not has_masks(VecNormalize(DummyVecEnv([car])))


@pytest.mark.parametrize("place", PLACES)
def test_masks_come_from_subprocesses_whose_environments_cannot_be_pickled(place):
    def make():
        env = PLACES[place]()
        env.unwrapped.lock = threading.Lock()
        return env

    with closing(SubprocVecEnv([make] * 2, "fork")) as env:
        env.reset()
        assert has_masks(env) and read_masks(VecNormalize(env)).tolist() == [ALLOWED] * 2


def test_a_vec_envs_own_masks_come_before_those_inside_it():
    class Masking(VecEnvWrapper):
        reset = step_wait = None

        def action_masks(self):
            return [[0, 1, 0], [1, 1, 0]]

    for inner in (car, PLACES["method"]):
        env = VecNormalize(Masking(DummyVecEnv([inner] * 2)))
        assert has_masks(env)
        assert read_masks(env).tolist() == [[False, True, False], [True, True, False]]


@pytest.mark.parametrize(
    "given",
    [
        (1, 0, 1),
        [1.0, 0.0, 1.0],
        np.array([[1, 0, 1]], np.int8),
        np.array([1, 0, 1], object),
        torch.tensor(ALLOWED),
        torch.tensor([[1.0, 0.0, 1.0]], requires_grad=True),
    ],
)
def test_any_container_of_flags_is_a_mask(given):
    for rows in (given, [given, given]):
        masks = as_masks(rows, 2, 3)
        assert masks.dtype == bool and masks.tolist() == [ALLOWED] * 2


@pytest.mark.parametrize(
    "given", [[0, 2], [0, 1, 2], [0, -np.inf, 0], [1, np.nan, 0], None, "101", [[1, 0, 1], [1]]]
)
def test_indices_logits_and_wrong_lengths_are_no_masks(given):
    with pytest.raises(InputError, match="one flag for each of the 3"):
        as_masks(given, 1, 3)


def test_taxis_masks_follow_the_present_state_across_episodes():
    taxi = next(name for name in gym.registry if name.startswith("Taxi"))
    assert not has_masks(make_env(taxi))
    env = make_env(taxi, seed=0, wrappers="active_il.envs.masks:InfoMask", max_episode_steps=2)
    obs = env.reset()
    for _ in range(12):
        assert np.array_equal(read_masks(env)[0], env.envs[0].unwrapped.action_mask(obs[0]))
        obs = env.step(np.array([0]))[0]
