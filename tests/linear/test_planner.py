"""The default learner's maths, against NumPy and SciPy."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import stats

from active_il.linear.head import Transition
from active_il.linear.methods import METHODS, settings_for
from active_il.linear.planner import Planner
from active_il.linear.planning import credible_reward
from active_il.linear.policies import LeastSquaresPolicy


def planner(size, **settings):
    return Planner(3, size, METHODS["efd"], settings_for("efd", None, settings), mapped=False)


def transitions(rng, states, count):
    """A deterministic task with masks, so that its transitions repeat."""
    n = len(states)
    leads, pays, masks = (
        rng.integers(n, size=(n, 3)),
        rng.integers(-4, 5, (n, 3)),
        rng.random((n, 3)) < 0.6,
    )
    masks[:, 0] = True
    for s, a in zip(rng.integers(n, size=count), rng.integers(3, size=count), strict=True):
        to = leads[s, a]
        yield Transition(states[s], a, float(pays[s, a]), to == 0, states[to], masks[to])


@given(st.integers(0, 999), st.booleans(), st.sampled_from([7, 1000]))
def test_a_sweep_is_a_ridge_regression_on_optimistic_targets(seed, one_hot, history):
    rng = np.random.default_rng(seed)
    states = np.eye(6) if one_hot else rng.integers(-2, 3, (9, 6)) * (rng.random((9, 6)) < 0.6) / 4
    states = np.unique(states, axis=0)
    head, steps = planner(6, optimism=0.1, history=history), list(transitions(rng, states, 80))
    for step in steps:
        head.update(step)
    facts, indices, entries, _ = (part[: len(head._slots)] for part in head.table)
    grams = np.tile(0.03 * np.eye(6), (3, 1, 1))
    if history == 7:  # it has forgotten some, and the inverses must have too
        assert len(facts) <= 7
        for row, at, values in zip(facts, indices[:, 0], entries[:, 0], strict=True):
            x = np.bincount(at, values, 6)
            grams[int(row[1])] += row[3] * np.outer(x, x)
        np.testing.assert_allclose(head.inverses, np.linalg.inv(grams), atol=1e-6)
        return
    for step in steps:
        grams[step.action] += np.outer(step.x, step.x)
    for _ in range(6):  # until every stored leverage is up to date
        head.sweep()
    before, inverses = head.values.copy(), np.linalg.inv(grams)
    bonus, sums = 0.1 * 0.03 * max(abs(step.reward) for step in steps), 0.03 * before
    within, ends = ([0] + [s.reward for s in steps if s.terminated == end] for end in (False, True))
    bounds = min(min(within) / 0.03, *ends), max((max(within) + bonus) / 0.03, *ends)
    for x, action, reward, terminated, next_x, mask, _ in steps:
        h = inverses @ next_x @ next_x
        best = np.clip((before @ next_x + bonus * h / (1 + h))[mask].max(), *bounds)
        sums[action] += x * (reward + 0.97 * (not terminated) * best)
    head.sweep()
    np.testing.assert_allclose(head.values, np.einsum("aij,aj->ai", inverses, sums), atol=1e-3)


def test_with_one_hot_features_it_is_value_iteration():
    steps = list(transitions(np.random.default_rng(1), np.eye(6), 400))
    head, q = planner(6, optimism=0, gamma=0.8), np.zeros((3, 6))
    for step in steps:
        head.update(step)
    for x, action, reward, terminated, next_x, mask, _ in steps * 20:
        q[action, x.argmax()] = reward + 0.8 * (not terminated) * (q @ next_x)[mask].max()
    np.testing.assert_allclose(head.values, q, atol=1e-4)
    assert head.guidance < 1e-4  # an exact Q has outgrown any teacher


@given(st.lists(st.floats(-12, 10), min_size=2, max_size=20), st.floats(-20, 20))
def test_a_noisy_reward_is_the_usual_one_within_two_standard_errors(rewards, usual):
    mean, slack = np.mean(rewards), 2 * stats.sem(rewards)
    found = credible_reward(float(len(rewards)), sum(rewards), np.square(rewards).sum(), usual)
    assert found == pytest.approx(np.clip(usual, mean - slack, mean + slack), abs=1e-5)


@given(st.integers(0, 999))
def test_the_demonstration_policy_is_ridge_regression_at_any_scale(seed):
    rng = np.random.default_rng(seed)
    rows, actions = rng.integers(-1, 2, (30, 5)).astype(float), rng.integers(3, size=30)
    expected = np.linalg.solve(rows.T @ rows + 3 * np.eye(5), rows.T @ np.eye(3)[actions])
    scales, policy = 10.0 ** rng.integers(-4, 5, 5), LeastSquaresPolicy(3, 5, ridge=3)
    for x, action in zip(rows * scales, actions, strict=True):
        policy.add(x, action)
    np.testing.assert_allclose(policy.weights * scales, expected.T, atol=1e-6)
