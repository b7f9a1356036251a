"""Registers the package's environments with Gymnasium, without importing them."""

import gymnasium as gym


def register_envs() -> None:
    gym.register("active_il/Gridworld-v0", "active_il.envs.gridworld:Gridworld")
