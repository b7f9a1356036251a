"""The policy in a file that one of this library's learners saved."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from torch import nn

from active_il.envs.features import stored_features
from active_il.envs.observations import Obs, space_from_data
from active_il.maths.choice import best_allowed
from active_il.networks.encodings import upgrade_head
from active_il.networks.policy import QueryPolicy
from active_il.networks.policy_parts import network_alone
from active_il.networks.sac_policy import QuerySACPolicy
from active_il.networks.stored import resolve_classes, to_state_dict
from active_il.storage.models import read_model_file
from active_il.teachers.statistics import Statistics


@dataclass(frozen=True)
class Student:
    """
    :param act: maps the network's inputs and masks to Box actions, or Discrete ones counted from 0
    :param network: None for EfD, which is no more than its `weights`
    :param transposed: the images that the environment gives channels-last; None if not recorded
    """

    observation_space: spaces.Space
    action_space: spaces.Space
    act: Callable[[Obs, np.ndarray | None], np.ndarray]
    weights: Any
    statistics: Statistics
    network: nn.Module | None = None
    transposed: list[str] | None = None


def read_student(path: Path, device: str) -> Student:
    state = read_model_file(path, skip=("training", "advice", "replay"))
    space, weights = space_from_data(state["observation_space"]), state["weights"]
    actions: Any = space_from_data(state["action_space"])
    if state["learner"] == "EfD":
        features = stored_features(state["features"], space, path)

        def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
            return best_allowed(features.batch(obs) @ weights.T, masks)

        return Student(space, actions, act, weights, {}, transposed=[])
    arguments = resolve_classes(state["policy"]["kwargs"], path)
    arguments |= upgrade_head(state["head"], space)
    if isinstance(actions, spaces.Box):
        arguments["use_sde"] = state["arguments"]["use_sde"]
        network = network_alone(QuerySACPolicy, space, actions, arguments)
    else:
        network = network_alone(QueryPolicy, space, spaces.Discrete(actions.n), arguments)
    network.load_state_dict(to_state_dict(weights))
    network.to(device).eval()
    statistics, transposed = state["statistics"] or {}, state.get("transposed")
    return Student(space, actions, network.greedy, weights, statistics, network, transposed)
