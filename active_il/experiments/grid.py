"""Expands a sweep file into named configs."""

import hashlib
import itertools
import math
import re
from collections.abc import Mapping
from typing import Any

from active_il.errors import InputError
from active_il.experiments.config import Config
from active_il.experiments.stored_config import from_table

MAX_RUNS = 100_000


def expand(table: Mapping[str, Any]) -> dict[str, Config]:
    """Every combination of each `[sweep]` or `[[sweep]]` table, by the name of its folder."""
    base = {key: value for key, value in table.items() if key not in ("sweep", "out")}
    grids = table.get("sweep")
    grids = grids if isinstance(grids, list) else [grids]
    if not grids or not all(isinstance(grid, dict) and grid for grid in grids):
        raise InputError("a sweep file needs a [sweep] table of lists, such as seed = [100, 101]")
    axes = [flatten(grid) for grid in grids]
    axes = [{k: v if isinstance(v, list) else [v] for k, v in axis.items()} for axis in axes]
    count = sum(math.prod(map(len, axis.values())) for axis in axes)
    if count > MAX_RUNS:
        raise InputError(f"the sweep has {count:,} runs, and may have at most {MAX_RUNS:,}")
    configs = {}
    for axis in axes:
        for key in (key for key, values in axis.items() if not values):
            raise InputError(f"the sweep's list for {key} is empty")
        for combination in itertools.product(*axis.values()):
            chosen = dict(zip(axis, combination, strict=True))
            configs[_name(chosen)] = from_table(base, nest(chosen))
    return configs


def flatten(table: Mapping[str, Any], prefix: str = "") -> dict[str, Any]:
    """Nested tables as dotted keys."""
    flat: dict[str, Any] = {}
    for key, value in table.items():
        nested = isinstance(value, dict)
        flat |= flatten(value, f"{prefix}{key}.") if nested else {f"{prefix}{key}": value}
    return flat


def nest(flat: Mapping[str, Any]) -> dict[str, Any]:
    """Dotted keys as nested tables."""
    table: dict[str, Any] = {}
    for key, value in flat.items():
        *parents, last = key.split(".")
        place = table
        for parent in parents:
            if not isinstance(inner := place.get(parent, {}), dict):
                raise InputError(f"{parent} must be a table, not {inner!r}")
            place[parent] = place = dict(inner)
        place[last] = value
    return table


def _name(chosen: dict[str, Any]) -> str:
    """Readable, safe as a folder's name, and unchanged when values are added to the sweep."""
    exact = ",".join(f"{key}={chosen[key]}" for key in sorted(chosen))
    safe = ",".join(re.sub(r"[^\w.=-]+", "_", part)[:40] for part in exact.split(","))[:160]
    return safe if safe == exact else f"{safe}-{hashlib.sha256(exact.encode()).hexdigest()[:8]}"
