"""The files that travel between a sweep and a machine that cannot see its disk."""

import ast
from collections.abc import Collection
from importlib.machinery import PathFinder
from pathlib import Path

from active_il.experiments.config import Config
from active_il.experiments.trust import named_code
from active_il.storage.archive import atomic_write
from active_il.teachers.locate import find, is_file_spec

Files = dict[str, bytes]


def inputs_of(config: Config) -> tuple[Files, dict[str, str]]:
    """The files that a run reads, and which of them stands in for each path in its config."""
    files: Files = {}
    stand_ins = {}
    for i, spec in enumerate(config.teacher):
        if is_file_spec(spec):
            stand_ins[spec] = f".teacher{i}/model.zip"
            beside = _checkpoint_files(spec, "statistics" not in config.teacher_options(i))
            files |= {f".teacher{i}/{name}": file.read_bytes() for name, file in beside.items()}
    for i, spec in enumerate(config.statistics):
        if Path(spec).is_file():
            stand_ins[spec] = f".statistics{i}.pkl"
            files[stand_ins[spec]] = Path(spec).read_bytes()
    if config.advice:
        from active_il.advice.reading import read_log

        for i, spec in enumerate(config.advice):
            stand_ins[spec] = f".advice{i}.log"
            files[stand_ins[spec]] = read_log(spec).to_bytes()
    for spec in named_code(config):
        _add_own_module(spec.partition(":")[0].partition(".")[0], files)
    return files, stand_ins


def _checkpoint_files(spec: str, with_statistics: bool) -> dict[str, Path]:
    """Whether the statistics beside it are its own is decided here, among its neighbours."""
    from active_il.teachers.checkpoints import fingerprint

    found = find(spec)
    files = {"model.zip": found.model, "config.yml": found.config}
    if with_statistics and found.statistics and fingerprint(spec) != fingerprint(spec, False):
        files["model_vecnormalize.pkl"] = found.statistics
    return {name: file for name, file in files.items() if file is not None}


def _add_own_module(name: str, files: Files) -> None:
    """Add a module or package of the working folder, and those there that it imports."""
    if not name.replace("-", "_").isidentifier() or PathFinder.find_spec(name) is not None:
        return
    for file in [Path(f"{name}.py"), *Path(name).rglob("*.py")]:
        if file.is_file() and file.as_posix() not in files:
            files[file.as_posix()] = source = file.read_bytes()
            for imported in _imports(source):
                _add_own_module(imported.partition(".")[0], files)


def _imports(source: bytes) -> list[str]:
    try:
        nodes = list(ast.walk(ast.parse(source)))
    except SyntaxError:  # importing it will say so
        return []
    names = [a.name for node in nodes if isinstance(node, ast.Import) for a in node.names]
    return names + [n.module or "" for n in nodes if isinstance(n, ast.ImportFrom) and not n.level]


def changed_files(folder: Path, sent: dict[str, int], held_back: Collection[str] = ()) -> Files:
    """The files written since `sent`, which is brought up to date. The summary comes last."""
    files = {}
    rank = {"config.toml": 0, "advice.log": 1, "summary.json": 3}
    for file in sorted(folder.glob("[!.]*"), key=lambda file: rank.get(file.name, 2)):
        if file.name in held_back or not file.is_file():
            continue
        try:
            if sent.get(file.name) != (stamp := file.stat().st_mtime_ns):
                sent[file.name], files[file.name] = stamp, file.read_bytes()
        except FileNotFoundError:  # the run has just removed it
            continue
    return files


def write_files(folder: Path, files: Files) -> None:
    for name, data in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        with atomic_write(folder / name) as file:
            file.write(data)
