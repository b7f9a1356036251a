"""What the returns of training episodes say of the student, allowing for their noise."""

import math
from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

FEWEST, MOST = 3, 30  # the episodes of a recent mean
NOISE_SPAN, KEPT_SCORES = 50, 600
# An episode with more of its steps advised says too little of the student.
MOST_ADVISED = 0.25


class Episode(NamedTuple):
    """A finished episode of training: its raw return, its steps, and how many were advised."""

    env: int
    score: float
    length: int
    advised: int


@dataclass
class Returns:
    """`scores` are those since the last `restart`, which was at the step `start`.

    `step` counts over all environments, and no call of `learn` sets it back.
    """

    scores: list[float] = field(default_factory=list)
    step: int = 0
    start: int = 0
    fewest: int = FEWEST
    count: int = 0
    last: float = 0.0
    lowest: float = 0.0
    variance: float = 0.0

    def add(self, episode: Episode, n_envs: int) -> bool:
        """Returns whether the episode is one of `scores`."""
        if episode.advised > MOST_ADVISED * episode.length:
            return False
        score = episode.score
        if self.count:  # from successive differences, so that a trend is not taken for noise
            change = (score - self.last) ** 2 / 2 - self.variance
            self.variance += change / min(self.count, NOISE_SPAN)
        self.lowest = min(self.lowest, score) if self.count else score
        self.count, self.last = self.count + 1, score
        # Of episodes that began together the shortest end first, so a mean needs all of them.
        self.fewest = max(FEWEST, n_envs)
        if counts := self.step - episode.length * n_envs >= self.start:
            self.scores = [*self.scores[1 - max(KEPT_SCORES, 3 * n_envs) :], score]
        return counts

    def restart(self) -> None:
        """The student is trained differently from here on."""
        self.scores, self.start = [], self.step

    def recent(self) -> tuple[float, int]:
        """The mean of the last fifth of the scores, and their number."""
        scores = self.scores[-max(min(len(self.scores) // 5, MOST), self.fewest) :]
        return float(np.mean(scores)), len(scores)

    def error(self, count: int) -> float:
        """The standard error of a mean of this many episodes."""
        return math.sqrt(self.variance / count)

    def has_levelled(self, tolerance: float) -> bool:
        """Whether the last third of the scores differs from the third before by less than this
        share of all that has been gained, even with a standard error added."""
        third = max(len(self.scores) // 3, self.fewest)
        if len(self.scores) < 2 * third:
            return False
        scores = np.array(self.scores[-2 * third :])
        earlier, later = scores.reshape(2, third).mean(axis=1)
        error = math.sqrt(np.square(np.diff(scores)).mean() / third)
        return bool(abs(later - earlier) + error < tolerance * (later - self.lowest))


@dataclass
class Best:
    """Says when to copy the student, and when that copy is the better one.

    :param count: the episodes behind `mean`, the copy's score; 0 while there is no copy
    """

    mean: float = 0.0
    count: int = 0
    is_ahead: bool = False

    def update(self, returns: Returns, *, on_trial: bool) -> bool:
        """Returns whether to copy the student now. One on trial gets no benefit of the doubt."""
        mean, count = returns.recent()
        if count < returns.fewest:
            return False
        # Two standard errors, since the best of many means is partly luck.
        bar = self.mean - 2 * returns.error(self.count) if self.count else -math.inf
        error = returns.error(count)
        if is_best := mean - 2 * error >= bar:
            self.mean, self.count = mean, count
        self.is_ahead = (mean - error if on_trial else mean + 2 * error) < bar
        return is_best
