"""What is learned of teachers from their answers and from returns, on arrays alone."""

import numpy as np
import pytest

from active_il.imitation.returns import Episode
from active_il.imitation.skill import RIDGE, Skill, answer_vectors
from active_il.imitation.weights import TeacherSettings, TeacherWeights

TEACHERS = {
    "good": lambda state, rng: int(state[0] > state[1]),
    "random": lambda state, rng: rng.integers(2),
    "constant": lambda state, rng: 1,
}


def hear(weights, kind, count, seed=0, identity=None):
    rng = np.random.default_rng(seed)
    for state in rng.normal(size=(count, 4)):
        (answer,) = answer_vectors(np.array([TEACHERS[kind](state, rng)]), None, 2)
        weights.heard(identity or kind, state, answer)
    return weights


def taught(kind="good", count=40, seed=0):
    return hear(TeacherWeights(TeacherSettings(), 100), kind, count, seed)


def play(weights, scores, *, length=200, advised=0, spent=1.0):
    """For each episode, whether the student is copied."""
    copies = []
    for score in scores:
        weights.returns.step += length
        copies.append(weights.end_episode(Episode(0, score, length, advised), 1, spent))
    return copies


def test_skill_is_the_correlation_of_ridge_predictions_made_beforehand():
    rng, skill = np.random.default_rng(0), Skill()
    features = rng.normal(size=(30, 5))
    answers = features[:, :2] + rng.normal(size=(30, 2))
    x = np.column_stack([features / np.linalg.norm(features, axis=1, keepdims=True), np.ones(30)])
    predicted = np.array(
        [
            x[i] @ np.linalg.solve(RIDGE * np.eye(6) + x[:i].T @ x[:i], x[:i].T @ answers[:i])
            for i in range(30)
        ]
    )
    for row, answer in zip(features, answers, strict=True):
        skill.add(row, answer)
    centred = [(each - each.mean(axis=0)).ravel() for each in (predicted, answers)]
    assert skill.correlation == pytest.approx(np.corrcoef(centred)[0, 1])


def test_keeping_to_the_masks_is_no_skill():
    rng, skill = np.random.default_rng(0), Skill()
    for masks in np.array([[1, 1, 0, 0], [0, 0, 1, 1]], bool)[rng.integers(2, size=(300, 1))]:
        action = rng.choice(masks[0].nonzero()[0], 1)
        skill.add(masks[0] * 1.0, answer_vectors(action, masks, 4)[0])
    assert abs(skill.correlation) < 0.15


@pytest.mark.parametrize(
    ("kind", "count", "share"), [("good", 60, 1), ("constant", 7, 0), ("random", 60, 0)]
)
def test_only_a_teacher_that_looks_at_the_state_keeps_its_weight(kind, count, share):
    weights = [taught(kind, count, seed).of([kind])[0] for seed in range(20)]
    assert np.mean(weights) == pytest.approx(share, abs=0.15 * (kind == "random"))


def test_a_larger_budget_gives_a_teacher_longer():
    assert hear(TeacherWeights(TeacherSettings(), 10_000), "constant", 30).of(["constant"]) == [1]


def test_a_teacher_may_hold_one_action_through_its_first_turn():
    weights = TeacherWeights(TeacherSettings(), 1000)
    for state in np.random.default_rng(0).normal(size=(100, 4)):
        weights.heard("patient", state, np.array([0.5, -0.5]), apart=False)
    assert weights.of(["patient"]) == [1]


def test_a_teacher_in_doubt_is_dropped_only_beside_a_proven_one():
    weights = taught("constant", 3)
    assert weights.of(["constant", "unheard"]).tolist() == [1, 1]
    assert hear(weights, "good", 40).of(["constant", "good"]).tolist() == [0, 1]


def test_a_teacher_without_skill_is_taken_back_if_the_student_fails_alone():
    weights = taught("constant", 2)
    play(weights, [1, 1, 1, 1], length=10)
    assert hear(weights, "constant", 20).of(["constant"]) == [0]
    play(weights, [0], length=10)
    assert weights.of(["constant"]) == weights.odds(["constant"]) == [1]


LEVEL = [20, 200, 210, 190, 200, 205, 195]


@pytest.mark.parametrize(
    ("scores", "spent", "weight"),
    [(LEVEL, 1, 0), (LEVEL, 0.05, 1), (range(0, 700, 100), 1, 1), ([-200] * 9, 1, 1)],
)
def test_a_trial_starts_when_returns_have_risen_and_levelled_off(scores, spent, weight):
    play(weights := taught(), scores, spent=spent)
    assert weights.of(["good"]) == [weight]
    assert (weights.odds(["good"]) > 0) == [weight]


@pytest.mark.parametrize(("scale", "offset"), [(1, 0), (1000, -7e6)])
@pytest.mark.parametrize(
    ("alone", "weight", "copy_is_ahead"),
    [([0], 1, True), ([160, 170, 300, *[400] * 9], 0, False), ([160] * 8, 1, None)],
)
def test_a_trial_ends_only_if_the_student_is_worse_alone(
    alone, weight, copy_is_ahead, scale, offset
):
    play(weights := taught(), scale * np.array(LEVEL + alone) + offset)
    assert weights.of(["good"]) == [weight]
    assert copy_is_ahead in (None, weights.best.is_ahead)


def test_a_new_answer_ends_a_trial():
    play(weights := taught(), LEVEL)
    assert weights.of(["good"]) == [0]
    assert hear(weights, "good", 1).of(["good"]) == [1]


def test_the_copy_is_ahead_only_while_the_student_is_clearly_worse():
    ahead = []
    for scores in np.random.default_rng(0).normal(100, 10, (20, 100)):
        weights = TeacherWeights(TeacherSettings())
        for score in scores:
            play(weights, [score])
            ahead.append(weights.best.is_ahead)
    assert np.mean(ahead) < 0.1
    assert not any(play(weights, [50] * 10)[2:])
    assert weights.best.is_ahead
    assert play(weights, [120] * 30)[-1]
    assert not weights.best.is_ahead


def test_episodes_that_the_teacher_drove_do_not_count():
    assert not any(play(weights := taught(), LEVEL, advised=100))
    assert weights.returns.scores == []
