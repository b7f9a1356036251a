"""Makes the files in `version1/`. It runs only on release 0.1.0 (commit f72a4b7), from that folder.

`expected.json` holds what that release itself read from them, and its seeded `query-paper` runs.
"""

import hashlib
import json
from pathlib import Path

import gymnasium as gym
import numpy as np
from active_il.teachers.advice import AdviceLog
from gymnasium import spaces
from stable_baselines3.common.vec_env import VecNormalize

from active_il import EfD, QueryDQN, Teacher, make_env
from active_il.cli.main import main
from tests.toys import Chain, Counter, Masked, Signals, balance, read_lamp

SMALL = {"policy_kwargs": {"net_arch": [16]}, "buffer_size": 400, "seed": 0}
TINY = "--learner policy_kwargs={net_arch=[16]} --learner buffer_size=400 --no-stop-when-solved"
RUNS = {
    "query": f"cartpole --teacher cartpole --steps 200 --budget 40 --learner stakes=1.0 {TINY}",
    "dqn": f"cartpole --method dqn --steps 100 {TINY}",
    "efd": "frogger1x --episodes 25 --learner history=300",
}


def grid(space):
    return gym.wrappers.TransformObservation(Counter(), lambda _: space.sample(), space)


def answers(log):
    return [
        [
            hashlib.sha256(log.unpack_bytes([a.packed_obs])).hexdigest()[:8],
            int(a.action + log.action_space.start),
            a.teacher,
            a.step,
            a.outcome and a.outcome.reward,
        ]
        for a in log.answers
    ]


def facts(model):
    model.observation_space.seed(0)
    choices = [int(model.predict(model.observation_space.sample())[0]) for _ in range(40)]
    return {"queries": model.n_queries, "answers": answers(model.panel.log), "choices": choices}


expected = {"models": {}, "query-paper": {}}
for name, line in RUNS.items():
    main(["train", *line.split(), "--out", name])
    Path(name, ".lock").unlink(missing_ok=True)
    learner = EfD if name == "efd" else QueryDQN
    expected["models"][f"{name}/model.zip"] = facts(learner.load(f"{name}/model.zip"))
for name, (env, teacher, more) in {
    "dict": (Signals(), read_lamp, {}),
    "chain": (Chain(first_action=-1), lambda cell: 0, {"advice": (), "method": "query-paper"}),
    "normalized": (VecNormalize(make_env("cartpole")), balance, {"advice": "query"}),
    "symbols": (grid(spaces.Box(0, 255, (7, 7, 3), np.uint8)), "random", {}),
    "flags": (grid(spaces.Box(0, 1, (10, 10, 4), bool)), "random", {"method": "early"}),
}.items():
    model = QueryDQN(
        "MlpPolicy", env, teachers=teacher, query_budget=12, learning_starts=8, **SMALL, **more
    ).learn(60)
    model.save(name, exclude=["training"] if name in ("dict", "symbols") else [])
    expected["models"][f"{name}.zip"] = facts(QueryDQN.load(name))
    if name == "normalized":
        model.save_replay_buffer("replay")

# A log with inherited answers, a call that failed, and one that was cut short.
log = QueryDQN("MlpPolicy", "cartpole", advice="query", advice_log="mixed.log").panel.log
for action in (1, None, 0, -1):
    question = type(log.answers[0])("mine", 7, 0, 0.5, log.pack(np.full(4, 0.01, "f")))
    log.write_question(question)
    if action != -1:
        log.write_answer(question, action)
expected["mixed.log"] = answers(AdviceLog.read("mixed.log"))

for name, (env, teachers) in {
    "cartpole": ("cartpole", [balance]),
    "several": (make_env("cartpole", 3), [Teacher(balance, 0.05, 0.3), "random"]),
    "masked": (Masked(), [Teacher("random", noise=0.2)]),
}.items():
    model = QueryDQN("MlpPolicy", env, teachers=teachers, method="query-paper", seed=3)
    model.learn(300)
    expected["query-paper"][name] = {
        "asked": [[a.step, a.env, a.action] for a in model.panel.log.answers],
        "weights": model.q_net.q_net[-1].weight[:, :4].tolist(),
    }
Path("expected.json").write_text(json.dumps(expected, separators=(",", ":")))
