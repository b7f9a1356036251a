"""The cases of peers.py. Each prints its steps a second, once warmed up."""

import sys
import time

import numpy as np

# RL Zoo's settings. Pong starts to learn early, and both sides explore at the final rate.
PONG = {
    **{"learning_rate": 1e-4, "batch_size": 32, "train_freq": 4, "gradient_steps": 1},
    **{"buffer_size": 10_000, "learning_starts": 100, "target_update_interval": 1000},
    **{"exploration_initial_eps": 0.01, "exploration_final_eps": 0.01},
}
CARTPOLE = {
    **{"learning_rate": 2.3e-3, "batch_size": 64, "train_freq": 256, "gradient_steps": 128},
    **{"buffer_size": 100_000, "learning_starts": 1024, "target_update_interval": 10},
    **{"exploration_initial_eps": 0.04, "exploration_final_eps": 0.04},
}
SAC_DEFAULTS = {
    **{"learning_rate": 3e-4, "batch_size": 256, "train_freq": 1, "learning_starts": 100},
    **{"tau": 0.005, "ent_coef": "auto"},
}


def learning_rate_of(model, warm_up: int, steps: int) -> float:
    model.learn(warm_up)
    began = time.perf_counter()
    model.learn(steps, reset_num_timesteps=False)
    return steps / (time.perf_counter() - began)


def plain(env, settings: dict, network: dict, device: str, **changes):
    """QueryDQN making exactly SB3's update."""
    from active_il import QueryDQN
    from active_il.deep.settings import PLAIN

    arguments = settings | PLAIN | {"policy_kwargs": PLAIN["policy_kwargs"] | network} | changes
    return QueryDQN("MlpPolicy", env, seed=0, device=device, **arguments)


def nature_ours(device: str) -> float:
    from stable_baselines3.common.torch_layers import NatureCNN

    from active_il import make_env

    network = {"features_extractor_class": NatureCNN}
    model = plain(make_env("pong"), PONG, network, device, clip_rewards=True)
    return learning_rate_of(model, 200, 1200)


def nature_sb3(device: str) -> float:
    from stable_baselines3 import DQN
    from stable_baselines3.common.env_util import make_atari_env
    from stable_baselines3.common.vec_env import VecFrameStack

    env = VecFrameStack(make_atari_env("ale_py:PongNoFrameskip-v4", seed=0), 4)
    return learning_rate_of(DQN("CnnPolicy", env, seed=0, device=device, **PONG), 200, 800)


def cartpole_ours(device: str) -> float:
    from stable_baselines3.common.torch_layers import FlattenExtractor

    network = {"features_extractor_class": FlattenExtractor, "net_arch": [256, 256]}
    return learning_rate_of(plain("CartPole-v1", CARTPOLE, network, device), 1536, 7680)


def cartpole_sb3(device: str) -> float:
    from stable_baselines3 import DQN

    network = {"policy_kwargs": {"net_arch": [256, 256]}, "device": device}
    return learning_rate_of(
        DQN("MlpPolicy", "CartPole-v1", seed=0, **network, **CARTPOLE), 1536, 5120
    )


def cartpole_sbx(device: str) -> float:
    from sbx import DQN

    model = DQN(
        "MlpPolicy", "CartPole-v1", seed=0, policy_kwargs={"net_arch": [256, 256]}, **CARTPOLE
    )
    return learning_rate_of(model, 1536, 7680)


def sac_ours(device: str) -> float:
    from stable_baselines3.common.torch_layers import FlattenExtractor

    from active_il import QuerySAC
    from active_il.deep.sac_settings import PLAIN

    network = {"features_extractor_class": FlattenExtractor, "net_arch": [256, 256]}
    arguments = SAC_DEFAULTS | PLAIN | {"policy_kwargs": PLAIN["policy_kwargs"] | network}
    model = QuerySAC("MlpPolicy", "Pendulum-v1", seed=0, device=device, **arguments)
    return learning_rate_of(model, 150, 600)


def sac_sb3(device: str) -> float:
    from stable_baselines3 import SAC

    return learning_rate_of(SAC("MlpPolicy", "Pendulum-v1", seed=0, device=device), 150, 400)


def pong_alone(device: str, **teaching) -> float:
    from active_il import QueryDQN

    # A short exploration schedule, so that every timed step runs the network.
    model = QueryDQN("CnnPolicy", "pong", seed=0, device=device, exploration_steps=500, **teaching)
    return learning_rate_of(model, 800, 5000)


def pong_taught(device: str) -> float:
    return pong_alone(device, teachers="pong", query_budget=4000)


def evaluation(device: str) -> float:
    from active_il import load_teacher
    from active_il.experiments.evaluation import Evaluator

    evaluator = Evaluator("pong")
    teacher = load_teacher("pong", evaluator.env, device=device)
    evaluator.play(teacher.act, 10, 0, needed=22)  # builds the emulators, and stops at once
    began, first = time.perf_counter(), evaluator.steps
    evaluator.play(teacher.act, 10, 1)
    return (evaluator.steps - first) / (time.perf_counter() - began)


def bare_emulator(device: str) -> float:
    from ale_py.vector_env import AtariVectorEnv

    env, actions = AtariVectorEnv("pong", 10), np.random.default_rng(0).integers(6, size=(1500, 10))
    env.reset(seed=0)
    began = time.perf_counter()
    for row in actions:
        env.step(row)
    return actions.size / (time.perf_counter() - began)


def efd(device: str) -> float:
    from active_il import EfD

    EfD("frogger4x", "oracle", seed=1).learn(1000)
    return learning_rate_of(EfD("frogger4x", "oracle", seed=0), 1, 50_000)


def dense_efd(device: str, steps: int = 3000) -> float:
    """Algorithm 1 in plain NumPy on the same environment, with no demonstration to pay for."""
    from active_il.envs.make import make_gym_env

    env, rng = make_gym_env("frogger4x"), np.random.default_rng(0)
    env.reset(seed=0), env.step(0)
    options = np.kron(np.eye(5), [*env.reset()[0], 1])
    size = options.shape[1]
    theta, demonstrated, inverse = np.zeros(size), np.zeros(size), np.eye(size) / 1e-4
    squares, influential, began = np.zeros(2000), 0, time.perf_counter()
    for step in range(steps):
        q, h = options @ theta, np.sum(options @ inverse * options, axis=1)
        shown = np.exp(options @ demonstrated)
        explore = (shown / shown.sum() + h / (1 + h)) * np.exp((q - q.max()) / 50)
        action = rng.choice(5, p=explore / explore.sum()) if rng.random() < 0.8 else q.argmax()
        obs, reward, terminated, truncated, _ = env.step(action)
        phi, options = options[action], np.kron(np.eye(5), [*obs, 1])
        error = reward + 0.99 * (not terminated) * (options @ theta).max() - q[action]
        theta += 0.0006 * error * phi
        projected = inverse @ phi
        inverse -= np.outer(projected, projected / (1 + h[action]))
        squares[step % 2000] = error**2
        scaled = error**2 * (1 + h[action])
        influential += h[action] > 1 or scaled > 4 * (squares.sum() - scaled) / (2000 - size - 1)
        if terminated or truncated:
            options = np.kron(np.eye(5), [*env.reset()[0], 1])
    return steps / (time.perf_counter() - began)


if __name__ == "__main__":
    print(globals()[sys.argv[1]](sys.argv[2]))
