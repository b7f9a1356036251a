"""Trained agents as deterministic functions: SB3 models in memory, and model files."""

import hashlib
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy
from stable_baselines3.common.utils import obs_as_tensor

from active_il.envs.observations import Obs, map_obs
from active_il.errors import InputError
from active_il.maths.choice import best_allowed
from active_il.networks.stored import private_torch_seed, rebuilding
from active_il.networks.tensors import to_tensors
from active_il.storage.archive import MANIFEST
from active_il.teachers.history import History
from active_il.teachers.repacked import open_zip
from active_il.teachers.sb3_zip import read_data, read_weights, rebuild, uncompiled
from active_il.teachers.statistics import Statistics
from active_il.teachers.students import read_student


@dataclass(frozen=True)
class Agent:
    """A policy, before anything is done about VecNormalize.

    :param act: maps a batch of the network's inputs, and its masks, to Box actions or to Discrete
        ones counted from 0
    :param digest: a hash of its weights
    :param statistics: those that it carries itself; None if it may have lost them
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    act: Callable[[Obs, np.ndarray | None], np.ndarray]
    digest: str
    history: History
    statistics: Statistics | None = None


def agent_from_model(model: BaseAlgorithm | BasePolicy) -> Agent:
    """Answers from the model's live weights."""
    policy = uncompiled_module(model.policy if isinstance(model, BaseAlgorithm) else model)
    actions = policy.action_space
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        raise InputError(f"the teacher's actions are {actions}; they must be Discrete or Box")
    if hasattr(policy, "lstm_actor"):
        raise InputError("a recurrent policy cannot teach: it is asked about single states")
    is_student = any(kind.__module__.startswith("active_il.") for kind in type(policy).__mro__)

    @torch.no_grad()
    def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
        obs = map_obs(partial(np.array, order="C"), obs)  # custom extractors call `view`
        if isinstance(actions, spaces.Box):
            return policy.predict(obs, deterministic=True)[0]
        if is_student:
            return best_allowed(policy.values_for(obs)[0], masks)
        if policy.training:
            policy.set_training_mode(False)
        return best_allowed(_scores(policy, obs_as_tensor(obs, policy.device)).cpu().numpy(), masks)

    history = History.of(vars(model)) if isinstance(model, BaseAlgorithm) else History()
    statistics = getattr(model, "statistics", None) or ({} if is_student else None)
    weights = digest(uncompiled(policy.state_dict()))
    return Agent(policy.observation_space, actions, act, weights, history, statistics)


def uncompiled_module(source: Any) -> Any:
    """What `torch.compile` wrapped, or anything else as it is."""
    return getattr(source, "_orig_mod", source)


def _scores(policy: Any, obs: Obs) -> torch.Tensor:
    """A number for each action, of which the policy's greedy choice is the largest."""
    if hasattr(policy, "q_net"):
        return policy.q_net(obs)
    if hasattr(policy, "quantile_net"):
        return policy.quantile_net(obs).mean(dim=1)
    if hasattr(policy, "get_distribution"):
        return policy.get_distribution(obs).distribution.logits
    if hasattr(policy, "action_net"):
        return policy.action_net(policy.extract_features(obs, policy.features_extractor))
    chosen = policy._predict(obs, deterministic=True).long()
    return torch.nn.functional.one_hot(chosen, int(policy.action_space.n))


def agent_from_file(path: Path, device: str = "cpu") -> Agent:
    with open_zip(path) as archive:
        own = MANIFEST in archive.namelist()
    with private_torch_seed(), rebuilding(path):
        if own:
            student = read_student(path, device)
            spaces_ = student.observation_space, student.action_space
            return Agent(
                *spaces_, student.act, digest(student.weights), History(), student.statistics
            )
        data, weights = read_data(path), read_weights(path)
        network, history = rebuild(path, data, weights).to(device), History.of(data)

    @torch.no_grad()
    def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
        outputs = network(to_tensors(obs, torch.device(device))).cpu().numpy()
        return outputs if isinstance(network.actions, spaces.Box) else best_allowed(outputs, masks)

    return Agent(network.space, network.actions, act, digest(weights), history)


def digest(value: Any) -> str:
    """A hash of nested dicts of arrays, tensors and plain values."""
    if isinstance(value, Mapping):
        content = "".join(f"{key}={digest(value[key])}" for key in sorted(value)).encode()
    elif isinstance(value, torch.Tensor):
        content = value.detach().cpu().float().numpy().tobytes()
    else:
        content = value.tobytes() if isinstance(value, np.ndarray) else repr(value).encode()
    return hashlib.sha256(content).hexdigest()[:16]
