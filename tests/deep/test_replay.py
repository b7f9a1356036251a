import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from active_il import QueryDQN
from active_il.deep.replay import LEAST_ERROR, OptionReplay, Step
from active_il.errors import InputError

SPACE = spaces.Box(0, 255, (4, 2, 2), np.uint8)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 4), st.sampled_from([1, 2, 4]))
def test_it_equals_a_naive_buffer(seed, rows, n_steps, depth):
    rng, lanes, steps = np.random.default_rng(seed), 3, []
    arguments = rows * lanes, SPACE, spaces.Discrete(5), "cpu", lanes
    replay = OptionReplay(*arguments, n_steps=n_steps, gamma=0.9, depth=depth)

    def frames(count):
        return rng.integers(256, size=(lanes, count, 2, 2), dtype=np.uint8)

    obs, ending = frames(4), rng.random()
    for _ in range(rng.integers(1, 60)):
        next_obs = np.concatenate([obs[:, 1:], frames(1)], axis=1)
        dones = rng.random(lanes) < ending
        acted = rng.integers(5, size=lanes), np.full(lanes, -1), np.zeros(lanes, bool)
        rewards, terminated = rng.normal(size=lanes), dones & (rng.random(lanes) < 0.5)
        replay.add(step := Step(obs, *acted, rewards, next_obs, terminated, dones))
        obs = np.where(dones[:, None, None, None], frames(4), next_obs)
        if rng.random() < 0.1:  # a restart
            restored = OptionReplay(*arguments, n_steps=n_steps, gamma=0.9, depth=depth)
            restored.restore(replay.state())
            replay, obs, step = restored, frames(4), step._replace(dones=np.ones(lanes, bool))
        steps.append(step)

    assert replay.size() == min(len(steps), rows)
    for time in range(len(steps))[-rows:]:
        batch = replay.get(time % rows * lanes + np.arange(lanes))
        for lane in range(lanes):
            total, discount = 0.0, 1.0
            for last in steps[time : time + n_steps]:
                total += discount * last.rewards[lane]
                discount *= 0.0 if last.terminated[lane] else 0.9
                if last.dones[lane]:
                    break
            assert np.array_equal(batch.obs[lane], steps[time].obs[lane])
            assert np.array_equal(batch.next_obs[lane], last.next_obs[lane])
            assert batch.actions[lane] == steps[time].actions[lane]
            assert batch.windows.returns[lane] == pytest.approx(total, abs=1e-5)
            assert batch.windows.discounts[lane] == pytest.approx(discount)


def test_pong_stores_each_frame_once():
    model = QueryDQN("CnnPolicy", "pong", buffer_size=100_000, learning_starts=792, seed=0).learn(
        800
    )
    assert model.replay.n_bytes < 0.8e9
    assert model.replay.stores[""].head == 800 + 8 * 4
    assert model.replay_buffer.sample(5).observations.shape == (5, 4, 84, 84)


def test_a_replay_that_cannot_fit_is_refused_with_its_size():
    with pytest.raises(InputError, match=r"needs 7,2\d\d\.\d GB"):
        QueryDQN("CnnPolicy", "pong", buffer_size=10**9)


def test_steps_are_drawn_by_their_errors_and_weighted_against_it():
    model = QueryDQN("MlpPolicy", "cartpole", buffer_size=100, seed=0).learn(100)
    replay = model.replay
    replay.errors[:50], replay.errors[50:] = 1 - LEAST_ERROR, 16 - LEAST_ERROR
    batch = replay.draw(20_000, np.random.default_rng(0), priority=0.5)
    large = batch.indices >= 50
    assert large.mean() == pytest.approx(0.8, abs=0.01)
    assert batch.weights[~large][0] / batch.weights[large][0] == pytest.approx(2)
    assert batch.weights.mean() == pytest.approx(1)


def test_an_update_notes_the_errors_of_the_steps_that_it_used():
    model = QueryDQN("MlpPolicy", "cartpole", priority=0.7, batch_size=4, seed=0).learn(100)
    model.replay.errors[:] = 99
    model.train(1, 4)
    noted = model.replay.errors[model.replay.errors != 99]
    assert set(noted.tolist()) == set(model._td_errors.abs().amax(1).tolist())


def test_a_stored_replay_need_not_hold_errors():
    replay = QueryDQN("MlpPolicy", "cartpole", priority=0.7, seed=0).learn(50).replay
    replay.restore({key: value for key, value in replay.state().items() if key != "errors"})
    assert (replay.errors == 1).all()
