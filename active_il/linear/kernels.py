"""The compiled steps of Algorithm 1. Each action has its own block of weights and its own inverse,
since the Gram matrix is block-diagonal."""

import numpy as np

from active_il.maths.discrepancy import slide, studentized
from active_il.maths.jit import jit
from active_il.maths.leverage import add_row

# What is done on an exploring step.
UNIFORM, BOLTZMANN, BY_LEVERAGE, MIXTURE, BY_TD_ERROR = range(5)
# The rows of `tables`: Q, and the Q-function of |TD error|.
VALUES, ERRORS = range(2)
# The columns of `history`. From X on come the features, the next features and the next mask.
ACTION, REWARD, DISCOUNT, ROW, COLUMN, X = range(6)
TINY = 1e-300  # keeps a sum of weights above 0
_GOLDEN = (5**0.5 - 1) / 2


@jit
def linear(weights: np.ndarray, x: np.ndarray) -> np.ndarray:
    out = np.zeros(len(weights))
    for i in range(len(x)):
        if x[i] != 0.0:
            for action in range(len(out)):
                out[action] += weights[action, i] * x[i]
    return out


@jit
def masked(values: np.ndarray, mask: np.ndarray) -> np.ndarray:
    for action in range(len(values)):
        if not mask[action]:
            values[action] = -np.inf
    return values


@jit
def softmax(values: np.ndarray) -> np.ndarray:
    weights = np.exp(values - values.max())
    return weights / weights.sum()


@jit
def sparse_leverages(inverses: np.ndarray, indices: np.ndarray, values: np.ndarray) -> np.ndarray:
    """The leverage that a state would have as a new row of each action: from 0 to 1."""
    out = np.empty(len(inverses))
    for action, inverse in enumerate(inverses):
        h = 0.0
        for i in range(len(indices)):
            row, below = inverse[indices[i]], 0.0
            for j in range(i):
                below += row[indices[j]] * values[j]
            h += values[i] * (2.0 * below + row[indices[i]] * values[i])
        out[action] = max(h, 0.0) / (1.0 + max(h, 0.0))
    return out


@jit
def new_row_leverages(inverses: np.ndarray, x: np.ndarray) -> np.ndarray:
    indices = np.flatnonzero(x).astype(np.uint32)
    return sparse_leverages(inverses, indices, x[indices])


@jit
def exploration_policy(
    kind: int,
    tables: np.ndarray,
    demonstrated: np.ndarray,
    inverses: np.ndarray,
    x: np.ndarray,
    mask: np.ndarray,
    temperature: float,
) -> np.ndarray:
    """Each action's weight on an exploring step."""
    if kind == UNIFORM:
        return mask * 1.0
    if kind == BY_LEVERAGE:
        return (new_row_leverages(inverses, x) + TINY) * mask
    values = linear(tables[ERRORS if kind == BY_TD_ERROR else VALUES], x)
    boltzmann = softmax(masked(values, mask) / temperature)
    if kind != MIXTURE:
        return boltzmann
    # Eq. 7, as the paper words it: a choice between two policies, each weighted by the softmax.
    shown = (softmax(linear(demonstrated, x)) + TINY) * boltzmann
    novel = (new_row_leverages(inverses, x) + TINY) * boltzmann
    return shown / shown.sum() + novel / novel.sum()


@jit
def sample(weights: np.ndarray, draw: float) -> int:
    """The action at a uniform `draw`, with chances in proportion to `weights`."""
    totals = weights.cumsum()
    return int(min(np.searchsorted(totals, draw * totals[-1], side="right"), totals.argmax()))


@jit
def sample_best(values: np.ndarray, epsilon: float, draw: float) -> int:
    """A greedy step. What is left of the draw that passed `epsilon` breaks ties."""
    return sample((values == values.max()) * 1.0, (draw - epsilon) / (1.0 - epsilon))


@jit
def choose(
    kind: int,
    tables: np.ndarray,
    demonstrated: np.ndarray,
    inverses: np.ndarray,
    x: np.ndarray,
    mask: np.ndarray,
    temperature: float,
    epsilon: float,
    draw: float,
) -> int:
    """Epsilon-greedy. One uniform `draw` decides it all."""
    if draw >= epsilon:
        return sample_best(masked(linear(tables[VALUES], x), mask), epsilon, draw)
    weights = exploration_policy(kind, tables, demonstrated, inverses, x, mask, temperature)
    return sample(weights, draw / epsilon)


@jit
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
    best = masked(linear(weights, next_x), next_mask).max() if discount else 0.0
    return reward + discount * best - linear(weights[action : action + 1], x)[0]


@jit
def stored_error(tables: np.ndarray, row: np.ndarray, table: int, reward: float) -> float:
    """The TD error of a row of the history, with `reward` in place of its own."""
    size = tables.shape[2]
    x, next_x, next_mask = row[X : X + size], row[X + size : X + 2 * size], row[X + 2 * size :]
    return td_error(tables[table], x, int(row[ACTION]), reward, row[DISCOUNT], next_x, next_mask)


@jit
def move(weights: np.ndarray, direction: np.ndarray, length: float) -> None:
    for i in range(len(weights)):
        weights[i] += length * direction[i]


@jit
def descend(
    kind: int,
    tables: np.ndarray,
    history: np.ndarray,
    count: int,
    error: float,
    rate: float,
    replays: int,
) -> None:
    """Eq. 2 on transition number `count`, whose TD error is given, then on earlier ones."""
    size, row = tables.shape[2], history[count % len(history)]
    action, x = int(row[ACTION]), row[X : X + size]
    move(tables[VALUES, action], x, rate * error)
    if kind == BY_TD_ERROR:
        move(tables[ERRORS, action], x, rate * stored_error(tables, row, ERRORS, abs(error)))
    for i in range(replays):
        # Steps of the golden ratio cover the history evenly, with no generator to keep.
        old = history[int((count * replays + i) * _GOLDEN % 1.0 * min(count + 1, len(history)))]
        step = rate * stored_error(tables, old, VALUES, old[REWARD])
        move(tables[VALUES, int(old[ACTION])], old[X : X + size], step)


@jit
def observe(
    tables: np.ndarray,
    inverses: np.ndarray,
    window: np.ndarray,
    row: np.ndarray,
    facts: tuple[float, float, float, float, float],
    x: np.ndarray,
    next_x: np.ndarray,
    next_mask: np.ndarray,
    projected: np.ndarray,
) -> tuple[float, float, float]:
    """Write a transition to a `row` of the history, and add it to its action's inverse.

    Returns its TD error, leverage and discrepancy. `projected` gets the earlier inverse @ x.
    """
    size = len(x)
    for i in range(X):
        row[i] = facts[i]
    for i in range(size):
        row[X + i], row[X + size + i] = x[i], next_x[i]
    for i in range(len(next_mask)):
        row[X + 2 * size + i] = next_mask[i]
    error = stored_error(tables, row, VALUES, row[REWARD])
    if not inverses.size:
        return error, 0.0, 0.0
    h = add_row(inverses[int(row[ACTION])], x, projected)
    squares, n = slide(window, error)
    return error, h / (1.0 + h), studentized(error, h / (1.0 + h), squares, n, tables[VALUES].size)


@jit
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
