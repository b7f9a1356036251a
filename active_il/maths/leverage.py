"""Leverage: how far a row lies from the rows seen so far (Subramanian et al., Eq. 3 and 4).

The kernels are compiled, so that the linear learner's loop can call them, and they skip zero
features. `inverse` is (ridge * I + X'X)^-1, symmetric and in float64.
"""

import numpy as np

from active_il.maths.jit import jit


@jit
def project(inverse: np.ndarray, x: np.ndarray, out: np.ndarray) -> float:
    """Write inverse @ x to `out` and return h = x @ inverse @ x.

    h is the leverage of a row that is in the data. A new row would have h / (1 + h).
    """
    out[:] = 0.0
    for i in range(len(x)):
        if x[i] != 0.0:
            for j in range(len(x)):
                out[j] += x[i] * inverse[i, j]
    h = 0.0
    for i in range(len(x)):
        h += x[i] * out[i]
    return max(h, 0.0)


@jit
def add_row(inverse: np.ndarray, x: np.ndarray, out: np.ndarray) -> float:
    """Sherman-Morrison (Eq. 4), in place. `out` and the result are `project`'s from before."""
    h = project(inverse, x, out)
    shrink = 1.0 / (1.0 + h)
    for i in range(len(x)):
        if out[i] != 0.0:
            for j in range(len(x)):
                # Multiplied in this order, the inverse stays exactly symmetric.
                inverse[i, j] -= out[i] * out[j] * shrink
    return h


@jit
def leverages(inverse: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """`project`'s h for each row."""
    out = np.empty(len(inverse))
    result = np.empty(len(rows))
    for i in range(len(rows)):
        result[i] = project(inverse, rows[i], out)
    return result


@jit
def gram_inverse(rows: np.ndarray, ridge: float) -> np.ndarray:
    """The inverse for a matrix of rows. Not by LAPACK, whose threads spin on long afterwards."""
    inverse, out = np.eye(rows.shape[1]) / ridge, np.empty(rows.shape[1])
    for row in rows:
        add_row(inverse, row, out)
    return inverse


def unit_rows(rows: np.ndarray) -> np.ndarray:
    """Rows of length 1, so that a ridge means the same for any network. Rows of zeros stay."""
    return rows / np.maximum(np.linalg.norm(rows, axis=1, keepdims=True), 1e-12)
