"""Stores a policy as plain data, and rebuilds it without importing or running anything."""

import sys
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import numpy as np
import torch
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.torch_layers import BaseFeaturesExtractor
from torch import nn

from active_il.errors import InputError
from active_il.storage.archive import Source
from active_il.storage.models import MODEL_KIND, MODEL_VERSION, read_model_file  # noqa: F401

# The only places where a stored name becomes a class, and what that class must be.
_CLASS_SLOTS: dict[str, type] = {
    "policy_class": BasePolicy,
    "activation_fn": nn.Module,
    "features_extractor_class": BaseFeaturesExtractor,
    "optimizer_class": torch.optim.Optimizer,
}


def read_model(path: Source, learner: str) -> dict[str, Any]:
    state = read_model_file(path)
    if state.get("learner") != learner:
        raise InputError(f"{path} holds a model of {state.get('learner')}; load it with that class")
    return state


def to_data(value: Any) -> Any:
    """Tensors as arrays, and classes and other objects as names, through dicts and lists."""
    if isinstance(value, torch.Tensor):
        return value.detach().cpu().numpy()
    if isinstance(value, Mapping):
        return {str(key): to_data(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return [to_data(item) for item in value]
    is_array = isinstance(value, np.ndarray | np.generic) and value.dtype.kind in "biuf"
    if is_array or isinstance(value, int | float | str | None):
        return value
    # `resolve_classes` finds a class again, and asks the user for anything else.
    kind = value if isinstance(value, type) else type(value)
    return {"__class__": f"{kind.__module__}:{kind.__qualname__}" + "()" * (kind is not value)}


def to_state_dict(data: Any) -> Any:
    """Undoes `to_data` for a module's or an optimiser's state."""
    if isinstance(data, np.ndarray):
        return torch.from_numpy(data)
    if isinstance(data, dict):
        return {int(key) if key.isdigit() else key: to_state_dict(v) for key, v in data.items()}
    return data


def load_weights(network: nn.Module, weights: dict[str, torch.Tensor], places: list[int]) -> None:
    """Load a network's weights. Row i of the stored option head goes to row `places[i]`, or with
    -1 nowhere; the other rows, and the reward scale if none is given, stay as they are."""
    own = network.state_dict()
    kept = {key: own[key].clone() for key in own if key.startswith(("options.", "reward_scale"))}
    for key in (key for key in kept if key in weights and key != "reward_scale"):
        for row, place in zip(weights[key], places, strict=False):
            if place >= 0:
                kept[key][place] = row
    network.load_state_dict(
        kept | {k: v for k, v in weights.items() if not k.startswith("options.")}
    )


def resolve_classes(data: Any, name: object, slot: str = "") -> Any:
    """Undoes `to_data` for policy arguments, with classes that the program has imported itself."""
    if isinstance(data, list):
        return [resolve_classes(item, name, slot) for item in data]
    if not isinstance(data, dict):
        return data
    if "__class__" not in data:
        return {key: resolve_classes(item, name, key) for key, item in data.items()}
    module, _, path = data["__class__"].partition(":")
    found: Any = sys.modules.get(module)
    for part in path.split("."):
        found = getattr(found, "__dict__", {}).get(part)
    base = _CLASS_SLOTS.get(slot, nn.Module if "activation" in slot else None)
    if base is None or not (isinstance(found, type) and issubclass(found, base)):
        raise InputError(
            f"{name} uses the custom class {module}.{path}, and loading a file never imports code. "
            "Import its module first, or load the model with "
            "QueryDQN.load(path, policy_kwargs=...) and pass that instead of the path"
        )
    return found


@contextmanager
def private_torch_seed(seed: int = 0) -> Iterator[None]:
    """Build networks without drawing from the caller's generator."""
    with torch.random.fork_rng(devices=[]):
        torch.default_generator.manual_seed(seed)
        yield


@contextmanager
def rebuilding(name: object) -> Iterator[None]:
    """Turn whatever a damaged file trips over into one message."""
    try:
        yield
    except InputError:
        raise
    except (LookupError, TypeError, ValueError, AttributeError, AssertionError, RuntimeError) as e:
        raise InputError(f"{name} is damaged or cannot be rebuilt: {type(e).__name__}: {e}") from e
