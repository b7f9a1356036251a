"""The compiled steps of optimistic least-squares value iteration (Jin et al., 2020).

A table holds each distinct transition once, as four arrays with a row for each:

- `facts`, whose columns are named below;
- `indices` and `entries`, the features that are not 0, of the state and of the next one;
- `ahead`, the leverage of each action in the next state, or -1 where it is masked.
"""

import numpy as np

from active_il.linear import kernels
from active_il.maths.jit import jit
from active_il.maths.leverage import project

Table = tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray]

# The columns of `facts`. TOTAL and SQUARES sum the rewards, and USED is followed by NEXT_USED.
KEY, ACTION, DISCOUNT, COUNT, TOTAL, SQUARES, USED, NEXT_USED, COLUMNS = range(9)
# What is known of all rewards: their range within episodes and at their ends, their sum and count.
LOW, HIGH, END_LOW, END_HIGH, SUM, STEPS, SUMMARIES = range(7)
STANDARD_ERRORS = 2.0


@jit
def identify(row: np.ndarray, mixer: np.ndarray, size: int) -> tuple[float, int]:
    """A key that equal transitions share, and the most features that either state uses."""
    key, used, next_used = 0.0, 0, 0
    for i in range(len(row)):
        key += row[i] * mixer[i]
    for i in range(kernels.X, kernels.X + size):
        used += row[i] != 0.0
        next_used += row[i + size] != 0.0
    return key, max(used, next_used)


@jit
def store(
    table: Table, slot: int, key: float, row: np.ndarray, size: int, seen: np.ndarray
) -> None:
    """Count a row of the history in its slot of the table, and its reward in `seen`."""
    facts, indices, entries, ahead = table
    own, reward = facts[slot], float(row[kernels.REWARD])
    if not own[COUNT]:
        own[KEY], own[ACTION], own[DISCOUNT] = key, row[kernels.ACTION], row[kernels.DISCOUNT]
        for side in range(2):
            used, x = 0, row[kernels.X + side * size :]
            for i in range(size):
                if x[i] != 0.0:
                    indices[slot, side, used], entries[slot, side, used] = i, x[i]
                    used += 1
            own[USED + side] = used
        for action in range(ahead.shape[1]):
            ahead[slot, action] = row[kernels.X + 2 * size + action] - 1.0
    own[COUNT] += 1
    own[TOTAL] += reward
    own[SQUARES] += reward * reward
    low = LOW if own[DISCOUNT] else END_LOW
    seen[low], seen[low + 1] = min(seen[low], reward), max(seen[low + 1], reward)
    seen[SUM] += reward
    seen[STEPS] += 1


@jit
def credible_reward(count: float, total: float, squares: float, usual: float) -> float:
    """A transition's mean reward, moved towards the usual one as far as its noise allows.

    Otherwise a loop of two lucky transitions looks better than any way to a goal.
    """
    mean = total / count
    if count < 2:
        return mean
    slack = STANDARD_ERRORS * np.sqrt(max(squares / count - mean * mean, 0.0) / (count - 1))
    return min(max(usual, mean - slack), mean + slack)


@jit
def limits(seen: np.ndarray, optimism: float, gamma: float) -> tuple[float, float, float]:
    """The bonus at a leverage of 1, and the least and the most that a state can be worth.

    An endless run of bonuses is worth `optimism` times the largest reward. If it were worth more
    than a goal, the student would put off reaching that.
    """
    largest = max(-seen[LOW], seen[HIGH], -seen[END_LOW], seen[END_HIGH])
    horizon = 1.0 / (1.0 - gamma) if gamma < 1.0 else seen[STEPS] + 1.0
    bonus = optimism * (largest if largest else 1.0) / horizon
    low, high = seen[LOW] * horizon, (seen[HIGH] + bonus) * horizon
    return bonus, min(low, seen[END_LOW]), max(high, seen[END_HIGH])


@jit
def refresh(table: Table, inverses: np.ndarray, first: int, stop: int, stride: int) -> None:
    """Bring these rows of `ahead` up to date."""
    facts, indices, entries, ahead = table
    for t in range(first, stop, stride):
        used = int(facts[t, NEXT_USED])
        h = kernels.sparse_leverages(inverses, indices[t, 1, :used], entries[t, 1, :used])
        for action in range(len(h)):
            if ahead[t, action] >= 0.0:
                ahead[t, action] = h[action]


