"""Small environments and teachers whose right answers are known."""

import os
import pickle
import time
from pathlib import Path

import gymnasium as gym
import numpy as np
from gymnasium import spaces
from stable_baselines3.common.callbacks import BaseCallback
from tensorboard.backend.event_processing.event_accumulator import EventAccumulator

QUICK = {"learning_starts": 8, "batch_size": 16, "buffer_size": 2000, "seed": 0}


def balance(obs):
    """Scores 500 on CartPole."""
    return int(obs[2] + 0.3 * obs[3] + 0.02 * obs[0] + 0.05 * obs[1] > 0)


def billed(obs):
    """`balance`, with a bill of its own in the working folder, and failures on demand."""
    time.sleep(0.002)
    bill = Path("bill")
    if Path("broken").exists() and bill.exists() and bill.stat().st_size >= 10 * 17:
        raise ConnectionError("the line is down")
    with bill.open("ab", buffering=0) as file:
        file.write(obs.tobytes() + bytes([balance(obs)]))
    return balance(obs)


def deadly(obs):
    """Kills its process at the 20th call, once."""
    if (
        Path("bill").exists()
        and Path("bill").stat().st_size >= 20 * 17
        and not Path("died").exists()
    ):
        Path("died").touch()
        os.kill(os.getpid(), 9)
    return billed(obs)


class Chain(gym.Env):
    """Four cells in a row. Stepping right from the last pays `prize` and ends the episode."""

    def __init__(self, prize=1.0, first_action=0):
        self.observation_space, self.action_space = (
            spaces.Discrete(4),
            spaces.Discrete(2, start=first_action),
        )
        self.prize = prize

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.at = int(self.np_random.integers(4))
        return self.at, {}

    def step(self, action):
        assert self.action_space.contains(action)
        right = action > self.action_space.start
        if right and self.at == 3:
            return self.at, self.prize, True, False, {}
        self.at = self.at + 1 if right else max(self.at - 1, 0)
        return self.at, 0.0, False, False, {}


class Counter(gym.Env):
    """Shows the time, pays `pay` a step, and ends or is cut off after `length` steps."""

    observation_space = spaces.Box(0, np.inf, (1,))

    def __init__(self, length=3, pay=10.0, truncates=False, actions=None):
        self.length, self.pay, self.truncates, self.taken = length, pay, truncates, []
        self.action_space = actions or spaces.Discrete(2)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return np.zeros(1, np.float32), {}

    def step(self, action):
        self.time += 1
        self.taken.append(int(action))
        over = self.time >= self.length
        ending = over and not self.truncates, over and self.truncates
        return np.array([self.time], np.float32), self.pay, *ending, {}


class Masked(Counter):
    """Of three actions, number `time % 3` is masked."""

    def __init__(self, **kwargs):
        super().__init__(length=7, pay=1.0, actions=spaces.Discrete(3), **kwargs)

    def action_masks(self):
        return np.arange(3) != self.time % 3

    def step(self, action):
        assert self.action_masks()[action]
        return super().step(action)


class Signals(gym.Env):
    """A lamp in an image and a sign in a vector; the action that matches the lamp pays."""

    action_space = spaces.Discrete(2)

    def __init__(self, side=24):
        image = spaces.Box(0, 255, (side, side, 3), np.uint8)
        self.observation_space = spaces.Dict(image=image, vector=spaces.Box(-1, 1, (2,)))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.time = 0
        return self._show(), {}

    def step(self, action):
        self.time += 1
        reward = float(action == self.lamp)
        return self._show(), reward, False, self.time >= 10, {}

    def _show(self):
        self.lamp = int(self.np_random.integers(2))
        image = np.zeros(self.observation_space["image"].shape, np.uint8)
        image[4:12, 4:12, self.lamp] = 255
        return {"image": image, "vector": self.np_random.uniform(-1, 1, 2).astype(np.float32)}


def read_lamp(obs):
    return int(obs["image"].sum(axis=(1, 2)).argmax())


class Each(BaseCallback):
    """Calls a function with the model after each step. Returning False stops the run."""

    def __init__(self, function):
        super().__init__()
        self.function = function

    def _on_step(self):
        return self.function(self.model) is not False


class Bomb:
    """Writes a file called `marker` if it is ever unpickled."""

    def __reduce__(self):
        return exec, ("open('marker', 'w').close()",)


BOMB = pickle.dumps(Bomb())


def scalars(folder):
    """What TensorBoard shows: for each tag, its steps and values."""
    events = EventAccumulator(str(folder)).Reload()
    return {t: [(e.step, e.value) for e in events.Scalars(t)] for t in events.Tags()["scalars"]}


for name, maker in {"Chain": Chain, "Signals": Signals, "Masked": Masked}.items():
    gym.register(f"{name}-v0", maker, max_episode_steps=50)
gym.register("Endless-v0", Counter, kwargs={"length": np.inf, "pay": 1.0})
