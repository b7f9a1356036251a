import copy

import cv2
import gymnasium as gym
import numpy as np
import pytest

from active_il import make_env
from active_il.envs.atari import AtariVecEnv
from active_il.envs.attributes import is_atari, stack_depth
from active_il.errors import InputError


@pytest.mark.parametrize(
    ("task", "sticky"), [("PongNoFrameskip-v4", 0), ("ALE/Pong-v5", 0.25), ("pong-sticky", 0.25)]
)
def test_a_step_is_four_frames_and_each_id_keeps_its_stickiness(task, sticky):
    env = make_env(task, seed=np.int64(0))
    assert env.reset().shape == (1, 4, 84, 84)
    frames = [env.ale.step(np.array([0]))[4]["episode_frame_number"][0] for _ in range(3)]
    assert np.diff(frames).tolist() == [4, 4]
    assert env.emulator["repeat_action_probability"] == sticky


def test_an_action_that_would_hang_the_emulator_is_refused():
    env = make_env("pong")
    env.reset()
    with pytest.raises(InputError, match="0 to 5"):
        env.step(np.array([6]))


@pytest.mark.parametrize("privileged", [False, True])
def test_breakouts_scores_are_whole_games(privileged):
    env = make_env("BreakoutNoFrameskip-v4", seed=0, privileged=privileged)
    rng = np.random.default_rng(0)
    assert (is_atari(env), stack_depth(env), isinstance(env, AtariVecEnv)) == (1, 4, not privileged)
    obs, total, lost, done = env.reset(), 0.0, 0, False
    while not done:
        before = obs
        obs, (reward,), (done,), (info,) = env.step(rng.integers(4, size=1))
        total, lost = total + reward, lost + info["life_lost"]
    assert (lost, info["episode"]["r"], info["TimeLimit.truncated"]) == (4, total, False)
    assert np.array_equal(info["terminal_observation"][:-1], before[0, 1:])


def test_the_frame_limit_is_a_time_limit():
    env = make_env("pong", max_num_frames_per_episode=100)
    env.reset()
    assert any(env.step(np.array([0]))[3][0].get("TimeLimit.truncated") for _ in range(30))


def test_the_colour_twin_plays_the_same_game():
    env, rng = make_env("pong-sticky", 2, render_mode="rgb_array"), np.random.default_rng(0)
    env.reset()
    for step in range(1200):
        obs = env.step(rng.integers(6, size=2))[0]
        if step % 100 == 99:
            screen = env.get_images()[1]
            grey = cv2.resize(
                cv2.cvtColor(screen, cv2.COLOR_RGB2GRAY), (84, 84), None, 0, 0, cv2.INTER_AREA
            )
            assert cv2.absdiff(grey, obs[1, -1]).max() < 20
    assert screen.shape == (210, 160, 3)


@pytest.mark.parametrize("given", [{}, {"maxpool": False, "frameskip": 3, "img_width": 60}])
def test_both_ways_of_running_a_game_show_the_same_frames(given):
    arguments = {"noop_max": 0, "use_fire_reset": False} | given
    native, plain = (make_env("pong", privileged=flag, **arguments) for flag in (False, True))
    assert native.observation_space == plain.observation_space
    assert not native.reset()[0, :-1].any() and not plain.reset()[0, :-1].any()
    for action in np.random.default_rng(0).integers(6, size=(100, 1)):
        (fast, reward, *_), (slow, same_reward, *_) = native.step(action), plain.step(action)
        assert reward == same_reward
    assert np.array_equal(fast, slow)
    assert plain.envs[0].unwrapped.ale.getEpisodeFrameNumber() == 100 * given.get("frameskip", 4)


@pytest.mark.parametrize("privileged", [False, True])
def test_sticky_actions_do_not_swallow_the_opening_fire(privileged):
    # Breakout's ball falls only once FIRE has served it, and the still paddle then loses a life.
    env = make_env("ALE/Breakout-v5", seed=0, privileged=privileged, repeat_action_probability=0.6)
    for _ in range(8):
        env.reset()
        assert any(env.step(np.array([0]))[3][0]["life_lost"] for _ in range(150))


def test_a_copy_of_the_native_environment_can_step():
    twin = copy.deepcopy(make_env("pong", 2, stack_num=3))
    assert twin.step(np.zeros(2, int))[0].shape == (2, 3, 84, 84)


def test_ram_and_colour_are_honoured():
    env = make_env("ALE/Pong-v5", obs_type="ram")
    assert np.array_equal(env.reset()[0], env.envs[0].unwrapped.ale.getRAM())
    frames = make_env("pong", grayscale=False, stack_num=2).reset()
    assert frames.shape == (1, 6, 84, 84) and not np.array_equal(frames[0, 3], frames[0, 5])


def test_a_registered_id_keeps_its_own_settings():
    own = {"game": "breakout", "mode": 8, "difficulty": 1}
    gym.register("MyBreakout-v0", "ale_py.env:AtariEnv", max_episode_steps=5, kwargs=own)
    env = make_env("MyBreakout-v0")
    del gym.registry["MyBreakout-v0"]
    game = env.envs[0].unwrapped
    assert (game._game_mode, game._game_difficulty) == (8, 1)
    assert game.ale.getFloat("repeat_action_probability") == 0.25
    env.reset()
    assert [env.step(np.array([0]))[2][0] for _ in range(5)] == [False] * 4 + [True]


@pytest.mark.parametrize(
    "given",
    [
        *({name: True} for name in ("episodic_life", "life_loss_info", "reward_clipping")),
        *({"batch_size": 2}, {"frameskip": 0}, {"stack_num": -1}, {"noop_max": 1.5}),
        *({"repeat_action_probability": 2}, {"obs_type": "rom"}, {"render_mode": "ansi"}),
        *({"full_action_space": "no"}, {"frame_skip": 2}, {"mode": 77}, {"game": "pnog"}),
        {"img_width": 42, "obs_type": "ram"},
    ],
    ids=str,
)
def test_an_argument_that_cannot_be_honoured_is_refused_by_name(given):
    with pytest.raises(InputError, match=next(iter(given))):
        make_env("pong", **given)
