"""A run's config.toml, and how other settings are laid over one.

The file holds every setting, so that it repeats its run after defaults have changed. Its
`[defaults]` table lists those that the user did not choose, and the task that they were for. So
they give way to another task's, whether the task is changed in the file or on the command line.
"""

from collections.abc import Mapping
from contextlib import suppress
from dataclasses import replace
from importlib import metadata
from typing import Any

import tomli_w

from active_il.envs.tasks import get_task
from active_il.errors import InputError, as_list
from active_il.experiments.config import KEYS, Config, clean_keys

VERSION = 2
_MARKS = ("fingerprints", "signatures")
_BOOKKEEPING = ("version", "package_version", "defaults", *_MARKS)
_DECIDE_DEFAULTS = ("task", "method", "env", "wrapper")
_TABLES = ("learner", "env")
_ABOUT_DEFAULTS = """
# The settings above that were defaults, and what they were the defaults for. With another task or
# method, those that still have these values are replaced by its own.
"""


def to_toml(config: Config) -> str:
    values = config.to_mapping()
    head: dict[str, Any] = {"version": VERSION, "package_version": metadata.version("active-il")}
    head |= {key: getattr(config, key) for key in _MARKS if getattr(config, key)}
    defaults = {key: value for key, value in values.items() if key in config.defaulted}
    defaults["for"] = {key: values[key] for key in _DECIDE_DEFAULTS if key in values}
    defaults["learner"] = {
        key: value for key, value in config.learner.items() if f"learner.{key}" in config.defaulted
    }
    return tomli_w.dumps(head | values) + _ABOUT_DEFAULTS + tomli_w.dumps({"defaults": defaults})


def from_table(table: Mapping[str, Any], changes: Mapping[str, Any] = {}) -> Config:
    """The config in a file of any version, with `changes` laid over it. It imports no module."""
    version = table.get("version")
    if version not in (None, 1, VERSION):
        raise InputError(f"config version {version!r} needs a later active_il; upgrade it")
    values = clean_keys({key: value for key, value in table.items() if key not in _BOOKKEEPING})
    changes = clean_keys(changes)
    if version == 1 and values.get("noise") == 0:
        del values["noise"]  # it was written even if not given
    defaults = _table(_defaults_of_version_1(values) if version == 1 else table, "defaults")
    if any(_differs(changes.get(key), values.get(key)) for key in ("task", "teacher")):
        values.pop("teacher_score", None)  # it was another teacher's, or another task's

    changed = {*changes, *(f"learner.{key}" for key in _table(changes, "learner"))}
    merged = values | changes
    merged |= {key: _laid_over(_table(values, key), _table(changes, key)) for key in _TABLES}
    was = {key: value for key, value in defaults.items() if key in KEYS and key != "learner"}
    was |= {f"learner.{key}": value for key, value in _table(defaults, "learner").items()}
    now = values | {f"learner.{key}": value for key, value in _table(values, "learner").items()}
    unchosen = {key for key in was.keys() - changed if now.get(key) == was[key]}
    merged |= {key: tuple(map(str, as_list(table.get(key)))) for key in _MARKS}
    if "teacher" in changes:
        del merged["fingerprints"]
    config = Config(**merged, defaulted=frozenset(unchosen))
    basis = _table(defaults, "for")
    if any(
        as_list(basis.get(k) or None) != as_list(merged.get(k) or None) for k in _DECIDE_DEFAULTS
    ):
        return config.chosen()
    return config


def updated(config: Config, changes: Mapping[str, Any]) -> Config:
    """The same run with some settings changed, which count as chosen from now on."""
    changes = clean_keys(changes)
    learner = _table(changes, "learner")
    changed = {*changes, *(f"learner.{key}" for key in learner)}
    changes["learner"] = _laid_over(config.learner, learner)
    if "teacher" in changes:
        changes["fingerprints"] = ()
    return replace(config, **changes, defaulted=config.defaulted - changed)


def differences(first: Config, second: Config) -> list[str]:
    """The settings that tell two completed configs apart. One that both left open does not."""
    a, b = (
        config.to_mapping() | {f"learner.{key}": value for key, value in config.learner.items()}
        for config in (first, second)
    )
    chosen = (a.keys() - first.defaulted) | (b.keys() - second.defaulted)
    return sorted(key for key in chosen - {"learner"} if a.get(key) != b.get(key))


def _defaults_of_version_1(values: dict[str, Any]) -> dict[str, Any]:
    """Version 1 did not say what it had filled in: take any value that it would have."""
    task = str(values.get("task"))
    defaults: dict[str, Any] = {
        "for": {key: values[key] for key in _DECIDE_DEFAULTS if key in values},
        "cost": [0.01],
        "episodes": 10_000,
        "teacher": ["oracle"] if "episodes" in values else None,
        "method": "efd" if "episodes" in values and "n_envs" not in values else "query",
        "threshold": values.get("threshold"),
    }
    if defaults["method"] != Config(task).method_name:
        del defaults["method"]
    atari = False
    if ":" not in task:  # otherwise the task's own threshold cannot be known without an import
        with suppress(InputError):
            known = get_task(task)
            atari, defaults["threshold"] = known.atari is not None, known.threshold
    sizes = (500_000, 4_000, 8) if atari else (100_000, 200, 1)
    defaults |= zip(("steps", "budget", "n_envs"), sizes, strict=True)
    return {"defaults": {key: value for key, value in defaults.items() if value is not None}}


def _laid_over(old: dict[str, Any], new: dict[str, Any]) -> dict[str, Any]:
    """Tables merge, so that `policy_kwargs.net_arch` leaves the rest of `policy_kwargs` alone."""
    both = (key for key in new if isinstance(old.get(key), dict) and isinstance(new[key], dict))
    return old | new | {key: _laid_over(old[key], new[key]) for key in both}


def _table(values: Mapping[str, Any], key: str) -> dict[str, Any]:
    if not isinstance(table := values.get(key, {}), dict):
        raise InputError(f"{key} must be a table, not {table!r}")
    return table


def _differs(new: Any, old: Any) -> bool:
    return bool(new and old) and as_list(new)[0] != as_list(old)[0]
