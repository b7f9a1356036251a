"""MiniGrid's planner as a teacher, for a student that sees only the cells in front of it.

active-il train minigrid:BabyAI-GoToRedBall-v0 --teacher examples.babyai_teacher:plan
"""

from minigrid.utils.baby_ai_bot import BabyAIBot


class BoundedBot(BabyAIBot):
    """The bot can plan for ever in a room that a student has rearranged."""

    searches = 0

    def _shortest_path(self, *arguments, **named):
        self.searches += 1
        assert self.searches < 100
        return super()._shortest_path(*arguments, **named)


def plan(env):
    """A new bot for each question, since one that is kept assumes that it has been obeyed."""
    try:
        return BoundedBot(env).replan()
    except AssertionError:  # which is how the bot says that it is lost
        return None
