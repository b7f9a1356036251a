import numpy as np
import pytest
from gymnasium import spaces
from hypothesis import given
from hypothesis import strategies as st

from active_il import QueryDQN, errors
from active_il.deep.replay import LEAST_ERROR, OptionReplay, Step
from active_il.errors import InputError
from tests.toys import Counter, Masked

SPACE = spaces.Box(0, 255, (4, 2, 2), np.uint8)


@given(st.integers(0, 999), st.integers(1, 9), st.integers(1, 4), st.sampled_from([1, 2, 4]))
def test_it_equals_a_naive_buffer(seed, rows, n_steps, depth):
    rng, n_envs, steps = np.random.default_rng(seed), 3, []
    arguments = rows * n_envs, SPACE, spaces.Discrete(5), "cpu", n_envs
    replay = OptionReplay(*arguments, n_steps=n_steps, gamma=0.9, depth=depth)

    def frames(count):
        return rng.integers(256, size=(n_envs, count, 2, 2), dtype=np.uint8)

    obs, ending = frames(4), rng.random()
    for _ in range(rng.integers(1, 60)):
        next_obs = np.concatenate([obs[:, 1:], frames(1)], axis=1)
        dones = rng.random(n_envs) < ending
        acted = rng.integers(5, size=n_envs), np.full(n_envs, -1), np.zeros(n_envs, bool)
        rewards, terminated = rng.normal(size=n_envs), dones & (rng.random(n_envs) < 0.5)
        replay.store(step := Step(obs, *acted, rewards, next_obs, terminated, dones))
        obs = np.where(dones[:, None, None, None], frames(4), next_obs)
        if rng.random() < 0.1:  # a restart
            restored = OptionReplay(*arguments, n_steps=n_steps, gamma=0.9, depth=depth)
            restored.set_state(replay.get_state())
            restored.cut()
            replay, obs, step = restored, frames(4), step._replace(dones=np.ones(n_envs, bool))
        steps.append(step)

    assert replay.size() == min(len(steps), rows)
    for time in range(len(steps))[-rows:]:
        batch = replay.get(time % rows * n_envs + np.arange(n_envs))
        for env in range(n_envs):
            total, discount = 0.0, 1.0
            for last in steps[time : time + n_steps]:
                total += discount * last.rewards[env]
                discount *= 0.0 if last.terminated[env] else 0.9
                if last.dones[env]:
                    break
            assert np.array_equal(batch.obs[env], steps[time].obs[env])
            assert np.array_equal(batch.next_obs[env], last.next_obs[env])
            assert batch.actions[env] == steps[time].actions[env]
            assert batch.windows.returns[env] == pytest.approx(total, abs=1e-5)
            assert batch.windows.discounts[env] == pytest.approx(discount)


def test_pong_stores_each_frame_once():
    model = QueryDQN("CnnPolicy", "pong", buffer_size=100_000, learning_starts=792, seed=0).learn(
        800
    )
    assert model.replay.n_bytes(model.replay.buffer_size) < 0.8e9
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
    assert 1 <= len(noted) <= 4
    assert (noted > 0).all()


def test_a_stored_replay_need_not_hold_errors():
    replay = QueryDQN("MlpPolicy", "cartpole", priority=0.7, seed=0).learn(50).replay
    replay.set_state({key: value for key, value in replay.get_state().items() if key != "errors"})
    assert (replay.errors[:50] == 1).all()


def test_a_version_1_replay_gets_its_masks_from_the_step_before():
    replay = QueryDQN("MlpPolicy", Masked(), seed=0).learn(20).replay
    masks, state = replay.get(np.arange(20)).masks, replay.get_state()
    replay.set_state({key: value for key, value in state.items() if key not in ("masked", "open")})
    masks[::7] = True  # unknown at an episode's start
    assert np.array_equal(replay.get(np.arange(20)).masks, masks)


def test_a_short_run_takes_only_the_memory_that_it_can_fill():
    env = Counter()
    env.observation_space = spaces.Box(0, 255, (3, 2400, 3200), np.uint8)
    replay = QueryDQN("CnnPolicy", env).replay
    replay.reserve(3)
    assert replay.stores[""].capacity < 10
    with pytest.raises(InputError, match=r"100,000 steps needs 2,3\d\d\.\d GB"):
        replay.reserve(10**6)


def test_a_containers_memory_limit_counts(tmp_path, monkeypatch):
    (tmp_path / "pod/job").mkdir(parents=True)
    for name, text in {
        "own": "0::/pod/job",
        "pod/job/memory.max": "max",
        "pod/memory.max": "9",
    }.items():
        (tmp_path / name).write_text(text + "\n")
    monkeypatch.setattr(errors, "CGROUPS", tmp_path)
    monkeypatch.setattr(errors, "OWN_CGROUPS", tmp_path / "own")
    with pytest.raises(InputError, match="GB is free"):
        errors.check_memory("it", 10**6, "use less")
