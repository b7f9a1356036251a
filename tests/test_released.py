"""What the first release stored still opens, whole; and `query-paper` makes the same runs."""

import hashlib
import json
import shutil
from pathlib import Path

import numpy as np
import pytest
from stable_baselines3.common.vec_env import VecNormalize

from active_il import EfD, QueryDQN, Teacher, load_teacher, make_env, read_advice
from active_il.advice.log import AdviceLog
from active_il.advice.records import Packer
from tests.toys import Masked, balance

RELEASED = Path(__file__).parent / "released/version1"
EXPECTED = json.loads((RELEASED / "expected.json").read_text())


@pytest.fixture(autouse=True)
def copies():
    shutil.copytree(RELEASED, ".", dirs_exist_ok=True)


def answers(log):
    packer = Packer(log.observation_space, sort_keys=False)
    return [
        [
            hashlib.sha256(packer.to_rows([packer.pack(a.obs)])).hexdigest()[:8],
            *(a.action, a.teacher, a.step, a.outcome and a.outcome.reward),
        ]
        for a in log.answers
    ]


@pytest.mark.parametrize("name", EXPECTED["models"])
def test_models_open_whole_and_survive_another_save(name):
    learner, expected = EfD if "efd" in name else QueryDQN, EXPECTED["models"][name]
    learner.load(name).save("again")
    for model in (learner.load(name), learner.load("again")):
        model.observation_space.seed(0)
        choices = [model.predict(model.observation_space.sample())[0] for _ in range(40)]
        assert choices == expected["choices"]
        assert model.n_queries == expected["queries"]
        assert answers(model.ledger.log) == expected["answers"]


def test_a_model_and_its_replay_train_on_and_teach():
    env = VecNormalize(make_env("cartpole"))
    model = QueryDQN.load("normalized", env, teachers=balance, query_budget=14)
    model.load_replay_buffer("replay")
    model.learn(300, reset_num_timesteps=False)
    assert model.replay.size() == 360
    assert 12 <= model.n_queries <= 14
    state = np.array([0, 0, 0.1, 0.5], "f")
    student = QueryDQN.load("query/model.zip")
    assert load_teacher("query", "cartpole")(state) == student.predict(state)[0]


def test_a_log_migrates_with_its_charges_when_it_is_written_to():
    assert answers(AdviceLog.read("mixed.log")) == EXPECTED["mixed.log"]
    terms = {"teachers": balance, "method": "early", "query_budget": 5, "advice_log": "mixed.log"}
    model = QueryDQN("MlpPolicy", "cartpole", **terms)
    assert (model.n_queries, model.total_query_cost) == (3, 1.5)
    model.learn(20)
    after = answers(AdviceLog.read("mixed.log"))
    assert (after[:-2], model.n_queries) == (EXPECTED["mixed.log"], 5)


def test_damage_to_a_released_log_costs_only_that_record():
    data, whole = Path("query/advice.log").read_bytes(), EXPECTED["models"]["query/model.zip"]
    for at in range(400, len(data) - 200, 97):
        Path("bad.log").write_bytes(data[:at] + bytes([data[at] ^ 0x55]) + data[at + 1 :])
        with pytest.warns(UserWarning, match="damaged"):
            found = answers(AdviceLog.read("bad.log"))
        assert sum(answer in found for answer in whole["answers"]) == len(whole["answers"]) - 1


@pytest.mark.parametrize("run", ["query", "dqn", "efd"])
def test_run_folders_report_resume_and_serve_as_advice(cli, run):
    expected = EXPECTED["models"][f"{run}/model.zip"]["answers"]
    assert cli("report", run)[0] == 0
    assert cli("resume", run, *(["--episodes", 30] if run == "efd" else ["--steps", 260]))[0] == 0
    assert answers(AdviceLog.read(run))[: len(expected)] == expected
    task = "frogger1x --episodes 5" if run == "efd" else "cartpole --steps 30"
    assert cli(f"train {task} --budget 0 --advice {run} --out heir")[0] == 0
    assert len(read_advice("heir")) == len(read_advice(run))


@pytest.mark.parametrize("name", EXPECTED["query-paper"])
def test_query_paper_makes_the_same_seeded_run(name):
    env, teachers = {
        "cartpole": ("cartpole", [balance]),
        "several": (make_env("cartpole", 3), [Teacher(balance, 0.05, 0.3), "random"]),
        "masked": (Masked(), [Teacher("random", noise=0.2)]),
    }[name]
    model = QueryDQN("MlpPolicy", env, teachers=teachers, method="query-paper", seed=3).learn(300)
    expected = EXPECTED["query-paper"][name]
    assert [[a.step, a.env, a.action] for a in model.ledger.log.answers] == expected["asked"]
    weights = model.q_net.q_net[-1].weight[:, :4].detach()
    np.testing.assert_allclose(weights, expected["weights"], atol=1e-3)
