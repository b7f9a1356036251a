"""Algorithm 1 and its baselines."""

import numpy as np
import pytest
from scipy.special import softmax

from active_il import EfD, Teacher
from active_il.linear import kernels
from active_il.linear.demonstrations import Visit, starting_point
from active_il.linear.influence import random_walk_maps


def test_the_papers_method_equals_a_dense_algorithm_1():
    model = EfD("frogger1x", method="efd-paper", seed=0).learn(400)
    head, size = model.head, model.features.size
    theta, gram = np.zeros(5 * size), 1e-4 * np.eye(5 * size)
    for row in head.latest().astype(float):
        x, next_x = row[kernels.X :][: 2 * size].reshape(2, size)
        phi, options = np.kron(np.eye(5)[int(row[kernels.ACTION])], x), np.kron(np.eye(5), next_x)
        target = row[kernels.REWARD] + row[kernels.DISCOUNT] * (options @ theta).max()
        theta += 0.0006 * (target - phi @ theta) * phi
        gram += np.outer(phi, phi)
    np.testing.assert_allclose(head.weights.ravel(), theta, atol=1e-9)
    assert theta.any()
    h = np.diag(options @ np.linalg.solve(gram, options.T))
    head.policy.weights[:] = np.random.default_rng(0).normal(size=(5, size))
    logits = options @ theta / 50
    shown, novel = (
        softmax(head.policy.weights @ next_x + logits),
        softmax(np.log(h / (1 + h)) + logits),
    )
    chosen = [head.choose(next_x, np.ones(5, bool), 1.0, draw) for draw in np.arange(2000) / 2000]
    np.testing.assert_allclose(np.bincount(chosen) / 2000, (shown + novel) / 2, atol=1e-3)


def test_a_query_starts_at_the_step_of_middling_leverage():
    episode = [Visit(None, np.array([size]), 0) for size in (1.0, 2.0, 3.0, 6.0)]
    assert starting_point(np.ones((1, 1, 1)), episode) == 2  # 1, 4, 9 and 36 have the mean 12.5


def test_epsilon_follows_the_papers_schedule():
    model = EfD("frogger2x", method="epsilon-greedy", seed=0).learn(episodes=10)
    assert model.exploration_rate == pytest.approx(0.8 * 2500 / 2510)


def test_demonstrations_reach_their_targets_within_the_limit_and_leave_self_play():
    terms = {"method": "efd-paper", "demonstrations": 4, "self_play": 100}
    model = EfD("frogger2x", "oracle", seed=0, **terms).learn(episodes=100)
    log, shown = model.ledger.log, [request for request in model.requests if request["actions"]]
    demonstrations = log.episodes()
    assert len(shown) == len(demonstrations) == model.n_demonstrations == 4
    assert model.n_queries == sum(request["actions"] for request in shown)
    assert model.num_timesteps == model.head.count
    assert min(np.diff([answers[0].step for answers in demonstrations])) >= 100
    for request, answers in zip(shown, demonstrations, strict=True):
        last = log.packer.unpack(answers[-1].outcome.packed_obs)
        for key, obs in (("start", answers[0].obs), ("target", last)):
            assert (obs[:18].argmax(), obs[18:31].argmax()) == request[key]
    copied = [(model.head.policy.weights @ [*a.obs, 1]).argmax() == a.action for a in log.answers]
    assert np.mean(copied) > 0.8


@pytest.mark.parametrize("target", [(0, 1), (9, 4)])
def test_unreachable_and_empty_queries_cost_nothing(target):
    model = EfD("frogger1x", "oracle", method="efd-paper", seed=0)
    here, x = model.world.snapshot(), model.game.x
    model.rollout._visits = [Visit((*cell, *here[2:]), x, 0) for cell in ((9, 4), target)]
    model.rollout._connect("leverage")
    assert (model.n_queries, model.n_demonstrations) == (0, 0)
    assert (model.world.snapshot(), model.game.x) == (here, pytest.approx(x))


def test_a_noisy_oracle_takes_longer_ways():
    clean, noisy = (
        EfD("gridworld", Teacher("oracle", noise=noise), method="efd-paper", seed=0).learn(6000)
        for noise in (0, 0.6)
    )
    assert noisy.n_queries > clean.n_queries > 7


def test_lfd_seeds_its_weights_once():
    whole, parts = (EfD("frogger1x", "oracle", method="lfd", seed=0) for _ in range(2))
    whole.learn(200)
    while parts.num_timesteps < 200:
        parts.learn(1)
    assert [len(episode) >= 9 for episode in whole.ledger.log.episodes()] == [True] * 5
    np.testing.assert_array_equal(whole.head.weights, parts.head.weights)


def test_figure_2():
    world, maps = random_walk_maps(seed=0)
    ordinary = ~world.isolated & ~world.slippery
    leverage, discrepancy = maps["leverage"], maps["discrepancy"]
    assert np.nanmedian(leverage[world.isolated]) > 3 * np.nanmedian(leverage[ordinary])
    assert np.nanmedian(discrepancy[world.slippery]) > 2 > np.nanmedian(discrepancy[ordinary])
