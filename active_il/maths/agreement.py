"""Whether a teacher's answers depend on the state at all."""

import math

import numpy as np

# A teacher is fully trusted while its kappa could still be FULL, and not at all below NONE.
FULL, NONE = 0.3, 0.15


def kappa(table: np.ndarray) -> tuple[float, float]:
    """Cohen's kappa of a table of guesses against answers, and its large-sample standard error.

    It is 0 for random answers and for constant ones, whatever the guesses.
    """
    count = table.sum()
    chance = table.sum(axis=0) @ table.sum(axis=1) / count**2
    if chance == 1:
        return 0.0, math.inf
    seen = np.trace(table) / count
    error = math.sqrt(max(seen * (1 - seen), 1 / count) / count) / (1 - chance)
    return float((seen - chance) / (1 - chance)), error


def trust_from_agreement(table: np.ndarray) -> float:
    """From 1, until shown otherwise, to 0 for a teacher that the student cannot predict."""
    if table.sum() < 30:
        return 1.0
    value, error = kappa(table)
    return min(max((value + 2 * error - NONE) / (FULL - NONE), 0.0), 1.0)
