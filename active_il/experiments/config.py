"""The settings of one run: the options of `active-il train` and the keys of its config file."""

import math
import re
import tomllib
from collections.abc import Mapping
from dataclasses import Field, dataclass, field, fields, replace
from pathlib import Path
from typing import Any

import tomli_w

from active_il.errors import InputError, check_number, unknown

MAX_FILE_BYTES = 2**20

DEEP_METHODS = (
    *("query", "query-paper", "dqn"),
    *("early", "random", "ask-for-help", "dagger", "dqfd", "air"),
)
LINEAR_METHODS = ("efd", "efd-paper", "epsilon-greedy", "softmax", "lfd", "td-error", "leverage")
NO_TEACHER = ("dqn", "sac", "epsilon-greedy", "softmax", "td-error", "leverage")
LINEAR_TASKS = ("gridworld", "frogger1x", "frogger2x", "frogger4x")

# The keys that hold one value for all teachers or one for each, and `Teacher`'s name for each.
TEACHER_KEYS = {
    **{key: key for key in ("cost", "termination", "noise", "observe", "statistics")},
    **{key: key for key in ("timeout", "retries", "workers", "background")},
    **{"teacher_budget": "budget", "teacher_name": "name"},
}
_OWN_ENV_OPTIONS = {"n_envs": "n-envs", "wrappers": "wrapper", "privileged": "teacher"}
UNSET = "none"  # in place of one teacher's value, since TOML has no null


def _facts(
    kind: type, about: str, low: float = 0, high: float = math.inf, form: str = ""
) -> dict[str, Any]:
    return {"kind": kind, "help": about, "range": (low, high), "form": form}


def _key(default: Any, *facts: Any, **more: Any) -> Any:
    """A key whose default is an empty tuple holds a list."""
    return field(default=default, metadata=_facts(*facts, **more))


