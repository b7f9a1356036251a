"""Targets for intra-option Q-learning (Schaff et al., Eq. 1 and 2), over n steps."""

from typing import NamedTuple

import numpy as np

from active_il.maths.jit import jit

NO_TEACHER = -1

# Bits of a stored step's flags.
TERMINATED = 1  # nothing to bootstrap from
LINKED = 2  # it starts where the step before it ended
CONTINUED = 4  # it was advised within the same teacher's turn as the step before it


class Windows(NamedTuple):
    """Up to n steps after each sampled one."""

    last_rows: np.ndarray
    returns: np.ndarray  # the discounted rewards
    discounts: np.ndarray  # what the value after the window is worth: 0 after termination
    advised: np.ndarray  # the discounted number of actions advised in the first step's turn
    running: np.ndarray  # whether that turn lasted to the window's end


@jit
def walk_windows(
    rewards: np.ndarray,
    flags: np.ndarray,
    rows: np.ndarray,
    envs: np.ndarray,
    newest: int,
    n_steps: int,
    gamma: float,
) -> tuple[np.ndarray, np.ndarray, np.ndarray, np.ndarray, np.ndarray]:
    """The fields of `Windows`, from rings of shape (rows, environments)."""
    count = len(rows)
    last_rows, running = np.empty(count, np.int64), np.ones(count, np.bool_)
    returns, discounts, advised = np.zeros(count), np.ones(count), np.zeros(count)
    for i in range(count):
        row, env = rows[i], envs[i]
        for step in range(n_steps):
            returns[i] += discounts[i] * rewards[row, env]
            advised[i] += discounts[i] * running[i]
            discounts[i] *= 0.0 if flags[row, env] & TERMINATED else gamma
            after = (row + 1) % len(rewards)
            at_end = step == n_steps - 1 or row == newest or discounts[i] == 0.0
            if at_end or not flags[after, env] & LINKED:
                break
            row = after
            running[i] = running[i] and flags[row, env] & CONTINUED != 0
        last_rows[i] = row
    return last_rows, returns, discounts, advised, running


def option_value(own: np.ndarray, best: np.ndarray, termination: np.ndarray) -> np.ndarray:
    """U(s, o) of Eq. 2: the option goes on, or it ends and the best one is chosen."""
    return (1 - termination) * own + termination * best


def option_targets(
    windows: Windows,
    next_values: np.ndarray,
    allowed: np.ndarray,
    columns: np.ndarray,
    costs: np.ndarray,
    terminations: np.ndarray,
) -> tuple[np.ndarray, np.ndarray]:
    """The targets of Eq. 1 for the primitive action taken and for the query option.

    Only the query option pays. Where its turn ended inside the window, the stored steps already
    are a sample of that ending, so it bootstraps as a primitive action does.

    :param next_values: Q after each window, with a column for each action and each option
    :param allowed: the columns that the maximum may use
    :param columns: each row's query option; `costs` and `terminations` are that option's
    """
    best = np.where(allowed, next_values, -np.inf).max(axis=1)
    best = np.where(allowed.any(axis=1), best, 0.0)
    own = next_values[np.arange(len(columns)), columns]
    after = option_value(own, best, np.where(windows.running, terminations, 1.0))
    primitive = windows.returns + windows.discounts * best
    return primitive, windows.returns - costs * windows.advised + windows.discounts * after
