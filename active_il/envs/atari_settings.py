"""The checked arguments of an Atari game, which mean the same on both ways of running it."""

import math
from dataclasses import dataclass, fields
from typing import Any

from active_il.errors import InputError, check_number, unknown

# ALE's arguments that may only be given the value that they have here, and why.
_FIXED: dict[str, tuple[Any, str]] = {
    "episodic_life": (False, "scores cover whole games, and the learner is told of lost lives"),
    "life_loss_info": (False, 'a lost life is always reported, as info["life_lost"]'),
    "reward_clipping": (False, "scores are raw; the learner's clip_rewards does the clipping"),
    "batch_size": (0, "all games step together; n_envs says how many there are"),
    "autoreset_mode": ("SameStep", "SB3 resets a game in the step that ends it"),
    "continuous": (False, "for a continuous joystick, pass a gymnasium.make of your own"),
    "sound_obs": (False, "for sound, pass a gymnasium.make of your own"),
}
_WHOLE = {
    **dict.fromkeys(("mode", "difficulty"), (0, 255)),
    **dict.fromkeys(("max_num_frames_per_episode", "max_episode_steps"), (1, 2**31 - 1)),
    **dict.fromkeys(("img_height", "img_width"), (8, 1024)),
    **{"frameskip": (1, 1000), "stack_num": (1, 64), "noop_max": (0, 10_000)},
    **{"num_threads": (0, 1024), "thread_affinity_offset": (-1, 1024)},
}
_CHOICES = {"obs_type": ("grayscale", "rgb", "ram"), "render_mode": (None, "rgb_array", "human")}
# How seldom sticky actions may swallow every frame of a press of FIRE, and the longest press.
_LOST_FIRE, _MOST_FIRE_STEPS = 1e-4, 8


@dataclass(frozen=True)
class AtariSettings:
    """Named as ALE names them. `max_episode_steps` counts the agent's steps."""

    game: str
    mode: int | None = None
    difficulty: int | None = None
    repeat_action_probability: float = 0.25  # ALE's own, for an id that sets none
    full_action_space: bool = False
    max_num_frames_per_episode: int = 108_000
    max_episode_steps: int | None = None
    obs_type: str = "grayscale"
    frameskip: int = 4
    maxpool: bool = True
    stack_num: int = 4
    img_height: int = 84
    img_width: int = 84
    noop_max: int = 30
    use_fire_reset: bool = True
    render_mode: str | None = None
    num_threads: int = 0
    thread_affinity_offset: int = -1

    def __post_init__(self) -> None:
        check_number("repeat_action_probability", self.repeat_action_probability, 0, 1)
        for item in fields(self):
            name, value = item.name, getattr(self, item.name)
            if name in _WHOLE and not (value is None and item.default is None):
                check_number(name, value, *_WHOLE[name], whole=True)
                object.__setattr__(self, name, int(value))  # ALE refuses NumPy's integers
            if name in _CHOICES and value not in _CHOICES[name]:
                raise unknown(name, str(value), filter(None, _CHOICES[name]))
            if item.type is bool and value not in (True, False):
                raise InputError(f"{name} must be true or false, not {value!r}")

    @property
    def runs_natively(self) -> bool:
        """Whether ALE's vector environment can honour all of them."""
        unset = self.mode is self.difficulty is self.max_episode_steps is None
        return unset and self.obs_type == "grayscale" and self.render_mode != "human"

    @property
    def fire_steps(self) -> int:
        """For how many steps FIRE is held: with sticky actions, each frame may ignore it."""
        ignored = self.repeat_action_probability**self.frameskip
        if not 0 < ignored < 1:
            return 1
        return min(math.ceil(math.log(_LOST_FIRE) / math.log(ignored)), _MOST_FIRE_STEPS)


def atari_settings(registered: dict[str, Any], given: dict[str, Any]) -> AtariSettings:
    """An id's own settings, overridden by the user's."""
    given = dict(given)
    for name in sorted(given.keys() & _FIXED.keys()):
        value, reason = _FIXED[name]
        if (wanted := given.pop(name)) != value:
            raise InputError(f"{name}={wanted!r} is not supported on Atari: {reason}")
    if (grey := given.pop("grayscale", None)) is not None:
        if grey not in (True, False):
            raise InputError(f"grayscale must be true or false, not {grey!r}")
        obs_type = "grayscale" if grey else "rgb"
        if given.setdefault("obs_type", obs_type) != obs_type:
            raise InputError(f"grayscale={grey} contradicts obs_type={given['obs_type']!r}")
    names = {item.name for item in fields(AtariSettings)}
    for name in sorted(given.keys() - names):
        raise unknown("Atari argument", name, {*names, "grayscale"})
    if (registered | given).get("obs_type") == "ram":
        for name in sorted(given.keys() & {"img_height", "img_width", "maxpool"}):
            raise InputError(f'{name} is for frames, so it cannot go with obs_type="ram"')
        given.setdefault("stack_num", 1)
    return AtariSettings(**registered | given)
