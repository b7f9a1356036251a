import cv2
import numpy as np
import pytest

from active_il import make_env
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


def test_breakouts_scores_are_whole_games():
    env, rng = make_env("BreakoutNoFrameskip-v4", seed=0), np.random.default_rng(0)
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
