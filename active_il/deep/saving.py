"""QueryDQN's files. They hold JSON and arrays only, so opening one cannot run code."""

from __future__ import annotations

from collections import deque
from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np
import torch
from stable_baselines3.common.type_aliases import TrainFreq
from stable_baselines3.common.utils import check_for_correct_spaces

from active_il.deep import settings
from active_il.envs.observations import space_from_data, space_to_data
from active_il.errors import InputError
from active_il.networks.stored import (
    MODEL_KIND,
    MODEL_VERSION,
    read_model,
    rebuilding,
    resolve_classes,
    to_data,
    to_state_dict,
)
from active_il.storage.archive import Source, read_archive, write_archive
from active_il.teachers.seating import make_seats, restore_panel
from active_il.teachers.statistics import statistics_of

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN

Model = TypeVar("Model", bound="QueryDQN")

REPLAY_KIND, REPLAY_VERSION = "replay", 1
_ARGUMENTS = (
    *settings.SB3_NAMES,
    *("exploration_fraction", "tensorboard_log", "verbose", "seed", "method", "query_cost"),
)
_PROGRESS = (
    *("num_timesteps", "exploration_rate", "n_envs", "_n_updates", "_episode_num"),
    *("_total_timesteps", "_current_progress_remaining"),
)


class TabulatedSchedule:
    """A learning-rate function as 1,001 samples, since a function cannot be stored as data."""

    GRID = np.linspace(0, 1, 1001)

    def __init__(self, values: np.ndarray) -> None:
        self.values = values

    def __call__(self, progress_remaining: float) -> float:
        return float(np.interp(progress_remaining, self.GRID, self.values))


def model_state(model: QueryDQN, exclude: set[str], include: set[str]) -> dict[str, Any]:
    arguments = {name: getattr(model, name) for name in _ARGUMENTS} | asdict(model.extras)
    assert isinstance(model.train_freq, TrainFreq)
    arguments["train_freq"] = [model.train_freq.frequency, model.train_freq.unit.value]
    arguments["stats_window_size"] = model._stats_window_size
    arguments["tensorboard_log"] = model.tensorboard_log and str(model.tensorboard_log)
    if callable(rate := model.learning_rate):
        arguments["learning_rate"] = np.array([rate(x) for x in TabulatedSchedule.GRID], float)
    state = {
        "learner": "QueryDQN",
        "observation_space": space_to_data(model.observation_space),
        "action_space": space_to_data(model.action_space),
        "policy": to_data({"policy_class": model.policy_class, "kwargs": model.policy_kwargs}),
        "head": model.policy.head,
        "weights": to_data(model.policy.player.state_dict()),
        "unit": model.q_net.unit,
        "statistics": statistics_of(model.get_vec_normalize_env()),
        "arguments": arguments,
        "progress": {name: getattr(model, name) for name in _PROGRESS},
        "counters": asdict(model.counters),
        "generator": model.rng.bit_generator.state,
        "recent_episodes": [{k: float(e[k]) for k in "rl"} for e in model.ep_info_buffer or ()],
        "evidence": model.memory.evidence,
        "panel": model.panel.terms(),
    }
    if "training" not in exclude:
        parts: dict[str, Any] = {"target": model.q_net_target, "optimizer": model.policy.optimizer}
        if model.policy.player is not model.q_net:
            parts["online"] = model.q_net
        state["training"] = {name: to_data(part.state_dict()) for name, part in parts.items()}
    if "advice" not in exclude:
        state["advice"] = np.frombuffer(model.panel.log.to_bytes(), np.uint8)
    if "replay_buffer" in include:
        state["replay"] = model.replay.state()
    return state


def save(model: QueryDQN, path: Source, exclude: set[str], include: set[str]) -> None:
    write_archive(path, MODEL_KIND, MODEL_VERSION, model_state(model, exclude, include))


def load(
    cls: type[Model], path: Source, env: Any, device: torch.device | str, overrides: dict[str, Any]
) -> Model:
    state = read_model(path, "QueryDQN")
    with rebuilding(path):
        return _rebuild(cls, state, path, env, device, dict(overrides))


