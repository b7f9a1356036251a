"""ALE's native vector environment behind SB3's VecEnv interface."""

import time
from collections.abc import Sequence
from typing import Any

import gymnasium as gym
import numpy as np
from ale_py.vector_env import AtariVectorEnv
from stable_baselines3.common.vec_env import VecEnv
from stable_baselines3.common.vec_env.base_vec_env import VecEnvIndices, VecEnvStepReturn

from active_il.envs.atari_settings import AtariSettings
from active_il.errors import InputError

_EMULATOR = (
    *("game", "repeat_action_probability", "full_action_space", "max_num_frames_per_episode"),
    *("frameskip", "maxpool", "stack_num", "img_height", "img_width", "noop_max"),
    *("use_fire_reset", "num_threads", "thread_affinity_offset"),
)
_FULL_COLOUR = {"grayscale": False, "img_height": 210, "img_width": 160, "stack_num": 1}


class AtariVecEnv(VecEnv):
    """Whole games with raw rewards: 4 frames a step, up to 30 no-ops, 4 grey 84x84 frames.

    The emulator runs on its own threads between `step_async` and `step_wait`. FIRE is pressed
    at the start and after a lost life, as under SB3's wrappers, whose agents never learn to.
    With `render_mode="rgb_array"` it renders the full screen in colour; see `show_colour`.
    """

    def __init__(self, n_envs: int, settings: AtariSettings) -> None:
        self.settings = settings
        self.emulator = {name: getattr(settings, name) for name in _EMULATOR}
        self.render_mode = "rgb_array"
        self.ale = self._emulators(n_envs)
        super().__init__(n_envs, self.ale.single_observation_space, self.ale.single_action_space)
        self.action_names = [action.name for action in self.ale.ale.get_action_set()]
        self.stack_size = settings.stack_num
        self._n_actions = len(self.action_names)
        fires = self.action_names[1] == "FIRE" and settings.use_fire_reset
        self._fire_steps = settings.fire_steps * fires
        # ALE's reset presses FIRE for a single frame, which is enough unless actions are sticky.
        self._opening_steps = self._fire_steps * (settings.repeat_action_probability > 0)
        self._scores = np.zeros(n_envs)
        self._lengths = np.zeros(n_envs, np.int64)
        self._firing = np.zeros(n_envs, np.int64)  # the steps for which FIRE is still held
        self._in_flight = False
        self._started = time.time()
        self._wants_colour = settings.render_mode == "rgb_array"
        self._twin: AtariVectorEnv | None = None

    def __reduce__(self) -> tuple[Any, ...]:
        # ALE cannot copy its emulators, so a copy starts new games, as one of AtariEnv does.
        return _started, (self.num_envs, self.settings)

    def show_colour(self) -> None:
        """From the next reset, a twin plays the same games in colour, at twice the emulation."""
        self._wants_colour = True

    def reset(self) -> np.ndarray:
        if self._in_flight:
            self.step_wait()
        # Through a SeedSequence: with ALE's seed + i, neighbouring runs would share games.
        seeds = None
        new_twin = self._wants_colour and self._twin is None
        if self._seeds[0] is not None or new_twin:
            words = np.random.SeedSequence(self._seeds[0]).generate_state(self.num_envs)
            seeds = (words >> 1).astype(np.int64)
        if new_twin:
            self._twin = self._emulators(self.num_envs, **_FULL_COLOUR)
        self._obs, info = self.ale.reset(seed=seeds)
        if self._twin is not None:
            self._screens = self._twin.reset(seed=seeds)[0]
        self._reset_seeds()
        self._lives = info["lives"]
        self._scores[:], self._lengths[:], self._firing[:] = 0, 0, self._opening_steps
        return self._obs

    def step_async(self, actions: np.ndarray) -> None:
        actions = np.array(actions, np.int64).reshape(self.num_envs)
        if actions.min() < 0 or actions.max() >= self._n_actions:  # ALE would hang for ever
            raise InputError(f"actions must be from 0 to {self._n_actions - 1}, not {actions}")
        actions[self._firing > 0] = 1
        self.ale.send(actions)
        self._in_flight = True
        if self._twin is not None:
            self._screens = self._twin.step(actions)[0]

    def step_wait(self) -> VecEnvStepReturn:
        self._obs, rewards, terminated, truncated, info = self.ale.recv()
        self._in_flight = False
        dones = terminated | truncated
        self._scores += rewards
        self._lengths += 1
        life_lost = (info["lives"] < self._lives) & ~dones
        self._firing = np.where(life_lost, self._fire_steps, self._firing - 1)
        self._lives = info["lives"]
        infos: list[dict[str, Any]] = [{"life_lost": lost} for lost in life_lost.tolist()]
        for i in dones.nonzero()[0]:
            elapsed = time.time() - self._started
            infos[i] |= {
                "terminal_observation": info["final_obs"][i].copy(),
                "TimeLimit.truncated": bool(truncated[i] and not terminated[i]),
                "episode": {"r": float(self._scores[i]), "l": int(self._lengths[i]), "t": elapsed},
            }
            self._scores[i], self._lengths[i], self._firing[i] = 0, 0, self._opening_steps
        return self._obs, rewards.astype(np.float32), dones, infos

    def close(self) -> None:
        if self._in_flight:
            self.step_wait()

    def get_images(self) -> Sequence[np.ndarray]:
        frames = (self._obs if self._twin is None else self._screens)[:, -1]
        return list(frames if frames.ndim == 4 else np.repeat(frames[..., None], 3, axis=-1))

    def _emulators(self, count: int, **changes: Any) -> AtariVectorEnv:
        fixed: dict[str, Any] = {"autoreset_mode": "SameStep", "reward_clipping": False}
        return AtariVectorEnv(num_envs=count, **self.emulator | fixed | changes)

    def get_attr(self, attr_name: str, indices: VecEnvIndices = None) -> list[Any]:
        return [getattr(self, attr_name) for _ in self._get_indices(indices)]

    def set_attr(self, attr_name: str, value: Any, indices: VecEnvIndices = None) -> None:
        setattr(self, attr_name, value)

    def env_method(
        self, method_name: str, *args: Any, indices: VecEnvIndices = None, **kwargs: Any
    ) -> list[Any]:
        raise AttributeError(f"the native Atari environments have no method {method_name!r}")

    def env_is_wrapped(
        self, wrapper_class: type[gym.Wrapper], indices: VecEnvIndices = None
    ) -> list[bool]:
        # It reports episodes as Monitor does, and `evaluate_policy` asks.
        return [wrapper_class.__name__ == "Monitor" for _ in self._get_indices(indices)]


def _started(n_envs: int, settings: AtariSettings) -> AtariVecEnv:
    env = AtariVecEnv(n_envs, settings)
    env.reset()
    return env
