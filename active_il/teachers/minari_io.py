"""Converts advice to and from local Minari datasets."""

import json
import warnings
from typing import Any

import numpy as np
from gymnasium import spaces

from active_il.envs.observations import take
from active_il.errors import InputError
from active_il.teachers.advice import AdviceLog, Answer, Outcome


def to_minari(log: AdviceLog, dataset_id: str) -> None:
    """Each run of consecutive advised steps becomes an episode.

    An answer that was never carried out has no outcome. It becomes an episode of one step whose
    reward is NaN, so that nobody takes it for a real transition.
    """
    minari = _minari()
    start = log.action_space.start  # type: ignore[attr-defined]
    buffers = []
    for run in log.episodes() + [[answer] for answer in log.answers if answer.outcome is None]:
        outcomes = [a.outcome or Outcome(np.nan, False, True, a.packed_obs) for a in run]
        packed = [run[0].packed_obs, *(outcome.packed_obs for outcome in outcomes)]
        episode = minari.data_collector.EpisodeBuffer(
            observations=log.from_rows(log.unpack_bytes(packed)),
            actions=np.array([answer.action + start for answer in run]),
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
    minari = _minari()
    try:
        file = minari.storage.get_dataset_path(dataset_id) / "data" / "metadata.json"
        # Without them Minari would build the environment that the file names, running its code.
        if not {"observation_space", "action_space"} <= json.loads(file.read_bytes()).keys():
            raise ValueError("its metadata does not give its spaces")
        return _read(minari.load_dataset(dataset_id), f"minari:{dataset_id}")
    except FileNotFoundError as error:
        raise InputError(
            f"there is no local Minari dataset {dataset_id}; fetch it with `minari download`"
        ) from error
    except (OSError, ValueError, KeyError, AttributeError, AssertionError) as error:
        raise InputError(f"cannot read minari:{dataset_id}: {error}") from error


def _read(dataset: Any, name: str) -> AdviceLog:
    space = dataset.action_space
    if not isinstance(space, spaces.Discrete):
        raise ValueError(f"its actions are {space}, and must be Discrete")
    log = AdviceLog(dataset.observation_space, space)
    for episode in dataset.iterate_episodes():
        packed = [log.pack(take(episode.observations, i)) for i in range(len(episode) + 1)]
        for i, action in enumerate(np.ravel(episode.actions).tolist()):
            if not space.contains(action):
                raise ValueError(f"it holds the action {action}, which is not in {space}")
            answer = log.write_question(
                Answer(name, i, 0, 0.0, packed[i], int(action - space.start))
            )
            if not np.isnan(reward := float(episode.rewards[i])):
                ending = bool(episode.terminations[i]), bool(episode.truncations[i])
                log.write_outcome(answer, Outcome(reward, *ending, packed[i + 1]))
    return log


def _minari() -> Any:
    try:
        import minari
    except ImportError as error:
        raise InputError("Minari datasets need the `minari` extra; install it") from error
    return minari
