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
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, Literal, NamedTuple

import torch
from gymnasium import spaces
from stable_baselines3.common.preprocessing import preprocess_obs
from stable_baselines3.common.torch_layers import CombinedExtractor, FlattenExtractor, NatureCNN
from torch import nn

from active_il.envs.observations import Obs
from active_il.errors import InputError
from active_il.teachers.inert import read_field
from active_il.teachers.old_weights import read_old_weights
from active_il.teachers.repacked import open_zip
from active_il.teachers.sb3_spaces import read_action_space, read_space

MAX_BYTES = {"data": 256 * 2**20, "policy.pth": 2 * 2**30}

Weights = dict[str, torch.Tensor]


class _Family(NamedTuple):
    """Where a kind of policy keeps its weights, and its defaults.

    :param layers: the prefixes of the layers from features to actions, in order
    :param extractors: those of the features extractor; the first that is present counts
    :param squashes: whether a tanh ends it, for Box actions, unless `squash_output` says
    """

    layers: tuple[str, ...]
    extractors: tuple[str, ...]
    activation: type[nn.Module] = nn.ReLU
    squashes: bool = True


_ACTOR_CRITIC = _Family(
    ("mlp_extractor.shared_net.", "mlp_extractor.policy_net.", "action_net."),
    ("pi_features_extractor.", "features_extractor."),
    nn.Tanh,
    squashes=False,
)
_SAC = _Family(("actor.latent_pi.", "actor.mu."), ("actor.features_extractor.",))
_FAMILIES = {
    "stable_baselines3.dqn.policies": _Family(("q_net.q_net.",), ("q_net.features_extractor.",)),
    "sb3_contrib.qrdqn.policies": _Family(
        ("quantile_net.quantile_net.",), ("quantile_net.features_extractor.",)
    ),
    "sb3_contrib.ars.policies": _Family(("action_net.",), ("features_extractor.",)),
    "stable_baselines3.common.policies": _ACTOR_CRITIC,
    "sb3_contrib.common.maskable.policies": _ACTOR_CRITIC,
    "stable_baselines3.td3.policies": _Family(("actor.mu.",), ("actor.features_extractor.",)),
    "stable_baselines3.sac.policies": _SAC,
    "sb3_contrib.tqc.policies": _SAC,
    "sb3_contrib.crossq.policies": _SAC,
}
_STOCK_EXTRACTORS = "stable_baselines3.common.torch_layers."


class StockNetwork(nn.Module):
    """Observations to Box actions, or to a score for each Discrete one."""

    def __init__(
        self,
        space: spaces.Space,
        actions: spaces.Discrete | spaces.Box,
        extractor: nn.Module,
        layers: nn.Module,
        *,
        scale: bool,
        squashes: bool,
    ) -> None:
        super().__init__()
        self.space, self.actions, self.scale, self.squashes = space, actions, scale, squashes
        self.extractor, self.layers = extractor, layers

    def forward(self, obs: Obs) -> torch.Tensor:
        outputs = self.layers(self.extractor(preprocess_obs(obs, self.space, self.scale)))
        if isinstance(self.actions, spaces.Discrete):  # Q-values, logits or quantiles
            return outputs.reshape(len(outputs), -1, int(self.actions.n)).mean(dim=1)
        outputs = outputs.reshape(len(outputs), *self.actions.shape)
        low, high = (outputs.new_tensor(bound) for bound in (self.actions.low, self.actions.high))
        if self.squashes:
            outputs = low + 0.5 * (outputs.tanh() + 1) * (high - low)
        return outputs.clamp(low, high)


def read_data(path: Path) -> dict[str, Any]:
    """The settings and counters in a zip, each still as SB3 wrote it."""
    return json.loads(_read_member(path, "data"))


def read_weights(path: Path) -> Weights:
    packed = _read_member(path, "policy.pth")
    try:
        if not packed.startswith(b"PK"):
            return read_old_weights(packed)
        with zipfile.ZipFile(io.BytesIO(packed)) as inner:
            if sum(item.file_size for item in inner.filelist) > MAX_BYTES["policy.pth"]:
                raise InputError(f"{path} is oversized: its weights unpack to over 2 GB")
        return uncompiled(torch.load(io.BytesIO(packed), map_location="cpu", weights_only=True))
    except (zipfile.BadZipFile, EOFError) as error:
        raise InputError(f"{path} is truncated or damaged: {error}") from error
    except pickle.UnpicklingError as error:
        raise InputError(f"{path} is refused: its policy.pth holds more than weights") from error


def uncompiled(weights: Weights) -> Weights:
    """Weights under the names that they had before `torch.compile`."""
    return {key.replace("_orig_mod.", ""): value for key, value in weights.items()}


