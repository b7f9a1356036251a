"""Teachers made of a policy or of chance, and what can be laid over any teacher."""

from collections.abc import Callable, Sequence
from copy import deepcopy
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.access import beside_each
from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.errors import InputError, teacher_errors
from active_il.maths.choice import random_allowed
from active_il.teachers.identity import identity_of
from active_il.teachers.teacher import Question, Source, Wrapped


class PolicySource(Source):
    """:param act: maps a batch of observations, and its masks or None, to actions"""

    free = True

    def __init__(self, name: str, identity: str, act: Callable[[Obs, Any], np.ndarray]) -> None:
        self.name, self.identity, self.act = name, identity, act

    def answer(self, question: Question) -> Any:
        return self.answer_all([question])[0]

    def answer_all(self, questions: Sequence[Question]) -> np.ndarray:
        parts = [leaves(question.obs) for question in questions]
        obs = from_leaves({key: np.array([part[key] for part in parts]) for key in parts[0]})
        return self.act(obs, _masks(questions))


class RandomSource(Source):
    name = identity = "random"
    free = True

    def __init__(self, space: spaces.Space, seed: int | None) -> None:
        self._space, self.generators = space, [np.random.default_rng(seed)]

    def answer(self, question: Question) -> Any:
        return self.answer_all([question])[0]

    def answer_all(self, questions: Sequence[Question]) -> np.ndarray:
        space, rng, count = self._space, self.generators[0], len(questions)
        if isinstance(space, spaces.Box):
            return rng.uniform(space.low, space.high, (count, *space.shape))
        assert isinstance(space, spaces.Discrete)
        return random_allowed(rng, (count, int(space.n)), _masks(questions)) + space.start


class Noisy(Wrapped):
    """Replaces a share of the answers by random actions."""

    def __init__(self, inner: Source, noise: float, space: spaces.Space, seed: int | None) -> None:
        super().__init__(inner)
        self._noise, self._random = noise, RandomSource(space, seed)
        self.identity = identity_of(inner.identity, noise)
        self.generators = [*inner.generators, *self._random.generators]

    def answer(self, question: Question) -> Any:
        return self._spoil([self.inner.answer(question)], [question])[0]

    def answer_all(self, questions: Sequence[Question]) -> list[Any]:
        return self._spoil(self.inner.answer_all(questions), questions)

    def _spoil(self, answers: Any, questions: Sequence[Question]) -> list[Any]:
        rng, pairs = (
            self.generators[-1],
            zip(answers, self._random.answer_all(questions), strict=True),
        )
        return [own if own is None or rng.random() >= self._noise else r for own, r in pairs]


class Observer:
    """A user's `observe` function, for each environment."""

    def __init__(self, observe: Callable[[Any], Obs], env: Any, name: str) -> None:
        self.name, self.identity = name, identity_of(observe)
        self._calls = beside_each(env, _Look(observe), f"observe= of teacher {name!r}")

    def __call__(self, index: int) -> Obs:
        with teacher_errors(self.name):
            return self._calls[index](False)

    def sample(self) -> Obs:
        """One view, taken before anything is paid for."""
        try:
            return self._calls[0](True)
        except Exception as error:
            raise InputError(
                f"observe= of teacher {self.name!r} must take the environment and return what the "
                f"teacher sees, but it raised {type(error).__name__}: {error}"
            ) from error


class _Look:
    def __init__(self, observe: Callable[[Any], Obs]) -> None:
        self.observe = observe

    def __call__(self, env: Any, first: bool) -> Obs:
        if first and env.has_wrapper_attr("has_reset") and not env.get_wrapper_attr("has_reset"):
            env.reset()
        try:
            view = self.observe(env)
        except AttributeError:
            if not first:
                raise
            view = None
        if first and view is None:  # it has no state before its first reset
            env.reset()
            view = self.observe(env)
        if view is None:
            raise ValueError("it returned None")
        return deepcopy(view)  # the environment moves on while a slow teacher looks


class Observing(Wrapped):
    """Shows a teacher its own view of the environment, in place of the student's observation."""

    def __init__(self, inner: Source, observer: Observer) -> None:
        super().__init__(inner)
        self._observer, self.uses_env = observer, True
        self.identity = identity_of(inner.identity, observer.identity)

    def prepare(self, question: Question) -> Question:
        return self.inner.prepare(question._replace(obs=self._observer(question.env_index)))

    def start_episode(self, question: Question) -> None:
        self.inner.start_episode(question._replace(obs=self._observer(question.env_index)))


def _masks(questions: Sequence[Question]) -> np.ndarray | None:
    return None if questions[0].mask is None else np.array([q.mask for q in questions])
