"""Paid answers as training data, and how far each teacher has earned trust."""

import numpy as np

from active_il.envs.observations import Obs
from active_il.maths.trust import PRIOR, REJECT, outclassed, trust_from
from active_il.teachers.panel import Panel

# Larger observations stay compressed in the log, and are unpacked batch by batch.
SMALL_OBSERVATION_BYTES = 4096


class AdviceMemory:
    """Follows the panel's log, so it holds every answer: bought, inherited or restored."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.size = 0
        self.counts = np.zeros(len(panel.seats) + 1, int)  # by seat, and last for earlier runs
        self._seat_of = {seat.name: i for i, seat in enumerate(panel.seats)}
        self._small = panel.log.obs_bytes <= SMALL_OBSERVATION_BYTES
        self._bytes = np.empty((0, panel.log.obs_bytes * self._small), np.uint8)
        self._labels = np.empty((0, 2), np.int64)  # action and seat
        self.evidence = np.full(len(panel.seats) + 1, PRIOR)
        self.trust = trust_from(self.evidence)

    def catch_up(self) -> None:
        log = self.panel.log
        new = log.answers[self.size :]
        if not new:
            return
        end = self.size + len(new)
        if end > len(self._labels):
            self._labels = np.resize(self._labels, (2 * end, 2))
            self._bytes = np.resize(self._bytes, (2 * end, self._bytes.shape[1]))
        self._labels[self.size : end] = [(a.action, self._seat_of.get(a.teacher, -1)) for a in new]
        if self._small:
            self._bytes[self.size : end] = log.unpack_bytes([a.packed_obs for a in new])
        np.add.at(self.counts, self._labels[self.size : end, 1], 1)
        self.size = end

    def get(self, indices: np.ndarray) -> tuple[Obs, np.ndarray, np.ndarray]:
        """The observations, actions and seats of some answers."""
        log = self.panel.log
        if self._small:
            rows = self._bytes[indices]
        else:
            rows = log.unpack_bytes([log.answers[i].packed_obs for i in indices.tolist()])
        return log.from_rows(rows), *self._labels[indices].T

    def judge(self, teacher: int, evidence: float) -> None:
        self.evidence[teacher] = evidence
        self.evidence[outclassed(self.evidence)] = REJECT
        self.trust = trust_from(self.evidence)
