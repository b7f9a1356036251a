"""QuerySAC's settings beyond SB3's, and its defaults."""

from dataclasses import dataclass
from typing import Any

from active_il.deep.settings import RewardSettings
from active_il.settings import Settings, setting


@dataclass(frozen=True)
class SACSettings(RewardSettings):
    averaging: int = 100


@dataclass(frozen=True)
class CloningSettings(Settings):
    imitation_weight: float = 300.0
    imitation_batch: int = setting(128, 1, 2**16)


VECTORS: dict[str, Any] = {
    "learning_rate": 1e-3,
    "buffer_size": 1_000_000,
    "learning_starts": 32,
    "batch_size": 128,
    "tau": 0.01,
    "gamma": 0.99,
    "train_freq": 4,
    "gradient_steps": 1,
    "n_steps": 3,
    "target_update_interval": 1,
    "ent_coef": "auto_0.01",
    "target_entropy": "auto",
    "use_sde": False,
    "sde_sample_freq": -1,
    "use_sde_at_warmup": False,
}
IMAGES = VECTORS | {
    "learning_rate": 3e-4,
    "buffer_size": 100_000,
    "batch_size": 32,
    "train_freq": 4,
}
# With nothing to imitate, a student that explores as little settles for the first thing it finds.
UNGUIDED: dict[str, Any] = {"ent_coef": "auto", "learning_starts": 1_000}

# The settings under which, with no teacher, an update is exactly SB3's.
PLAIN: dict[str, Any] = {
    "n_steps": 1,
    "averaging": 0,
    "keep_best": False,
    "scale_rewards": False,
    "policy_kwargs": {"layer_norm": False},
}
