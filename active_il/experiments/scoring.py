"""`active-il evaluate`: a policy's scores beside random play's, and a video of it."""

from collections.abc import Generator
from contextlib import closing
from pathlib import Path
from typing import Any

import numpy as np
from stable_baselines3.common.vec_env import VecEnv

from active_il.envs.make import picture_of
from active_il.errors import InputError, check_number, teacher_errors
from active_il.experiments.evaluation import MAX_LANES, Evaluator, Policy
from active_il.teachers.loading import load_teacher
from active_il.teachers.panel import action_index

_CODECS = {".mp4": ("libx264", "yuv420p"), ".webm": ("libvpx", "yuv420p"), ".gif": ("gif", "rgb8")}


def score_beside_random(
    spec: str, task: str, games: int, seed: int, env_kwargs: dict[str, Any], video: str | None
) -> tuple[list[float], list[float]]:
    check_number("episodes", games, 1, 10**6, whole=True)
    check_number("seed", seed, whole=True)
    if video is not None and Path(video).suffix.lower() not in _CODECS:
        raise InputError(f"the video's name must end in {', '.join(_CODECS)}, not {video!r}")
    # The oracle and a person read one environment's inner state.
    lanes = 1 if spec in ("oracle", "human") else MAX_LANES
    with closing(Evaluator(task, env_kwargs, lanes=lanes)) as evaluator:
        policies = [checked_policy(name, evaluator.env, seed) for name in (spec, "random")]
        if video is not None:
            _record(spec, task, seed, env_kwargs, Path(video))
        scores, random = (evaluator.play(policy, games, seed) or [] for policy in policies)
    return scores, random


def checked_policy(spec: str, env: VecEnv, seed: int) -> Policy:
    advisor = load_teacher(spec, env, seed=seed)
    space: Any = env.action_space

    def act(obs: Any, masks: np.ndarray | None) -> np.ndarray:
        with teacher_errors(spec):
            actions = advisor.act(obs, masks)
        return np.array([action_index(action, space, spec) for action in actions]) + space.start

    return act


def _record(spec: str, task: str, seed: int, env_kwargs: dict[str, Any], path: Path) -> None:
    import imageio_ffmpeg

    path.parent.mkdir(parents=True, exist_ok=True)
    path.touch()  # ffmpeg would report an unwritable path less clearly
    rendering = env_kwargs | {"render_mode": "rgb_array"}
    with closing(Evaluator(task, rendering, lanes=1)) as evaluator:
        policy, env = checked_policy(spec, evaluator.env, seed), evaluator.env
        codec, pixels = _CODECS[path.suffix.lower()]
        writer: Generator[None, Any, None] | None = None

        def filmed(obs: Any, masks: np.ndarray | None) -> Any:
            nonlocal writer
            frame = picture_of(env, 0)
            if writer is None:
                writer = imageio_ffmpeg.write_frames(
                    str(path.absolute()),
                    frame.shape[1::-1],
                    fps=env.metadata.get("render_fps", 15),
                    codec=codec,
                    pix_fmt_out=pixels,
                    macro_block_size=2,
                    ffmpeg_log_level="error",
                )
                writer.send(None)
            writer.send(np.ascontiguousarray(frame))
            return policy(obs, masks)

        try:
            evaluator.play(filmed, 1, seed)
        finally:
            if writer is not None:
                writer.close()
