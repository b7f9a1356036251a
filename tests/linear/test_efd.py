import gymnasium as gym
import numpy as np
import pytest
from scipy.special import softmax

from active_il import EfD, QueryDQN, Teacher, load_teacher
from active_il.errors import InputError
from active_il.experiments.config import LINEAR_METHODS, Config
from active_il.experiments.run import run
from active_il.linear import kernels
from active_il.linear.demonstrations import Visit, query, starting_point
from active_il.linear.influence import random_walk_maps
from active_il.linear.methods import METHODS
from tests.toys import Chain, Each, Masked, balance


def test_the_papers_method_equals_a_dense_algorithm_1():
    model = EfD("frogger1x", method="efd-paper", seed=0).learn(400)
    rows, size = model.head.history[:400].astype(float), model.features.size
    theta, gram = np.zeros(5 * size), 1e-4 * np.eye(5 * size)
    for row in rows:
        x, next_x = row[kernels.X :][: 2 * size].reshape(2, size)
        phi, options = np.kron(np.eye(5)[int(row[kernels.ACTION])], x), np.kron(np.eye(5), next_x)
        target = row[kernels.REWARD] + row[kernels.DISCOUNT] * (options @ theta).max()
        theta += 0.0006 * (target - phi @ theta) * phi
        gram += np.outer(phi, phi)
    np.testing.assert_allclose(model.head.weights.ravel(), theta, atol=1e-9)
    assert theta.any()
    h = np.diag(options @ np.linalg.solve(gram, options.T))
    head = model.head
    head.tables[kernels.DEMONSTRATED] = np.random.default_rng(0).normal(size=(5, size))
    mixture = (softmax(head.tables[kernels.DEMONSTRATED] @ next_x) + h / (1 + h)) * softmax(
        options @ theta / 50
    )
    chosen = [head.choose(next_x, np.ones(5, bool), 1.0, draw) for draw in np.arange(2000) / 2000]
    np.testing.assert_allclose(np.bincount(chosen) / 2000, mixture / mixture.sum(), atol=1e-3)


def test_a_query_starts_at_the_step_of_middling_leverage():
    episode = [Visit(None, np.array([size]), 0) for size in (1.0, 2.0, 3.0, 6.0)]
    assert starting_point(np.ones((1, 1, 1)), episode) == 2  # 1, 4, 9 and 36 have the mean 12.5


def test_epsilon_follows_the_papers_schedule():
    model = EfD("frogger2x", method="epsilon-greedy", seed=0).learn(episodes=10)
    assert model.exploration_rate == pytest.approx(0.8 * 2500 / 2510)


def test_demonstrations_reach_their_targets_within_the_limit_and_leave_self_play():
    model = EfD("frogger2x", "oracle", demonstrations=4, self_play=100, seed=0).learn(episodes=60)
    shown = [request for request in model.requests if request["actions"]]
    demonstrations = model.panel.log.episodes()
    assert len(shown) == len(demonstrations) == model.n_demonstrations == 4
    assert model.n_queries == sum(request["actions"] for request in shown)
    assert model.num_timesteps == model.head.count
    assert min(np.diff([answers[0].step for answers in demonstrations])) >= 100
    for request, answers in zip(shown, demonstrations, strict=True):
        for key, packed in (
            ("start", answers[0].packed_obs),
            ("target", answers[-1].outcome.packed_obs),
        ):
            obs = model.panel.log.unpack(packed)
            assert (obs[:18].argmax(), obs[18:31].argmax()) == request[key]
    copied = (np.array(model.advice_rows) @ model.head.tables[kernels.DEMONSTRATED].T).argmax(
        axis=1
    )
    assert np.mean(copied == [answer.action for answer in model.panel.log.answers]) > 0.8


