"""Registers the package's environments with Gymnasium, without importing them."""

import gymnasium as gym


def register_envs() -> None:
    gym.register("active_il/Gridworld-v0", "active_il.envs.gridworld:Gridworld")
    for size, rows in ((1, 10), (2, 18), (4, 34)):
        arguments = {"rows": rows, "max_steps": 100 * size}
        gym.register(
            f"active_il/Frogger{size}x-v0", "active_il.envs.frogger:Frogger", kwargs=arguments
        )
