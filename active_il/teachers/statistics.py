"""Frozen VecNormalize statistics, from live wrappers or from the pickle that holds them."""

from pathlib import Path
from typing import Any

import numpy as np
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecEnv, unwrap_vec_normalize

from active_il.envs.observations import Obs, from_leaves, leaves
from active_il.errors import InputError
from active_il.teachers.inert import inert_loads

MAX_FILE_BYTES = 256 * 2**20

# For each normalised part of the observation: "mean", "deviation" and "clip". Where frames are
# stacked after they are normalised, also their number, "frames", and "axis", counted from the end.
Statistics = dict[str, dict[str, Any]]


def statistics_of(env: Any) -> Statistics:
    """Those of the VecNormalize in `env`, if any, in the shape of `env`'s own observations."""
    normalizer = unwrap_vec_normalize(env) if isinstance(env, VecEnv) else None
    if normalizer is None:
        return {}
    statistics = moments_of(normalizer)
    stacked = stack_statistics(statistics, env.observation_space)
    if stacked is None:
        raise InputError(
            "a wrapper outside VecNormalize changes the shape of the observations; only "
            "VecFrameStack may. Make VecNormalize the outermost wrapper"
        )
    return stacked


def moments_of(normalizer: Any) -> Statistics:
    """A copy of what a VecNormalize, or the stub of a pickled one, applies to one frame."""
    if not normalizer.norm_obs:
        return {}
    return {
        key: {
            "mean": np.array(moments.mean, float),
            "deviation": np.sqrt(np.asarray(moments.var, float) + normalizer.epsilon),
            "clip": float(normalizer.clip_obs),
        }
        for key, moments in leaves(normalizer.obs_rms).items()
    }


def stack_statistics(statistics: Statistics, space: spaces.Space) -> Statistics | None:
    """The statistics repeated for each frame that `space` stacks, or None if they do not fit it."""
    stacked, parts = {}, leaves(space)
    for key, entry in statistics.items():
        one, all_ = entry["mean"].shape, parts[key].shape if key in parts else None
        if one == all_:
            stacked[key] = entry
            continue
        if all_ is None or len(one) != len(all_):
            return None
        axis, *others = (i - len(one) for i in range(len(one)) if one[i] != all_[i])
        if others or all_[axis] % one[axis]:
            return None
        frames = all_[axis] // one[axis]
        repeated = {k: np.concatenate([entry[k]] * frames, axis) for k in ("mean", "deviation")}
        stacked[key] = entry | repeated | {"frames": frames, "axis": axis}
    return stacked


def normalize(obs: Obs, statistics: Statistics) -> Obs:
    """One observation or a batch, as the network was trained to see it."""
    parts = leaves(obs)
    for key, s in statistics.items():
        raw = np.asarray(parts[key])
        scaled = np.clip((raw - s["mean"]) / s["deviation"], -s["clip"], s["clip"])
        parts[key] = scaled.astype(np.float32)
        if "frames" in s:
            # VecFrameStack pads an episode's first stacks with zeros that were never normalised.
            frames = (np.split(x, s["frames"], s["axis"])[:-1] for x in (raw, parts[key]))
            begun = np.False_
            for before, after in zip(*frames, strict=True):
                begun = begun | before.any(tuple(range(-s["mean"].ndim, 0)), keepdims=True)
                after *= begun
    return from_leaves(parts)


def raw_space(space: spaces.Space, statistics: Statistics) -> spaces.Space:
    """The space under VecNormalize, which declares images as floats and leaves the rest alone."""
    parts = leaves(space)
    for key, entry in statistics.items():
        part = parts[key]
        if len(part.shape) == 3 and (np.abs([part.low, part.high]) == entry["clip"]).all():
            parts[key] = spaces.Box(0, 255, part.shape, np.uint8)
    return spaces.Dict(list(parts.items())) if isinstance(space, spaces.Dict) else parts[""]


def read_statistics(path: Path) -> tuple[Statistics, Obs | None]:
    """A pickled VecNormalize's statistics, and the last raw observations that it was given."""
    try:
        if path.stat().st_size > MAX_FILE_BYTES:
            raise InputError(f"{path} is oversized: statistics may have at most 256 MB")
        content = path.read_bytes()
    except OSError as error:
        raise InputError(f"cannot read the statistics {path}: {error.strerror}") from error
    try:
        normalizer = inert_loads(content)
        return moments_of(normalizer), arrays_of(getattr(normalizer, "old_obs", None))
    except Exception as error:
        raise InputError(f"{path} is truncated or holds no VecNormalize: {error}") from error


def arrays_of(obs: Any) -> Obs | None:
    """Observations, live or from a pickle, as arrays."""
    return None if obs is None else from_leaves({k: np.array(x) for k, x in leaves(obs).items()})
