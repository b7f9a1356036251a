"""The default update against NumPy: n-step targets, advantage learning, options, masks, answers."""

import numpy as np
import pytest
import torch

from active_il import QueryDQN, Teacher
from tests.toys import Masked

GAMMA, GAP, WEIGHT, TEMPERATURE, N_STEPS, LENGTH = 0.9, 0.6, 20.0, 0.1, 3, 7
COSTS, PAY = (0.3, 0.1), 2.0


def allowed(time):
    return np.arange(3) != time % 3


def huber_slope(error):
    return np.clip(error, -1, 1)


@pytest.mark.parametrize("weights", [(1, 1), (0, 1), (0, 0)])
def test_one_update_of_a_linear_network(weights, monkeypatch):
    env = Masked()
    env.pay = PAY
    teachers = [
        Teacher(lambda obs: (int(obs[0]) + 1) % 3, COSTS[0], name="next"),
        Teacher(lambda obs: (int(obs[0]) + 2) % 3, COSTS[1], name="last"),
    ]
    plain = {"net_arch": [], "dueling": False, "optimizer_class": torch.optim.SGD}
    settings = {"gamma": GAMMA, "learning_rate": 1.0, "max_grad_norm": np.inf, "query_rate": 0.5}
    model = QueryDQN(
        "MlpPolicy",
        env,
        teachers=teachers,
        policy_kwargs=plain,
        learning_starts=99,
        seed=0,
        **settings,
    )
    with pytest.warns(UserWarning, match="too few"):
        model.learn(4 * LENGTH)
    rng = np.random.default_rng(0)
    for network in (model.q_net, model.q_net_target):
        for weight in network.parameters():
            weight.data = torch.tensor(rng.normal(0, 0.2, weight.shape), dtype=torch.float32)
    (w, b, option_w, option_b), (target_w, target_b, _, _) = (
        [weight.detach().numpy().astype(float).ravel() for weight in network.parameters()]
        for network in (model.q_net, model.q_net_target)
    )
    steps, answers = np.arange(4 * LENGTH), model.ledger.log.answers
    asked = {a.step: ["next", "last"].index(a.teacher) for a in answers}
    assert set(asked.values()) == {0, 1}
    drawn = np.arange(32) % len(answers)
    monkeypatch.setattr(model, "_calibrate", lambda: None)
    monkeypatch.setattr(model, "_answer_weights", lambda: np.array(weights, float))
    monkeypatch.setattr(model.replay, "draw", lambda *_: model.replay.get(steps))
    monkeypatch.setattr(model.answers, "sample", lambda *_: model.answers.get(drawn))
    model.train(1, len(steps))

    # The slope of the loss at the three actions and the two options, with the time as the input.
    slopes, times = [], []
    for step, action in enumerate(env.taken):
        time, slope = step % LENGTH, np.zeros(5)
        q, span = w * time + b, min(N_STEPS, LENGTH - time)
        target = sum(GAMMA**i for i in range(span))  # in multiples of the largest reward
        if (after := time + span) < LENGTH:
            target += GAMMA**span * (target_w * after + target_b)[allowed(after)].max()
        behind = q[allowed(time)].max() - q[action]
        slope[action] = huber_slope(q[action] - (target - GAP * behind))
        if (k := asked.get(step)) is not None:
            option = option_w[k] * time + option_b[k] + q.max()
            slope[3 + k] = huber_slope(option - (q[action] - COSTS[k] / PAY))
        slopes.append(slope / len(steps))
        times.append(time)
    for answer in (answers[i] for i in drawn):
        time = answer.step % LENGTH
        odds = np.exp((w * time + b) / TEMPERATURE) * allowed(time)
        slope = (odds / odds.sum() - np.eye(3)[answer.action]) / TEMPERATURE
        slopes.append(np.append(slope, [0, 0]) * WEIGHT * weights[asked[answer.step]] / len(drawn))
        times.append(time)
    slopes = np.array(slopes) / (1 + WEIGHT * any(weights))
    by_time, by_one = np.array(times) @ slopes, slopes.sum(axis=0)
    expected = w - by_time[:3], b - by_one[:3], option_w - by_time[3:], option_b - by_one[3:]
    for weight, value in zip(model.q_net.parameters(), expected, strict=True):
        np.testing.assert_allclose(weight.detach().ravel(), value, rtol=1e-4, atol=1e-5)
