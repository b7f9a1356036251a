"""Trained agents as greedy functions: SB3 models in memory, and model files of any origin."""

import zipfile
from collections.abc import Callable
from copy import deepcopy
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np
import torch
from gymnasium import spaces
from stable_baselines3.common.base_class import BaseAlgorithm
from stable_baselines3.common.policies import BasePolicy

from active_il.envs.observations import Obs, space_from_data
from active_il.errors import InputError
from active_il.maths.choice import best_allowed
from active_il.networks.policy import QueryPolicy, make_network
from active_il.networks.stored import (
    MODEL_KIND,
    MODEL_VERSION,
    private_torch_seed,
    rebuilding,
    resolve_classes,
    to_state_dict,
)
from active_il.networks.tensors import to_tensors
from active_il.storage.archive import MANIFEST, read_archive
from active_il.teachers.sb3_zip import read_sb3_zip
from active_il.teachers.statistics import Statistics, normalize, read_statistics, statistics_of


@dataclass(frozen=True)
class Agent:
    """`act` maps a batch of observations and its masks to actions counted from 0."""

    observation_space: spaces.Space
    n_actions: int
    act: Callable[[Obs, np.ndarray | None], np.ndarray]

    def normalizing(self, statistics: Statistics | None) -> "Agent":
        if not statistics:
            return self
        return replace(self, act=lambda obs, masks: self.act(normalize(obs, statistics), masks))


def agent_from_model(model: BaseAlgorithm | BasePolicy) -> Agent:
    """Answers from the model's live weights, and from a frozen copy of its statistics."""
    policy = model if isinstance(model, BasePolicy) else model.policy
    if not isinstance(policy.action_space, spaces.Discrete):
        raise InputError(f"the teacher's actions are {policy.action_space}; they must be Discrete")
    if hasattr(policy, "lstm_actor"):
        raise InputError("a recurrent policy cannot teach: it is asked about single states")

    @torch.no_grad()
    def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
        if policy.training:
            policy.set_training_mode(False)
        if isinstance(policy, QueryPolicy):
            return policy.player.greedy(obs, masks) - policy.q_net.action_space.start
        scores = _scores(policy, to_tensors(obs, policy.device))
        return best_allowed(scores.cpu().numpy(), masks)

    agent = Agent(policy.observation_space, int(policy.action_space.n), act)
    normalizer = None if isinstance(model, BasePolicy) else model.get_vec_normalize_env()
    return agent.normalizing(deepcopy(statistics_of(normalizer)))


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


def agent_from_file(path: Path, device: str = "cpu", statistics: Path | None = None) -> Agent:
    try:
        with zipfile.ZipFile(path) as archive:
            own = MANIFEST in archive.namelist()
    except zipfile.BadZipFile as error:
        raise InputError(
            f"{path} is truncated or is not a checkpoint: it is no zip file. Copy or download it "
            "again (a Git LFS pointer needs `git lfs pull`)"
        ) from error
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror}") from error
    with private_torch_seed(), rebuilding(path):
        if own:
            return _student(path, device)
        network, normalized = read_sb3_zip(path)
        network.to(device)
    if normalized and statistics is None:
        raise InputError(
            f"{path} was trained under VecNormalize, but its statistics are missing; save them "
            "beside it as vecnormalize.pkl, or the teacher answers wrongly"
        )

    @torch.no_grad()
    def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
        return best_allowed(network(to_tensors(obs, torch.device(device))).cpu().numpy(), masks)

    agent = Agent(network.space, network.n_actions, act)
    if statistics is None or normalized is False:  # then they belong to a neighbour
        return agent
    return agent.normalizing(read_statistics(statistics, network.space))


def _student(path: Path, device: str) -> Agent:
    state = read_archive(path, MODEL_KIND, MODEL_VERSION, skip=("training", "advice", "replay"))
    space = space_from_data(state["observation_space"])
    actions = spaces.Discrete(state["action_space"]["n"])
    if state["learner"] == "EfD":
        return _linear_student(state, path, space)
    arguments = resolve_classes(state["policy"]["kwargs"], path) | state["head"]
    network = make_network(space, actions, arguments)
    network.load_state_dict(to_state_dict(state["weights"]))
    network.to(device).eval()
    return Agent(space, int(actions.n), network.greedy).normalizing(state["statistics"])


def _linear_student(state: dict[str, Any], path: Path, space: spaces.Space) -> Agent:
    from active_il.envs.features import stored_features

    features, weights = stored_features(state["features"], space, path), state["weights"]

    def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
        return best_allowed(features.batch(obs) @ weights.T, masks)

    return Agent(space, len(weights), act)
