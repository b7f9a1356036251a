"""Keeps a folder that someone else made from choosing what is imported.

A run's config is signed for each `module:name` in it, with a key that lives outside the folder.
The signature covers the module's file, so it is of no use beside another module of that name.
"""

import hmac
import os
import secrets
import warnings
from collections.abc import Collection, Iterator, Mapping
from dataclasses import replace
from importlib.machinery import PathFinder
from pathlib import Path
from typing import Any

from filelock import FileLock

from active_il.errors import InputError
from active_il.experiments.config import UNSET, Config
from active_il.experiments.folder import RunFolder


def named_code(config: Config) -> list[str]:
    """Each `module:name` that running this config would import."""
    teachers = (
        spec
        for spec in config.teacher
        if not (spec.startswith(("hf:", "human:")) or Path(spec).is_absolute())
    )
    perhaps = config.task, config.method or "", *teachers
    always = [spec for spec in config.observe if spec != UNSET] + list(config.wrapper)
    return [spec for spec in perhaps if ":" in spec] + always


def written_by_a_run(path: str | Path, table: Mapping[str, Any]) -> bool:
    """Whether a config file is a run's own, and so no word of the user who names it."""
    folder = RunFolder(Path(path).expanduser().parent)
    beside = folder.advice, folder.checkpoint, folder.model, folder.summary
    in_a_run = Path(path).name.lower() == folder.config.name and any(map(Path.exists, beside))
    return in_a_run or "version" in table


def signed(config: Config) -> Config:
    """Mark the code that a config names as the user's own choice."""
    if not named_code(config):
        return replace(config, signatures=())
    try:
        key = _key(create=True)
    except (OSError, RuntimeError) as error:
        warnings.warn(f"`resume` will need --trust, as no key can be kept: {error}", stacklevel=2)
        return config
    return replace(config, signatures=tuple(_signature(key, s) for s in named_code(config)))


def check_trusted(config: Config, named: Collection[str], source: object) -> None:
    """Refuse code that the user has neither `named` just now, nor named when the run was made."""
    if unknown := sorted(set(_untrusted(config, named))):
        modules = sorted({spec.partition(":")[0] for spec in unknown})
        raise InputError(
            f"{source} names {', '.join(map(repr, unknown))}, which would be imported and run. "
            "Nothing shows that you chose that code: the run was made by someone else, on another "
            "machine, in another working folder or by an earlier release. If you trust it, add "
            + " ".join(f"--trust {_printable(module)}" for module in modules)
        )


def _untrusted(config: Config, named: Collection[str]) -> Iterator[str]:
    for spec in named_code(config):
        if spec in named or spec.partition(":")[0] in named:
            continue
        try:
            if _signature(_key(create=False), spec) not in config.signatures:
                yield spec
        except OSError, RuntimeError:
            yield spec


def _printable(module: str) -> str:
    """A stranger's text must not become part of a command that the user will paste."""
    return module if module.replace(".", "_").replace("-", "_").isidentifier() else "MODULE"


def _key(*, create: bool) -> bytes:
    folder = Path(os.environ.get("XDG_STATE_HOME") or "~/.local/state").expanduser() / "active_il"
    file = folder / "key"
    if create and not file.exists():
        folder.mkdir(0o700, parents=True, exist_ok=True)
        with FileLock(folder / "key.lock"):  # a sweep's workers all start at once
            if not file.exists():
                (folder / "key.new").write_bytes(secrets.token_bytes(32))
                (folder / "key.new").replace(file)
    return file.read_bytes()


def _signature(key: bytes, spec: str) -> str:
    package = spec.partition(":")[0].partition(".")[0]
    # Finding a top-level module runs none of it.
    found = PathFinder.find_spec(package) or PathFinder.find_spec(package, [str(Path.cwd())])
    place = found and (found.origin or list(found.submodule_search_locations or ()))
    return hmac.new(key, repr([spec, place]).encode(), "sha256").hexdigest()[:32]
