"""An Atari game as a plain Gymnasium environment, played as `AtariVecEnv` plays it."""

from typing import Any

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from gymnasium.wrappers import AtariPreprocessing, FrameStackObservation, TimeLimit

from active_il.envs.atari_settings import AtariSettings

_FIRE = 1
_EMULATOR = (
    *("game", "mode", "difficulty", "repeat_action_probability"),
    *("full_action_space", "max_num_frames_per_episode"),
)


def make_atari(env_id: str, settings: AtariSettings) -> gym.Env:
    # AtariPreprocessing pools whenever it skips, so without pooling the emulator does the skipping.
    inner, outer = (1, settings.frameskip) if settings.maxpool else (settings.frameskip, 1)
    colour = settings.obs_type == "rgb"
    env = gym.make(
        env_id,
        max_episode_steps=-1,
        frameskip=inner,
        obs_type="rgb" if colour else "grayscale",
        render_mode=settings.render_mode or "rgb_array",
        **{name: getattr(settings, name) for name in _EMULATOR},
    )
    size = settings.img_width, settings.img_height
    env = AtariPreprocessing(env, settings.noop_max // inner, outer, size, grayscale_obs=not colour)
    env = Serve(env, settings.fire_steps * settings.use_fire_reset)
    if settings.obs_type == "ram":
        env = Ram(env)
    if settings.obs_type != "ram" or settings.stack_num > 1:
        env = FrameStackObservation(env, settings.stack_num, padding_type="zero")
    if colour:
        env = ColourPlanes(env)
    return env if settings.max_episode_steps is None else TimeLimit(env, settings.max_episode_steps)


class Serve(gym.Wrapper):
    """Holds FIRE for some steps at the start and after a lost life, and reports `life_lost`."""

    def __init__(self, env: gym.Env, fire_steps: int) -> None:
        super().__init__(env)
        has_fire = env.get_wrapper_attr("get_action_meanings")()[_FIRE] == "FIRE"
        self._fire_steps = fire_steps * has_fire

    def reset(self, **kwargs: Any) -> tuple[Any, dict[str, Any]]:
        obs, info = self.env.reset(**kwargs)
        for _ in range(self._fire_steps):
            obs, *_, info = self.env.step(_FIRE)
        self._lives, self._firing = info["lives"], 0
        return obs, info

    def step(self, action: Any) -> Any:
        obs, reward, terminated, truncated, info = self.env.step(_FIRE if self._firing else action)
        info["life_lost"] = info["lives"] < self._lives and not (terminated or truncated)
        self._lives = info["lives"]
        self._firing = self._fire_steps if info["life_lost"] else max(self._firing - 1, 0)
        return obs, reward, terminated, truncated, info


class Ram(gym.ObservationWrapper):
    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        self.observation_space = spaces.Box(0, 255, (128,), np.uint8)

    def observation(self, observation: Any) -> np.ndarray:
        return self.unwrapped.ale.getRAM()  # type: ignore[attr-defined]


class ColourPlanes(gym.ObservationWrapper):
    """A stack of colour frames as one channels-first image."""

    def __init__(self, env: gym.Env) -> None:
        super().__init__(env)
        frames, height, width, colours = env.observation_space.shape or ()
        self.observation_space = spaces.Box(0, 255, (frames * colours, height, width), np.uint8)

    def observation(self, observation: np.ndarray) -> np.ndarray:
        return observation.transpose(0, 3, 1, 2).reshape(-1, *observation.shape[1:3])