@pytest.mark.parametrize("target", [(0, 1), (9, 4)])
def test_unreachable_and_empty_queries_cost_nothing(target):
    model = EfD("frogger1x", "oracle", seed=0)
    here, x = model.world.snapshot(), model.features.of(model.game.obs)
    query(model, [Visit((*cell, *here[2:]), x, 0) for cell in ((9, 4), target)], "leverage")
    assert (model.n_queries, model.n_demonstrations) == (0, 0)
    assert model.world.snapshot() is here


def test_a_noisy_oracle_takes_longer_ways_and_the_budget_holds():
    clean, noisy = (
        EfD("gridworld", Teacher("oracle", noise=n), seed=0).learn(3000) for n in (0, 0.6)
    )
    assert noisy.n_queries > clean.n_queries > 7
    assert EfD("gridworld", "oracle", query_budget=7, seed=0).learn(3000).n_queries == 7


@pytest.mark.parametrize(
    ("task", "limit"), [("frogger1x", 150), ("frogger4x", 300), ("gridworld", 1500)]
)
def test_efd_solves(task, limit):
    """Not every seed does in time: about 1 in 20 on Frogger, and a third on the gridworld."""
    runs = [run(Config(task, episodes=limit + 80, seed=seed)) for seed in range(5)]
    solved = [summary for _, summary in runs if summary.solved]
    assert len(solved) >= (2 if task == "gridworld" else 4)
    for summary in solved:
        assert summary.episodes == summary.episodes_to_solve + 80
        assert summary.details.get("success_on_other_starts", 1) > 0.9
    assert all(folder.heat_maps.exists() for folder, _ in runs)


@pytest.mark.parametrize("method", LINEAR_METHODS)
def test_each_method_learns_a_chain_with_its_own_action_numbers(method):
    assert tuple(METHODS) == LINEAR_METHODS
    model = EfD(Chain(100, first_action=-1), lambda obs: 0, method=method, gamma=0.8, seed=0)
    assert model.learn(episodes=300).predict(np.arange(4))[0].tolist() == [0] * 4
    assert (model.n_queries > 0) == (method in ("efd", "efd-paper", "lfd"))


def test_own_features_and_environment():
    def features(obs):
        return [1, *obs, *np.square(obs)]

    model = EfD(gym.make("CartPole-v1"), balance, features=features, seed=0).learn(episodes=5)
    assert model.head.weights.shape == (2, 9)
    assert model.n_queries > 0
    model.save("model")
    with pytest.raises(InputError, match="features="):
        EfD.load("model")
    assert (
        EfD.load("model", features=features).predict(np.ones(4))[0] == model.predict(np.ones(4))[0]
    )


def test_masks_and_callbacks():
    model = EfD(Masked(), "random", seed=0)
    model.learn(episodes=99, callback=Each(lambda model: model.n_episodes < 30))
    assert model.n_episodes == 30


def test_save_load_and_teach():
    model = EfD("frogger1x", "oracle", seed=0).learn(episodes=40)
    model.save("model")
    loaded = EfD.load("model", "frogger1x", demonstrator="oracle")
    assert np.array_equal(loaded.head.inverses, model.head.inverses)
    assert (loaded.exploration_rate, loaded.settings) == (model.exploration_rate, model.settings)
    assert loaded.learn(episodes=20).n_demonstrations == 5
    assert (
        load_teacher("model.zip", "frogger1x")(model.game.obs) == model.predict(model.game.obs)[0]
    )
    with pytest.raises(InputError, match="EfD"):
        QueryDQN.load("model")


def test_too_many_features_are_refused_with_the_size():
    with pytest.raises(InputError, match=r"1,000,000 features needs 16,\d\d\d\.\d GB"):
        EfD("cartpole", features=lambda obs: np.ones(10**6))


def test_figure_2():
    world, maps = random_walk_maps(seed=0)
    ordinary = ~world.isolated & ~world.slippery
    assert np.nanmedian(maps["leverage"][world.isolated]) > 3 * np.nanmedian(
        maps["leverage"][ordinary]
    )
    assert (
        np.nanmedian(maps["discrepancy"][world.slippery])
        > 2
        > np.nanmedian(maps["discrepancy"][ordinary])
    )
