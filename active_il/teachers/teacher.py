"""A teacher's terms, the question that is put to it, and the form that it takes once loaded."""

import math
from collections.abc import Callable, Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any, NamedTuple

import numpy as np

from active_il.envs.observations import Obs
from active_il.errors import InputError, check_number, whole_number

DEFAULT_COST = 0.01
MAX_WORKERS = 1024
_FACTS = (
    *("name", "identity", "free", "uses_env", "reads_env"),
    *("in_order", "watches", "volunteers", "asks", "generators"),
)


@dataclass(frozen=True)
class Teacher:
    """A source of advice with its own terms.

    :param source: anything `load_teacher` takes
    :param cost: the price of each call, in reward; by default the learner's `query_cost`
    :param termination: the chance that its turn ends after each step; 1 is one-step advice
    :param name: what messages and the advice log call it
    :param noise: the share of its answers that are replaced by random actions
    :param observe: a function of the environment, whose result it sees in place of the observation
    :param statistics: a checkpoint's VecNormalize or the file of one, or False if it needs none
    :param budget: the most calls to this teacher, within the learner's `query_budget`
    :param timeout: the seconds after which a call has failed
    :param retries: how often a failed question is asked again before it is skipped
    :param workers: how many calls may be under way at once
    :param background: whether training goes on while it thinks
    """

    source: Any
    cost: float | None = None
    termination: float = 1.0
    name: str | None = None
    noise: float = 0.0
    _: KW_ONLY
    observe: Callable[[Any], Obs] | str | None = None
    statistics: Any = None
    budget: int | None = None
    timeout: float | None = None
    retries: int = 0
    workers: int = 1
    background: bool = False

    def __post_init__(self) -> None:
        ranges = {"cost": (0, math.inf), "termination": (0, 1), "noise": (0, 1)}
        for option, (low, high) in (ranges | {"timeout": (0.001, 10**6)}).items():
            if (value := getattr(self, option)) is not None or option in ("termination", "noise"):
                check_number(f"a teacher's {option}", value, low, high)
        counts = {"retries": (0, 1000), "workers": (1, MAX_WORKERS), "budget": (0, math.inf)}
        for option, (low, high) in counts.items():
            if (value := getattr(self, option)) is not None or option != "budget":
                count = whole_number(f"a teacher's {option}", value, low, high)
                object.__setattr__(self, option, count)
        if not isinstance(self.name, str | None):
            raise InputError(f"a teacher's name must be text, not {self.name!r}")
        if not isinstance(self.background, bool):
            raise InputError(f"background must be true or false, not {self.background!r}")
        if not (isinstance(self.observe, str | None) or callable(self.observe)):
            raise InputError(f"observe must be a function of the environment, not {self.observe!r}")
        if self.background and self.termination != 1:
            raise InputError("a background teacher cannot take turns; leave its termination at 1")


class Demonstration(NamedTuple):
    """What EfD wants shown.

    :param number: how many came before it
    :param left: the demonstrations that may still be asked for, this one included
    :param given: the actions so far in this one
    """

    start: tuple[int, int] | None = None
    target: tuple[int, int] | None = None
    number: int = 0
    left: int = 0
    given: int = 0


class Question(NamedTuple):
    """One state that a teacher is asked about. Actions are as the environment takes them.

    :param obs: the student's observation, never normalised
    :param score: how much the ask rule wants it answered
    :param revise: replaces the answer that was given to this question
    :param view: whatever the teacher's own `prepare` captured
    """

    obs: Obs
    mask: np.ndarray | None = None
    info: dict[str, Any] | None = None
    env_index: int = 0
    step: int = 0
    reason: str = ""
    student_action: Any = None
    score: float = 0.0
    demonstration: Demonstration | None = None
    budget_left: float = math.inf
    revise: Callable[[Any], None] | None = None
    view: Any = None


class Progress(NamedTuple):
    """How training stands after a step, for a teacher who watches.

    :param recent_score: the mean return of the student's last episodes
    :param n_queries: the calls to this teacher so far
    """

    step: int
    dones: np.ndarray
    actions: np.ndarray
    recent_score: float | None
    budget: int | None = None
    budget_left: float = math.inf
    n_queries: int = 0


class Source:
    """A loaded teacher. Calling it maps one observation to an action.

    Only `answer` may run on another thread than the one that steps the environments.
    """

    name: str
    identity: str
    """A fingerprint of what the teacher is. It does not change with its name or its path."""
    free = False
    """Whether a call costs the user nothing real, as with a local checkpoint."""
    uses_env = False
    """Whether it is tied to the environment that it was loaded for."""
    reads_env = False
    """Whether `answer` looks at the environment, which must then stand still until it returns."""
    in_order = False
    """Whether it has state, so that a question must not outlast its episode."""
    watches = False
    """Whether `watch` is called."""
    volunteers = False
    """Whether `takeover` says when it is asked, and no rule does."""
    asks: dict[str, Any] = {}  # noqa: RUF012
    """Options of `Teacher` that hold where the user has left them alone, such as `background`."""
    generators: Sequence[np.random.Generator] = ()
    """Its sources of chance, whose states are saved with the student."""

    def answer(self, question: Question) -> Any:
        """An action, or None for "I don't know". It may raise `NotAsked` or `TeacherLeft`."""
        raise NotImplementedError

    def answer_all(self, questions: Sequence[Question]) -> Sequence[Any] | np.ndarray:
        """For free sources, which are often quicker with many questions at once."""
        return [self.answer(question) for question in questions]

    def prepare(self, question: Question) -> Question:
        """Capture what `answer` needs of the environment as it is now, or raise `NotAsked`."""
        return question

    def start_episode(self, question: Question) -> None:
        """An environment has been reset, and is in the question's state."""

    def watch(self, progress: Progress) -> None:
        """The environments have just stepped."""

    def takeover(self) -> Sequence[int]:
        """The environments in which it wants to choose the next action."""
        return ()

    def open(self) -> None:
        """Training is about to start."""

    def close(self) -> None:
        """Training is ending. Questions that still wait should raise `NotAsked` now."""

    def __call__(self, obs: Obs) -> Any:
        return self.answer(self.prepare(Question(obs)))


class Wrapped(Source):
    """A source that changes something about another, and passes the rest on."""

    def __init__(self, inner: Source) -> None:
        self.inner = inner
        for fact in _FACTS:
            setattr(self, fact, getattr(inner, fact))

    def answer(self, question: Question) -> Any:
        return self.inner.answer(question)

    def answer_all(self, questions: Sequence[Question]) -> Sequence[Any] | np.ndarray:
        return self.inner.answer_all(questions)

    def prepare(self, question: Question) -> Question:
        return self.inner.prepare(question)

    def start_episode(self, question: Question) -> None:
        self.inner.start_episode(question)

    def watch(self, progress: Progress) -> None:
        self.inner.watch(progress)

    def takeover(self) -> Sequence[int]:
        return self.inner.takeover()

    def open(self) -> None:
        self.inner.open()

    def close(self) -> None:
        self.inner.close()
