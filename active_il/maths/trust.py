"""Wald's sequential test of whether a teacher's answers depend on the state at all.

The evidence is the log of the odds that they do. A useless teacher matches the student's guess by
chance, whatever the guess; a useful one, where the student is sure, at `ODDS` times those odds.
"""

import numpy as np

ODDS = 4.0
PRIOR, ACCEPT, REJECT = 1.5, 5.5, -3.0


def evidence_from(agreed: np.ndarray, chance: np.ndarray) -> float:
    """What some guesses add, given whether each was right and its chance of being so by luck."""
    return float((agreed * np.log(ODDS) - np.log1p((ODDS - 1) * chance)).sum())


def is_open(evidence: np.ndarray) -> np.ndarray:
    return (evidence > REJECT) & (evidence < ACCEPT)


def outclassed(evidence: np.ndarray) -> np.ndarray:
    """Teachers not worth testing further: more likely useless than not, beside an accepted one."""
    return is_open(evidence) & (evidence < 0) & (evidence >= ACCEPT).any()


def trust_from(evidence: np.ndarray) -> np.ndarray:
    """1 while a teacher is more likely useful than not, and 0 once it is rejected."""
    return np.where(evidence > REJECT, np.exp(np.minimum(evidence, 0)), 0.0)
