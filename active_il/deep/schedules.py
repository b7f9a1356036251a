"""When updates fall due. The counts are saved with a model, so a restart changes none of them."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from stable_baselines3.common.type_aliases import TrainFreq, TrainFrequencyUnit

from active_il.errors import InputError, check_number


@dataclass
class Counters:
    ticks: int = 0  # steps or episodes towards the next round of updates
    steps_waiting: int = 0
    updates_owed: int = 0
    steps_since_sync: int = 0
    calibrate_at: int = 0  # in updates
    exploration_steps: float | None = None
    largest_reward: float = 0.0

    def owe_updates(self, steps: int, episodes: int, every: TrainFreq, gradient_steps: int) -> bool:
        """Counts over all environments, so that their number does not change the update ratio."""
        if steps <= 0:
            return False
        self.steps_waiting += steps
        self.ticks += steps if every.unit == TrainFrequencyUnit.STEP else episodes
        rounds, self.ticks = divmod(self.ticks, every.frequency)
        if rounds:
            self.updates_owed += (
                rounds * gradient_steps if gradient_steps >= 0 else self.steps_waiting
            )
            self.steps_waiting = 0
        return rounds > 0

    def syncs_due(self, steps: int, interval: int) -> int:
        """How often the target network is to follow, after this many more steps."""
        syncs, self.steps_since_sync = divmod(self.steps_since_sync + steps, interval)
        return syncs

    def calibration_due(self, n_updates: int) -> bool:
        """The input scaling is fitted often at first, then ever more rarely."""
        if due := n_updates >= self.calibrate_at:
            self.calibrate_at = int(1.1 * n_updates) + 10
        return due


class TabulatedSchedule:
    """A learning-rate function as 1,001 samples, since a function cannot be stored as data."""

    GRID = np.linspace(0, 1, 1001)

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    @classmethod
    def of(cls, schedule: Callable[[float], float]) -> TabulatedSchedule:
        try:
            values = np.array([schedule(left) for left in cls.GRID.tolist()], float)
        except Exception as error:
            raise InputError(f"learning_rate must work from 1 down to 0: {error!r}") from error
        check_number("learning_rate", float(values.min()))
        return cls(values)

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(progress_remaining, self.GRID, self.values))
