import numpy as np

from active_il.maths.options import CONTINUED, LINKED, Windows, option_targets, walk_windows


def targets(flags, n_steps, allowed=(True, True, True)):
    """Rewards 1, 2, 4 at discount 0.5; then Q = 8, 16 and 12 for an option that costs 0.25."""
    rewards, first = np.array([[1], [2], [4]], "f4"), np.array([0])
    flags = np.array(flags, np.uint8)[:, None]
    windows = Windows(*walk_windows(rewards, flags, first, first, 2, n_steps, 0.5))
    after = np.array([[8.0, 16.0, 12.0]]), np.array([allowed]), np.array([2])
    return [
        float(x[0]) for x in option_targets(windows, *after, np.array([0.25]), np.array([0.25]))
    ]


def test_one_step_is_equations_1_and_2():
    assert targets([0, 0, 0], 1) == [1 + 0.5 * 16, 1 - 0.25 + 0.5 * (0.75 * 12 + 0.25 * 16)]


def test_a_turn_that_fills_the_window_pays_for_each_step():
    on = LINKED | CONTINUED
    assert targets([0, on, on], 3) == [3 + 16 / 8, 3 - 0.25 * 1.75 + 13 / 8]


def test_a_turn_that_ends_inside_the_window_pays_no_more():
    assert targets([0, LINKED, LINKED | CONTINUED], 3) == [5, 5 - 0.25]


def test_the_maximum_skips_what_is_not_allowed():
    assert targets([0, 0, 0], 1, (True, False, False))[0] == 1 + 0.5 * 8
