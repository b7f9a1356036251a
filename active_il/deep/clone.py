"""Advice Imitation and Reuse (Ilhan et al.): a clone of the teacher asks and answers."""

from __future__ import annotations

from typing import TYPE_CHECKING

import numpy as np
import torch
import torch.nn.functional as F

from active_il.deep.rules import Rule, View
from active_il.envs.observations import Obs
from active_il.maths.choice import best_allowed
from active_il.networks.stored import private_torch_seed
from active_il.networks.tensors import to_tensors

if TYPE_CHECKING:
    from active_il.deep.query_dqn import QueryDQN

DROPOUT, PASSES = 0.35, 20
SURE_PERCENTILE = 90
REUSE_SHARE = 0.5  # of episodes
FIRST_FIT = 0.1  # of the budget; it is fitted again after each further tenth


class CloneAndReuse(Rule):
    """Asks where the clone is unsure, and follows the clone, for free, where it is sure.

    The clone is derived from the advice alone, so after a restart it is simply fitted again.
    """

    def __init__(self, model: QueryDQN) -> None:
        super().__init__(model)
        with private_torch_seed(int(model.rng.integers(2**31))):
            self._clone = model.policy.make_q_net()
        self._optimizer = torch.optim.Adam(self._clone.parameters(), 1e-3, fused=True)
        self._fitted_on = 0
        self._threshold = -np.inf
        self._reusing = np.zeros(0, bool)
        self._opinion: tuple[int, np.ndarray, np.ndarray] | None = None

    def wants(self, view: View) -> np.ndarray:
        return self._consult()[1] > self._threshold

    def own_actions(self, actions: np.ndarray, masks: np.ndarray | None) -> np.ndarray:
        coins = self.model.rng.random(len(actions)) < REUSE_SHARE
        first = len(self._reusing) != len(actions)
        self._reusing = (
            coins if first else np.where(self.model.episode_starts, coins, self._reusing)
        )
        probabilities, doubt = self._consult()
        reuse = self._reusing & (doubt <= self._threshold)
        return np.where(reuse, best_allowed(probabilities, masks), actions)

    def _consult(self) -> tuple[np.ndarray, np.ndarray]:
        model = self.model
        if self._opinion is None or self._opinion[0] != model.num_timesteps:
            new = model.memory.size - self._fitted_on
            if new >= FIRST_FIT * (model.panel.budget or 5_000) or (new and not model.can_ask):
                self._fit()
            self._opinion = (model.num_timesteps, *self._judge(model.current_obs))
        return self._opinion[1:]

    def _logits(self, features: torch.Tensor) -> torch.Tensor:
        kept = self.model.rng.random(features.shape, np.float32) >= DROPOUT
        dropped = features * torch.from_numpy(kept).to(features.device) / (1 - DROPOUT)
        return self._clone.values(dropped)[:, : self._clone.n_actions]

    @torch.no_grad()
    def _judge(self, obs: Obs) -> tuple[np.ndarray, np.ndarray]:
        """The mean probability of each action over dropout passes, and their mean variance."""
        features = self._clone.features(to_tensors(obs, self.model.device))
        passes = self._logits(features.repeat(PASSES, 1)).softmax(1).unflatten(0, (PASSES, -1))
        return passes.mean(0).cpu().numpy(), passes.var(0).mean(1).cpu().numpy()

    def _draw(self, count: int) -> tuple[Obs, np.ndarray]:
        model = self.model
        obs, actions, _ = model.memory.get(model.rng.integers(model.memory.size, size=count))
        return model.normalized(obs), actions

    def _fit(self) -> None:
        model = self.model
        obs, actions = self._draw(512)
        self._clone.calibrate(to_tensors(obs, model.device))
        updates = model.extras.pretrain_updates
        for _ in range(updates // 2 if self._fitted_on else updates):
            batch, labels = self._draw(model.batch_size)
            features = self._clone.features(to_tensors(batch, model.device), half=model.half)
            loss = F.cross_entropy(
                self._logits(features), torch.tensor(labels, device=model.device)
            )
            self._optimizer.zero_grad()
            loss.backward()
            self._optimizer.step()
        probabilities, doubt = self._judge(obs)
        right = probabilities.argmax(axis=1) == actions
        self._threshold = np.percentile(doubt[right], SURE_PERCENTILE) if right.any() else -np.inf
        self._fitted_on = model.memory.size
