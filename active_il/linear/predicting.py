"""Turns observations, as SB3 users pass them, into a linear model's actions."""

from typing import Any

import numpy as np
from stable_baselines3.common.utils import is_vectorized_observation

from active_il.envs.features import Features
from active_il.envs.masks import as_masks
from active_il.envs.observations import Obs, batch_of_one, map_obs
from active_il.linear.head import LinearHead
from active_il.maths.choice import best_allowed


def choose(
    head: LinearHead,
    features: Features,
    obs: Obs,
    masks: Any,
    exploring: tuple[float, np.random.Generator] | None,
) -> np.ndarray:
    """An action from 0 for one observation, or for each of a batch.

    :param exploring: epsilon and a generator, to act as in training; None is greedy
    """
    obs, n_actions = map_obs(np.asarray, obs), len(head.values)
    batched = is_vectorized_observation(obs, features.space)
    rows = features.batch(obs if batched else batch_of_one(obs))
    masks = as_masks(np.ones(n_actions, bool) if masks is None else masks, len(rows), n_actions)
    if exploring is None:
        actions = best_allowed(rows @ head.weights.T, masks)
    else:
        (epsilon, rng), states = exploring, zip(rows, masks, strict=True)
        actions = np.array([head.choose(x, mask, epsilon, rng.random()) for x, mask in states])
    return actions if batched else actions.squeeze(axis=0)
