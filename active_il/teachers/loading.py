"""Turns whatever a user names as a teacher into a `Source`."""

import os
from copy import copy
from dataclasses import replace
from typing import Any

from active_il.envs.imports import import_named
from active_il.envs.make import make_env
from active_il.envs.prepare import prepare_env
from active_il.errors import InputError, as_list, unknown
from active_il.teachers.checkpoints import is_checkpoint, load_checkpoint
from active_il.teachers.functions import Caller, FunctionSource, is_function
from active_il.teachers.human import as_human, human_source
from active_il.teachers.locate import BUNDLED, KEYWORDS
from active_il.teachers.oracle import Oracle
from active_il.teachers.sources import Noisy, Observer, Observing, PolicySource, RandomSource
from active_il.teachers.teacher import Source, Teacher


def load_teacher(source: Any, env: Any, *, device: str = "cpu", seed: int | None = None) -> Source:
    """A greedy function from one observation of `env` to an action.

    :param source: a checkpoint, a run or RL Zoo folder, a bundled name, `hf:owner/repo`,
        `module:name`, `random`, `human`, `oracle`, an SB3 model, a function, a class or a `Teacher`
    :param env: the student's environment, a VecEnv or a task name; the teacher must fit it
    :param seed: seeds the `random` teacher and any noise
    """
    terms = as_teacher(source)
    if isinstance(env, str):
        env = make_env(env, privileged=needs_env(terms))
    env = prepare_env(env)
    found, name = _resolve(terms.source), terms.name or _name_of(terms.source)
    observe = terms.observe
    observe = _import(observe, "observe=") if isinstance(observe, str) else observe
    observer = None if observe is None else Observer(observe, env, name)
    view = None if observer is None else observer.sample()
    loaded: Source
    if is_checkpoint(found):
        options = {"device": device, "view": view, "statistics": terms.statistics}
        checkpoint = load_checkpoint(found, name, env, **options)
        loaded = PolicySource(name, checkpoint.identity, checkpoint.act)
    elif terms.statistics is not None:
        raise InputError(f"teacher {name!r} is no checkpoint, so it takes no statistics")
    elif isinstance(found, Source):
        loaded = copy(found)
    elif (person := as_human(found)) is not None:
        loaded = human_source(person, env)
    elif isinstance(found, str):
        loaded = _built_in(found, env, seed)
    elif is_function(found):
        loaded = FunctionSource(found, name, env, terms.timeout)
    else:
        raise InputError(f"a teacher is a path, a name, a model or a function, not {found!r}")
    loaded.name = name
    if observer is not None:
        loaded = Observing(loaded, observer)
    return Noisy(loaded, terms.noise, env.action_space, seed) if terms.noise else loaded


def as_teacher(source: Any) -> Teacher:
    """`module:name` may name a `Teacher` too. Options that are set around it override its own."""
    terms = source if isinstance(source, Teacher) else Teacher(source)
    if not isinstance(inner := _resolve(terms.source), Teacher):
        return terms
    options = {key: value for key, value in vars(terms).items() if key != "source"}
    return as_teacher(
        replace(inner, **{k: v for k, v in options.items() if v != getattr(Teacher, k)})
    )


def needs_env(teachers: Any) -> bool:
    """Whether any of them looks into the environment, which Atari's fast path does not allow."""
    for terms in map(as_teacher, as_list(teachers)):
        found = _resolve(terms.source)
        own_code = is_function(found) and not (is_checkpoint(found) or isinstance(found, Source))
        name = f"teacher {_name_of(terms.source)!r}"
        if terms.observe is not None or (own_code and Caller(found, name).needs_env):
            return True
    return False


def _resolve(source: Any) -> Any:
    """What `module:name` names; anything else as it is."""
    source = os.fspath(source) if isinstance(source, os.PathLike) else source
    if not isinstance(source, str) or is_checkpoint(source) or as_human(source):
        return source
    return _import(source, "teacher") if source.partition(":")[2].isidentifier() else source


def _import(spec: str, role: str) -> Any:
    module, _, attribute = spec.partition(":")
    found = getattr(import_named(module, f"{role} {spec!r}"), attribute, None)
    if found is None or isinstance(found, str):
        raise InputError(f"{role} {spec!r}: the module {module!r} has no function {attribute!r}")
    return found


def _built_in(spec: str, env: Any, seed: int | None) -> Source:
    if spec == "random":
        return RandomSource(env.action_space, seed)
    if spec == "oracle":
        return Oracle(env)
    if spec.isalpha():
        raise InputError(f"no file {spec!r}, and {unknown('teacher', spec, BUNDLED + KEYWORDS)}")
    raise InputError(f"teacher {spec} does not exist; give a checkpoint file or a run folder")


def _name_of(source: Any) -> str:
    if isinstance(source, str | os.PathLike):
        return os.fspath(source)
    if isinstance(source, Source):
        return source.name
    if as_human(source):
        return "human"
    return getattr(source, "__name__", type(source).__name__)
