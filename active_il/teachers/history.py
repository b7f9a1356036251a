"""What an SB3 model remembers of its training, and what that says about VecNormalize.

SB3 does not record whether observations were normalised. But a model keeps the last observations
that its network saw, and some raw ones, and those usually tell.
"""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any, Literal

import numpy as np
from gymnasium import spaces

from active_il.envs.observations import Obs, leaves
from active_il.teachers.inert import read_field
from active_il.teachers.statistics import Statistics, arrays_of, normalize


@dataclass(frozen=True)
class History:
    """
    :param last: the network's last input, a row for each environment. Loading a model with an
        environment drops it.
    :param original: raw observations. On-policy learners and ARS keep those of their first step,
        and only under VecNormalize. Off-policy learners keep the raw form of `last` under
        VecNormalize, and otherwise the step before `last`.
    :param score: the mean return of its last training episodes
    """

    family: Literal["on-policy", "off-policy", "ars"] | None = None
    steps: int = 0
    last: Obs | None = None
    original: Obs | None = None
    score: float | None = None
    start_time: float | None = None

    @classmethod
    def of(cls, fields: Mapping[str, Any]) -> History:
        """From a live model's attributes, or from the `data` of its zip."""
        returns = _readable(_returns, fields.get("ep_info_buffer"))
        return cls(
            "ars" if "n_delta" in fields else "off-policy" if "tau" in fields else "on-policy",
            fields.get("num_timesteps", 0) if "_last_original_obs" in fields else 0,
            _readable(arrays_of, fields.get("_last_obs")),
            _readable(arrays_of, fields.get("_last_original_obs")),
            float(np.mean(returns)) if returns else None,
            fields.get("start_time"),
        )

    @property
    def wrapped(self) -> bool:
        """Whether it surely ran under VecNormalize, which may have scaled only the rewards."""
        return self.original is not None and self.family != "off-policy"

    def normalized(self, space: spaces.Space) -> bool | None:
        """Whether its observations were normalised, or None if it does not show."""
        boxes = {key: part for key, part in leaves(space).items() if _may_be_normalized(part)}
        if not boxes or (self.original is None and self.steps):
            return False
        if self.last is None or self.original is None:
            return None
        last, original = leaves(self.last), leaves(self.original)
        boxes = {key: part for key, part in boxes.items() if key in last and key in original}
        verdicts = [self._verdict(last[key], original[key], part) for key, part in boxes.items()]
        return True if True in verdicts else None if None in verdicts else False

    def _verdict(self, last: np.ndarray, original: np.ndarray, space: spaces.Box) -> bool | None:
        if last.shape == original.shape and original.dtype != np.float32:
            return bool(last.dtype == np.float32)  # VecNormalize gives nothing else
        frame = newest(last, original)
        if np.array_equal(frame, original) or np.array_equal(frame, frame.round()):
            return False
        if self.family == "ars":
            return True
        if self.family == "off-policy":
            used = (frame != 0) | (original != 0)
            near = np.isclose(frame, original, rtol=0.1, atol=0) & used
            if near.sum() >= max(2, used.sum() / 2):  # two steps in a row
                return False
        low, high = (newest(bound[None], original) for bound in (space.low, space.high))
        inside = ((low <= original) & (original <= high)).all(axis=0)
        return True if (inside & far_outside(frame, low, high)).any() else None

    def last_saw(self, raw: Obs | None, statistics: Statistics, tolerance: float = 1e-4) -> bool:
        """Whether `last` is `raw` under these statistics of one frame."""
        if self.last is None or raw is None:
            return False
        last, parts = leaves(self.last), leaves(raw)
        try:
            errors = [
                np.sqrt(np.mean((newest(last[key], seen) - seen) ** 2))
                for key, seen in leaves(normalize(raw, statistics)).items()
                if parts[key].dtype != np.uint8 or key in statistics
            ]
        except KeyError, ValueError:  # another task, or another number of environments
            return False
        return bool(errors) and max(errors) <= tolerance

    def odds(self, statistics: Statistics) -> float:
        """The log odds that `last` is standardised, and not raw with these moments."""
        total = 0.0
        for key, s in statistics.items() if self.last is not None else ():
            arrays = leaves(self.last)[key], s["mean"], s["deviation"]
            total += odds_of_normalized(*(x.reshape(-1, s["mean"].size) for x in arrays)).sum()
        return total

    def began_as(self, other: History) -> bool:
        """Whether both began from the same observations, as checkpoints of one run do."""
        both = self.wrapped and other.wrapped and self.family == other.family
        return both and np.array_equal(numbers(self.original), numbers(other.original))


def _readable(convert: Callable[[Any], Any], entry: Any) -> Any:
    """None for what cannot be read: the policy itself needs none of these fields."""
    try:
        return convert(read_field(entry))
    except LookupError, TypeError, ValueError, AttributeError:
        return None


def _returns(episodes: Any) -> list[float]:
    return [float(episode["r"]) for episode in getattr(episodes, "items", episodes)][-10:]


def far_outside(values: np.ndarray, low: np.ndarray, high: np.ndarray) -> np.ndarray:
    """By half the range or more: environments do overstep their bounds a little."""
    slack = (high.astype(float) - low) / 2
    return (values < low - slack) | (values > high + slack)


def newest(stacks: np.ndarray, like: np.ndarray) -> np.ndarray:
    """The last frame of each stack in a batch, given a batch of single frames."""
    if stacks.ndim != like.ndim:
        return stacks
    return stacks[(slice(None), *(slice(-size, None) for size in like.shape[1:]))]


def numbers(batch: Obs) -> np.ndarray:
    """The floats of a batch as one matrix. VecNormalize leaves nothing else."""
    parts = [np.asarray(part) for _, part in sorted(leaves(batch).items())]
    floats = [part.reshape(len(part), -1) for part in parts if part.dtype.kind == "f"]
    return np.concatenate([np.empty((len(parts[0]), 0)), *floats], axis=1)


def odds_of_normalized(last: np.ndarray, mean: np.ndarray, deviation: np.ndarray) -> np.ndarray:
    """For each row, the log odds that it is standardised rather than raw with these moments."""
    deviation = np.maximum(deviation, 1e-6)
    odds = _log_t(last) - _log_t((last - mean) / deviation) + np.log(deviation)
    # No one number decides, and a zero says nothing: constants are normalised to it.
    return (np.clip(odds, -5, 4) * (last != 0)).sum(axis=1)


def _log_t(z: np.ndarray) -> np.ndarray:
    """Student's t with 4 degrees of freedom, less a constant: observations have heavy tails."""
    return -2.5 * np.log1p(z**2 / 4)


def _may_be_normalized(space: spaces.Space) -> bool:
    return isinstance(space, spaces.Box) and not (space.dtype == np.uint8 and len(space.shape) == 3)
