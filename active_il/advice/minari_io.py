"""Converts advice to and from local Minari datasets."""

import json
import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.advice.log import AdviceLog
from active_il.advice.records import Outcome, Query, Status
from active_il.envs.observations import leaves, take
from active_il.errors import InputError, TeacherError
from active_il.teachers.actions import checked_action

_ARRAYS = spaces.Box | spaces.Discrete | spaces.MultiDiscrete | spaces.MultiBinary


def to_minari(log: AdviceLog, dataset_id: str) -> None:
    """Each run of consecutive advised steps becomes an episode.

    An answer that was never carried out has no outcome. It becomes an episode of one step whose
    reward is NaN, so that nobody takes it for a real transition.
    """
    minari = _minari()
    buffers = []
    for run in log.episodes() + [[answer] for answer in log.answers if answer.outcome is None]:
        outcomes = [a.outcome or Outcome(np.nan, False, True, a.packed_obs) for a in run]
        packed = [run[0].packed_obs, *(outcome.packed_obs for outcome in outcomes)]
        episode = minari.data_collector.EpisodeBuffer(
            observations=log.packer.unpack_batch(packed),
            actions=np.array([answer.action for answer in run]),
            rewards=[outcome.reward for outcome in outcomes],
            terminations=[outcome.terminated for outcome in outcomes],
            truncations=[False] * (len(run) - 1) + [not outcomes[-1].terminated],
        )
        buffers.append(episode)
    try:
        with warnings.catch_warnings(action="ignore"):  # about the optional author and links
            minari.create_dataset_from_buffers(
                dataset_id,
                buffers,
                observation_space=log.observation_space,
                action_space=log.action_space,
                algorithm_name="active_il advice",
                jpeg_encoding=False,
            )
    except (ValueError, TypeError) as error:
        raise InputError(f"cannot write minari:{dataset_id}: {error}") from error


def from_minari(dataset_id: str) -> AdviceLog:
    minari, name = _minari(), f"minari:{dataset_id}"
    try:
        file = minari.storage.get_dataset_path(dataset_id) / "data" / "metadata.json"
        # Without them Minari would build the environment that the file names, running its code.
        if not {"observation_space", "action_space"} <= json.loads(file.read_bytes()).keys():
            raise ValueError("its metadata does not give its spaces")
        return _read(minari.load_dataset(dataset_id), name)
    except FileNotFoundError as error:
        raise InputError(
            f"there is no local Minari dataset {dataset_id}; fetch it with `minari download`"
        ) from error
    except ImportError as error:
        raise InputError(f"the format of {name} needs another package: {error}") from error
    except (
        OSError,
        ValueError,
        LookupError,
        AttributeError,
        AssertionError,
        TeacherError,
    ) as error:
        raise InputError(f"cannot read {name}: {error}") from error


def _read(dataset: Any, name: str) -> AdviceLog:
    actions, space = dataset.action_space, dataset.observation_space
    if not isinstance(actions, spaces.Discrete | spaces.Box):
        raise ValueError(f"its actions are {actions}, and must be Discrete or Box")
    # No student sees text, such as MiniGrid's mission, or a nested space.
    parts = {key: part for key, part in leaves(space).items() if isinstance(part, _ARRAYS)}
    if not parts:
        raise ValueError(f"its observations are {space}, and must be arrays or a Dict of them")
    log = AdviceLog(space if "" in parts else spaces.Dict(list(parts.items())), actions)
    for episode in dataset.iterate_episodes():
        seen = {key: leaves(episode.observations)[key] for key in parts}
        packed = [log.packer.pack(take(seen, i)) for i in range(len(episode) + 1)]
        for i, action in enumerate(episode.actions):
            query = Query(name, name, i, packed_obs=packed[i], status=Status.ANSWERED)
            query.action = checked_action(action, actions, name)
            if not np.isnan(reward := float(episode.rewards[i])):
                ending = bool(episode.terminations[i]), bool(episode.truncations[i])
                query.outcome = Outcome(reward, *ending, packed[i + 1])
            log.add(query)
    return log


def _minari() -> Any:
    try:
        import minari
    except ImportError as error:
        raise InputError("Minari datasets need the `minari` extra; install it") from error
    return minari
