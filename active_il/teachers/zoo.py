"""Reads the `config.yml` that RL Zoo keeps with an agent, without constructing its Python tags."""

import re
from pathlib import Path
from typing import Any

import yaml

from active_il.errors import InputError

MAX_CONFIG_BYTES = 2**20
# Older agents name the copy that RL Zoo once had.
TIME_FEATURE = "sb3_contrib.common.wrappers:TimeFeatureWrapper"


def declares_statistics(config: Path) -> bool:
    """Whether the config normalises observations."""
    value = _settings(config).get("normalize")
    if value is None:
        return False
    if isinstance(value, yaml.MappingNode):
        value = _entries(value).get("norm_obs")
    text = "true" if value is None or not isinstance(value.value, str) else value.value.lower()
    return text not in ("false", "no", "null", "") and not re.search(r"norm_obs\W+false", text)


def declared_wrappers(config: Path) -> list[str]:
    """The config's wrappers, each as `--wrapper` takes it, and its frame stack."""
    settings = _settings(config)
    node = settings.get("env_wrapper")
    items = node.value if isinstance(node, yaml.SequenceNode) else [node] if node else []
    paths = [next(iter(_entries(item)), item.value) for item in items]
    names = [":".join(path.rsplit(".", 1)) for path in paths if isinstance(path, str)]
    names = [TIME_FEATURE if name.endswith(":TimeFeatureWrapper") else name for name in names]
    stack = settings.get("frame_stack")
    return names + ([f"VecFrameStack of {stack.value} frames"] if stack else [])


def _settings(config: Path) -> dict[str, Any]:
    if not config.is_file():
        return {}
    if config.stat().st_size > MAX_CONFIG_BYTES:
        raise InputError(f"{config} is oversized: it may have at most 1 MB")
    try:
        return _entries(yaml.compose(config.read_bytes(), yaml.SafeLoader))
    except (yaml.YAMLError, RecursionError) as error:
        raise InputError(f"{config} is not valid YAML: {error}") from error


def _entries(node: Any) -> dict[str, Any]:
    """The items of a mapping, or of the list of pairs that an OrderedDict is dumped as."""
    pairs = node.value if isinstance(node, yaml.MappingNode) else []
    if isinstance(node, yaml.SequenceNode) and node.value:
        pairs = [item.value for item in node.value[0].value if isinstance(item, yaml.SequenceNode)]
    return {p[0].value: p[1] for p in pairs if len(p) == 2 and isinstance(p[0].value, str)}
