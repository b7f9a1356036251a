"""QueryDQN's settings beyond SB3's, and its defaults for images and for vectors."""

from dataclasses import dataclass
from typing import Any, ClassVar

from active_il.settings import Settings, setting


@dataclass(frozen=True)
class RewardSettings(Settings):
    clip_rewards: bool = False
    scale_rewards: bool = True
    keep_best: bool = True


@dataclass(frozen=True)
class DQNSettings(RewardSettings):
    exploration_steps: int = 2_000
    action_gap: float = setting(0.6, 0, 0.99)
    averaging: int = 0
    priority: float = setting(0.0, 0, 1)
    rate_boost: float = 1.0
    bfloat16: bool = False
    FOR_IMAGES: ClassVar[dict[str, Any]] = {
        "exploration_steps": 30_000,
        "averaging": 500,
        "priority": 0.7,
        "rate_boost": 10 / 3,
        "bfloat16": True,
    }


VECTORS: dict[str, Any] = {
    "learning_rate": 1e-3,
    "buffer_size": 100_000,
    "learning_starts": 16,
    "batch_size": 64,
    "tau": 1.0,
    "gamma": 0.99,
    "train_freq": 2,
    "gradient_steps": 1,
    "n_steps": 3,
    "target_update_interval": 100,
    "exploration_fraction": None,
    "exploration_initial_eps": 1.0,
    "exploration_final_eps": 0.01,
    "max_grad_norm": 10.0,
}
IMAGES = VECTORS | {
    "learning_rate": 3e-4,
    "learning_starts": 400,
    "batch_size": 32,
    "train_freq": 8,
    "n_steps": 10,
    "target_update_interval": 1_000,
}

# The settings under which, with no teacher, an update is exactly SB3's.
PLAIN: dict[str, Any] = {
    "n_steps": 1,
    "action_gap": 0.0,
    "averaging": 0,
    "priority": 0.0,
    "clip_rewards": False,
    "scale_rewards": False,
    "bfloat16": False,
    "keep_best": False,
    "policy_kwargs": {"dueling": False, "layer_norm": False},
}