@dataclass(frozen=True)
class Config:
    """`defaulted` names the settings that were filled in for the user, as `learner.gamma` and so
    on. In a stored config, `fingerprints` identify the teachers that are checkpoints, and
    `signatures` vouch for the modules that it names."""

    task: str = _key(
        None,
        str,
        "cartpole, pong, pong-sticky, gridworld, frogger1x, frogger2x, frogger4x, a Gymnasium id "
        "or module:Id.",
    )
    teacher: tuple[str, ...] = _key(
        (),
        str,
        "A checkpoint, a run or RL Zoo folder, a bundled name (cartpole, pong), hf:owner/repo, "
        "module:function, oracle, random, human, human:queue or human:watch. Repeat it for "
        "several teachers. Give each teacher option once for all, or once for each with 'none' "
        "for the default.",
        form="SPEC",
    )
    cost: tuple[Any, ...] = _key((), float, "The price of a query, in reward (default: 0.01).")
    termination: tuple[Any, ...] = _key(
        (), float, "The chance that a teacher's turn ends after each step (default: 1).", high=1
    )
    noise: tuple[Any, ...] = _key(
        (), float, "The share of answers that random actions replace (default: 0).", high=1
    )
    budget: int | None = _key(
        None,
        int,
        "The most teacher calls in the run, restarts included (default: 200; 4000 on Atari, 2000 "
        "on MuJoCo and MinAtar, 1000 on MiniGrid; no limit for query-paper or a linear method).",
    )
    demonstrations: int | None = _key(
        None,
        int,
        "The most demonstrations, for the linear methods (default: 10; 5, 12 and 23 on "
        "frogger1x, frogger2x and frogger4x).",
    )
    method: str | None = _key(
        None,
        str,
        "query (default), query-paper, early, random, ask-for-help, dagger, dqfd, air, "
        "module:Rule, or dqn or sac for no teacher. Linear: efd (default on the gridworld and "
        "Frogger), efd-paper, epsilon-greedy, softmax, lfd, td-error, leverage.",
        form="NAME",
    )
    steps: int | None = _key(
        None,
        int,
        "The most environment steps (default: 100000; 500000 on Atari, 30000 on MiniGrid and "
        "20000 on Pendulum).",
        1,
        10**12,
    )
    episodes: int | None = _key(
        None, int, "The most episodes, for the linear methods (default: 10000).", 1, 10**9
    )
    seed: int = _key(
        0, int, "Seeds the learner, the environments and the scoring (default: 0).", 0, 2**32 - 1
    )
    device: str = _key("auto", str, "auto (default), cpu, cuda or cuda:N.", form="DEVICE")
    advice: tuple[str, ...] = _key(
        (),
        str,
        "Earlier advice to start from, at no cost: a run folder, a log, a model or minari:ID.",
        form="PATH",
    )
    n_envs: int | None = _key(
        None, int, "Environments stepped together (default: 1; 8 on Atari, 4 on MuJoCo).", 1, 1024
    )
    threshold: float | None = _key(
        None,
        float,
        "The score that counts as solved (default: 450 on cartpole, 18.9 on pong, -200 on "
        "Pendulum, and otherwise Gymnasium's reward_threshold).",
        -math.inf,
    )
    match_teacher: bool = _key(
        False,
        bool,
        "Count as solved 90 percent of the first teacher's margin over random play. Scoring a "
        "function or a person spends up to half of the budget, unless --teacher-score is given.",
    )
    stop_when_solved: bool = _key(True, bool, "Stop as soon as the task is solved (default: on).")
    eval_every: int | None = _key(
        None,
        int,
        "Steps between full evaluations, or 0 for the end only (default: a check every 250 "
        "steps; 2500 on Atari, MuJoCo and MinAtar, 1000 on MiniGrid, and 20 episodes for the "
        "linear methods).",
    )
    checkpoint_seconds: float = _key(
        30.0, float, "The least time between checkpoints (default: 30)."
    )
    learner: dict[str, Any] = field(
        default_factory=dict,
        metadata=_facts(dict, "An argument of QueryDQN, QuerySAC or EfD, such as gamma=0.98."),
    )
    env: dict[str, Any] = field(
        default_factory=dict, metadata=_facts(dict, "An argument of the environment.")
    )
    out: str | None = _key(
        None, str, "The run folder (default: a new one under runs/).", form="DIR"
    )
    wrapper: tuple[str, ...] = _key(
        (), str, "A Gymnasium wrapper. Repeat it for several, innermost first.", form="MODULE:NAME"
    )
    teacher_score: float | None = _key(
        None,
        float,
        "The first teacher's mean score, so that --match-teacher need not measure it.",
        -math.inf,
    )
    teacher_name: tuple[str, ...] = _key(
        (), str, "What logs and reports call a teacher (default: its SPEC).", form="NAME"
    )
    teacher_budget: tuple[Any, ...] = _key(
        (), int, "The most calls to one teacher, within --budget (default: no limit)."
    )
    observe: tuple[str, ...] = _key(
        (),
        str,
        "A function from the environment to what a teacher sees (default: what the student sees).",
        form="MODULE:FUNCTION",
    )
    statistics: tuple[str, ...] = _key(
        (),
        str,
        "A checkpoint's VecNormalize file, or 'false' if it needs none (default: found beside it).",
        form="PATH",
    )
    timeout: tuple[Any, ...] = _key(
        (), float, "Seconds after which a call has failed (default: no limit)."
    )
    retries: tuple[Any, ...] = _key(
        (), int, "Further calls after one that fails, each paid for (default: 0)."
    )
    workers: tuple[Any, ...] = _key((), int, "Calls to a teacher at one time (default: 1).", 1)
    background: tuple[Any, ...] = _key(
        (), bool, "Go on training while the teacher answers (default: false)."
    )
    port: int | None = _key(
        None, int, "The port of the teaching page (default: 0, any free one).", 0, 65535
    )
    defaulted: frozenset[str] = field(default=frozenset(), compare=False, repr=False)
    fingerprints: tuple[str, ...] = field(default=(), compare=False, repr=False)
    signatures: tuple[str, ...] = field(default=(), compare=False, repr=False)

    def __post_init__(self) -> None:
        for key, spec in KEYS.items():
            value = getattr(self, key)
            if spec.default == ():
                items = value if isinstance(value, list | tuple) else [value]
                value = tuple(_checked(spec, item) for item in items)
            elif value is not None:
                value = _checked(spec, value)
            object.__setattr__(self, key, value)
        if self.task is None:
            raise InputError("no task given; name one, such as cartpole or pong")
        for key in self.env.keys() & _OWN_ENV_OPTIONS.keys():
            raise InputError(f"{key} cannot be set through env; use --{_OWN_ENV_OPTIONS[key]}")
        methods = (*DEEP_METHODS, *LINEAR_METHODS, *NO_TEACHER)
        if self.method is not None and self.method not in methods and ":" not in self.method:
            raise unknown("method", self.method, set(methods))
        for key in TEACHER_KEYS:
            if len(getattr(self, key)) not in (0, 1, len(self.teacher)):
                raise InputError(
                    f"{len(getattr(self, key))} values of {key} for {len(self.teacher)} teachers; "
                    "give one for all, or one for each"
                )

    @property
    def method_name(self) -> str:
        """The method, with the task's default filled in."""
        linear = self.task in LINEAR_TASKS or self.task.startswith("active_il/")
        return self.method or ("efd" if linear else "query")

    @classmethod
    def from_mapping(cls, values: Mapping[str, Any]) -> Config:
        """Build from keys as people type them: with hyphens, a lone value for a list, or 1e5."""
        return cls(**clean_keys(values))

    def to_mapping(self) -> dict[str, Any]:
        """The settings that are set. The folder and the port are none: a repeat needs its own."""
        values = {key: getattr(self, key) for key in KEYS if key not in ("out", "port")}
        return {key: value for key, value in values.items() if value not in (None, (), {})}

    def chosen(self) -> Config:
        """The config as the user gave it, before any default was filled in."""
        unset: dict[str, Any] = {key: KEYS[key].default for key in self.defaulted & KEYS.keys()}
        learner = {k: v for k, v in self.learner.items() if f"learner.{k}" not in self.defaulted}
        return replace(self, **unset, learner=learner, defaulted=frozenset())

    def with_defaults(self, learner: Mapping[str, Any] = {}, **defaults: Any) -> Config:
        """Fill in these values where the config has none, and note which those were."""
        new = {k: v for k, v in defaults.items() if getattr(self, k) in (None, ())}
        new = {key: value for key, value in new.items() if value not in (None, ())}
        chosen = self.chosen().learner
        more = {k: v for k, v in learner.items() if k not in chosen and v is not None}
        names = self.defaulted | new.keys() | {f"learner.{key}" for key in more}
        return replace(self, **new, learner=self.learner | more, defaulted=frozenset(names))

    def teacher_options(self, index: int) -> dict[str, Any]:
        """The arguments of one `Teacher`. A default price is left out, since it is not stated."""
        options = {}
        for key, name in TEACHER_KEYS.items():
            if (values := getattr(self, key)) and key not in self.defaulted:
                options[name] = values[index if len(values) > 1 else 0]
        return {name: value for name, value in options.items() if value != UNSET}


