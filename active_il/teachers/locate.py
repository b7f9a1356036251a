"""Finds a checkpoint and its statistics: from a file, a run or RL Zoo folder, or the Hub."""

import re
from pathlib import Path
from typing import Any

import yaml

from active_il.errors import InputError
from active_il.storage.archive import with_zip_suffix

BUNDLED = ("cartpole", "pong")
KEYWORDS = ("random", "human", "oracle")
MAX_CONFIG_BYTES = 2**20
_STATISTICS = ("vecnormalize.pkl", "vec_normalize.pkl")
# RL Zoo's Hub repositories hold these beside the model.
_NOT_MODELS = ("train_eval_metrics.zip",)


def is_file_spec(spec: str) -> bool:
    """Whether a spec names something on this machine's disk."""
    path = Path(spec).expanduser()
    return spec not in (*BUNDLED, *KEYWORDS) and (path.exists() or Path(f"{path}.zip").is_file())


def locate(spec: str) -> tuple[Path, Path | None]:
    """The model file, and its VecNormalize file if it has one."""
    path = _download(spec) if spec.startswith("hf:") else with_zip_suffix(Path(spec).expanduser())
    file = _model_in(path) if path.is_dir() else path
    # RL Zoo keeps the settings in a subfolder named after the environment; the Hub, beside it.
    subfolders = [config.parent for config in sorted(file.parent.glob("*/config.yml"))]
    named = [folder for folder in subfolders if (file.parent / f"{folder.name}.zip").exists()]
    own = [folder for folder in named if folder.name == file.stem]
    is_zoo_extra = file.stem == "best_model" or file.stem.startswith("rl_model_")
    folders = [*(own or (subfolders if is_zoo_extra and len(subfolders) == 1 else [])), file.parent]
    # CheckpointCallback writes PREFIX_vecnormalize_N_steps.pkl beside PREFIX_N_steps.zip.
    paired = file.with_name(
        re.sub(r"(_\d+_steps)?$", r"_vecnormalize\1", file.stem, count=1) + ".pkl"
    )
    candidates = [paired, *(folder / name for folder in folders for name in _STATISTICS)]
    found = next((candidate for candidate in candidates if candidate.is_file()), None)
    if found is None and _declares_statistics(folders[0] / "config.yml"):
        raise InputError(
            f"{file} was trained with normalised observations, but "
            f"{folders[0] / _STATISTICS[0]} is missing; put it back, or the teacher answers wrongly"
        )
    return file, found


def _model_in(folder: Path) -> Path:
    zips = [file for file in sorted(folder.glob("*.zip")) if file.name not in _NOT_MODELS]
    for preferred in (
        [file for file in zips if file.name == "model.zip"],
        [file for file in zips if file.name == "checkpoint.zip"],
        [file for file in zips if file.with_suffix("").is_dir()],
        [file for file in zips if file.name == "best_model.zip"],
        zips,
    ):
        if len(preferred) == 1:
            return preferred[0]
    names = ", ".join(file.name for file in zips[:5])
    problem = f"several checkpoints ({names})" if zips else "no checkpoint (.zip)"
    raise InputError(f"{folder} holds {problem}; name the file")


def _declares_statistics(config: Path) -> bool:
    """Whether there is an RL Zoo config that normalises observations."""
    if not config.is_file():
        return False
    if config.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{config} is oversized: it may have at most 1 MB")
    try:
        # Nodes only: the file's Python tags are never constructed.
        root = yaml.compose(config.read_bytes(), yaml.SafeLoader)
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{config} is not valid YAML: {error}") from error
    value = _entries(root).get("normalize")
    if value is None:
        return False
    if isinstance(value, yaml.MappingNode):
        value = _entries(value).get("norm_obs")
    text = "true" if value is None or not isinstance(value.value, str) else value.value.lower()
    return text not in ("false", "no", "null", "") and not re.search(r"norm_obs\W+false", text)


def _entries(node: Any) -> dict[str, Any]:
    """The items of a mapping, or of the list of pairs that an OrderedDict is dumped as."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    if isinstance(node, yaml.SequenceNode) and node.value:
        pairs = [item.value for item in node.value[0].value if isinstance(item, yaml.SequenceNode)]
    return {p[0].value: p[1] for p in pairs if len(p) == 2 and isinstance(p[0].value, str)}


def _download(spec: str) -> Path:
    try:
        from huggingface_hub import snapshot_download
    except ImportError as error:
        raise InputError(f"{spec} needs huggingface_hub; install the `hub` extra") from error
    repository, _, revision = spec.removeprefix("hf:").partition("@")
    try:
        folder = snapshot_download(
            repository,
            revision=revision or None,
            allow_patterns=["*.zip", "*normalize.pkl", "*config.yml"],
            ignore_patterns=list(_NOT_MODELS),
        )
    except Exception as error:
        raise InputError(f"cannot fetch {spec}: {str(error).splitlines()[0]}") from error
    return Path(folder)
