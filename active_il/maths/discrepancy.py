"""Discrepancy: the externally studentized residual (Subramanian et al., Eq. 5)."""

import math

import numpy as np

from active_il.maths.jit import jit


@jit
def studentized(error: float, leverage: float, squares: float, n: int, p: int) -> float:
    """Eq. 5, where `squares` is the sum of all n squared errors, this one included.

    It is 0 until there are more rows than parameters. TD errors are no least-squares residuals,
    so the variance without this row can come out negative: the row is then an outright outlier.
    """
    if n <= p + 1 or error == 0.0 or leverage >= 1.0:
        return 0.0
    variance = (squares - error**2 / (1.0 - leverage)) / (n - p - 1)
    if variance <= 0.0:
        return math.copysign(math.inf, error)
    return error / math.sqrt(variance * (1.0 - leverage))


@jit
def slide(window: np.ndarray, error: float) -> tuple[float, int]:
    """Add an error to a window, and return the window's sum of squares and its length.

    `window` is a ring of squares, followed by their sum and the number ever added.
    """
    size, count = len(window) - 2, int(window[-1])
    window[-2] += error**2 - window[count % size]
    window[count % size], window[-1] = error**2, count + 1
    if count % size == size - 1:
        window[-2] = window[:size].sum()  # or rounding would build up
    return window[-2], min(count + 1, size)
