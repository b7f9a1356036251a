"""Choosing among the allowed columns of each row."""

import numpy as np


def best_allowed(values: np.ndarray, allowed: np.ndarray | None) -> np.ndarray:
    return (values if allowed is None else np.where(allowed, values, -np.inf)).argmax(axis=-1)


def random_allowed(
    rng: np.random.Generator, shape: tuple[int, int], allowed: np.ndarray | None
) -> np.ndarray:
    return best_allowed(rng.random(shape), allowed)
