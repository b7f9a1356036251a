"""The pacer and the coverage rule, on arrays alone."""

import math
from types import SimpleNamespace

import numpy as np
import pytest

from active_il import AskRule
from active_il.asking.coverage import RIDGE, Coverage
from active_il.asking.pacer import Paced, PacerSettings
from active_il.asking.view import Offer
from active_il.imitation.weights import PRIOR
from active_il.maths.options import NO_TEACHER


class Given(AskRule):
    def score(self, view):
        return view.scores


def pace(scores, budget=10**9, *, prices=(0.0,), odds=None, options=None, priced=True, start=400):
    """Whom the pacer asks, for a row of scores at each step."""
    paced = Paced(SimpleNamespace(rng=np.random.default_rng(0)), PacerSettings(), Given())
    count, asked = len(prices), []
    counts, odds = np.full(count, start), np.array(odds or [math.exp(PRIOR)] * count)
    for row in scores:
        if not (left := budget - counts.sum()) > 0:
            break
        values = np.broadcast_to(options or 0.0, (len(row), count))
        view = SimpleNamespace(scores=row, values=values, option_values=values)
        terms = np.ones(count, bool), np.array(prices), np.full(count, priced), odds
        asked.append(paced.ask(view, Offer(*terms, counts, counts.sum(), left))[0])
        counts = counts + np.bincount(asked[-1][asked[-1] != NO_TEACHER], minlength=count)
    return np.array(asked)


def noise(steps, n_envs=1):
    return np.random.default_rng(1).random((steps, n_envs))


@pytest.mark.parametrize("n_envs", [1, 8])
@pytest.mark.parametrize("drift", [0, 1, -1, None])
def test_the_rate_holds_whether_scores_rise_fall_or_tie(drift, n_envs):
    scores = noise(2000 // n_envs, n_envs)
    scores = 0 * scores if drift is None else scores + drift * np.arange(len(scores))[:, None]
    assert np.mean(pace(scores, start=400) == 0) == pytest.approx(0.1, abs=0.012)


def test_it_asks_where_scores_are_high_and_never_at_minus_infinity():
    scores = noise(1000)
    assert scores[pace(scores) == 0].mean() > 0.88
    assert (pace(np.full((100, 1), -np.inf), start=0) == NO_TEACHER).all()


def test_a_budget_is_spent_ever_more_slowly_and_in_the_end_wholly():
    asked = (pace(noise(4000), 100, start=0) == 0).ravel()
    assert asked[:10].all()
    assert asked[10:1010].sum() == pytest.approx(90 * (1 - math.exp(-1)), abs=4)
    assert asked.sum() == 100


def test_the_teacher_first_drives_one_environment():
    assert (pace(noise(30, 4), 300, start=0) == [0, *[NO_TEACHER] * 3]).all()


def test_a_stated_price_slows_the_questions_and_a_default_one_does_not():
    def rate(price, **terms):
        return np.mean(pace(noise(1000), prices=[price], **terms) == 0)

    assert [rate(0.05), rate(0.2), rate(1.0)] == pytest.approx([0.05, 0.02, 0], abs=0.004)
    assert rate(1.0, start=0) == 0
    assert rate(1.0, priced=False) == rate(0.0)


def test_a_teacher_without_skill_is_asked_less_and_then_not_at_all():
    rates = [np.mean(pace(noise(1000), odds=[odds]) == 0) for odds in (50, 0.5, 0.04)]
    assert rates == pytest.approx([0.1, 0.05, 0], abs=0.004)


@pytest.mark.parametrize(
    ("odds", "prices", "chosen"),
    [([5, 5], [0, 0], 1), ([50, 2], [0, 0], 0), ([5, 5], [0, 2], 0)],
)
def test_the_best_option_is_chosen_unless_outclassed_or_too_expensive(odds, prices, chosen):
    asked = pace(noise(200), prices=prices, odds=odds, options=[-0.2, -0.1])
    assert set(asked.ravel()) == {NO_TEACHER, chosen}


def test_a_teacher_with_a_poor_start_still_gets_the_square_root_of_the_queries():
    asked = pace(noise(3000), 100, prices=[0, 0], odds=[50, 2], start=0)
    assert np.sum(asked == 1) == 10


def test_coverage_is_the_fall_in_the_mean_leverage_of_recent_states():
    rows = np.random.default_rng(0).normal(size=(20, 6))
    unit = rows / np.linalg.norm(rows, axis=1, keepdims=True)

    class Answers(list):
        def get(self, indices):
            return SimpleNamespace(obs=rows[indices])

    answers, rng = Answers(range(3)), np.random.default_rng(0)
    rule = Coverage(SimpleNamespace(rng=rng, answers=answers, look=lambda obs: (None, 7 * obs)))
    rule.score(SimpleNamespace(features=rows[4:12]))
    answers.append(3)

    def mean_leverage(known):
        inverse = np.linalg.inv(RIDGE * np.eye(6) + unit[known].T @ unit[known])
        return np.mean([row @ inverse @ row for row in unit[4:]])

    falls = [mean_leverage([0, 1, 2, 3]) - mean_leverage([0, 1, 2, 3, i]) for i in range(12, 20)]
    np.testing.assert_allclose(rule.score(SimpleNamespace(features=rows[12:])), falls, rtol=1e-3)
