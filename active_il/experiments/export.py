"""`active-il export`: a student or its advice, in a file that names nothing of this machine."""

import math
from pathlib import Path
from typing import Any

import numpy as np

from active_il.advice.log import AdviceLog
from active_il.advice.minari_io import to_minari
from active_il.advice.reading import read_log
from active_il.advice.records import Query, Status
from active_il.envs.observations import leaves
from active_il.errors import InputError
from active_il.experiments.folder import RunFolder
from active_il.experiments.tables import public_names, write_csv
from active_il.storage.archive import atomic_write, write_archive
from active_il.storage.models import MODEL_KIND, MODEL_VERSION, read_model_file
from active_il.teachers.locate import is_file_spec, locate, resolve

MOST_OBSERVED = 256  # a part of the observation with more numbers is left out of the CSV
_SUFFIXES = (".zip", ".onnx", ".pt2", ".csv")


def export(source: str, target: str, *, masks: bool = False) -> str:
    """Write `target` from a run folder or a model, and say what was written.

    :param masks: whether an ONNX or .pt2 policy takes action masks as a last input
    """
    path = Path(target).expanduser()
    suffix = path.suffix.lower()
    if masks and suffix not in (".onnx", ".pt2"):
        raise InputError("--masks is for a policy in FILE.onnx or FILE.pt2")
    if target.startswith("minari:"):
        log = _advice_in(source)
        to_minari(log, target.removeprefix("minari:"))
        return f"Wrote {len(log.answers):,} answers to {target}"
    if suffix not in _SUFFIXES:
        kinds = ", ".join(f"FILE{suffix}" for suffix in _SUFFIXES)
        raise InputError(f"export to {kinds} or minari:NAME-v0, not {target!r}")
    if path.exists():
        raise InputError(f"{target} exists; choose another name")
    if suffix == ".csv":
        return f"Wrote {_write_questions(_advice_in(source), path):,} questions to {target}"
    if not is_file_spec(source):
        raise InputError(f"{source} does not exist; name a run folder or a saved model")
    model, note = locate(source)[0], ""
    if suffix == ".zip":
        write_archive(path, MODEL_KIND, MODEL_VERSION, _student_alone(model))
    else:
        from active_il.experiments.graphs import to_graph

        content, inputs = to_graph(model, suffix, masks=masks)
        path.parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(path) as file:
            file.write(content)
        note = f". It takes {inputs}"
    return f"Wrote {target} ({path.stat().st_size / 1e6:.2f} MB){note}"


def _advice_in(source: str) -> AdviceLog:
    """A folder with no log of its own, such as RL Zoo's, or a zipped one, has it in its model."""
    path = resolve(source)
    in_model = not RunFolder(path).advice.exists() if path.is_dir() else path.suffix == ".zip"
    return read_log(locate(source)[0] if in_model else source)


def _student_alone(model: Path) -> dict[str, Any]:
    state = read_model_file(model, skip=("training", "asking", "advice", "replay", "run"))
    if state["arguments"].get("tensorboard_log"):
        state["arguments"]["tensorboard_log"] = None
    teachers, charges = state["teachers"], state["ledger"]["charges"]
    names = public_names([*(t["name"] for t in teachers), *(name for _, name, *_ in charges)])
    for teacher in teachers:
        teacher["name"] = names[teacher["name"]]
    for charge in charges:
        charge[1] = names[charge[1]]
    return state


def _write_questions(log: AdviceLog, path: Path) -> int:
    asked = [query for query in log.queries if query.status != Status.WITHDRAWN]
    teachers = public_names(query.teacher for query in asked)
    action = log.action_space.shape or ()
    shapes = {key: shape for key, (shape, _) in log.packer.layout.items()}
    shapes = {key: shape for key, shape in shapes.items() if math.prod(shape) <= MOST_OBSERVED}
    header = ["teacher", "step", "env", "reason", "status"]
    header += [*_columns("student_action", action), *_columns("action", action)]
    header += ["cost", "inherited", "seconds", "reward"]
    header += [name for key, s in shapes.items() for name in _columns(f"obs_{key}".rstrip("_"), s)]

    def row(query: Query) -> list[Any]:
        seen = leaves(query.obs) if shapes else {}
        return [
            *(teachers[query.teacher], query.step, query.env, query.reason, str(query.status)),
            *(*_cells(query.student_action, action), *_cells(query.action, action)),
            *(query.cost, query.inherited, round(query.seconds, 6)),
            query.outcome and query.outcome.reward,
            *(cell for key, shape in shapes.items() for cell in _cells(seen.get(key), shape)),
        ]

    path.parent.mkdir(parents=True, exist_ok=True)
    write_csv(path, header, map(row, asked))
    return len(asked)


def _columns(name: str, shape: tuple[int, ...]) -> list[str]:
    return [f"{name}_{i}" for i in range(math.prod(shape))] if shape else [name]


def _cells(value: Any, shape: tuple[int, ...]) -> list[Any]:
    return [None] * math.prod(shape) if value is None else list(np.ravel(value))
