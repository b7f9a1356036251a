"""The settings of one run: the options of `active-il train` and the keys of its config file."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import asdict, dataclass, field, fields
from pathlib import Path
from typing import Any

import tomli_w

from active_il.errors import InputError, check_number, unknown

VERSION = 1
MAX_FILE_BYTES = 2**20

DEEP_METHODS = (
    *("query", "query-paper", "dqn"),
    *("early", "random", "ask-for-help", "dagger", "dqfd", "air"),
)
LINEAR_METHODS = ("efd", "efd-paper", "epsilon-greedy", "softmax", "lfd", "td-error", "leverage")
NO_TEACHER = ("dqn", "epsilon-greedy", "softmax", "td-error", "leverage")
LINEAR_TASKS = ("gridworld", "frogger1x", "frogger2x", "frogger4x")

# Each numeric key's lowest and highest value, and whether it is whole.
_RANGES: dict[str, tuple[float, float, bool]] = {
    "cost": (0, math.inf, False),
    "termination": (0, 1, False),
    "noise": (0, 1, False),
    "budget": (0, math.inf, True),
    "demonstrations": (0, math.inf, True),
    "steps": (1, 10**12, True),
    "episodes": (1, 10**9, True),
    "seed": (0, 2**32 - 1, True),
    "n_envs": (1, 1024, True),
    "threshold": (-math.inf, math.inf, False),
    "eval_every": (0, math.inf, True),
    "checkpoint_seconds": (0, math.inf, False),
}
_LISTS = ("teacher", "cost", "termination", "advice")
_TYPES = {"stop_when_solved": bool, "match_teacher": bool, "learner": dict, "env": dict}


def _key(default: Any, about: str) -> Any:
    return field(default=default, metadata={"help": about})


@dataclass(frozen=True)
class Config:
    task: str = field(
        metadata={
            "help": "cartpole, pong, pong-sticky, gridworld, frogger1x, frogger2x, frogger4x "
            "or a Gymnasium id."
        }
    )
    teacher: tuple[str, ...] = _key(
        (),
        "A checkpoint, a run or RL Zoo folder, a bundled name (cartpole, pong), hf:owner/repo, "
        "module:function, oracle, human or random. Repeat it for several teachers.",
    )
    cost: tuple[float, ...] = _key(
        (), "The price of an advised action, in reward: one for all teachers or one each (0.01)."
    )
    termination: tuple[float, ...] = _key(
        (), "The chance that a teacher's turn ends after each step: one for all or one each (1)."
    )
    noise: float = _key(
        0.0, "The share of the teachers' answers that are replaced by random actions."
    )
    budget: int | None = _key(
        None, "The most queries the run may make, restarts included (by default the task's)."
    )
    demonstrations: int | None = _key(None, "The most demonstrations, for the linear methods.")
    method: str | None = _key(
        None,
        "Deep: query (default), query-paper, dqn, early, random, ask-for-help, dagger, dqfd, "
        "air. Linear: efd (default), efd-paper, epsilon-greedy, softmax, lfd, td-error, "
        "leverage.",
    )
    steps: int | None = _key(None, "The most environment steps (by default the task's).")
    episodes: int | None = _key(
        None, "The most episodes, for the linear methods (by default the task's)."
    )
    seed: int = _key(0, "Seeds the learner, the environments and the evaluations (0).")
    device: str = _key("auto", "auto, cpu, cuda or cuda:N.")
    advice: tuple[str, ...] = _key(
        (), "Earlier advice to start from, at no cost: a run folder, an advice log or minari:ID."
    )
    n_envs: int | None = _key(None, "Environments stepped together (8 for Atari, otherwise 1).")
    threshold: float | None = _key(None, "The score that counts as solved (by default the task's).")
    match_teacher: bool = _key(
        False, "Count as solved 90 percent of the first teacher's margin over random play."
    )
    stop_when_solved: bool = _key(True, "Stop as soon as the task is solved.")
    eval_every: int | None = _key(
        None, "Steps between evaluations, or episodes for the linear methods. 0: only at the end."
    )
    checkpoint_seconds: float = _key(30.0, "The least time between checkpoints (30).")
    learner: dict[str, Any] = field(
        default_factory=dict,
        metadata={"help": "Arguments of QueryDQN or EfD, each as KEY=VALUE, such as gamma=0.98."},
    )
    env: dict[str, Any] = field(
        default_factory=dict, metadata={"help": "Arguments of the environment, each as KEY=VALUE."}
    )
    out: str | None = _key(None, "The run folder (by default a new one under runs/).")

    def __post_init__(self) -> None:
        for key, value in vars(self).items():
            for item in value if key in _LISTS else [] if value is None else [value]:
                if key in _RANGES:
                    low, high, whole = _RANGES[key]
                    check_number(key, item, low, high, whole=whole)
                elif not isinstance(item, kind := _TYPES.get(key, str)):
                    word = {str: "text in quotes", bool: "true or false", dict: "a table"}[kind]
                    raise InputError(f"{key} must be {word}, not {item!r}")
                elif isinstance(item, str) and not re.fullmatch(r"[^\x00-\x1f]+", item):
                    raise InputError(
                        f"{key} is empty or holds a control character: {item!r}. "
                        "In a config file, a path with backslashes goes in single quotes"
                    )
        if self.method not in (None, *DEEP_METHODS, *LINEAR_METHODS):
            raise unknown("method", str(self.method), DEEP_METHODS + LINEAR_METHODS)
        for key in ("cost", "termination"):
            if (given := len(getattr(self, key))) > max(len(self.teacher), 1) or (
                1 < given < len(self.teacher)
            ):
                raise InputError(
                    f"{given} values of {key} for {len(self.teacher)} teachers; "
                    "give one for all, or one for each"
                )

    @property
    def method_name(self) -> str:
        """The method, with the task's default filled in."""
        linear = self.task in LINEAR_TASKS or self.task.startswith("active_il/")
        return self.method or ("efd" if linear else "query")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> "Config":
        """Build from keys as people type them: with hyphens, a lone value for a list, or 1e5."""
        known = [item.name for item in fields(cls)]
        clean: dict[str, Any] = {}
        for typed, value in values.items():
            key = typed.replace("-", "_")
            if key == "version":
                if value != VERSION:
                    raise InputError(
                        f"config version {value!r} needs a later active_il; upgrade it"
                    )
                continue
            if key not in known:
                raise unknown("key", typed, known)
            if key in clean:
                raise InputError(f"{typed} is given twice, with a hyphen and with an underscore")
            if key in _LISTS:
                value = tuple(value) if isinstance(value, list | tuple) else (value,)
            elif key in _RANGES and _RANGES[key][2] and isinstance(value, float):
                value = int(value) if value.is_integer() else value
            clean[key] = value
        if "task" not in clean:
            raise InputError("no task given; name one, such as cartpole or pong")
        return cls(**clean)

    def to_mapping(self) -> dict[str, Any]:
        """The values that are set, without `out`: repeating a run needs a new folder."""
        values = asdict(self) | {"out": None}
        return {key: value for key, value in values.items() if value not in (None, (), {})}

    def to_toml(self) -> str:
        return tomli_w.dumps({"version": VERSION} | self.to_mapping())


def read_toml(path: str | Path) -> dict[str, Any]:
    """The contents of a config or sweep file."""
    try:
        with Path(path).open("rb") as file:
            data = file.read(MAX_FILE_BYTES + 1)
        if len(data) > MAX_FILE_BYTES:
            raise InputError(f"{path} is oversized: a config file may have at most 1 MB")
        return tomllib.loads(data.decode("utf-8-sig"))
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise InputError(f"{path} is not UTF-8 text; save it as UTF-8") from error
    except (tomllib.TOMLDecodeError, RecursionError) as error:
        raise InputError(
            f"{path} is not valid TOML: {error}. Text goes in straight quotes, and a path with "
            "backslashes in single ones"
        ) from error
