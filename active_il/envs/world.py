"""What an environment offers so that a demonstration can lead from one chosen state to another."""

from abc import ABC, abstractmethod
from typing import Any, ClassVar

import gymnasium as gym
import numpy as np
from gymnasium import wrappers

from active_il.errors import InputError

Cell = tuple[int, int]  # row from the top, and column

# Wrappers that change neither observations nor rewards, so a demonstration may go round them.
_INERT = (wrappers.OrderEnforcing, wrappers.PassiveEnvChecker, wrappers.RecordEpisodeStatistics)


class World(gym.Env, ABC):
    """A grid on which the agent has a cell, and whose state can be put back."""

    metadata: ClassVar[dict[str, Any]] = {"render_modes": ["rgb_array"], "render_fps": 6}  # type: ignore[misc]
    action_names: ClassVar[tuple[str, ...]]
    shape: tuple[int, int]

    def __init__(self, render_mode: str | None = None) -> None:
        if render_mode not in (None, "rgb_array"):
            raise InputError(f"render_mode must be 'rgb_array' or None, not {render_mode!r}")
        self.render_mode = render_mode

    @abstractmethod
    def snapshot(self) -> tuple[Any, ...]:
        """The whole state, as a tuple that starts with the agent's row and column."""

    @abstractmethod
    def restore(self, snapshot: tuple[Any, ...]) -> Any:
        """Go back to a snapshot, and return its observation."""

    @abstractmethod
    def route(self, target: Cell | None = None) -> int | None:
        """The first action of a shortest way to `target`, or to the goal; None if there is none."""

    @abstractmethod
    def picture(self) -> np.ndarray:
        """The present state as RGB, with the same number of pixels for each cell."""

    def render(self) -> Any:
        return self.picture() if self.render_mode else None

    @property
    def cell(self) -> Cell:
        row, column, *_ = self.snapshot()
        return row, column


def world_of(env: gym.Env) -> World | None:
    """The `World` inside `env`, unless a wrapper changes what the learner sees of it."""
    while isinstance(env, _INERT) or type(env).__name__ == "Monitor":
        env = env.env  # type: ignore[attr-defined]
    return env if isinstance(env, World) else None