KEYS = {item.name: item for item in fields(Config) if item.metadata}


def clean_keys(values: Mapping[str, Any]) -> dict[str, Any]:
    """Spell each key as `Config` does, and refuse those that it lacks."""
    clean: dict[str, Any] = {}
    for typed, value in values.items():
        key = typed.replace("-", "_")
        if key not in KEYS:
            raise unknown("key", typed, KEYS)
        if key in clean:
            raise InputError(f"{typed} is given twice, with a hyphen and with an underscore")
        clean[key] = value
    return clean


def _checked(spec: Field[Any], value: Any) -> Any:
    key, kind = spec.name, spec.metadata["kind"]
    if key in TEACHER_KEYS and isinstance(value, str) and value.lower() == UNSET:
        return UNSET
    if key == "statistics" and value is False:
        return "false"
    if kind in (int, float):
        if kind is int and isinstance(value, float) and value.is_integer():
            value = int(value)
        check_number(key, value, *spec.metadata["range"], whole=kind is int)
        return kind(value)
    if not isinstance(value, kind):
        word = {str: "text in quotes", bool: "true or false", dict: "a table"}[kind]
        raise InputError(f"{key} must be {word}, not {value!r}")
    if kind is str and not re.fullmatch(r"[^\x00-\x1f]+", value):
        raise InputError(
            f"{key} is empty or holds a control character: {value!r}. "
            "In a config file, a path with backslashes goes in single quotes"
        )
    if kind is dict and value:
        try:  # as it will come back from the run's config.toml
            return tomllib.loads(tomli_w.dumps(value))
        except (TypeError, ValueError, RecursionError) as error:
            raise InputError(
                f"{key} holds what a config file cannot ({error}); use numbers, text, true, "
                "false, lists and tables"
            ) from error
    return value


def read_toml(path: str | Path) -> dict[str, Any]:
    """The contents of a config or sweep file."""
    try:
        with Path(path).expanduser().open("rb") as file:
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
