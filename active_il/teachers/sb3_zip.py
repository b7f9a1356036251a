"""Rebuilds the policy in an SB3 or sb3-contrib zip from its readable fields and weight shapes.

Nothing is unpickled with real classes, so a file cannot run code, and one from the `gym` era or
from another Python version loads as well as a new one.
"""

import base64
import io
import json
import pickle
import re
import zipfile
import zlib
from contextlib import nullcontext
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from torch import nn

from active_il.envs.observations import Obs
from active_il.errors import InputError
from active_il.teachers.statistics import Stub, inert_loads

MAX_BYTES = {"data": 256 * 2**20, "policy.pth": 2 * 2**30}

# By the policy's module: the prefixes of the layers from features to actions, of the features
# extractor (the first that is present), and the default activation.
_ACTOR_CRITIC = (
    ("mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net."),
    ("pi_features_extractor.", "features_extractor."),
    nn.Tanh,
)
_FAMILIES: dict[str, tuple[tuple[str, ...], tuple[str, ...], type[nn.Module]]] = {
    "stable_baselines3.dqn.policies": (("q_net.q_net.",), ("q_net.features_extractor.",), nn.ReLU),
    "sb3_contrib.qrdqn.policies": (
        ("quantile_net.quantile_net.",),
        ("quantile_net.features_extractor.",),
        nn.ReLU,
    ),
    "sb3_contrib.ars.policies": (("action_net.",), ("features_extractor.",), nn.ReLU),
    "stable_baselines3.common.policies": _ACTOR_CRITIC,
    "sb3_contrib.common.maskable.policies": _ACTOR_CRITIC,
}
_STOCK_EXTRACTORS = "stable_baselines3.common.torch_layers."


class ScoreNetwork(nn.Module):
    """Observations to one score for each action: Q-values, mean quantiles or logits."""

    def __init__(
        self,
        space: spaces.Space,
        extractor: nn.Module,
        layers: nn.Module,
        n_actions: int,
        scale: bool,
    ) -> None:
        super().__init__()
        self.space, self.n_actions, self.scale = space, n_actions, scale
        self.extractor, self.layers = extractor, layers

    def forward(self, obs: Obs) -> torch.Tensor:
        scores = self.layers(self.extractor(preprocess_obs(obs, self.space, self.scale)))
        return scores.reshape(len(scores), -1, self.n_actions).mean(dim=1)


def read_sb3_zip(path: Path) -> tuple[ScoreNetwork, bool | None]:
    """The network, and whether it was trained under VecNormalize, if the file shows that."""
    data, weights = _read_members(path)
    module = data["policy_class"].get("__module__", "")
    if "recurrent" in module:
        raise InputError(f"{path} holds a recurrent policy; a teacher must be feed-forward")
    if "Discrete'" not in (kind := data["action_space"][":type:"]) or "MultiDiscrete" in kind:
        raise InputError(f"{path} has actions of {kind}; a teacher's must be Discrete")
    if module not in _FAMILIES:
        raise _custom(path, f"policy class from {module!r}")
    layer_prefixes, extractor_prefixes, activation = _FAMILIES[module]
    arguments = data.get("policy_kwargs") or {}
    if name := _class_name(arguments.get("activation_fn")):
        if not name.startswith("torch.nn.modules.activation."):
            raise _custom(path, f"activation {name}")
        activation = getattr(nn.modules.activation, name.rpartition(".")[2])
    space = _space(inert_loads(base64.b64decode(data["observation_space"][":serialized:"])))
    prefix = next((p for p in extractor_prefixes if _under(weights, p)), extractor_prefixes[-1])
    scale = arguments.get("normalize_images", True)
    extractor = _extractor(path, space, _under(weights, prefix), arguments, scale)
    layers: list[nn.Module] = []
    for layer_prefix in layer_prefixes:
        for layer in _linear_layers(path, _under(weights, layer_prefix)):
            layers += [layer, activation()]
    n_actions = int(data["action_space"]["n"])
    network = ScoreNetwork(space, extractor, nn.Sequential(*layers[:-1]), n_actions, scale)
    if not layers or layers[0].in_features != extractor.features_dim:
        raise _custom(path, "network")
    network.to(memory_format=torch.channels_last).eval()  # type: ignore[call-overload]
    # On-policy learners keep an unscaled observation only under VecNormalize; others always do.
    telling = _FAMILIES[module] is _ACTOR_CRITIC and data.get("num_timesteps")
    return network, data.get("_last_original_obs") is not None if telling else None


