"""The advice log: damage, several writers, and advice that is used again."""

import json
import warnings
from pathlib import Path

import gymnasium as gym
import minari
import numpy as np
import pytest
from gymnasium import spaces

from active_il import QueryDQN, QuerySAC, Teacher, read_advice
from active_il.advice.log import AdviceLog
from active_il.advice.minari_io import from_minari, to_minari
from active_il.advice.records import Query, Status
from active_il.errors import InputError
from tests.toys import BOMB, QUICK, Chain, Each, Masked, Signals, balance, read_lamp


def student(env="cartpole", teacher=balance, method="early", budget=30, log="advice.log"):
    terms = {"teachers": Teacher(teacher, termination=0.5), "query_budget": budget}
    learner = QuerySAC if env == "Pendulum-v1" else QueryDQN
    return learner("MultiInputPolicy", env, advice_log=log, method=method, **terms, **QUICK)


def taught(*arguments, **keywords):
    return student(*arguments, **keywords).learn(40).ledger.log


def contents(log):
    return sorted(
        (a.packed_obs, str(a.action), (a.outcome and a.outcome.packed_obs) or b"")
        for a in log.answers
    )


def test_each_answer_is_on_disk_before_the_next_question():
    counts = []
    taught(teacher=lambda obs: counts.append(len(AdviceLog.read("advice.log").answers)) or 0)
    assert counts == list(range(30))


def test_read_advice_gives_every_question_and_why_it_was_asked():
    shown, replies = [], iter([1, None, 0, 1])
    taught(teacher=lambda obs: shown.append(obs) or next(replies), budget=4)
    asked = read_advice("advice.log")
    assert [query.action for query in asked] == [1, None, 0, 1]
    assert [query.step for query in asked] == [0, 1, 2, 3]
    assert np.array_equal([query.obs for query in asked], shown)
    assert {query.teacher for query in asked} == {"<lambda>"}
    assert {query.reason for query in asked} <= {"early", "turn"}
    assert {query.student_action for query in asked} <= {0, 1}
    assert asked[1].status == "declined"


def test_every_field_survives_the_file_whatever_the_actions():
    log = AdviceLog(spaces.Discrete(3), spaces.Box(-2, 2, (2, 1)), "advice.log")
    action = np.array([[0.1], [-2]], "f")
    query = Query("é\n", "id", 7, 2, 0.5, "why", -action, [1], True, log.packer.pack(2))
    log.settle(log.add(query), Status.ANSWERED, action, seconds=1.5, scores=[0.5, 1.0])
    (read,) = read_advice("advice.log")
    assert (repr(read), read.obs) == (repr(query), 2)


@pytest.mark.filterwarnings("ignore:.*damaged")
def test_a_log_cut_at_any_byte_keeps_every_whole_answer_and_is_made_whole_again():
    log = taught(budget=3)
    data, ends = Path("advice.log").read_bytes(), [answer.slot + 38 for answer in log.answers]
    for end in range(0, len(data), 3):
        Path("cut.log").write_bytes(data[:end])
        reopened = AdviceLog(log.observation_space, log.action_space, "cut.log")
        assert len(reopened.answers) == sum(whole <= end for whole in ends)
        reopened.merge(log)
        with warnings.catch_warnings(action="error"):
            mended = AdviceLog.read("cut.log")
        assert (contents(mended), mended.charges.total()) == (contents(log), 3)


def test_a_flipped_bit_costs_one_record_says_so_and_frees_no_budget():
    log = taught(budget=3)
    data, labels = Path("advice.log").read_bytes(), {c[:2] for c in contents(log)}
    for at in range(len(data)):
        damaged = data[:at] + bytes([data[at] ^ 1 << at % 8]) + data[at + 1 :]
        with warnings.catch_warnings(record=True, action="always") as said:
            read = AdviceLog.from_bytes(damaged, "advice.log")
        found = {c[:2] for c in contents(read)}
        assert found <= labels
        assert len(found) >= 2
        assert said or contents(read) == contents(log)
        assert read.charges.total() == 3


@pytest.mark.filterwarnings("ignore:.*damaged")
def test_a_saved_model_mends_its_damaged_log_and_serves_as_advice():
    model = student(budget=9).learn(20)
    model.save("model")
    data = bytearray(Path("advice.log").read_bytes())
    data[model.ledger.log.answers[4].slot - 5] ^= 1
    Path("advice.log").write_bytes(data)
    assert len(AdviceLog.read("advice.log").answers) == 8
    assert QueryDQN.load("model", advice_log="advice.log").n_queries == 9
    for source in ("advice.log", "model.zip", "model"):
        assert contents(AdviceLog.read(source)) == contents(model.ledger.log)


