import gymnasium as gym
import numpy as np
import pytest
from gymnasium.utils.env_checker import check_env
from hypothesis import given
from hypothesis import strategies as st

from active_il.envs import frogger
from active_il.envs.frogger import Frogger
from active_il.envs.gridworld import Gridworld
from active_il.errors import InputError

IDS = [name for name in gym.registry if name.startswith("active_il/")]


@pytest.mark.parametrize("name", IDS)
def test_gymnasiums_checker_and_the_oracle(name):
    env = gym.make(name, render_mode="rgb_array").unwrapped
    check_env(env)
    for seed in range(10):
        env.reset(seed=seed)
        terminated = truncated = False
        while not (terminated or truncated):
            _, reward, terminated, truncated, _ = env.step(env.route())
        assert terminated
        assert reward >= 0


@given(st.integers(0, 999), st.integers(1, 4))
def test_frogger_agrees_with_cars_moved_one_by_one(seed, traffic):
    env, rng = Frogger(rows=6, width=7, traffic=traffic), np.random.default_rng(seed)
    env.reset(seed=seed)
    *frog, _, lanes = env.snapshot()
    cars = [(r, c, lanes[r, -1]) for r, c in np.argwhere(lanes[:, :-1])]
    assert len(cars) == 3 * traffic
    terminated = truncated = False
    while not (terminated or truncated):
        action = rng.choice([0, 0, 1, 2, 3, 4])
        move = [(-1, 0), (1, 0), (0, -1), (0, 1), (0, 0)][action]
        old, frog = tuple(frog), tuple(np.clip(np.add(frog, move), 0, (5, 6)))
        moved = [(r, (c + d) % 7, d) for r, c, d in cars]
        hit = any(
            b[:2] == frog or (a[:2], b[:2]) == (frog, old) for a, b in zip(cars, moved, strict=True)
        )
        cars = moved
        obs, reward, terminated, truncated, _ = env.step(action)
        assert reward == (-100 if hit else 0 if frog[0] else -100 if frog[1] % 2 else 1000)
        assert terminated == (reward != 0)
        assert obs[frog[0]] == obs[6 + frog[1]] == 1
        assert obs[14:].sum() == 15


def test_compiled_games_end_as_stepped_ones_do():
    env = Frogger(traffic=2)
    weights = np.random.default_rng(3).normal(size=(5, env.observation_space.shape[0] + 1))
    weights[frogger.UP, -1] += 6
    starts, rewards = env.starts(0, 60), []
    for start in starts:
        obs, over = env.restore(start), False
        while not over:
            obs, reward, *ending, _ = env.step((weights @ [*obs, 1]).argmax())
            over = any(ending)
        rewards.append(reward)
    assert np.take(frogger.REWARDS, env.greedy_endings(weights, starts)).tolist() == rewards
    assert len(set(rewards)) > 1


def test_an_unreachable_cell_has_no_route():
    env = Frogger()
    env.reset(seed=0)
    assert env.route((0, 1)) is None  # a pit
    with pytest.raises(InputError, match="traffic"):
        Frogger(traffic=13)


def test_the_gridworlds_regions():
    env = Gridworld()
    env.reset(seed=0)

    def tries(cell, action):
        return [env.restore((*cell, 0)) * 0 or env.step(action)[:2] for _ in range(3000)]

    assert np.mean([at == 4 * 18 for at, _ in tries((5, 0), 0)]) == pytest.approx(0.1, abs=0.02)
    assert set(tries((4, 0), 1)) == {(5 * 18, -1)}
    rewards = [reward for _, reward in tries((2, 8), 0)]
    assert (min(rewards), max(rewards)) == pytest.approx((-12, 10), abs=0.1)
    assert set(tries((0, 16), 3)) == {(17, 0)}


def test_the_exact_return_is_what_play_gives():
    env = Gridworld(max_steps=25)
    policy, total = np.where(np.arange(324) < 18, 3, 0), 0.0  # up, into the isolated corner too
    for seed in range(3000):
        (at, _), over = env.reset(seed=seed), False
        while not over:
            at, reward, *ending, _ = env.step(policy[at])
            total, over = total + reward, any(ending)
    assert env.expected_return(policy) == pytest.approx(total / 3000, abs=0.5)
    assert env.expected_return(env.plan()) > env.expected_return(policy)
