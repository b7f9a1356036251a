"""A script that plays Breakout from the console's memory, for a student that sees only pixels.

active-il train ALE/Breakout-v5 --teacher examples.breakout_teacher:follow_ball
"""

NOOP, FIRE, RIGHT, LEFT = range(4)
PADDLE_X, BALL_X, BALL_Y = 72, 99, 101  # addresses in the memory
MIDDLE, SLACK = 6, 6  # from the paddle's edge to its middle, and how far off is near enough


def follow_ball(env):
    ram = env.unwrapped.ale.getRAM().astype(int)
    if ram[BALL_Y] == 0:
        return FIRE
    gap = ram[BALL_X] - ram[PADDLE_X] - MIDDLE
    return NOOP if abs(gap) <= SLACK else RIGHT if gap > 0 else LEFT