def test_models_take_turns_on_one_log_and_share_its_budget():
    calls = []
    first, second = (student(teacher=lambda obs: calls.append(obs) or 0) for _ in range(2))
    first.learn(12), second.learn(12), first.learn(12)
    assert len(calls) == first.n_queries == len(read_advice("advice.log")) == 30
    with pytest.raises(InputError, match="another model is writing"):
        first.learn(1, Each(lambda _: second.learn(1)))


def test_foreign_advice_is_refused_and_left_as_it_is():
    taught()
    before, wider = Path("advice.log").read_bytes(), gym.make("CartPole-v1")
    wider.action_space = spaces.Discrete(3)
    with pytest.raises(InputError, match="advises on"):
        QueryDQN("MlpPolicy", "Acrobot-v1", advice="advice.log")
    with pytest.raises(InputError, match="another environment"):
        QueryDQN("MlpPolicy", wider, advice_log="advice.log")
    Path("other.log").write_bytes(BOMB)
    for read in (AdviceLog.read, lambda path: student(log=path)):
        with pytest.raises(InputError, match="not an advice log"):
            read("other.log")
    assert (Path("advice.log").read_bytes(), Path("other.log").read_bytes()) == (before, BOMB)


@pytest.mark.parametrize("method", ["query", "dqfd", "dagger"])
def test_earlier_advice_teaches_at_no_cost(method):
    log = taught(Chain(), lambda cell: [1, 1, 0, 1][cell])  # wrong in cell 2
    model = QueryDQN("MlpPolicy", Chain(), advice=["advice.log"] * 2, method=method, **QUICK)
    model.learn(150)
    assert (model.n_queries, model.total_query_cost, len(model.answers)) == (0, 0, 30)
    assert model.replay_buffer.size() == 150 + 30 * (method == "dqfd")
    assert model.predict(np.array([1, 2]))[0].tolist() == [1, 0]
    assert contents(model.ledger.log) == contents(log)


def test_answers_keep_their_masks():
    taught(Masked(), "random")
    labels = QueryDQN("MlpPolicy", Masked(), advice="advice.log").answers.get(np.arange(30))
    assert np.array_equal(labels.masks, np.arange(3) != labels.obs % 3)


@pytest.mark.parametrize(
    ("env", "teacher"),
    [("cartpole", balance), (Signals(36), read_lamp), ("Pendulum-v1", lambda obs: obs[:1])],
)
def test_minari_there_and_back(env, teacher, monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    model = student(env, teacher, "dagger").learn(40)
    log = model.ledger.log
    assert 0 < sum(answer.outcome is None for answer in log.answers) < 30
    to_minari(log, "advice-v0")
    assert minari.load_dataset("advice-v0").total_steps == 30
    assert contents(from_minari("advice-v0")) == contents(log)
    heir = type(model)("MultiInputPolicy", env, advice="minari:advice-v0", **QUICK)
    assert len(heir.learn(20).answers) == 30
    file = tmp_path / "advice-v0/data/metadata.json"
    file.write_text(json.dumps({"env_spec": '{"entry_point": "os:abort"}', "data_format": "hdf5"}))
    with pytest.raises(InputError, match="does not give its spaces"):
        from_minari("advice-v0")
    with pytest.raises(InputError, match="no local Minari"):
        from_minari("absent-v0")


def test_a_minari_dataset_may_have_parts_that_the_environment_lacks(monkeypatch, tmp_path):
    monkeypatch.setenv("MINARI_DATASETS_PATH", str(tmp_path))
    vector = Signals().observation_space["vector"]
    space = spaces.Dict(vector=vector, extra=vector, mission=spaces.Text(5))
    seen = {"vector": np.zeros((2, 2), "f"), "extra": np.ones((2, 2), "f"), "mission": ["go"] * 2}
    episode = minari.data_collector.EpisodeBuffer(
        observations=seen, actions=[1], rewards=[0.0], terminations=[True], truncations=[False]
    )
    with warnings.catch_warnings(action="ignore"):
        minari.create_dataset_from_buffers(
            "wide-v0", [episode], observation_space=space, action_space=spaces.Discrete(2)
        )
    env = gym.wrappers.FilterObservation(Signals(), ["vector"])
    assert len(QueryDQN("MultiInputPolicy", env, advice="minari:wide-v0").answers) == 1