def _rebuild(
    cls: type[Model],
    state: dict[str, Any],
    path: Source,
    env: Any,
    device: torch.device | str,
    overrides: dict[str, Any],
) -> Model:
    terms: dict[str, Any] = {
        k: overrides.pop(k)
        for k in ("teachers", "query_budget", "advice_log", "advice")
        if k in overrides
    }
    policy_class = overrides.pop("policy_class", None)
    policy_class = policy_class or resolve_classes(
        state["policy"]["policy_class"], path, "policy_class"
    )
    if "policy_kwargs" not in overrides:
        overrides["policy_kwargs"] = resolve_classes(state["policy"]["kwargs"], path)
    for name in ("lr_schedule", "exploration_schedule", "clip_range"):
        overrides.pop(name, None)  # SB3 users pass these to get round unpickling; none is stored
    arguments = state["arguments"]
    if "learning_rate" in overrides:
        arguments["rate_boost"] = 1.0
    if isinstance(arguments["learning_rate"], np.ndarray):
        arguments["learning_rate"] = TabulatedSchedule(arguments["learning_rate"])
    model = cls(policy_class, env, device=device, _init_setup_model=False, **arguments | overrides)
    spaces = [space_from_data(state[key]) for key in ("observation_space", "action_space")]
    progress = {name: state["progress"][name] for name in _PROGRESS}
    if model.env is None:
        model.observation_space, model.action_space = spaces  # type: ignore[assignment]
    else:
        try:
            check_for_correct_spaces(model.env, *spaces)
        except ValueError as error:
            raise InputError(f"{path} was trained on another environment: {error}") from error
        del progress["n_envs"]
        if model.seed is not None:  # new episodes, not the first ones over again
            sequence = np.random.SeedSequence([model.seed, progress["num_timesteps"]])
            model.env.seed(int(sequence.generate_state(1)[0] >> 1))
    vars(model).update(progress)
    seats = None
    if "teachers" in terms:
        if model.env is None:
            raise InputError("teachers are checked against an environment; pass env= too")
        seed = None if model.seed is None else model.seed + model.num_timesteps
        seats = make_seats(terms["teachers"], model.env, model.query_cost, seed, str(model.device))
    model.panel = restore_panel(state, path, seats, terms)
    model.panel.logged_at = model.num_timesteps, model.n_queries
    model.counters = type(model.counters)(**state["counters"])
    spans = overrides.keys() & {"exploration_fraction", "exploration_steps"}
    if any(overrides[name] != arguments[name] for name in spans):
        model.counters.exploration_steps = None
    model.ep_info_buffer = deque(state["recent_episodes"], model._stats_window_size)
    model.ep_success_buffer = deque(maxlen=model._stats_window_size)
    model._setup_model()
    _restore_networks(model, state)
    saved_seats = [seat["name"] for seat in state["panel"]["seats"]]
    for i, seat in enumerate(model.panel.seats):
        if seat.name in saved_seats:
            model.memory.judge(i, state["evidence"][saved_seats.index(seat.name)])
    model.rng.bit_generator.state = state["generator"]
    if "replay" in state and model.env is not None:
        model.replay.restore(state["replay"])
        if len(model.panel.seats) != len(saved_seats):
            model.replay.teachers[:] = -1
    return model


def _restore_networks(model: QueryDQN, state: dict[str, Any]) -> None:
    """With another number of teachers, the query options and the optimiser start afresh."""
    training = state.get("training", {})
    same_head = state["head"] == model.policy.head
    for network in model.policy.networks:
        role = {model.q_net: "online", model.q_net_target: "target"}.get(network)
        weights = to_state_dict(training.get(role, state["weights"]))
        if not same_head:
            weights = {k: v for k, v in weights.items() if not k.startswith("options.")}
            weights |= {k: v for k, v in network.state_dict().items() if k.startswith("options.")}
        network.load_state_dict(weights)
        network.unit = state["unit"]
    if training and same_head:
        model.policy.load_optimizer(to_state_dict(training["optimizer"]))


def save_replay(model: QueryDQN, path: Source) -> None:
    write_archive(path, REPLAY_KIND, REPLAY_VERSION, model.replay.state())


def load_replay(model: QueryDQN, path: Source) -> None:
    state = read_archive(path, REPLAY_KIND, REPLAY_VERSION)
    with rebuilding(path):
        model.replay.restore(state)
        model.replay.teachers[model.replay.teachers >= len(model.panel.seats)] = -1
