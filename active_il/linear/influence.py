"""Maps of leverage and discrepancy over a grid (Subramanian et al., Fig. 2)."""

from typing import Any

import numpy as np

from active_il.envs.gridworld import Gridworld
from active_il.linear import kernels
from active_il.linear.efd import EfD
from active_il.maths.discrepancy import studentized
from active_il.maths.leverage import leverages


def influence_maps(model: EfD) -> dict[str, np.ndarray]:
    """Each cell's largest leverage and discrepancy over actions, by the model as it is now.

    They cover the last `history` steps. Discrepancy is the root mean square over a cell's and an
    action's steps. Cells that were not visited are NaN.
    """
    head, world = model.head, model.world
    if world is None or not (head.inverses.size and head.count):
        return {}
    rows = head.latest()
    actions = rows[:, kernels.ACTION].astype(int)
    x = rows[:, kernels.X : kernels.X + head.values.shape[1]]
    h = np.minimum([leverages(inverse, x) for inverse in head.inverses], 1.0)
    errors = [kernels.stored_error(head.tables, r, kernels.VALUES, r[kernels.REWARD]) for r in rows]
    totals = float(np.square(errors).sum()), len(rows), head.values.size
    own = h[actions, np.arange(len(rows))]
    t = np.array(
        [studentized(error, h_own, *totals) for error, h_own in zip(errors, own, strict=True)]
    )
    own_steps = rows[:, kernels.ROW] >= 0  # demonstrated ones have no cell
    cells = tuple(rows[own_steps, kernels.ROW : kernels.X].astype(int).T)
    leverage = np.full(world.shape, np.nan)
    np.fmax.at(leverage, cells, h.max(axis=0)[own_steps])
    sums, counts = np.zeros((2, *world.shape, len(h)))
    np.add.at(sums, (*cells, actions[own_steps]), np.minimum(t[own_steps] ** 2, 1e6))
    np.add.at(counts, (*cells, actions[own_steps]), 1)
    discrepancy = np.sqrt(sums / np.maximum(counts, 1)).max(axis=-1)
    return {"leverage": leverage, "discrepancy": np.where(counts.any(axis=-1), discrepancy, np.nan)}


def random_walk_maps(seed: int) -> tuple[Gridworld, dict[str, np.ndarray]]:
    """The paper's experiment: Q-learning through 50 random walks to the gridworld's goal."""
    world = Gridworld(max_steps=10**9)
    walk: dict[str, Any] = {
        "epsilon": 1.0,
        "epsilon_decay": np.inf,
        "history": 400_000,
        "keep_leverage": True,
    }
    model = EfD(world, method="epsilon-greedy", seed=seed, **walk)
    return world, influence_maps(model.learn(episodes=50))
