"""Train the suite's MinAtar Breakout teacher, which is kept beside this file.

python benchmarks/minatar_teacher.py
"""

from pathlib import Path

from stable_baselines3.common.torch_layers import FlattenExtractor

from active_il import QueryDQN, make_env

if __name__ == "__main__":
    teacher = QueryDQN(
        "MlpPolicy",
        make_env("MinAtar/Breakout-v1", 16),
        method="dqn",
        learning_rate=[1e-3, 1e-4],
        train_freq=8,
        batch_size=128,
        target_update_interval=1_000,
        exploration_steps=50_000,
        averaging=500,
        policy_kwargs={"features_extractor_class": FlattenExtractor, "net_arch": [64, 64]},
        seed=0,
    ).learn(250_000)
    teacher.save(Path(__file__).with_suffix(".zip"), exclude=["training", "advice"])
