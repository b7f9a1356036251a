import re

import gymnasium as gym
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.wrappers import FilterObservation, NormalizeObservation

from active_il import make_env
from active_il.envs.attributes import action_names, picture_of
from active_il.envs.make import make_gym_env
from active_il.envs.prepare import prepare_env
from active_il.envs.tasks import get_task
from active_il.envs.wrappers import parse_wrapper
from active_il.errors import InputError


def test_wrappers_apply_in_order_to_every_environment():
    wrappers = [
        "gymnasium.wrappers:FrameStackObservation(3, padding_type=zero)",
        gym.wrappers.FlattenObservation,
        " gymnasium.wrappers:TimeLimit (max_episode_steps=2) ",
    ]
    env = make_env("cartpole", 2, 0, wrappers=iter(wrappers))
    obs = env.reset()
    assert obs.shape == (2, 12) and not obs[:, :8].any() and obs[:, 8:].all()
    assert [env.step(np.array([0, 1]))[2].all() for _ in range(2)] == [False, True]


def test_a_wrappers_arguments_are_plain_values():
    parsed = parse_wrapper("a.b:C((2, -1.5), keys=[image, 'x y'], on=true, off=None, low=-inf)")
    keywords = {"keys": ["image", "x y"], "on": True, "off": None, "low": -np.inf}
    assert parsed == ("a.b", "C", [(2, -1.5)], keywords)


class BreaksInStep(gym.Wrapper):
    def step(self, action):
        return self.env.step(action)[:4]


class Misshapen(gym.ObservationWrapper):
    def observation(self, observation):
        return observation[:2]


@pytest.mark.parametrize(
    ("wrapper", "message"),
    [
        ("gymnasium.wrappers.TimeLimit", "module:name"),
        ("no_such_module:Wrapper", "cannot import 'no_such_module'"),
        ("gymnasium.wrappers:TimeLimt", "did you mean 'TimeLimit'"),
        ("gymnasium.wrappers:TimeLimit", "max_episode_steps.*give its arguments"),
        ("gymnasium.wrappers:TimeLimit(len('ab'))", "plain values"),
        ("gymnasium.wrappers:TimeLimit(2)(3)", "plain values"),
        ("gymnasium.wrappers:TimeLimit(2), (3)", "plain values"),
        ("gymnasium.wrappers:TimeLimit(" + "[" * 999 + ")", "plain values"),
        ("gymnasium.wrappers:GrayscaleObservation", "GrayscaleObservation"),
        (lambda env: None, "must return a gymnasium.Env"),
        (7, "not callable"),
        (Misshapen, r"Misshapen.*shape \(2,\)"),
        (BreaksInStep, "BreaksInStep.*expected 5"),
    ],
    ids=range(13),
)
def test_a_wrong_wrapper_gets_one_message(wrapper, message):
    with pytest.raises(InputError, match=message):
        make_env("cartpole", wrappers=[wrapper])


@pytest.mark.parametrize(
    ("task", "given"),
    [("FrozenLake-v1", {"map_name": "9x9"}), ("Pendulum-v1", {"g": "x"}), ("cartpole", {"a": 1})],
)
def test_an_environments_own_error_names_the_argument(task, given):
    with pytest.raises(InputError, match=f"{task} with {next(iter(given))}="):
        make_env(task, **given)


def test_the_trial_step_leaves_no_trace_in_a_seeded_run():
    first, second = (make_env("cartpole", seed=0, wrappers=[NormalizeObservation]) for _ in "12")
    assert np.array_equal(first.reset(), second.reset())


def test_minigrid_comes_without_its_mission_and_with_its_grid_in_reach():
    env = make_gym_env("minigrid:BabyAI-GoToRedBall-v0")
    for made in (env, prepare_env(gym.make("BabyAI-GoToRedBall-v0"))):
        assert set(made.reset(seed=0)[0]) == {"direction", "image"}
        assert "red ball" in made.unwrapped.mission
    assert action_names(env)[:3] == ["LEFT", "RIGHT", "FORWARD"]
    assert get_task("minigrid:BabyAI-GoToRedBall-v0").budget == 1_000


def test_wrappers_that_need_the_mission_and_those_that_cannot_take_it_both_work():
    def observe(wrapper):
        return make_env("minigrid:MiniGrid-Empty-5x5-v0", wrappers=[wrapper]).reset()

    assert observe("gymnasium.wrappers:FrameStackObservation(2)")["image"].shape == (1, 2, 7, 7, 3)
    assert observe("gymnasium.wrappers:FlattenObservation").shape == (1, 7 * 7 * 3 + 4)
    assert observe("minigrid.wrappers:FlatObsWrapper").shape[1] > 7 * 7 * 3 + 4


@pytest.mark.parametrize("task", ["MinAtar/Breakout-v1", "minatar:MinAtar/Breakout-v1"])
def test_minatar_works_by_name(task):
    env = make_env(task)
    assert env.reset().shape == (1, 10, 10, 4)
    assert picture_of(env, 0).max() > 100


@pytest.mark.parametrize(("task", "hint"), [("cartpol", "mean 'cartpole'"), ("zzzzzzz", "module")])
def test_an_unknown_task_gets_a_short_hint(task, hint):
    with pytest.raises(InputError, match=hint) as caught:
        make_env(task)
    assert len(str(caught.value)) < 250


def with_spaces(observations=None, actions=None):
    env = gym.Env()
    env.observation_space = spaces.Discrete(2) if observations is None else observations
    env.action_space = spaces.Discrete(2) if actions is None else actions
    return env


def test_the_advice_for_unsupported_observations_works_when_followed():
    number = spaces.Discrete(3)
    env = with_spaces(spaces.Dict(cell=number, history=spaces.Sequence(number)))
    with pytest.raises(InputError, match=re.escape("FilterObservation(env, ['cell'])")):
        prepare_env(env)
    assert list(prepare_env(FilterObservation(env, ["cell"])).observation_space) == ["cell"]
    for space in (spaces.Tuple([number] * 2), spaces.Dict(inner=spaces.Dict(cell=number))):
        with pytest.raises(InputError, match="FlattenObservation"):
            prepare_env(with_spaces(space))
        assert prepare_env(gym.wrappers.FlattenObservation(with_spaces(space)))


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: gym.make_vec("CartPole-v1", 2), "vector environments"),
        (lambda: lambda: gym.make("CartPole-v1"), "env must be"),
        (lambda: with_spaces(spaces.Text(5)), "ObservationWrapper"),
        (lambda: with_spaces(actions=spaces.MultiDiscrete([2, 2])), "Discrete and Box"),
        (lambda: with_spaces(actions=spaces.Box(0, np.inf, (1,))), "finite bounds"),
    ],
)
def test_what_no_learner_takes_is_refused_by_its_cause(make, message):
    with pytest.raises(InputError, match=message):
        prepare_env(make())