@jit
def errors(
    table: Table,
    first: int,
    stop: int,
    values: np.ndarray,
    seen: np.ndarray,
    optimism: float,
    gamma: float,
) -> tuple[np.ndarray, np.ndarray]:
    """The optimistic TD errors of these rows, and their Q-values."""
    facts, indices, entries, ahead = table
    bonus, low, high = limits(seen, optimism, gamma)
    out, own, usual = np.empty(stop - first), np.empty(stop - first), seen[SUM] / seen[STEPS]
    for t in range(first, stop):
        best, q, taken = low, 0.0, int(facts[t, ACTION])
        for action in range(len(values)):
            if ahead[t, action] >= 0.0:
                value = bonus * ahead[t, action]
                for k in range(int(facts[t, NEXT_USED])):
                    value += values[action, indices[t, 1, k]] * entries[t, 1, k]
                best = max(best, value)
        for k in range(int(facts[t, USED])):
            q += values[taken, indices[t, 0, k]] * entries[t, 0, k]
        reward = credible_reward(facts[t, COUNT], facts[t, TOTAL], facts[t, SQUARES], usual)
        out[t - first], own[t - first] = reward + facts[t, DISCOUNT] * min(best, high) - q, q
    return out, own


@jit
def absorb(
    table: Table,
    slot: int,
    values: np.ndarray,
    inverses: np.ndarray,
    projected: np.ndarray,
    leverage: float,
    seen: np.ndarray,
    optimism: float,
    gamma: float,
) -> None:
    """One step of recursive least squares on the newest transition."""
    refresh(table, inverses, slot, slot + 1, 1)
    error = errors(table, slot, slot + 1, values, seen, optimism, gamma)[0][0]
    kernels.move(values[int(table[0][slot, ACTION])], projected, error * (1.0 - leverage))


@jit
def sweep(
    table: Table,
    length: int,
    values: np.ndarray,
    inverses: np.ndarray,
    seen: np.ndarray,
    optimism: float,
    gamma: float,
) -> tuple[float, float]:
    """Refit Q to every transition's target: weights += inverse @ sum of features * TD error.

    Returns the mean sizes of the TD errors and of the Q-values, from before.
    """
    facts, indices, entries, _ = table
    error, q = errors(table, 0, length, values, seen, optimism, gamma)
    sums, step = np.zeros_like(values), np.empty(values.shape[1])
    steps = errors_size = values_size = 0.0
    for t in range(length):
        count, action = facts[t, COUNT], int(facts[t, ACTION])
        for k in range(int(facts[t, USED])):
            sums[action, indices[t, 0, k]] += count * error[t] * entries[t, 0, k]
        steps += count
        errors_size += count * abs(error[t])
        values_size += count * abs(q[t])
    for action in range(len(values)):
        if indices.shape[2] == 1:  # one-hot features, whose inverse is diagonal
            for i in range(len(step)):
                step[i] = inverses[action, i, i] * sums[action, i]
        else:
            project(inverses[action], sums[action], step)
        kernels.move(values[action], step, 1.0)
    return errors_size / steps, values_size / steps


@jit
def choose(
    values: np.ndarray,
    demonstrated: np.ndarray,
    inverses: np.ndarray,
    x: np.ndarray,
    mask: np.ndarray,
    seen: np.ndarray,
    numbers: tuple[float, float, float, float, float, float],
) -> int:
    """Epsilon-greedy on Q, the demonstration policy and the bonus. It explores by Eq. 7."""
    guidance, optimism, gamma, temperature, epsilon, draw = numbers
    h, chances = kernels.new_row_leverages(inverses, x), kernels.linear(demonstrated, x)
    scores, bonus = kernels.linear(values, x), limits(seen, optimism, gamma)[0]
    for a in range(len(scores)):
        scores[a] = scores[a] + guidance * chances[a] + bonus * h[a] if mask[a] else -np.inf
    if draw >= epsilon:
        return kernels.sample_best(scores, epsilon, draw)
    weights = kernels.softmax(scores / temperature)
    for a in range(len(scores)):
        weights[a] *= min(max(chances[a], 0.0), 1.0) + h[a] + kernels.TINY
    return kernels.sample(weights, draw / epsilon)


@jit
def is_in_doubt(
    values: np.ndarray,
    demonstrated: np.ndarray,
    x: np.ndarray,
    mask: np.ndarray,
    guidance: float,
    threshold: float,
) -> bool:
    """Whether the demonstration policy is far from sure of the action that the student prefers."""
    chances = kernels.linear(demonstrated, x)
    preferred = kernels.masked(kernels.linear(values, x) + guidance * chances, mask).argmax()
    return max(1.0 - chances[preferred], 0.0) >= threshold
