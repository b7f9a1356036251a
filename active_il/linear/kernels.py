"""The compiled steps of Algorithm 1. Each action has its own block of weights and its own inverse,
since the Gram matrix is block-diagonal."""

import numpy as np
from numba import njit

from active_il.maths.discrepancy import slide, studentized
from active_il.maths.leverage import add_row, leverages, project

# What is done on an exploring step.
UNIFORM, BOLTZMANN, BY_LEVERAGE, MIXTURE, BY_TD_ERROR = range(5)
# The rows of `tables`: Q, the logistic demonstration policy, the Q-function of |TD error|, and
# the least-squares fit of the rewards.
VALUES, DEMONSTRATED, ERRORS, REWARDS = range(4)
# The columns of `history`. From X on come the features, the next features and the next mask.
ACTION, REWARD, DISCOUNT, ROW, COLUMN, X = range(6)
_GOLDEN = (5**0.5 - 1) / 2


@njit(cache=True)
def linear(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = np.zeros(len(weights))
    for i in range(len(x)):
        if x[i] != 0.0:
            for action in range(len(out)):
                out[action] += weights[action, i] * x[i]
    return out


@njit(cache=True)
def _masked(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    for action in range(len(values)):
        if not mask[action]:
            values[action] = -np.inf
    return values


@njit(cache=True)
def softmax(values: np.ndarray) -> np.ndarray:
    weights = np.exp(values - values.max())
    return weights / weights.sum()


@njit(cache=True)
def new_row_leverages(inverses: np.ndarray, x: np.ndarray) -> np.ndarray:
    """The leverage that this state would have with each action: from 0 to 1."""
    h = np.array([leverages(inverse, x[None])[0] for inverse in inverses])
    return h / (1.0 + h)


@njit(cache=True)
def exploration_policy(
    kind: int,
    tables: np.ndarray,
    inverses: np.ndarray,
    x: np.ndarray,
    mask: np.ndarray,
    temperature: float,
) -> np.ndarray:
    """Each action's weight on an exploring step. MIXTURE is Eq. 7."""
    if kind == UNIFORM:
        return mask * 1.0
    if kind == BY_LEVERAGE:
        return (new_row_leverages(inverses, x) + 1e-300) * mask
    values = linear(tables[ERRORS if kind == BY_TD_ERROR else VALUES], x)
    boltzmann = softmax(_masked(values, mask) / temperature)
    if kind != MIXTURE:
        return boltzmann
    demonstrated = softmax(linear(tables[DEMONSTRATED], x))
    return (demonstrated + new_row_leverages(inverses, x) + 1e-300) * boltzmann


@njit(cache=True)
def choose(
    kind: int,
    tables: np.ndarray,
    inverses: np.ndarray,
    x: np.ndarray,
    mask: np.ndarray,
    temperature: float,
    epsilon: float,
    draw: float,
) -> int:
    """Epsilon-greedy, with ties broken at random. One uniform `draw` decides it all."""
    if draw < epsilon:
        weights, draw = (
            exploration_policy(kind, tables, inverses, x, mask, temperature),
            draw / epsilon,
        )
    else:
        values = _masked(linear(tables[VALUES], x), mask)
        weights, draw = (values == values.max()) * 1.0, (draw - epsilon) / (1.0 - epsilon)
    totals = weights.cumsum()
    return int(min(np.searchsorted(totals, draw * totals[-1], side="right"), totals.argmax()))


@njit(cache=True)
def td_error(
    weights: np.ndarray,
    x: np.ndarray,
    action: int,
    reward: float,
    discount: float,
    next_x: np.ndarray,
    next_mask: np.ndarray,
) -> float:
    """Eq. 2. `discount` is 0 after termination."""
    best = _masked(linear(weights, next_x), next_mask).max() if discount else 0.0
    return reward + discount * best - linear(weights[action : action + 1], x)[0]


@njit(cache=True)
def stored_error(tables: np.ndarray, row: np.ndarray, table: int, reward: float) -> float:
    """The TD error of a row of the history, with `reward` in place of its own."""
    size = tables.shape[2]
    x, next_x, next_mask = row[X : X + size], row[X + size : X + 2 * size], row[X + 2 * size :]
    return td_error(tables[table], x, int(row[ACTION]), reward, row[DISCOUNT], next_x, next_mask)


@njit(cache=True)
def _move(weights: np.ndarray, direction: np.ndarray, length: float) -> None:
    for i in range(len(weights)):
        weights[i] += length * direction[i]


@njit(cache=True)
def _descend(
    tables: np.ndarray,
    row: np.ndarray,
    projected: np.ndarray,
    h: float,
    rate: float,
    gain: float,
) -> None:
    """One step on the TD error: Eq. 2, or with a `gain` along `projected`, which is inverse @ x.

    That step is long in directions that the data has hardly covered, and never overshoots. It
    uses the fitted reward, which has the same fixed point as the real one but not its noise.
    """
    action, x = int(row[ACTION]), row[X : X + len(projected)]
    if gain:
        reward = linear(tables[REWARDS, action : action + 1], x)[0]
        error = stored_error(tables, row, VALUES, reward)
        _move(tables[VALUES, action], projected, error * gain / (1.0 + gain * h))
    else:
        _move(tables[VALUES, action], x, rate * stored_error(tables, row, VALUES, row[REWARD]))


@njit(cache=True)
def update(
    kind: int,
    tables: np.ndarray,
    inverses: np.ndarray,
    window: np.ndarray,
    history: np.ndarray,
    count: int,
    facts: tuple[float, float, float, float, float],
    x: np.ndarray,
    next_x: np.ndarray,
    next_mask: np.ndarray,
    rate: float,
    gain: float,
    replays: int,
) -> tuple[float, float, float]:
    """Store transition number `count` and learn from it, then from `replays` earlier ones.

    Returns its TD error, leverage and discrepancy.
    """
    size, row = len(x), history[count % len(history)]
    for i in range(X):
        row[i] = facts[i]
    for i in range(size):
        row[X + i], row[X + size + i] = x[i], next_x[i]
    for i in range(len(next_mask)):
        row[X + 2 * size + i] = next_mask[i]
    action, error = int(row[ACTION]), stored_error(tables, row, VALUES, row[REWARD])
    projected, h, discrepancy = np.empty(size), 0.0, 0.0
    if inverses.size:
        h = add_row(inverses[action], x, projected)
        squares, n = slide(window, error)
        discrepancy = studentized(error, h / (1.0 + h), squares, n, tables[VALUES].size)
        residual = row[REWARD] - linear(tables[REWARDS, action : action + 1], x)[0]
        _move(tables[REWARDS, action], projected, residual / (1.0 + h))  # recursive least squares
    _descend(tables, row, projected, h, rate, gain)
    if kind == BY_TD_ERROR:
        _move(tables[ERRORS, action], x, rate * stored_error(tables, row, ERRORS, abs(error)))
    for i in range(replays):
        # Steps of the golden ratio cover the history evenly, with no generator to keep.
        old = history[int((count * replays + i) * _GOLDEN % 1.0 * min(count + 1, len(history)))]
        h_old = project(inverses[int(old[ACTION])], old[X : X + size], projected) if gain else 0.0
        _descend(tables, old, projected, h_old, rate, gain)
    return error, h / (1.0 + h), discrepancy


@njit(cache=True)
def fit_logistic(
    weights: np.ndarray, rows: np.ndarray, actions: np.ndarray, order: np.ndarray, rate: float
) -> None:
    """Multinomial logistic regression by stochastic gradient descent, over the rows in `order`."""
    for i in order:
        gradient = softmax(linear(weights, rows[i]))
        gradient[actions[i]] -= 1.0
        for j in range(rows.shape[1]):
            if rows[i, j] != 0.0:
                for action in range(len(weights)):
                    weights[action, j] -= rate * gradient[action] * rows[i, j]