def _read_members(path: Path) -> tuple[dict[str, Any], dict[str, torch.Tensor]]:
    try:
        with zipfile.ZipFile(path) as archive:
            for member, limit in MAX_BYTES.items():
                if member not in archive.namelist():
                    raise InputError(f"{path} is not an SB3 checkpoint: it has no {member}")
                if archive.getinfo(member).file_size > limit:
                    raise InputError(f"{path} is oversized: its {member} is over {limit >> 20} MB")
            data, packed = json.loads(archive.read("data")), archive.read("policy.pth")
        with zipfile.ZipFile(io.BytesIO(packed)) if packed[:2] == b"PK" else nullcontext() as inner:
            if inner and sum(item.file_size for item in inner.filelist) > MAX_BYTES["policy.pth"]:
                raise InputError(f"{path} is oversized: its weights unpack to over 2 GB")
        return data, torch.load(io.BytesIO(packed), map_location="cpu", weights_only=True)
    except (zipfile.BadZipFile, zlib.error, EOFError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is refused: its policy.pth holds more than weights") from error


def _space(stub: Stub) -> spaces.Space:
    """Shapes only: bounds changed between versions, and matter only to tell an image."""
    fields, kind = vars(stub), stub.origin.rpartition(".")[2]
    match kind:
        case "Dict":
            return spaces.Dict([(key, _space(part)) for key, part in fields["spaces"].items()])
        case "Discrete":
            return spaces.Discrete(int(fields["n"]))
        case "MultiDiscrete":
            return spaces.MultiDiscrete(np.asarray(fields["nvec"], np.int64))
    shape = tuple(fields.get("_shape", fields.get("shape", ())))
    if np.prod(shape, dtype=float) > 2**26:
        raise ValueError(f"its observations, of shape {shape}, are oversized")
    if kind == "MultiBinary":
        return spaces.MultiBinary(shape)
    if kind != "Box":
        raise ValueError(f"{kind} observations are not supported")
    low, high = (np.asarray(fields[bound], float) for bound in ("low", "high"))
    if fields["dtype"].args[0] == "u1" and (low == 0).all() and (high == 255).all():
        return spaces.Box(0, 255, shape, np.uint8)
    return spaces.Box(-np.inf, np.inf, shape)


def _extractor(
    path: Path, space: spaces.Space, weights: dict[str, torch.Tensor], arguments: Any, scale: bool
) -> Any:
    name = _class_name(arguments.get("features_extractor_class"))
    if name and not name.startswith(_STOCK_EXTRACTORS):
        raise _custom(path, f"features extractor {name}")
    widths = [len(value) for key, value in weights.items() if key.endswith("linear.0.bias")]
    extractor: nn.Module
    if isinstance(space, spaces.Dict):
        given = arguments.get("features_extractor_kwargs") or {}
        any_type = not scale or given.get("normalized_image", False)
        extractor = CombinedExtractor(space, widths[0] if widths else 256, any_type)
    elif widths:
        extractor = NatureCNN(space, widths[0], normalized_image=True)
    else:
        extractor = FlattenExtractor(space)
    if extractor.state_dict().keys() != weights.keys():
        raise _custom(path, "features extractor")
    extractor.load_state_dict(weights)
    return extractor


def _linear_layers(path: Path, weights: dict[str, torch.Tensor]) -> list[nn.Linear]:
    """The layers of an MLP, in which linear layers and activations alternate."""
    layers: list[nn.Linear] = []
    for key, weight in weights.items():
        if not key.endswith("weight"):
            continue
        if weight.ndim != 2 or key not in ("weight", f"{2 * len(layers)}.weight"):
            raise _custom(path, "network")
        bias = weights.get(key.removesuffix("weight") + "bias")
        layer = nn.Linear(weight.shape[1], weight.shape[0], bias is not None)
        layer.load_state_dict({"weight": weight} | ({} if bias is None else {"bias": bias}))
        layers.append(layer)
    return layers


def _under(weights: dict[str, torch.Tensor], prefix: str) -> dict[str, torch.Tensor]:
    return {key[len(prefix) :]: value for key, value in weights.items() if key.startswith(prefix)}


def _class_name(text: object) -> str:
    """`a.B` from `<class 'a.B'>`, which is how SB3 writes a class readably."""
    found = re.fullmatch(r"<class '(.+)'>", str(text))
    return "" if text is None else found[1] if found else str(text)


def _custom(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} uses a custom {what}, which cannot be rebuilt without running its code. If you "
        f"trust the file, load it yourself and pass the model: teachers=[PPO.load({str(path)!r})], "
        "or on the command line --teacher your_module:model"
    )
