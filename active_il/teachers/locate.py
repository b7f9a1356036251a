"""Finds a checkpoint and the files beside it: from a file, a run or RL Zoo folder, or the Hub."""

import glob
import os
import re
from dataclasses import dataclass, replace
from importlib.resources import files
from pathlib import Path

from active_il.errors import InputError
from active_il.teachers.repacked import is_unzipped, unpack, zip_again

BUNDLED = ("cartpole", "pong")
KEYWORDS = ("random", "human", "oracle")
STATISTICS_NAMES = ("vecnormalize.pkl", "vec_normalize.pkl")
_MAX_DEPTH = 8
# RL Zoo's Hub repositories hold these beside the model.
_NOT_MODELS = ("train_eval_metrics.zip",)


@dataclass(frozen=True)
class Found:
    """A checkpoint and what lies with it.

    :param statistics: the nearest VecNormalize file
    :param paired: whether that file's name or place ties it to this checkpoint alone
    :param config: RL Zoo's settings
    """

    model: Path
    statistics: Path | None = None
    paired: bool = False
    config: Path | None = None


def is_file_spec(spec: str) -> bool:
    """Whether a spec names something on this machine's disk."""
    return spec not in (*BUNDLED, *KEYWORDS) and os.path.exists(resolve(spec))  # noqa: PTH110


def resolve(spec: str | os.PathLike[str]) -> Path:
    """The file or folder that a path means.

    SB3 lets users leave `.zip` out, but a file, a run or a folder of checkpoints that has the very
    name comes first. Other folders do not: RL Zoo keeps `X/config.yml` beside `X.zip`.
    """
    # os.path answers False, where pathlib raises, for a name too long to be a file's.
    path = Path(os.path.expanduser(spec))  # noqa: PTH111
    longer = Path(f"{path}.zip")
    if not os.path.isfile(longer) or path.is_file():  # noqa: PTH113
        return path
    meant = path.is_dir() and ((path / "config.toml").exists() or checkpoints_in(path))
    return path if meant else longer


def locate(spec: str) -> tuple[Path, Path | None]:
    """The model file, and the nearest VecNormalize file, which may be a neighbour's."""
    found = _find(_download(spec) if spec.startswith("hf:") else resolve(spec))
    return found.model, found.statistics


def find(spec: str) -> Found:
    """The checkpoint that a teacher's spec names."""
    if spec in BUNDLED:
        return Found(Path(str(files(__package__) / "bundled" / f"{spec}.zip")))
    return _find(_download(spec) if spec.startswith("hf:") else resolve(spec))


def checkpoints_in(folder: Path) -> list[Path]:
    zips = (file for file in folder.glob("[!.]*.zip") if file.name not in _NOT_MODELS)
    return sorted(file for file in zips if file.is_file())


def _find(path: Path, depth: int = 0) -> Found:
    if depth > _MAX_DEPTH:
        raise InputError(f"{path} lies in too many zips and folders; unzip it and name the file")
    if path.is_dir() and not is_unzipped(path):
        return _find(_model_in(path), depth + 1)
    if path.is_dir():
        inner = _with_files_beside(zip_again(path), path / path.name)
        inner, place = replace(inner, paired=True), path.with_name(f"{path.name}.zip")
    elif folder := unpack(path):
        try:
            inner, place = _find(folder, depth + 1), path
        except InputError as error:
            raise InputError(str(error).replace(str(folder), str(path))) from error
    else:
        return _with_files_beside(path, path)
    return inner if inner.statistics or inner.config else _with_files_beside(inner.model, place)


def _with_files_beside(model: Path, place: Path) -> Found:
    # RL Zoo keeps the settings in a subfolder named after the environment; the Hub, beside it.
    subfolders = [config.parent for config in sorted(place.parent.glob("*/config.yml"))]
    own = [folder for folder in subfolders if folder.name == place.stem]
    is_zoo_extra = place.stem == "best_model" or place.stem.startswith("rl_model_")
    own = own or (subfolders if is_zoo_extra and len(subfolders) == 1 else [])
    # CheckpointCallback writes PREFIX_vecnormalize_N_steps.pkl beside PREFIX_N_steps.zip.
    stem = re.sub(r"(_\d+_steps)?$", r"_vecnormalize\1", place.stem, count=1)
    paired = [place.with_name(f"{stem}.pkl"), *(f / n for f in own for n in STATISTICS_NAMES)]
    shared = [place.with_name(name) for name in STATISTICS_NAMES]
    statistics = next((file for file in paired + shared if file.is_file()), None)
    # A config beside several checkpoints may describe any of them.
    homes = own or ([place.parent] if len(checkpoints_in(place.parent)) <= 1 else [])
    config = next((home / "config.yml" for home in homes if (home / "config.yml").is_file()), None)
    return Found(model, statistics, statistics in paired, config)


def _model_in(folder: Path) -> Path:
    zips = checkpoints_in(folder)
    subfolders = [path for path in folder.glob("[!._]*") if path.is_dir()]
    for preferred in (
        [file for file in zips if file.name == "model.zip"],
        [file for file in zips if file.name == "checkpoint.zip"],
        [file for file in zips if file.with_suffix("").is_dir()],
        [file for file in zips if file.name == "best_model.zip"],
        zips or [path for path in subfolders if is_unzipped(path)] or subfolders,
    ):
        if len(preferred) == 1:
            return preferred[0]
    names = ", ".join(file.name for file in zips[:5])
    problem = f"several checkpoints ({names})" if zips else "no checkpoint (.zip)"
    raise InputError(f"{folder} holds {problem}; name the file")


def _download(spec: str) -> Path:
    """`hf:owner/repo[/path/in/it][@revision]`, in the Hub's cache."""
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise InputError(f"{spec} needs huggingface_hub; install the `hub` extra") from error
    address, _, revision = spec.removeprefix("hf:").partition("@")
    names = address.strip("/").split("/")
    repository, inside = "/".join(names[:2]), "/".join(names[2:])
    stem = glob.escape(inside.removesuffix(".zip"))
    models = [f"{stem}.zip", f"{stem}/*.zip"] if inside else ["*.zip"]
    try:
        folder = snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=[*models, "*normalize*.pkl", "*config.yml"],
            ignore_patterns=list(_NOT_MODELS),
        )
    except Exception as error:
        raise InputError(f"cannot fetch {spec}: {str(error).splitlines()[0]}") from error
    path = resolve(Path(folder, inside))
    if not path.exists():
        raise InputError(f"{spec}: the repository has no {inside}")
    try:
        return _model_in(path) if path.is_dir() else path
    except InputError as error:
        cause = str(error).replace(str(path), spec)
        raise InputError(f"{cause}, as in hf:{repository}/FILE.zip") from error
