"""The policy in a file that one of this library's learners saved."""

from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.observations import Obs, space_from_data
from active_il.maths.choice import best_allowed
from active_il.networks.encodings import upgrade_head
from active_il.networks.policy import make_network
from active_il.networks.stored import MODEL_KIND, MODEL_VERSION, resolve_classes, to_state_dict
from active_il.storage.archive import read_archive
from active_il.teachers.statistics import Statistics


@dataclass(frozen=True)
class Student:
    """`act` maps the network's inputs and masks to Box actions, or Discrete ones counted from 0."""

    observation_space: spaces.Space
    action_space: spaces.Space
    act: Callable[[Obs, np.ndarray | None], np.ndarray]
    weights: Any
    statistics: Statistics


def read_student(path: Path, device: str) -> Student:
    state = read_archive(path, MODEL_KIND, MODEL_VERSION, skip=("training", "advice", "replay"))
    space, weights = space_from_data(state["observation_space"]), state["weights"]
    actions = spaces.Discrete(state["action_space"]["n"])
    if state["learner"] == "EfD":
        from active_il.envs.features import stored_features

        features = stored_features(state["features"], space, path)

        def act(obs: Obs, masks: np.ndarray | None) -> np.ndarray:
            return best_allowed(features.batch(obs) @ weights.T, masks)

        return Student(space, actions, act, weights, {})
    arguments = resolve_classes(state["policy"]["kwargs"], path) | upgrade_head(
        state["head"], space
    )
    network = make_network(space, actions, arguments)
    network.load_state_dict(to_state_dict(weights))
    network.to(device).eval()
    return Student(space, actions, network.greedy, weights, state["statistics"] or {})
