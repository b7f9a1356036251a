"""The log's answers as training data."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np
from gymnasium import spaces

from active_il.advice.log import AdviceLog
from active_il.advice.records import Query
from active_il.envs.actions import from_env
from active_il.envs.observations import Obs, is_finite

# Larger observations stay compressed in the log, and are unpacked batch by batch.
SMALL_OBSERVATION_BYTES = 4096


class Labels(NamedTuple):
    """A batch of answers. Actions are as networks have them: counted from 0, or within -1 and 1.

    :param teachers: positions in the set's `identities`
    :param masks: None unless some answer's state had a masked action
    """

    obs: Obs
    actions: np.ndarray
    teachers: np.ndarray
    masks: np.ndarray | None


class AnswerSet:
    """Follows a log, so it holds every answer: bought, inherited, restored or corrected.

    :param present: the identity of each of the pool's teachers, by its name
    :param normalize: turns raw observations into those that the student sees
    """

    def __init__(
        self, log: AdviceLog, present: dict[str, str], normalize: Callable[[Obs], Obs] | None = None
    ) -> None:
        self.log, self.normalize, self._present = log, normalize, present
        self._small = log.packer.n_bytes <= SMALL_OBSERVATION_BYTES
        self._seen: int
        self._clear()
        self.catch_up()

    def __len__(self) -> int:
        return len(self.queries)

    def catch_up(self) -> None:
        with self.log.mutex:
            if self._revision != self.log.revision:
                self._clear()
            new, self._seen = self.log.answers[self._seen :], len(self.log.answers)
        if new:
            self._add(new)

    def get(self, indices: np.ndarray) -> Labels:
        packer, columns = self.log.packer, self._columns
        if self._small:
            obs = packer.from_rows(columns["obs"][indices])
        else:
            obs = packer.unpack_batch([self.queries[i].packed_obs for i in indices.tolist()])
        return Labels(
            obs if self.normalize is None else self.normalize(obs),
            columns["actions"][indices],
            columns["teachers"][indices],
            columns["masks"][indices] if self._any_masked else None,
        )

    def sample(self, count: int, rng: np.random.Generator) -> Labels:
        return self.get(rng.integers(len(self), size=count))

    def _clear(self) -> None:
        self.queries: list[Query] = []
        # Those of the pool's teachers come first, in its order.
        self.identities = list(self._present.values())
        self.counts = np.zeros(len(self.identities), int)
        self._columns: dict[str, np.ndarray] = {}
        self._revision, self._seen, self._any_masked = self.log.revision, 0, False

    def _add(self, new: list[Query]) -> None:
        packer, space = self.log.packer, self.log.action_space
        rows = packer.to_rows([query.packed_obs for query in new]) if self._small else None
        if rows is not None and not is_finite(packer.from_rows(rows)):  # from an earlier run
            new = [query for query in new if is_finite(query.obs)]
            return self._add(new) if new else None
        masks = np.ones((len(new), space.n if isinstance(space, spaces.Discrete) else 0), bool)
        for mask, query in zip(masks, new, strict=True):
            if query.masked:
                mask[query.masked], self._any_masked = False, True
        teachers = np.array([self._position(query) for query in new])
        actions = from_env(np.array([query.action for query in new]), space)
        columns = {"obs": rows, "actions": actions, "teachers": teachers, "masks": masks}
        start, end = len(self), len(self) + len(new)
        for name, values in columns.items():
            if values is not None:
                if len(column := self._columns.get(name, values[:0])) < end:
                    column = self._columns[name] = np.resize(column, (2 * end, *values.shape[1:]))
                column[start:end] = values
        self.queries += new
        self.counts = np.bincount(self._columns["teachers"][:end], minlength=len(self.identities))

    def _position(self, query: Query) -> int:
        """Version 1 logs have only names."""
        identity = query.identity or self._present.get(query.teacher, query.teacher)
        if identity not in self.identities:
            self.identities.append(identity)
        return self.identities.index(identity)
