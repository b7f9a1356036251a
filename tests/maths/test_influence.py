import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from numba import njit

from active_il.maths.discrepancy import slide, studentized
from active_il.maths.leverage import add_row, gram_inverse, leverages


@given(st.integers(0, 999), st.integers(1, 8))
def test_leverage_is_the_hat_matrix_diagonal(seed, width):
    rng = np.random.default_rng(seed)
    rows = rng.normal(size=(40, width)) * (rng.random((40, width)) < 0.7)
    inverse = gram_inverse(rows[:0], 1e-6)
    before = [add_row(inverse, row, np.empty(width)) for row in rows]
    hat = np.diag(rows @ np.linalg.pinv(rows))
    np.testing.assert_allclose(leverages(inverse, rows), hat, atol=1e-5)
    assert before[-1] / (1 + before[-1]) == pytest.approx(hat[-1], abs=1e-5)


def test_the_inverse_does_not_drift_in_a_million_updates():
    rng = np.random.default_rng(0)
    rows = np.hstack([np.eye(6)[rng.integers(6, size=10**6)] for _ in range(3)])  # collinear
    inverse = gram_inverse(rows[:0], 1e-4)

    @njit
    def add_all(inverse, rows, out):
        for row in rows:
            add_row(inverse, row, out)

    add_all(inverse, rows, np.empty(18))
    exact = np.einsum("ij,jk,ik->i", rows[:50], np.linalg.pinv(rows.T @ rows, 1e-9), rows[:50])
    np.testing.assert_allclose(leverages(inverse, rows[:50]), exact, rtol=1e-3)
    assert np.array_equal(inverse, inverse.T)


@given(st.integers(0, 999))
def test_discrepancy_is_the_leave_one_out_residual(seed):
    rng = np.random.default_rng(seed)
    x, y = rng.normal(size=(20, 3)), rng.normal(size=20)
    hat = x @ np.linalg.pinv(x)
    errors = y - hat @ y
    weights, (squares,), *_ = np.linalg.lstsq(x[1:], y[1:])
    spread = squares / (19 - 3) * (1 + x[0] @ np.linalg.inv(x[1:].T @ x[1:]) @ x[0])
    expected = (y[0] - x[0] @ weights) / np.sqrt(spread)
    assert studentized(errors[0], hat[0, 0], errors @ errors, 20, 3) == pytest.approx(expected)


def test_discrepancy_at_its_edges():
    assert studentized(5.0, 0.1, 30.0, 4, 3) == 0
    assert studentized(-5.0, 0.5, 25.0, 100, 3) == -np.inf


@given(st.lists(st.floats(-100, 100), min_size=1, max_size=30))
def test_the_window_slides(errors):
    window = np.zeros(5 + 2)
    for error in errors:
        squares, count = slide(window, error)
    assert count == len(errors[-5:])
    assert squares == pytest.approx(np.square(errors[-5:]).sum(), abs=1e-8)
