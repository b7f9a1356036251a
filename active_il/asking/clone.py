"""Advice Imitation and Reuse (Ilhan et al.): a clone of the teacher asks and answers."""

import math
from dataclasses import dataclass
from typing import Any, ClassVar

import numpy as np
import torch
import torch.nn.functional as F

from active_il.asking.strategy import Strategy
from active_il.asking.view import Offer, Tools, View
from active_il.envs.observations import Obs
from active_il.imitation.losses import cross_entropy_loss, mask_logits
from active_il.networks.optimizer import load_optimizer
from active_il.networks.stored import private_torch_seed, to_data, to_state_dict
from active_il.networks.tensors import to_tensors
from active_il.settings import Settings

DROPOUT, PASSES = 0.35, 20
SURE_PERCENTILE = 90
REUSE_SHARE = 0.5  # of episodes
FIRST_FIT = 0.1  # of the budget; it is fitted again after each further tenth
UNBUDGETED = 5_000


@dataclass(frozen=True)
class PretrainingSettings(Settings):
    pretrain_updates: int = 500
    FOR_IMAGES: ClassVar[dict[str, Any]] = {"pretrain_updates": 1_000}


class CloneAndReuse(Strategy):
    """Asks where the clone is unsure, and follows the clone, for free, where it is sure."""

    SETTINGS = PretrainingSettings
    always_looks = True

    def __init__(self, tools: Tools, settings: PretrainingSettings) -> None:
        super().__init__(tools, settings)
        self._answers, self._batch_size = tools.answers, tools.batch_size
        with private_torch_seed(int(self.rng.integers(2**31))):
            self._clone = tools.new_network()
        self._device = next(self._clone.parameters()).device
        self._optimizer = torch.optim.Adam(self._clone.parameters(), 1e-3, fused=True)
        self._fitted_on, self._threshold = 0, -math.inf
        self._reusing, self._doubt = np.zeros(0, bool), np.zeros(0)

    def own_actions(self, view: View, offer: Offer, actions: np.ndarray) -> np.ndarray:
        coins = self.rng.random(len(actions)) < REUSE_SHARE
        first = len(self._reusing) != len(actions)
        self._reusing = coins if first else np.where(view.starts, coins, self._reusing)
        new = len(self._answers) - self._fitted_on
        budget = offer.budget if offer.budget < math.inf else UNBUDGETED
        if new and (new >= FIRST_FIT * budget or not offer.budget_left):
            self._fit()
        probabilities, self._doubt = self._judge(view.obs, view.masks)
        reuse = self._reusing & (self._doubt <= self._threshold)
        return np.where(reuse, probabilities.argmax(axis=1), actions)

    def wants(self, view: View, offer: Offer) -> np.ndarray:
        return self._doubt > self._threshold

    def get_state(self) -> dict[str, Any]:
        parts = {"clone": self._clone.state_dict(), "optimizer": self._optimizer.state_dict()}
        fit = {"fitted_on": self._fitted_on, "threshold": self._threshold}
        return to_data(parts) | fit | {"reusing": self._reusing}

    def set_state(self, state: dict[str, Any]) -> None:
        self._clone.load_state_dict(to_state_dict(state["clone"]))
        load_optimizer(self._optimizer, to_state_dict(state["optimizer"]))
        self._fitted_on, self._threshold = state["fitted_on"], state["threshold"]
        self._reusing = state["reusing"]

    def _logits(self, features: torch.Tensor) -> torch.Tensor:
        kept = self.rng.random(features.shape, np.float32) >= DROPOUT
        dropped = features * torch.from_numpy(kept).to(self._device) / (1 - DROPOUT)
        return self._clone.values(dropped)[:, : self._clone.n_actions]

    @torch.no_grad()
    def _judge(self, obs: Obs, masks: np.ndarray | None) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability of each action over dropout passes, and their mean variance."""
        features = self._clone.features(to_tensors(obs, self._device))
        logits = self._logits(features.repeat(PASSES, 1)).unflatten(0, (PASSES, -1))
        passes = F.softmax(mask_logits(logits, self._tensor(masks)), dim=2)
        return passes.mean(0).cpu().numpy(), passes.var(0).mean(1).cpu().numpy()

    def _tensor(self, array: np.ndarray | None) -> Any:
        return None if array is None else torch.tensor(array, device=self._device)

    def _fit(self) -> None:
        held = self._answers.sample(512, self.rng)
        self._clone.calibrate(to_tensors(held.obs, self._device))
        updates = self.settings.pretrain_updates
        for _ in range(updates // 2 if self._fitted_on else updates):
            batch = self._answers.sample(self._batch_size, self.rng)
            logits = self._logits(self._clone.features(to_tensors(batch.obs, self._device)))
            labels, masks = self._tensor(batch.actions), self._tensor(batch.masks)
            self._optimizer.zero_grad()
            cross_entropy_loss(logits, labels, masks, 1.0).mean().backward()
            self._optimizer.step()
        probabilities, doubt = self._judge(held.obs, held.masks)
        sure = doubt[probabilities.argmax(axis=1) == held.actions]
        self._threshold = float(np.percentile(sure, SURE_PERCENTILE)) if len(sure) else -math.inf
        self._fitted_on = len(self._answers)
