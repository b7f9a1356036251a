"""EfD's model file. It holds JSON and arrays only, so opening one cannot run code."""

from __future__ import annotations

from dataclasses import asdict
from typing import TYPE_CHECKING, Any, TypeVar

import numpy as np

from active_il.envs.adapt import match_layout
from active_il.envs.features import stored_features
from active_il.envs.observations import space_from_data, space_to_data
from active_il.errors import InputError
from active_il.networks.stored import MODEL_KIND, MODEL_VERSION, read_model, rebuilding
from active_il.storage.archive import Source, write_archive
from active_il.teachers.seating import restore_panel

if TYPE_CHECKING:
    from active_il.linear.efd import EfD

Model = TypeVar("Model", bound="EfD")

_ARGUMENTS = ("method", "query_cost", "seed", "verbose")
_PROGRESS = (
    *("num_timesteps", "n_episodes", "n_demonstrations"),
    *("quiet_until", "answers_learned", "requests"),
)


def model_state(model: EfD) -> dict[str, Any]:
    return {
        "learner": "EfD",
        "observation_space": space_to_data(model.observation_space),
        "action_space": space_to_data(model.action_space),
        "features": model.features.kind,
        "weights": model.head.weights,
        "arguments": {name: getattr(model, name) for name in _ARGUMENTS} | asdict(model.settings),
        "progress": {name: getattr(model, name) for name in _PROGRESS},
        "generator": model.rng.bit_generator.state,
        "recent_episodes": list(model.recent),
        "panel": model.panel.terms(),
        "training": model.head.state(),
    }


def save(model: EfD, path: Source) -> None:
    advice = np.frombuffer(model.panel.log.to_bytes(), np.uint8)
    write_archive(path, MODEL_KIND, MODEL_VERSION, model_state(model) | {"advice": advice})


def load(cls: type[Model], path: Source, env: Any, overrides: dict[str, Any]) -> Model:
    state = read_model(path, "EfD")
    terms: dict[str, Any] = {
        k: overrides.pop(k) for k in ("query_budget", "advice_log", "advice") if k in overrides
    }
    with rebuilding(path):
        space, actions = (space_from_data(state[k]) for k in ("observation_space", "action_space"))
        features = stored_features(state["features"], space, path, overrides.get("features"))
        model = cls(env, **state["arguments"] | overrides)
        size = state["weights"].shape[1]
        vars(model).update({name: state["progress"][name] for name in _PROGRESS})
        model.rng.bit_generator.state = state["generator"]
        seats = None
        if env is None:
            model.features, features.size = features, size
            model.setup(space, actions, size)
        else:
            match_layout(model.observation_space, space, path)
            if model.head.weights.shape != state["weights"].shape:
                raise InputError(f"{path} was trained with other actions or other features")
            model.new_game(int(model.rng.integers(2**31)))
            seats = model.panel.seats or None
        model.panel = restore_panel(state, path, seats, terms)
        model.panel.logged_at = model.num_timesteps, model.n_queries
        model.answers_learned = min(model.answers_learned, len(model.panel.log.answers))
        model.recent.extend(map(tuple, state["recent_episodes"]))
        model.head.weights[:] = state["weights"]
        if "training" in state:
            model.head.restore(state["training"])
    return model
