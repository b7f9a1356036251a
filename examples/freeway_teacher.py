"""A script that plays Freeway from the console's memory, for a student that sees only pixels.

active-il train ALE/Freeway-v5 --teacher examples.freeway_teacher:cross
"""

import numpy as np

NOOP, UP = 0, 1
CHICKEN_Y, CARS_X = 14, slice(108, 118)  # addresses in the memory
CHICKEN_X, ROAD = 46, 160
LANES_Y = 24 + 16 * np.arange(10)
SPEEDS = np.array([4 / 5, 1, 4 / 3, 2, 4, -4, -2, -4 / 3, -1, -4 / 5])  # in pixels a step
PACE, REACH_X, REACH_Y = 4, 8, 11
AHEAD = np.arange(1, 5)[:, None]  # the steps that it looks at


def cross(env):
    """Go on, unless that meets a car sooner than waiting does."""
    ram = env.unwrapped.ale.getRAM().astype(int)
    near = np.abs((ram[CARS_X] + SPEEDS * AHEAD) % ROAD - CHICKEN_X) < REACH_X

    def safe_steps(pace):
        hits = (near & (np.abs(ram[CHICKEN_Y] + pace * AHEAD - LANES_Y) < REACH_Y)).any(axis=1)
        return hits.argmax() if hits.any() else len(hits)

    return UP if safe_steps(PACE) >= safe_steps(0) else NOOP
