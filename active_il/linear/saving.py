"""What EfD's model file holds: JSON and arrays only, so opening one cannot run code."""

from collections.abc import Mapping
from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces

from active_il.envs.observations import describe, leaves
from active_il.errors import InputError
from active_il.linear.methods import METHODS, RETIRED, Settings, reads
from active_il.linear.rollout import Rollout

# Where a version 1 `efd` still has these defaults, it takes today's.
_FIRST_DEFAULTS = {
    "replays": 8,
    "ridge": 0.1,
    "epsilon": 0.7,
    "temperature": 50.0,
    "self_play": 50,
    "leverage_threshold": 0.5,
    "discrepancy_threshold": 2.0,
}


def state_of(rollout: Rollout) -> dict[str, Any]:
    counts = {"num_timesteps": rollout.steps, "n_episodes": rollout.episodes}
    return {
        "weights": rollout.head.weights,
        "progress": counts | {"is_seeded": rollout.is_seeded} | rollout.asking.get_state(),
        "generator": rollout.rng.bit_generator.state,
        "environment": rollout.game.get_state() if rollout.has_game else rollout.stored_game,
        "recent_episodes": list(rollout.recent),
        "training": rollout.head.get_state(),
    }


def restore(rollout: Rollout, state: Mapping[str, Any]) -> None:
    progress = state["progress"]
    rollout.steps, rollout.episodes = progress["num_timesteps"], progress["n_episodes"]
    rollout.is_seeded = progress["is_seeded"]
    rollout.asking.set_state(progress)
    rollout.rng.bit_generator.state = state["generator"]
    rollout.recent.extend(map(tuple, state["recent_episodes"]))
    rollout.head.values[:] = state["weights"]
    if "training" in state:  # an exported student has none
        rollout.head.set_state(state["training"])
    rollout.stored_game = state["environment"]
    if rollout.has_game:
        rollout.game.set_state(rollout.stored_game)


def arguments(stored: Mapping[str, Any], given: Mapping[str, Any], name: object) -> dict[str, Any]:
    """The constructor's arguments, less the stored ones that a new method does not read."""
    method, earlier = given.get("method", stored["method"]), stored["method"]
    own = reads(method, bool(given.get("keep_leverage", stored["keep_leverage"])))
    if METHODS[method].plans != METHODS[earlier].plans:
        raise InputError(f"{name} was trained by {earlier}, and cannot go on by {method}")
    return {k: v for k, v in stored.items() if k in own or not hasattr(Settings, k)} | dict(given)


def upgrade(state: dict[str, Any], given: dict[str, Any]) -> None:
    """Bring a version 1 state to today's layout. `given` loses the settings that the file had and
    that are now unused, since that release's run folders name them again on resuming."""
    if state["version"] > 1:
        return
    stored, progress = state["arguments"], state["progress"]
    method = METHODS[stored["method"]]
    own = reads(stored["method"], stored["keep_leverage"])
    for key in [key for key in stored if key in RETIRED or hasattr(Settings, key)]:
        value = stored[key]
        if key not in own and given.get(key) == value:
            del given[key]
        if key not in own or (method.plans and _FIRST_DEFAULTS.get(key) == value):
            del stored[key]
    progress["is_seeded"] = progress["n_episodes"] > 0
    state["environment"] = {"seed": state["generator"]["state"]["state"] % 2**31, "chance": None}
    if training := state.get("training"):
        values, demonstrated, errors, _ = training["tables"]
        policy = {"weights": demonstrated * (not method.plans), "fitted": 0}
        ring = training["history"]  # it was stored as it lay, so not from its oldest row
        history = np.roll(ring, -(training["count"] % max(len(ring), 1)), axis=0)
        training.update(tables=np.array([values, errors]), policy=policy, history=history)


def check_fit(env: gym.Env, space: spaces.Space, actions: spaces.Space, name: object) -> None:
    """Weights belong to positions in the observation, so only a Dict's key order may differ."""
    own, theirs = (
        {k: describe(v) for k, v in leaves(s).items()} for s in (space, env.observation_space)
    )
    if own != theirs or actions != env.action_space:
        raise InputError(
            f"{name} does not fit: it has observations {describe(space)} and actions {actions}, "
            f"and the environment has {describe(env.observation_space)} and {env.action_space}"
        )