def rebuild(path: Path, data: dict[str, Any], weights: Weights) -> StockNetwork:
    """The deterministic policy. gSDE changes only the noise, apart from clipping SAC's mean."""
    module = data["policy_class"].get("__module__", "")
    if "recurrent" in module:
        raise InputError(f"{path} holds a recurrent policy; a teacher must be feed-forward")
    actions = read_action_space(path, data["action_space"])
    if module not in _FAMILIES:
        raise _custom(path, f"policy class from {module!r}")
    family, arguments = _FAMILIES[module], data.get("policy_kwargs") or {}
    activation = family.activation
    if name := _class_name(arguments.get("activation_fn")):
        if not name.startswith("torch.nn.modules.activation."):
            raise _custom(path, f"activation {name}")
        activation = getattr(nn.modules.activation, name.rpartition(".")[2])
    space = read_space(read_field(data["observation_space"]))
    prefix = next((p for p in family.extractors if _under(weights, p)), family.extractors[-1])
    scale = arguments.get("normalize_images", True)
    extractor = _extractor(path, space, _under(weights, prefix), arguments, scale)
    renorm = partial(_batch_renorm, eps=arguments.get("batch_norm_eps", 1e-3))
    layers = [
        layer
        for part in family.layers
        for layer in _mlp(path, _under(weights, part), activation, renorm)
    ][:-1]
    first = next((layer for layer in layers if isinstance(layer, nn.Linear)), None)
    if first is None or first.in_features != extractor.features_dim:
        raise _custom(path, "network")
    if family is _SAC and "actor.mu.0.weight" in weights:
        clip = arguments.get("clip_mean", 2.0)
        layers.append(nn.Hardtanh(-clip, clip))
    is_linear = b"ARSLinearPolicy" in base64.b64decode(data["policy_class"][":serialized:"])
    squashes = arguments.get("squash_output", family.squashes and not is_linear)
    network = StockNetwork(
        space, actions, extractor, nn.Sequential(*layers), scale=scale, squashes=squashes
    )
    return network.to(memory_format=torch.channels_last).eval()


def _read_member(path: Path, member: Literal["data", "policy.pth"]) -> bytes:
    with open_zip(path) as archive:
        if member not in archive.namelist():
            raise InputError(f"{path} is not an SB3 checkpoint: it has no {member}")
        if archive.getinfo(member).file_size > (limit := MAX_BYTES[member]):
            raise InputError(f"{path} is oversized: its {member} is over {limit >> 20} MB")
        return archive.read(member)


def _extractor(
    path: Path, space: spaces.Space, weights: Weights, arguments: Any, scale: bool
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


def _mlp(
    path: Path,
    weights: Weights,
    activation: type[nn.Module],
    renorm: Callable[[Weights], nn.Module],
) -> list[nn.Module]:
    """Linear layers, each followed by an activation, and CrossQ's normalisation between them."""
    layers: list[nn.Module] = []
    for place in dict.fromkeys(key[: key.rfind(".") + 1] for key in weights):
        own = _under(weights, place)
        if place not in ("", f"{len(layers)}."):
            raise _custom(path, "network")
        if "ra_mean" in own:
            layers.append(renorm(own))
        elif "weight" in own and own["weight"].ndim == 2:
            linear = nn.Linear(own["weight"].shape[1], len(own["weight"]), "bias" in own)
            linear.load_state_dict(own)
            layers += [linear, activation()]
        else:
            raise _custom(path, "network")
    return layers


def _batch_renorm(weights: Weights, eps: float) -> nn.Module:
    """Outside training, it computes what batch normalisation does."""
    layer = nn.BatchNorm1d(len(weights["ra_mean"]), eps)
    names = {"weight": "scale", "bias": "bias", "running_mean": "ra_mean", "running_var": "ra_var"}
    layer.load_state_dict({ours: weights[theirs] for ours, theirs in names.items()})
    return layer


def _under(weights: Weights, prefix: str) -> Weights:
    return {key[len(prefix) :]: value for key, value in weights.items() if key.startswith(prefix)}


def _class_name(text: object) -> str:
    """`a.B` from `<class 'a.B'>`, which is how SB3 writes a class readably."""
    found = re.fullmatch(r"<class '(.+)'>", str(text))
    return "" if text is None else found[1] if found else str(text)


def _custom(path: Path, what: str) -> InputError:
    return InputError(
        f"{path} uses a custom {what}, which cannot be rebuilt without running its code. If you "
        f"trust the file, load it yourself and pass the model: teachers=[PPO.load({str(path)!r})], "
        "or on the command line --teacher your_module:model. If it was trained under VecNormalize, "
        "pass Teacher(model, statistics='vecnormalize.pkl')"
    )
